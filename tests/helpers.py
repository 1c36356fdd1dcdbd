"""Tiny models and runs, built from the same configs that users get."""

import os
import pkgutil
import subprocess
import sys
import tempfile
from copy import deepcopy
from functools import cache
from pathlib import Path

import hydra
import numpy as np
import torch
from omegaconf import OmegaConf
from PIL import Image

from tta.cli.resolvers import register_all_resolvers
from tta.config.files import CONF
from tta.config.instantiate import checked, instantiate
from tta.config.schema import Settings
from tta.data.samples import Boxes, Category
from tta.engine.benchmark import load_benchmark
from tta.models.adapters.segmenter import Segmenter
from tta.models.attachments import attach
from tta.models.norms import batch_norms
from tta.models.runtime.placement import place
from tta.utils.files import seed_of

register_all_resolvers()

REPOSITORY = Path(__file__).parents[1]
CLASSES = ("car", "person", "bus")
METHODS = sorted(path.stem for path in (CONF / "method").glob("*.yaml"))
ARCHITECTURES = sorted(path.stem for path in (CONF / "architecture").glob("*.yaml"))
BACKENDS = ("detectron2", "mmseg")
_SCRATCH = "architecture.model.backbone={name:test_resnet,imagenet:false}"
_TRANSFORMER = (
    "+architecture.model.transformer={d_model:32,encoder_layers:1,decoder_layers:2,"
    "encoder_ffn_dim:32,decoder_ffn_dim:32,num_queries:12}"
)
TINY = {
    "faster_rcnn": ["architecture=faster_rcnn_tiny"],
    "drn": ["dataset=streets_masks", "architecture=drn_tiny"],
    "detr": ["architecture=detr", _SCRATCH, _TRANSFORMER],
    "deformable_detr": ["architecture=deformable_detr", _SCRATCH, _TRANSFORMER],
    "two_stage": ["architecture=deformable_detr_small", _SCRATCH],
    "retinanet": [
        "architecture=retinanet",
        _SCRATCH,
        "architecture.model={channels:16,min_score:0}",
    ],
    "resnet": ["dataset=pacs", _SCRATCH, "architecture.model.bottleneck=16"],
}
QUICK = [
    "dataset.pool_size=6",
    "dataset.scored_size=3",
    "image_size=64",
    "architecture.training.epochs=1",
    "logger=none",
    "device=cpu",
]


def compose(*overrides):
    """Resolved anew each time, because the environment may have changed."""
    return OmegaConf.to_container(_composed(overrides), resolve=True)


@cache
def _composed(overrides):
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return hydra.compose("config", list(overrides))


def load(*overrides, with_source=True):
    return load_benchmark(checked(Settings, compose(*overrides), ""), with_source, gradual=False)


def one_epoch(options):
    """A method's options with every stage cut to one epoch."""
    return {
        key: 1 if key == "epochs" else one_epoch(value) if isinstance(value, dict) else value
        for key, value in options.items()
    }


@cache
def _model_options(name):
    return compose(*TINY[name])["architecture"]["model"]


def tiny_model(name, classes=CLASSES):
    model, random_state = _tiny_model(name, tuple(classes))
    torch.set_rng_state(random_state)
    return deepcopy(model)


@cache
def _tiny_model(name, classes):
    """Copying one is faster than building it."""
    torch.manual_seed(0)
    model = instantiate(_model_options(name), classes=classes, initialise=False)
    for parameter in model.parameters():
        if not parameter.any():  # Layers that start at zero would block gradients.
            parameter.data.normal_(0, 0.02)
    if name == "retinanet":  # Its head starts so faint that every anchor gets the same scores.
        for parameter in model.network.head.parameters():
            parameter.data *= 10 if parameter.ndim == 4 else 1
    for layer in batch_norms(model).values():
        layer.num_batches_tracked += 1  # As after training.
    return place(model, torch.device("cpu"), torch.float32), torch.get_rng_state()


def pixel_model(body):
    """A segmenter whose encoder, `body`, is given raw pixel values."""
    network = torch.nn.ModuleDict({"body": body, "head": torch.nn.Conv2d(3, 2, 1)})
    return Segmenter(network, "drn", "body", "head", "ab", [0] * 3, [1 / 255] * 3)


@cache
def method_class(name):
    return pkgutil.resolve_name(_method_options(name, "drn")["_target_"])


@cache
def _method_options(name, family, *overrides):
    return compose(f"method={name}", f"architecture={family}", *overrides)["method"]


@cache
def _guide():
    """A tiny DINOv2 with random weights, in a folder that lasts as long as the process."""
    import transformers

    folder = tempfile.TemporaryDirectory()
    with torch.random.fork_rng([]):
        config = transformers.Dinov2Config(hidden_size=12, num_hidden_layers=1)
        transformers.Dinov2Model(config).save_pretrained(folder.name)
    transformers.BitImageProcessor().save_pretrained(folder.name)
    return folder


def guide_options(*given):
    """What keeps a method from downloading its guides."""
    if any(text.removeprefix("method=") in ("autodistill", "prode") for text in given):
        from tests.tinted import clip_folder, owl_folder

        guides = f"classification:{clip_folder()},default:{owl_folder()}"
        return [f"method.guide.name='${{family:{{{guides}}}}}'"]
    if any(text in ("auto", "method=auto") for text in given):
        encoder = [f"method.encoder.name={_guide().name}", "method.encoder.size=112"]
        return ["method.guide.name=null", *encoder]
    if not any(text in ("guided", "method=guided") for text in given):
        return []
    return [f"method.guide.name={_guide().name}", "method.guide.size=112"]


def build_method(name, model, *overrides, batch_size=2):
    if task := method_class(name).source_task:
        attach(model, task[0])
    options = _method_options(name, model.family, *guide_options(name), *overrides)
    return instantiate(one_epoch(options), model=model, batch_size=batch_size)


def save_image(path, pixels=None, size=(40, 32)):
    """Write the given pixels, or noise that depends on the last parts of the path."""
    if pixels is None:
        random = np.random.default_rng(seed_of(path.parts[-3:]))
        pixels = random.integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def class_tree(root, domains, classes, count):
    """`count` images in each domain, dealt out over the classes."""
    for domain in domains:
        for number in range(count):
            save_image(root / domain / classes[number % len(classes)] / f"{number}.png")


def random_images(count, height=64, width=96):
    generator = torch.Generator().manual_seed(count)
    return list(torch.randint(256, (count, 3, height, width), generator=generator).byte())


def label_for(model, image):
    if model.task == "classification":
        return Category(int(image[0, 0, 0]) % len(model.classes))
    if model.task == "segmentation":
        return (image[0] % len(model.classes)).byte()
    car = (10, 10, 40, 50), 1 % len(model.classes), False
    return Boxes.labelled([car], (image.shape[2], image.shape[1]))


def weights(model):
    return {name: value.clone() for name, value in model.state_dict().items()}


def changed(before, after):
    return {name for name, value in before.items() if not torch.equal(value, after[name])}


def command(*overrides):
    return [sys.executable, str(REPOSITORY / "run.py"), *map(str, overrides)]


def shell(folder, *overrides, **environment):
    return subprocess.run(
        command(*overrides),
        cwd=folder,
        env={k: v for k, v in (os.environ | environment).items() if v is not None},
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
