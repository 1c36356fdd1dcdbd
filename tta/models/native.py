"""A user's own model object: an adapter around a copy of it, and the way back."""

from typing import Any

import torch
from torch import nn
from torchvision.models import ResNet50_Weights, detection
from torchvision.models.segmentation import DeepLabV3_ResNet50_Weights

from tta.errors import InputError
from tta.models.adapter import Adapter
from tta.models.copying import M, copy_of
from tta.models.faster_rcnn import wrap_faster_rcnn
from tta.models.limits import require_trainable
from tta.models.plain import plain_adapter
from tta.models.preprocessing import Preprocess, Preprocessed

DETECTORS = (
    "torchvision's and detectron2's Faster R-CNN, and transformers' DETR and Deformable DETR"
)
LEGACY_NAMES = {".parametrizations.weight.original0": ".weight_g"}
LEGACY_NAMES |= {".parametrizations.weight.original1": ".weight_v"}


def _inner(model: Any) -> Any:
    """Without the wrappers of `torch.compile` and of data parallelism."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _inner(model.module)
    return _inner(model._orig_mod) if hasattr(model, "_orig_mod") else model


def wrap(model: nn.Module, preprocess: Preprocess | None, head: str | None) -> Adapter:
    require_trainable(model)
    network: Any = copy_of(_inner(model)).float().eval()
    network.zero_grad()
    if isinstance(network, Adapter):
        return network
    libraries = {kind.__module__.partition(".")[0] for kind in type(network).__mro__}
    if _is_detr(network):
        from tta.models.detr import wrap_detr

        return wrap_detr(network, preprocess, head)
    if adapter := _with_own_preprocessing(network, libraries):
        if preprocess or head:
            raise InputError(
                f"{type(network).__name__} brings its own preprocessing and head. Leave "
                "preprocess= and head= out; image_size= sets the resolution."
            )
        return adapter
    if "transformers" in libraries:
        from tta.models import hf

        return hf.adapter_of(network, preprocess, head)
    if hasattr(network, "pretrained_cfg"):
        from tta.models.timm_classifier import TimmClassifier, require_classifier

        if not preprocess:
            classifier = TimmClassifier(network, head=head)
            classifier.require_several_outputs()
            return classifier
        if not head:
            require_classifier(network)
    own = Preprocessed.of(preprocess) if preprocess else _torchvision_preprocessing(network)
    return plain_adapter(network, own, head)


def _is_detr(network: Any) -> bool:
    family = getattr(getattr(network, "config", None), "model_type", "")
    is_detector = type(network).__name__.endswith("ForObjectDetection")
    return is_detector and family in ("detr", "deformable_detr")


def _with_own_preprocessing(network: Any, libraries: set[str]) -> Adapter | None:
    name = type(network).__name__
    if isinstance(network, detection.FasterRCNN) and not (
        network.roi_heads.has_mask() or network.roi_heads.has_keypoint()
    ):
        return wrap_faster_rcnn(network)
    if "detectron2" in libraries and name == "GeneralizedRCNN":
        from tta.models.detectron import wrap_detectron2

        return wrap_detectron2(network)
    if "mmseg" in libraries:
        from tta.models.mmsegmentation import wrap_mmseg

        return wrap_mmseg(network)
    is_torchvision = any(".models.detection." in kind.__module__ for kind in type(network).__mro__)
    if is_torchvision or "Detection" in name or libraries & {"detectron2", "mmdet", "ultralytics"}:
        raise InputError(
            f"{name} is a detector that tta-lab cannot adapt. It can adapt {DETECTORS}."
        )
    return None


def _torchvision_preprocessing(network: nn.Module) -> Preprocessed:
    """torchvision's models do not know theirs, so they get that of its usual weights."""
    module = type(network).__module__
    if module.startswith("torchvision.models.segmentation"):
        return Preprocessed.of(DeepLabV3_ResNet50_Weights.DEFAULT.transforms())
    if module.startswith("torchvision.models"):
        side = getattr(network, "image_size", 299 if "inception" in module else 224)
        usual = ResNet50_Weights.IMAGENET1K_V1.transforms
        return Preprocessed.of(usual(crop_size=side, resize_size=round(side * 8 / 7)))
    raise InputError(
        f"The input size and scaling of {type(network).__name__} are not known. Pass preprocess=, "
        "the function that turns a PIL image into its input tensor."
    )


@torch.no_grad()
def with_weights(model: M, adapter: Adapter) -> M:
    """A copy of `model`, with its own layers, device and dtype, and the adapter's weights."""
    copy = copy_of(model)
    inner = _inner(copy)
    network = inner.network if isinstance(inner, Adapter) else inner
    weights = adapter.network.state_dict()
    for new, old in LEGACY_NAMES.items():
        weights |= {f".{name}".replace(new, old)[1:]: value for name, value in weights.items()}
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return copy
