"""Any timm classifier, with the resizing and input statistics of its own config."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config
from timm.models import save_for_hf
from torch import Tensor, nn
from torch.nn import functional as F

from tta.data.images import CentreCrop, Resolution
from tta.errors import InputError
from tta.files import atomic
from tta.models import hub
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

    def export(self, folder: Path, resolution: Resolution) -> None:
        network = deepcopy(self.network).to("cpu", memory_format=torch.contiguous_format)
        if not network.pretrained_cfg.get("fixed_input_size"):
            size = resolution.fit((1, 1))[::-1]
            network.pretrained_cfg = network.pretrained_cfg | {"input_size": (3, *size)}
        options = {"label_names": list(self.classes), "num_classes": len(self.classes)}
        with atomic(folder / "timm") as scratch:
            save_for_hf(network, str(scratch), options, self.arguments, safe_serialization=True)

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


def from_blueprint(blueprint: dict[str, Any], task: str) -> TimmClassifier:
    classes, arguments = blueprint["classes"], blueprint["arguments"]
    network = timm.create_model(
        blueprint["name"],
        pretrained_cfg_overlay=blueprint["preprocessing"],
        **arguments | {"num_classes": len(classes)},
    )
    return TimmClassifier(network, classes, arguments)


def from_hub(name: str, task: str, unnamed: Callable[[int], Sequence[str]]) -> TimmClassifier:
    """Load a hub name or a folder. `unnamed` gives the classes if the model names none."""
    with hub.loading(f"checkpoint={name}", task):
        if hub.library_of(name) != "timm":
            raise InputError(
                f"{name} is a transformers model. Add architecture=transformers_classifier, "
                "transformers_segmenter, detr or deformable_detr."
            )
        network: Any = timm.create_model(hub.timm_name(name), pretrained=True)
        arguments = hub.config_of(name).get("model_args", {})
    if named := network.pretrained_cfg.get("label_names"):
        classes = named
    elif subset := infer_imagenet_subset(network):
        classes = ImageNetInfo(subset).label_names()
    else:
        classes = unnamed(network.num_classes)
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
