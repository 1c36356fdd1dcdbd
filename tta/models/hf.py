"""transformers' classifiers and segmenters, and loading any of its models."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import transformers
from torch import nn

from tta.data.images import Resolution
from tta.errors import InputError, some
from tta.files import atomic
from tta.models import hub
from tta.models.adapter import Adapter
from tta.models.limits import QUANTISED
from tta.models.naflex import Unpatched, cut_into_patches
from tta.models.plain import PlainClassifier, PlainSegmenter, plain_adapter
from tta.models.preprocessing import Preprocess, Preprocessed
from tta.models.probe import Probe

AUTO = {
    "classification": "AutoModelForImageClassification",
    "detection": "AutoModelForObjectDetection",
    "segmentation": "AutoModelForSemanticSegmentation",
}
UNUSUAL_INPUTS = {
    "imagegpt": "the numbers of colour clusters",
    "shieldgemma2": "a text prompt with each image",
}


def load_network(name: str, task: str) -> tuple[Any, bool]:
    """The network, and whether its config names its classes and not those of an earlier head."""
    network, misfits = _load(name, task)
    if not misfits:
        return network, True
    # A class layer has a row for each label, and a DETR's has one more.
    _, saved, expected = min(misfits)
    count = network.config.num_labels + saved[0] - expected[0]
    if count < 1 or (loaded := _load(name, task, num_labels=count))[1]:
        keys = sorted(key for key, _, _ in misfits)
        raise InputError(f"The weights of {name} do not fit its config.json at {some(keys)}.")
    return loaded[0], False


def _load(name: str, task: str, **changes: int) -> tuple[Any, Any]:
    """The network, and the name, saved shape and expected shape of each weight that misfits."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # Missing weights are reported below.
    try:
        with hub.loading(f"checkpoint={name}", task):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if getattr(config, "quantization_config", None):
                raise InputError(QUANTISED)
            config.update(changes)
            network, report = getattr(transformers, AUTO[task]).from_pretrained(
                name,
                config=config,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                trust_remote_code=False,
                dtype="float32",
            )
    finally:
        transformers.logging.set_verbosity(verbosity)
    if report["missing_keys"]:
        raise InputError(
            f"{name} lacks {some(report['missing_keys'])}. Use a model that was trained for {task}."
        )
    return network, report["mismatched_keys"]


def load_processor(name: str) -> Any:
    try:
        return transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The model {name!r} has no image processor, so its input size and scaling are not "
            "known. Save one beside it, or in Python pass preprocess=."
        ) from error


def save_pretrained(folder: Path, network: Any, weights: dict[str, Any], processor: Any) -> None:
    with atomic(folder / "transformers") as scratch:
        plain = {name: value.cpu().contiguous() for name, value in weights.items()}
        network.save_pretrained(scratch, state_dict=plain)
        processor.save_pretrained(scratch)


def size_options(resolution: Resolution) -> dict[str, Any]:
    """The options under which an image processor resizes to this resolution."""
    if isinstance(resolution.size, int):
        longest = resolution.longest_side or 100_000
        return {"size": {"shortest_edge": resolution.size, "longest_edge": longest}}
    return {"size": dict(zip(("width", "height"), resolution.size, strict=True))}


def processor_from(options: dict[str, Any]) -> Any:
    """The inverse of an image processor's `to_dict`."""
    kind = getattr(transformers, options["image_processor_type"], None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.BaseImageProcessor)):
        raise InputError(f"transformers has no image processor {options['image_processor_type']}.")
    if "data_config" in options:  # That of a timm model does not take what it gives.
        return kind.from_dict({"pretrained_cfg": options["data_config"]})
    return kind.from_dict(options)


def changed(processor: Any, **options: Any) -> Any:
    return processor_from(processor.to_dict() | options)


def class_names(config: Any) -> list[str]:
    """`id2label` in the order of the outputs. An output that it skips keeps its number."""
    names = config.id2label or {}
    return [str(names.get(index, index)) for index in range(config.num_labels)]


def set_class_names(config: Any, names: Sequence[str]) -> None:
    if class_names(config) != list(names):
        config.num_labels = len(names)
        config.id2label = dict(enumerate(names))
        config.label2id = {name: index for index, name in enumerate(names)}


class _Pretrained(Adapter):
    own: Preprocessed
    found: Probe

    def rename_classes(self, names: Sequence[str]) -> None:
        if tuple(names) != self.classes:
            super().rename_classes(names)
            outputs = names[-self.found.count :]  # A binary segmenter has none for the background.
            set_class_names(self.network.config, outputs)

    @property
    def processor(self) -> Any:
        preprocess = self.own.preprocess
        return preprocess.processor if isinstance(preprocess, Unpatched) else preprocess

    def blueprint(self) -> dict[str, Any]:
        config = self.network.config.to_dict() | {"_name_or_path": ""}
        return {"config": config, "processor": self.processor.to_dict()}

    def export(self, folder: Path, resolution: Resolution) -> None:
        processor = self.processor
        if resolution is not self.own:
            processor = changed(processor, **size_options(resolution))
        save_pretrained(folder, self.network, self.network.state_dict(), processor)


class HFClassifier(_Pretrained, PlainClassifier):
    def __init__(
        self, network: Any, found: Probe, classes: Sequence[str], own: Preprocessed
    ) -> None:
        PlainClassifier.__init__(self, network, found, classes, own)
        problem = network.config.problem_type
        self.multi_label |= problem == "multi_label_classification"
        if problem == "regression" or (found.count == 1 and not self.multi_label):
            raise InputError(
                "This is a regression model: its problem_type says so, or it has one output. Its "
                "outputs are no class scores, which all methods need. If they are yes-or-no "
                "scores, set problem_type to multi_label_classification in its config."
            )


class HFSegmenter(_Pretrained, PlainSegmenter):
    @property
    def any_size(self) -> bool:  # type: ignore[override]
        return self.network.config.model_type == "segformer"


def adapter_of(network: Any, preprocess: Preprocess | None, head: str | None = None) -> Adapter:
    """Without `preprocess`, the image processor is the one that was saved with the network."""
    _require_image_classes(network)
    preprocess = preprocess or load_processor(network.name_or_path)
    if "Segmentation" in type(network).__name__:
        preprocess = _without_crop(preprocess)
    if network.config.model_type == "siglip2":
        network.register_forward_pre_hook(cut_into_patches)
        preprocess = Unpatched(preprocess) if hasattr(preprocess, "patch_size") else preprocess
    own, classes = Preprocessed.of(preprocess), class_names(network.config)
    return plain_adapter(network, own, head, classes, (HFClassifier, HFSegmenter))


def _require_image_classes(network: Any) -> None:
    name = type(network).__name__
    if reason := UNUSUAL_INPUTS.get(network.config.model_type):
        raise InputError(f"{name} cannot be adapted: it takes {reason}, and not an image's pixels.")
    is_library_s = type(network).__module__.startswith("transformers.")
    has_head = "ForImageClassification" in name or "ForSemanticSegmentation" in name
    is_removed = isinstance(getattr(network, "classifier", None), nn.Identity)
    if is_library_s and (is_removed or not has_head):
        raise InputError(
            f"{name} has no layer that gives an image's or a pixel's class. Use a model that was "
            f"trained as an {AUTO['classification']} or {AUTO['segmentation']}."
        )


def _without_crop(processor: Any) -> Any:
    """A mask must cover the whole image, but MobileViT's and other processors cut out a centre."""
    if not getattr(processor, "do_center_crop", False):
        return processor
    options = processor.to_dict()
    size = options["crop_size"] if options["size"].get("height") else options["size"]
    return changed(processor, do_center_crop=False, size=size)


def from_hub(name: str, task: str, unnamed: Callable[[int], Sequence[str]]) -> Adapter:
    network, is_named = load_network(name, task)
    model = adapter_of(network, load_processor(name))
    if not is_named:
        hub.name_classes(model, name, unnamed)
    return model


def from_blueprint(blueprint: dict[str, Any], task: str) -> Adapter:
    config = transformers.AutoConfig.for_model(**blueprint["config"])
    network = getattr(transformers, AUTO[task]).from_config(config)
    return adapter_of(network, processor_from(blueprint["processor"]))


def pretrained_only(classes: Sequence[str], initialise: bool) -> NoReturn:
    raise InputError(
        "This architecture is defined by its checkpoint. Set checkpoint= to the folder or hub name "
        "of a transformers model."
    )
