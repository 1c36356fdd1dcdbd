"""transformers' classifiers and segmenters, and loading any of its models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import transformers

from tta.data.images import Resolution
from tta.errors import InputError, some
from tta.files import atomic
from tta.models import hub
from tta.models.adapter import Adapter
from tta.models.plain import PlainClassifier, PlainSegmenter, plain_adapter
from tta.models.preprocessing import Preprocessed

AUTO = {
    "classification": "AutoModelForImageClassification",
    "detection": "AutoModelForObjectDetection",
    "segmentation": "AutoModelForSemanticSegmentation",
}


def load_network(name: str, task: str) -> Any:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # Missing weights are reported below.
    try:
        with hub.loading(f"checkpoint={name}", task):
            network, report = getattr(transformers, AUTO[task]).from_pretrained(
                name, output_loading_info=True, trust_remote_code=False, dtype="float32"
            )
    finally:
        transformers.logging.set_verbosity(verbosity)
    if report["missing_keys"]:
        raise InputError(
            f"{name} lacks {some(report['missing_keys'])}. Use a model that was trained for {task}."
        )
    return network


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


class _Pretrained(Adapter):
    own: Preprocessed

    def blueprint(self) -> dict[str, Any]:
        processor: Any = self.own.preprocess
        config = self.network.config.to_dict() | {"_name_or_path": ""}
        return {"config": config, "processor": processor.to_dict()}

    def export(self, folder: Path, resolution: Resolution) -> None:
        processor: Any = self.own.preprocess
        if resolution is not self.own:
            processor = type(processor).from_dict(processor.to_dict() | size_options(resolution))
        save_pretrained(folder, self.network, self.network.state_dict(), processor)


class HFClassifier(_Pretrained, PlainClassifier):
    pass


class HFSegmenter(_Pretrained, PlainSegmenter):
    @property
    def any_size(self) -> bool:  # type: ignore[override]
        return self.network.config.model_type == "segformer"


def adapter_of(network: Any, own: Preprocessed, head: str | None = None) -> Adapter:
    config = network.config
    classes = [config.id2label[index] for index in range(config.num_labels)]
    return plain_adapter(network, own, head, classes, (HFClassifier, HFSegmenter))


def from_hub(name: str, task: str, unnamed: object) -> Adapter:
    return adapter_of(load_network(name, task), Preprocessed.of(load_processor(name)))


def from_blueprint(blueprint: dict[str, Any], task: str) -> Adapter:
    config, options = blueprint["config"], blueprint["processor"]
    network = getattr(transformers, AUTO[task]).from_config(
        transformers.AutoConfig.for_model(**config)
    )
    kind = getattr(transformers, options["image_processor_type"], None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.BaseImageProcessor)):
        raise InputError(f"transformers has no image processor {options['image_processor_type']}.")
    return adapter_of(network, Preprocessed.of(kind.from_dict(options)))


def pretrained_only(classes: Sequence[str], initialise: bool) -> NoReturn:
    raise InputError(
        "This architecture is defined by its checkpoint. Set checkpoint= to the folder or hub name "
        "of a transformers model."
    )
