import json
from copy import deepcopy

import pytest
import timm
import torch
import torchvision
from PIL import Image
from torch import nn

from tests.helpers import CLASSES, build_method, changed, compose, random_images, weights
from tta.config.instantiate import instantiate
from tta.data.images import CentreCrop, resize
from tta.models.adapters import timm_classifier
from tta.models.adapters.classifier import Classifier
from tta.models.io.checkpoints import read_checkpoint, save_checkpoint
from tta.models.load import from_hub
from tta.models.runtime.placement import place

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_convnext", "levit_128s"])
@pytest.mark.parametrize("shape", [(300, 451), (451, 300)])
@torch.no_grad()
def test_a_timm_model_equals_timms_own_pipeline(name, shape):
    """Their input statistics, sizes and crops all differ, and LeViT has two heads."""
    model = timm_classifier.timm_classifier(CLASSES, False, name, imagenet=False)
    nn.init.normal_(model.class_layer().weight)
    image = resize(random_images(1, 9, 9)[0], shape)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model.network))
    native = transform(Image.fromarray(image.permute(1, 2, 0).numpy()))
    ours = model.resolution(None, None).apply(image)
    assert ((ours - native * model.std - model.mean).abs()).max() < 2.01  # Grey levels.
    torch.testing.assert_close(
        model([ours]).logits, model.network(native[None]), atol=0.05, rtol=0.02
    )


def test_a_timm_folder_keeps_its_classes_and_preprocessing_through_a_checkpoint(tmp_path):
    network = timm.create_model(
        "test_vit", num_classes=2, pretrained_cfg_overlay={"mean": (0, 0.1, 0.2)}
    )
    timm.models._hub.save_for_hf(network, tmp_path, {"label_names": ["b", "a"]})
    model = from_hub(str(tmp_path), "classification", "timm", lambda count: CLASSES)
    save_checkpoint(tmp_path / "own.safetensors", model, {})
    checkpoint = read_checkpoint(tmp_path / "own.safetensors")
    again = timm_classifier.from_config(json.loads(json.dumps(checkpoint.config)), "classification")
    checkpoint.load_into(again)
    assert (again.classes, again.mean.flatten().tolist()) == (("b", "a"), [0, 25.5, 51])
    assert again(random_images(1)).logits.equal(model(random_images(1)).logits)


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
@pytest.mark.parametrize("layout", ["visda", "officehome", "domainnet"])
@torch.no_grad()
def test_the_released_layouts_load(tmp_path, layout):
    trunk = torchvision.models.resnet18(num_classes=256)
    norm, head = nn.BatchNorm1d(256), nn.utils.weight_norm(nn.Linear(256, 3))
    head.weight_g.uniform_(1, 2), norm.running_mean.normal_()

    def under(prefix, module):
        return {prefix + key: value for key, value in module.state_dict().items()}

    body = {key: value for key, value in under("", trunk).items() if not key.startswith("fc")}
    neck = under("bottleneck." if layout == "visda" else "bottle.", trunk.fc) | under("bn.", norm)
    whole = under("module.encoder.", nn.Sequential(trunk, norm)) | under("module.fc.", head)
    files = {
        "visda": {"source_F.pt": body, "source_B.pt": neck},
        "officehome": {"source_F.pt": body | neck | under("feature_layers.0.", trunk.conv1)},
        "domainnet": {"source.pth.tar": {"state_dict": whole, "epoch": 3}},
    }[layout]
    for name, content in (files | {"source_C.pt": under("fc.", head)}).items():
        torch.save(content, tmp_path / name)
    options = compose("dataset=pacs")["architecture"]["model"]
    model = instantiate(options, classes=CLASSES, initialise=False)
    read_checkpoint(tmp_path / next(iter(files))).load_into(model)
    images = random_images(2)
    native = nn.Sequential(trunk, norm, head).eval()((torch.stack(images) - model.mean) / model.std)
    torch.testing.assert_close(model(images).logits, native, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "classes", "count", "key"),
    [
        ("wrn_28_10", 10, 36_479_194, "block3.layer.0.convShortcut.weight"),
        ("resnext_29", 100, 6_900_132, "stage_3.0.downsample.1.running_var"),
    ],
)
def test_the_cifar_networks_have_robustbenchs_sizes_and_names(name, classes, count, key):
    options = compose(f"architecture={name}")["architecture"]["model"]
    model = instantiate(options, classes=list(map(str, range(classes))), initialise=False)
    assert sum(parameter.numel() for parameter in model.parameters()) == count
    assert key in model.network.state_dict()


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
def test_a_legacy_weight_normalised_head_can_be_copied_and_saved(tmp_path):
    body = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    network = nn.Sequential(*body, nn.utils.weight_norm(nn.Linear(8, 3))).eval()
    network(torch.zeros(1, 3, 8, 8))
    with pytest.raises(RuntimeError, match="deepcopy"):
        deepcopy(network)
    model = place(Classifier(network, "resnet", "4", CLASSES, CentreCrop(32)), CPU, torch.bfloat16)
    fresh, method = deepcopy(model), build_method("cotta", model, "method.momentum=0")
    assert method.step(random_images(2)).logits.dtype == torch.float32
    save_checkpoint(tmp_path / "w.safetensors", deepcopy(method.model), {})
    assert changed(weights(fresh), weights(model))
    read_checkpoint(tmp_path / "w.safetensors").load_into(fresh)
    assert not changed(weights(fresh), weights(model))
