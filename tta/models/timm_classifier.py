"""Any timm classifier, with the resizing and input statistics of its own config."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import timm
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config
from timm.models import load_model_config_from_hf
from torch import Tensor, nn
from torch.nn import functional as F

from tta.data.images import CentreCrop
from tta.errors import InputError
from tta.models.classifier import Classifier

PREPROCESSING = (
    *("input_size", "fixed_input_size", "interpolation"),
    *("crop_pct", "crop_mode", "mean", "std"),
)


class TimmClassifier(Classifier):
    def __init__(self, network: Any, classes: Sequence[str], arguments: dict[str, Any]) -> None:
        data = resolve_model_data_config(network)
        _, height, width = data["input_size"]
        squash, interpolation = data["crop_mode"] == "squash", data["interpolation"]
        crop = CentreCrop((width, height), None, data["crop_pct"], squash, interpolation)
        super().__init__(network, "timm", _head(network), classes, crop, data["mean"], data["std"])
        self.arguments = arguments

    def blueprint(self) -> dict[str, Any]:
        config = self.network.pretrained_cfg
        return {
            "name": config["architecture"],
            "classes": self.classes,
            "arguments": self.arguments,
            "preprocessing": {key: config[key] for key in PREPROCESSING if key in config},
        }

    def stages(self) -> Sequence[nn.Module]:
        """The last module at each stride, as timm lists them. A ViT has only one stride."""
        listed = getattr(self.network, "feature_info", [])
        names = {info["reduction"]: info["module"] for info in listed}
        if {4, 8, 16} <= names.keys() and getattr(self.network, "output_fmt", "NCHW") == "NCHW":
            return [self.network.get_submodule(names[stride]) for stride in (4, 8, 16)]
        return super().stages()

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        config = self.network.pretrained_cfg
        size = tuple(config["input_size"][1:])
        if config.get("fixed_input_size") and pixels.shape[2:] != size:
            pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
        return super()._run(pixels)


def _head(network: Any) -> str:
    """The name of the last layer that gives one value for each class."""
    layers = network.get_classifier()
    inside = set(nn.ModuleList(layers if isinstance(layers, tuple) else [layers]).modules())
    names = [
        name
        for name, layer in network.named_modules()
        if layer in inside and isinstance(layer, nn.Linear | nn.Conv2d)
    ]
    if not names:
        raise InputError("This timm model has no class layer. Use one that was trained on classes.")
    return names[-1]


def from_blueprint(blueprint: dict[str, Any]) -> TimmClassifier:
    classes, arguments = blueprint["classes"], blueprint["arguments"]
    network = timm.create_model(
        blueprint["name"],
        pretrained_cfg_overlay=blueprint["preprocessing"],
        **arguments | {"num_classes": len(classes)},
    )
    return TimmClassifier(network, classes, arguments)


def from_hub(name: str, unnamed: Callable[[], Sequence[str]]) -> TimmClassifier:
    """Load a hub name or a folder. `unnamed` gives the classes if the model names none."""
    config = Path(name) / "config.json"
    try:
        if config.is_file():
            network: Any = timm.create_model(f"local-dir:{name}", pretrained=True)
            arguments = json.loads(config.read_bytes()).get("model_args", {})
        else:
            network = timm.create_model(f"hf-hub:{name}", pretrained=True)
            arguments = load_model_config_from_hf(name)[2]
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"checkpoint={name} is no file, and no model that timm can load: "
            f"{str(error).splitlines()[0]}\nCheck the name and the connection, or give a file."
        ) from error
    if named := network.pretrained_cfg.get("label_names"):
        classes = named
    elif subset := infer_imagenet_subset(network):
        classes = ImageNetInfo(subset).label_names()
    else:
        classes = unnamed()
    if len(classes) != network.num_classes:
        raise InputError(
            f"{name} has {network.num_classes} unnamed classes, and the dataset has "
            f"{len(classes)}. Use a model that was trained on the dataset's classes."
        )
    return TimmClassifier(network, classes, arguments)


def published_classes(**options: Any) -> list[str]:
    return ImageNetInfo().label_names()


def timm_classifier(
    classes: Sequence[str], initialise: bool, name: str, imagenet: bool
) -> TimmClassifier:
    """`imagenet` says whether source training starts from the model's published weights."""
    if not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}. Try resnet50.a1_in1k.")
    try:
        network = timm.create_model(name, initialise and imagenet, num_classes=len(classes))
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot load timm's {name}: {str(error).splitlines()[0]}\n"
            "Check the name and the connection to huggingface.co, give checkpoint=FILE, or train "
            "from scratch with architecture.model.imagenet=false."
        ) from error
    return TimmClassifier(network, classes, {})
