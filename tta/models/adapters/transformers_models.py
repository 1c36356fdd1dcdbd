"""transformers' classifiers and segmenters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import transformers
from torch import nn

from tta.data.images import Resolution
from tta.models.adapter import Adapter
from tta.models.adapters.generic import GenericClassifier, GenericSegmenter, generic_adapter
from tta.models.capabilities import Exportable, SelfDescribing
from tta.models.inspection.naflex import Unpatched, cut_into_patches
from tta.models.inspection.preprocessing import Preprocess, Preprocessed
from tta.models.inspection.probe import Probe
from tta.models.io.transformers_files import (
    AUTO,
    changed,
    class_names,
    load_processor,
    processor_from,
    save_pretrained,
    set_class_names,
    size_options,
)
from tta.utils.errors import InputError

UNUSUAL_INPUTS = {
    "imagegpt": "the numbers of colour clusters",
    "shieldgemma2": "a text prompt with each image",
}


class _Pretrained(Adapter, Exportable, SelfDescribing):
    family = "transformers"
    preprocessing: Preprocessed
    probed: Probe

    def rename_classes(self, names: Sequence[str]) -> None:
        if tuple(names) != self.classes:
            super().rename_classes(names)
            outputs = names[-self.probed.count :]  # A binary segmenter has none for the background.
            set_class_names(self.network.config, outputs)

    @property
    def processor(self) -> Any:
        preprocess = self.preprocessing.preprocess
        return preprocess.processor if isinstance(preprocess, Unpatched) else preprocess

    def network_config(self) -> dict[str, Any]:
        config = self.network.config.to_dict() | {"_name_or_path": ""}
        return {"config": config, "processor": self.processor.to_dict()}

    def export(self, folder: Path, resolution: Resolution) -> None:
        processor = self.processor
        if resolution is not self.preprocessing:
            processor = changed(processor, **size_options(resolution))
        save_pretrained(folder, self.network, self.network.state_dict(), processor)


class TransformersClassifier(_Pretrained, GenericClassifier):
    def __init__(
        self, network: Any, probed: Probe, classes: Sequence[str], preprocessing: Preprocessed
    ) -> None:
        GenericClassifier.__init__(self, network, probed, classes, preprocessing)
        problem = network.config.problem_type
        self.multi_label |= problem == "multi_label_classification"
        if problem == "regression" or (probed.count == 1 and not self.multi_label):
            raise InputError(
                "This is a regression model: its problem_type says so, or it has one output. Its "
                "outputs are no class scores, which all methods need. If they are yes-or-no "
                "scores, set problem_type to multi_label_classification in its config."
            )


class TransformersSegmenter(_Pretrained, GenericSegmenter):
    @property
    def any_size(self) -> bool:  # type: ignore[override]
        return self.network.config.model_type == "segformer"


def wrap(network: Any, preprocess: Preprocess | None, head: str | None = None) -> Adapter:
    """Without `preprocess`, the image processor is the one that was saved with the network."""
    _require_image_classes(network)
    preprocess = preprocess or load_processor(network.name_or_path)
    if "Segmentation" in type(network).__name__:
        preprocess = _without_crop(preprocess)
    if network.config.model_type == "siglip2":
        network.register_forward_pre_hook(cut_into_patches)
        preprocess = Unpatched(preprocess) if hasattr(preprocess, "patch_size") else preprocess
    preprocessing, classes = Preprocessed.of(preprocess), class_names(network.config)
    return generic_adapter(
        network, preprocessing, head, classes, (TransformersClassifier, TransformersSegmenter)
    )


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


def from_config(stored: dict[str, Any], task: str) -> Adapter:
    config = transformers.AutoConfig.for_model(**stored["config"])
    network = getattr(transformers, AUTO[task]).from_config(config)
    return wrap(network, processor_from(stored["processor"]))


def pretrained_only(classes: Sequence[str], initialise: bool) -> NoReturn:
    raise InputError(
        "This architecture is defined by its checkpoint. Set checkpoint= to the folder or hub name "
        "of a transformers model."
    )
