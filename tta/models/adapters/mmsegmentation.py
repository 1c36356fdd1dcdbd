"""mmsegmentation's encoder-decoder segmenters. Rows are cells at the decode head's stride."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tta.data.images import Resolution, size_of
from tta.data.samples import IGNORE, Size
from tta.models.adapters.segmenter import Segmenter, cell_rows
from tta.models.capabilities import Exportable
from tta.models.heads import with_features
from tta.models.io.backends import importing, start_from_timm
from tta.models.io.export import original_state_dict
from tta.models.mmsegmentation import DRN
from tta.models.rows import Rows
from tta.utils.errors import InputError, suggest
from tta.utils.files import atomic

with importing("mmsegmentation"):
    import mmcv
    import mmseg as library
    import mmseg.models
    from mmengine import Config, DefaultScope
    from mmengine.structures import PixelData
    from mmseg.registry import MODELS
    from mmseg.structures import SegDataSample

UNLIMITED = 100_000  # As a longest side.
DEEP_STEM = {  # mmsegmentation's ResNetV1c, from timm's "c" variants.
    r"^conv1\.(\d)\.": r"backbone.stem.\1.",
    r"^bn1\.": "backbone.stem.7.",
}


@dataclass(frozen=True)
class PipelineResize(Resolution):
    """The `Resize` step of a test pipeline, down to its rounding and its filter."""

    def step(self) -> dict[str, Any]:
        if isinstance(self.size, int):
            return {"scale": (self.longest_side or UNLIMITED, self.size), "keep_ratio": True}
        return {"scale": self.size, "keep_ratio": False}

    def fit(self, original: Size) -> Size:
        step = self.step()
        return mmcv.rescale_size(original, step["scale"]) if step["keep_ratio"] else step["scale"]

    def apply(self, image: Tensor) -> Tensor:
        resized = mmcv.imresize(image.permute(1, 2, 0).numpy(), self.fit(size_of(image)))
        return torch.from_numpy(resized).permute(2, 0, 1)


class MMSegAdapter(Segmenter, Exportable):
    def __init__(self, network: Any, config: Any, classes: Sequence[str]) -> None:
        steps, self.config = network.data_preprocessor, config
        if not hasattr(steps, "_channel_conversion"):
            raise InputError("The config has no SegDataPreProcessor. Use one for mmsegmentation 1.")
        is_bgr = not steps._channel_conversion  # mmsegmentation reads files as BGR.
        mean, std = (
            (getattr(steps, name, torch.full((3,), plain)).flatten() / 255).tolist()
            for name, plain in (("mean", 0.0), ("std", 1.0))
        )
        head = "decode_head"
        if isinstance(network.decode_head, nn.ModuleList):  # A cascade.
            head += f".{len(network.decode_head) - 1}"
        if not hasattr(network.get_submodule(head), "conv_seg"):
            raise InputError("The decode head has no conv_seg class layer, which rows are made by.")
        order = slice(None, None, -1 if is_bgr else 1)
        super().__init__(
            network, "mmseg", "backbone", f"{head}.conv_seg", classes, mean[order], std[order]
        )
        self.colours = "bgr" if is_bgr else "rgb"
        self.align_corners = network.align_corners
        self.threshold = network.get_submodule(head).threshold

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        if size:
            return PipelineResize(size, longest_side)
        steps = [s for s in self.config.get("test_pipeline", []) if s["type"] == "Resize"]
        if not steps or "scale" not in steps[0]:
            raise InputError("The config's test_pipeline has no Resize to a scale. Set image_size.")
        scale = tuple(steps[0]["scale"])
        return (
            PipelineResize(min(scale), max(scale))
            if steps[0].get("keep_ratio")
            else PipelineResize(scale)
        )

    def encoder(self) -> nn.Module:
        """All that leads to the class layer."""
        named = self.network.named_parameters()
        return nn.ParameterList(p for n, p in named if not n.startswith((self._head, "auxiliary")))

    def heavy_modules(self) -> Sequence[nn.Module]:
        return [self.network.backbone]

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        def decode(maps: Any) -> Tensor:
            heads = self.network.decode_head
            first, *later = heads if isinstance(heads, nn.ModuleList) else [heads]
            logits = first(maps)
            for head in later:
                logits = head(maps, logits)
            return logits[0] if isinstance(logits, tuple) else logits  # The others are for losses.

        maps = self.network.extract_feat(pixels)
        logits, features = with_features(self.class_layer(), decode, maps)
        return self._all_logits(logits), features

    def predict(self, images: Sequence[Tensor]) -> Iterator[Rows]:
        """The library's own inference, with the config's padding and sliding window."""
        for image in images:
            shape = tuple(image.shape[1:])
            sample = SegDataSample(metainfo={"ori_shape": shape, "img_shape": shape})
            (result,) = self.network.test_step(
                {"inputs": [image.flip(0)], "data_samples": [sample]}
            )
            logits = result.seg_logits.data[None]
            yield cell_rows(
                self._all_logits(logits.logit(1e-7) if logits.shape[1] == 1 else logits)
            )

    def _loss(self, pixels: Tensor, targets: Sequence[Tensor]) -> Tensor:
        if all((mask == IGNORE).all() for mask in targets):
            return 0 * self._run(pixels)[0].sum()
        shape = dict.fromkeys(["ori_shape", "img_shape"], tuple(pixels.shape[2:]))
        samples = [
            SegDataSample(metainfo=shape, gt_sem_seg=PixelData(data=mask[None].long()))
            for mask in targets
        ]
        losses = self.network.loss(pixels, samples)
        return self.network.parse_losses(losses)[0]

    def export(self, folder: Path, resolution: Resolution) -> None:
        assert isinstance(resolution, PipelineResize)
        steps = [{"type": "LoadImageFromFile"}, {"type": "Resize", **resolution.step()}]
        config = {"default_scope": "mmseg", "model": self.config.model}
        config["test_pipeline"] = [*steps, {"type": "PackSegInputs"}]
        if isinstance(self.network.backbone, DRN):
            config["custom_imports"] = {"imports": [DRN.__module__]}
        palette = torch.randint(256, (len(self.classes), 3), generator=torch.Generator()).tolist()
        meta = {"dataset_meta": {"classes": list(self.classes), "palette": palette}}
        with atomic(folder / "mmseg/model.pth") as scratch:
            torch.save({"state_dict": original_state_dict(self), "meta": meta}, scratch)
        with atomic(folder / "mmseg/config.py") as scratch:
            scratch.write_text(Config(config).pretty_text, "utf-8")


def wrap(network: Any) -> MMSegAdapter:
    """`init_model` leaves the config on the model. Without one, `image_size` is needed."""
    if not type(network).__name__.endswith("EncoderDecoder"):
        raise InputError(f"{type(network).__name__} is no EncoderDecoder of mmsegmentation.")
    classes = list(map(str, range(network.num_classes)))
    return MMSegAdapter(network, getattr(network, "cfg", None) or Config(), classes)


def _config(name: str, overrides: Mapping[str, Any]) -> Any:
    zoo = {p.stem: p for p in (Path(library.__file__).parent / ".mim/configs").glob("*/*.py")}
    path = Path(name).expanduser()
    path = path if path.is_file() else zoo.get(path.name.removesuffix(".py"), path)
    if not path.is_file():
        raise InputError(f"{name} is no file and no config of mmsegmentation. {suggest(name, zoo)}")
    try:
        config = Config.fromfile(path)
        config.merge_from_dict(deepcopy(dict(overrides)))
    except Exception as error:  # A config is a Python program.
        raise InputError(f"Cannot use {path} with these overrides: {error}") from error
    if not str(kind := config.get("model", {}).get("type")).endswith("EncoderDecoder"):
        raise InputError(f"{path} has the model type {kind}. Use an EncoderDecoder.")
    return config


def _set_classes(model: Any, count: int) -> None:
    for key in ("decode_head", "auxiliary_head"):
        heads = model.get(key) or []
        for head in heads if isinstance(heads, list) else [heads]:
            if head.get("num_classes") != count:
                head.pop("out_channels", None)
                losses = head.get("loss_decode", [])
                for loss in losses if isinstance(losses, list) else [losses]:
                    loss.pop("class_weight", None)
            head.num_classes = count


def mmsegmentation(
    classes: Sequence[str],
    initialise: bool,
    config: str,
    overrides: dict[str, Any],
    imagenet: str | None,
) -> MMSegAdapter:
    """`imagenet` is the timm ResNet that training starts from.

    `auto` has the config's depth, and leaves other backbones to the weights that the config names.
    """
    settings = _config(config, overrides)
    _set_classes(settings.model, len(classes))
    backbone = settings.model.backbone
    is_resnet = re.fullmatch("ResNet(V1c)?", str(backbone.type))
    if is_resnet and imagenet == "auto":
        deep = backbone.type == "ResNetV1c" and backbone.depth >= 50
        imagenet = f"resnet{backbone.depth}{'c.gluon' if deep else '.a1'}_in1k"
    if not (initialise and imagenet == "auto" and backbone.type != "DRN"):
        settings.model.pretrained = None
        backbone.pop("init_cfg", None)
    with DefaultScope.overwrite_default_scope("mmseg"):
        try:
            network = MODELS.build(deepcopy(settings.model))
            if initialise:
                network.init_weights()
        except Exception as error:  # Parts may need compiled operators, mmdet, or a download.
            raise InputError(f"mmsegmentation cannot build {config}: {error}") from error
    if initialise and imagenet not in (None, "auto"):
        _start_from_imagenet(network, str(imagenet))
    return MMSegAdapter(network, settings, classes)


def _start_from_imagenet(network: Any, name: str) -> None:
    """A deep stem starts from random weights, unless the timm model has one too."""
    deep = re.match(r"resnet\d+c", name)
    rules = (DEEP_STEM if deep else {}) | {"^": "backbone."}
    trunk = r"^backbone\." if deep else r"^backbone\.(?!stem)"
    network.load_state_dict(network.state_dict() | start_from_timm(network, name, rules, trunk))
