"""Any timm classifier, with the resizing and input statistics of its own config."""

import re
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo, create_transform, infer_imagenet_subset, resolve_data_config
from timm.models import save_for_hf
from torch import Tensor, nn

from tta.data.images import CentreCrop, Resolution, size_of
from tta.data.samples import Size
from tta.models.adapter import Adapter
from tta.models.adapters import generic
from tta.models.adapters.generic import ProbedClassifier, numbered
from tta.models.capabilities import Exportable, SelfDescribing
from tta.models.inspection.preprocessing import Preprocess
from tta.models.inspection.probe import Probe, failure_at, probe
from tta.models.io import hub
from tta.utils.errors import InputError
from tta.utils.files import atomic

PREPROCESSING = (
    *("input_size", "fixed_input_size", "interpolation"),
    *("crop_pct", "crop_mode", "mean", "std"),
)
ODD_SIZE = (107, 107)  # No patch size or stride divides it.
SAVED_SHAPE = re.compile(r"copying a param with shape torch\.Size\(\[(\d+)")  # In torch's error.


@dataclass(frozen=True)
class TimmCrop(CentreCrop):
    """timm's own transform, for what `CentreCrop` lacks: borders, and Pillow's other filters."""

    mode: str = "center"
    mean: Sequence[float] = ()  # The colour of the border.

    def apply(self, image: Tensor) -> Tensor:
        transform = create_transform(
            (3, *self.fit(size_of(image))[::-1]),
            interpolation=self.interpolation,
            mean=tuple(self.mean),
            crop_pct=self.share,
            crop_mode=self.mode,
            normalize=False,
        )
        return transform(Image.fromarray(image.permute(1, 2, 0).numpy()))


class TimmClassifier(ProbedClassifier, Exportable, SelfDescribing):
    family = "timm"

    def __init__(
        self,
        network: Any,
        classes: Sequence[str] = (),
        arguments: dict[str, Any] | None = None,
        head: str | None = None,
    ) -> None:
        """Corrects the network's own config, which a new first or last layer leaves stale."""
        config = network.pretrained_cfg | _current_input(network)
        data = resolve_data_config(pretrained_cfg=config)
        _, height, width = data["input_size"]
        probed, is_flexible = _probe(network, config, head)
        if probed.is_dense:
            raise InputError("This timm model gives a map of classes. Give it a global_pool.")
        mean, std = (_for_channels(data[key], probed.channels) for key in ("mean", "std"))
        classes = classes if len(classes) == probed.count else numbered(probed.count)
        super().__init__(network, probed, classes, _crop(data), mean, std)
        self.arguments = arguments or {}
        self.descriptions = dict(config.get("label_descriptions") or {})
        self.colours = "grey" if probed.channels == 1 else "rgb"
        self.fixed_size = None if is_flexible else (width, height)
        real = {"input_size": (probed.channels, height, width), "mean": mean, "std": std}
        network.pretrained_cfg, network.num_classes = config | real, probed.count

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        """A network that takes only some sizes, as DLA does, then gets every view at this one."""
        resolution = super().resolution(size, longest_side)
        wanted = resolution.fit((1, 1))
        if self.fixed_size not in (None, wanted) and not self.network.pretrained_cfg.get(
            "fixed_input_size"
        ):
            if error := failure_at(self.network, wanted, self.probed.channels):
                raise InputError(f"This model fails at image_size={size}: {error}")
            self.fixed_size = wanted
        return resolution

    def network_config(self) -> dict[str, Any]:
        config = self.network.pretrained_cfg
        return {
            "name": config["architecture"],
            "classes": self.classes,
            "descriptions": self.descriptions,
            "arguments": self.arguments,
            "preprocessing": {key: config[key] for key in PREPROCESSING if key in config},
        }

    def export(self, folder: Path, resolution: Resolution) -> None:
        network = deepcopy(self.network).to("cpu", memory_format=torch.contiguous_format)
        if not network.pretrained_cfg.get("fixed_input_size"):
            size = self.probed.channels, *resolution.fit((1, 1))[::-1]
            network.pretrained_cfg = network.pretrained_cfg | {"input_size": size}
        options = {
            "num_classes": len(self.classes),
            "label_names": list(self.classes),
            "label_descriptions": self.descriptions,
        }
        with atomic(folder / "timm") as scratch:
            save_for_hf(network, str(scratch), options, self.arguments, safe_serialization=True)

    def stages(self) -> Sequence[nn.Module]:
        """The last module at each stride, as timm lists them. A ViT has only one stride."""
        listed = getattr(self.network, "feature_info", [])
        names = {info["reduction"]: info["module"] for info in listed}
        if {4, 8, 16} <= names.keys() and getattr(self.network, "output_fmt", "NCHW") == "NCHW":
            return [self.network.get_submodule(names[stride]) for stride in (4, 8, 16)]
        return super().stages()


def _current_input(network: Any) -> dict[str, Any]:
    """`pretrained_cfg` describes the published weights, whatever `img_size` a model was given."""
    config = network.pretrained_cfg
    if hasattr(timm.models, "get_model_input_config"):
        current = timm.models.get_model_input_config(network)
        is_fixed, size = current["fixed_input_size"], current["input_size"][1:]
    else:  # In older versions of timm, only the patch embedding knows.
        is_fixed = config.get("fixed_input_size", False)
        size = getattr(getattr(network, "patch_embed", None), "img_size", None)
    if is_fixed and size:
        return {"fixed_input_size": True, "input_size": (getattr(network, "in_chans", 3), *size)}
    return {}


def _probe(network: Any, config: dict[str, Any], head: str | None) -> tuple[Probe, bool]:
    """Also whether the network takes any size. If it does, one small image tells everything."""
    channels, height, width = resolve_data_config(pretrained_cfg=config)["input_size"]
    among = None if head else require_classifier(network)
    if not config.get("fixed_input_size"):
        with suppress(InputError):
            return probe(network, ODD_SIZE, channels, head, among), True
    return probe(network, (width, height), channels, head, among), False


def _for_channels(values: Sequence[float], channels: int) -> tuple[float, ...]:
    """As in timm, statistics for another number of channels are averaged."""
    return tuple(values) if len(values) == channels else (fmean(values),) * channels


def _crop(data: dict[str, Any]) -> CentreCrop:
    _, height, width = data["input_size"]
    mode, interpolation = data["crop_mode"], data["interpolation"]
    usual = (width, height), None, data["crop_pct"], mode == "squash", interpolation
    if mode != "border" and interpolation in ("bilinear", "bicubic"):
        return CentreCrop(*usual)
    return TimmCrop(*usual, mode, _for_channels(data["mean"], 3))


def require_classifier(network: Any) -> set[nn.Module] | None:
    """The layers that timm calls the classifier. None if one was replaced, so that timm fails."""
    try:
        layers = network.get_classifier()
    except AttributeError:
        return None
    head = nn.ModuleList(layers if isinstance(layers, tuple) else [layers])
    if next(head.parameters(), None) is None:
        raise InputError("This timm model has no class layer. Use one that was trained on classes.")
    return set(head.modules())


def wrap(network: Any, preprocess: Preprocess | None, head: str | None) -> Adapter:
    if preprocess:
        if not head:
            require_classifier(network)
        return generic.wrap(network, preprocess, head)
    model = TimmClassifier(network, _own_classes(network), head=head)
    model.require_several_outputs()
    return model


def from_config(config: dict[str, Any], task: str) -> TimmClassifier:
    classes, arguments = config["classes"], config["arguments"]
    network = timm.create_model(
        config["name"],
        pretrained_cfg_overlay=config["preprocessing"],
        **arguments | {"num_classes": len(classes)},
    )
    model = TimmClassifier(network, classes, arguments)
    model.descriptions = config.get("descriptions", {})
    return model


def from_hub(name: str, task: str) -> tuple[TimmClassifier, bool]:
    """The model of a hub name or a folder, and whether it names its classes."""
    with hub.loading(f"checkpoint={name}", task):
        network = _pretrained(hub.timm_name(name))
        arguments = hub.config_of(name).get("model_args", {})
    model = TimmClassifier(network, _own_classes(network), arguments)
    model.require_several_outputs()
    return model, list(model.classes) == _own_classes(network)


def _pretrained(name: str) -> Any:
    """A model that was saved with a new class layer has more or fewer classes than its config."""
    try:
        return timm.create_model(name, pretrained=True)
    except RuntimeError as error:
        counts = set(SAVED_SHAPE.findall(str(error)))
        if len(counts) != 1:
            raise
    real: dict[str, Any] = {"num_classes": int(counts.pop())}
    return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=real, **real)


def _own_classes(network: Any) -> list[str]:
    """The names in its config, or else ImageNet's if it has as many outputs."""
    names, count = network.pretrained_cfg.get("label_names"), network.num_classes
    if isinstance(names, dict):  # By output, which may leave gaps. JSON has made the keys text.
        names = {int(index): name for index, name in names.items()}
        names = [names.get(index, str(index)) for index in range(max([count - 1, *names]) + 1)]
    if names:
        return list(map(str, names))
    subset = infer_imagenet_subset(network)
    return ImageNetInfo(subset).label_names() if subset else []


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
    return TimmClassifier(network, classes)
