"""DETR (Carion et al., 2020) and Deformable DETR (Zhu et al., 2021) from transformers.

Rows are queries.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import torch
import transformers
from PIL import Image
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights
from torchvision.ops import box_convert, generalized_box_iou

from tta.data.images import Resolution, size_of
from tta.data.samples import Boxes, Size
from tta.models.adapter import Adapter
from tta.models.adapters.detection import confident_detections
from tta.models.adapters.detr_input import (
    ProcessorResize,
    canvas_of,
    padded,
    resolution_of,
    saved_processor,
    scaling_of,
)
from tta.models.adapters.detr_loss import labels_of, sparing_crowds
from tta.models.adapters.generic import numbered
from tta.models.capabilities import (
    Exportable,
    HasInstanceHeads,
    ReadsForeignWeights,
    SelfDescribing,
)
from tta.models.inspection.limits import require_image_channels
from tta.models.io import transformers_files
from tta.models.io.export import original_state_dict
from tta.models.io.key_mapping import Weights, renamed
from tta.models.nets.backbones import Backbone
from tta.models.rows import Rows
from tta.utils.errors import InputError, some

Family = Literal["detr", "deformable_detr"]
DETECTIONS = 100
PROCESSOR = "image_processor"  # Its key in a stored config, beside the fields of the network's.
LAYER_PIXELS = 8e6  # Deformable encoder layers keep about 6 GiB for this many pixels in all.
CONFIDENT = {"detr": 0.7, "deformable_detr": 0.35}  # The focal loss leaves scores low.

# From fundamentalvision/Deformable-DETR's names to those of transformers.
_LAYER = r"^transformer\.((?:en|de)coder\.layers\.\d+)\."
OFFICIAL = {
    r"^backbone\.0\.body\.": "model.backbone.model.",
    r"^input_proj\.": "model.input_proj.",
    r"^query_embed\.": "model.query_position_embeddings.",
    r"^transformer\.(encoder\.layers\.\d+)\.norm1": r"model.\1.self_attn_layer_norm",
    r"^transformer\.(encoder\.layers\.\d+)\.norm2": r"model.\1.final_layer_norm",
    _LAYER + "norm1": r"model.\1.encoder_attn_layer_norm",
    _LAYER + "norm2": r"model.\1.self_attn_layer_norm",
    _LAYER + "norm3": r"model.\1.final_layer_norm",
    _LAYER + r"linear(\d)": r"model.\1.mlp.fc\2",
    _LAYER + "cross_attn": r"model.\1.encoder_attn",
    _LAYER + r"self_attn\.out_proj": r"model.\1.self_attn.o_proj",
    r"^transformer\.": "model.",
}


class DetrAdapter(Adapter, Exportable, HasInstanceHeads, ReadsForeignWeights, SelfDescribing):
    task = "detection"

    def __init__(self, network: Any, processor: Any = None) -> None:
        """Without an image processor, the input is that of the papers."""
        config = network.config
        deformable = config.model_type == "deformable_detr"
        name = "DeformableDetrImageProcessor" if deformable else "DetrImageProcessor"
        processor = processor or getattr(transformers, name)()
        super().__init__(network, transformers_files.class_names(config), *scaling_of(processor))
        self.family, self.deformable = config.model_type, deformable
        self.processor, self.canvas = processor, canvas_of(processor)
        self.preprocessing = resolution_of(processor)
        if self.deformable:
            self.max_pixels = LAYER_PIXELS / max(config.encoder_layers, 1)
        network.loss_function = partial(sparing_crowds, network.loss_function)
        self._count_classes()
        self._count_channels()

    def _count_classes(self) -> None:
        """A new class layer leaves the config's labels stale, and the loss reads those."""
        layers = [layer for layer in self.class_layer().modules() if isinstance(layer, nn.Linear)]
        count = layers[-1].out_features - (0 if self.deformable else 1)
        if count != len(self.classes):
            self.classes = tuple(numbered(count))
            transformers_files.set_class_names(self.network.config, self.classes)

    def _count_channels(self) -> None:
        layers = self.network.model.backbone.modules()
        channels = next(layer.in_channels for layer in layers if isinstance(layer, nn.Conv2d))
        require_image_channels(channels)
        if len(self.mean) not in (1, channels):
            raise InputError(
                f"The model takes {channels}-channel images, but its image processor has "
                f"{len(self.mean)} means. Save one that fits beside it, or pass it as preprocess=."
            )
        self.colours = "grey" if channels == 1 else "rgb"

    def rename_classes(self, names: Sequence[str]) -> None:
        super().rename_classes(names)
        transformers_files.set_class_names(self.network.config, names)

    def network_config(self) -> dict[str, Any]:
        processor = json.loads(self.processor.to_json_string())
        return self.network.config.to_dict() | {"_name_or_path": "", PROCESSOR: processor}

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        if size and self.canvas:
            raise InputError(
                f"This DETR's image processor pads to {self.canvas[0]}x{self.canvas[1]}, which "
                "sets its size. Leave image_size out, or set it to null."
            )
        return ProcessorResize(size, longest_side) if size else self.preprocessing

    def export(self, folder: Path, resolution: Resolution) -> None:
        processor = self.processor
        if resolution != self.preprocessing:
            resizing = {"do_resize": True, "resample": Image.Resampling.BILINEAR}
            processor = transformers_files.changed(
                processor, **resizing, **transformers_files.size_options(resolution)
            )
        transformers_files.save_pretrained(
            folder, self.network, original_state_dict(self), processor
        )

    def encoder(self) -> nn.Module:
        """The convolutional part; the transformer counts as head."""
        return nn.ModuleList([self.network.model.backbone.model, *self._projections()])

    def class_layer(self) -> nn.Module:
        if self.deformable:
            return self.network.class_embed[self.network.config.decoder_layers - 1]
        return self.network.class_labels_classifier

    def instance_heads(self) -> Sequence[nn.Module]:
        if self.deformable:
            return self.class_layer(), self.network.bbox_embed[
                self.network.config.decoder_layers - 1
            ]
        return self.class_layer(), self.network.bbox_predictor

    def convert_state_dict(self, weights: Weights) -> Weights:
        return from_official(weights) if "transformer.level_embed" in weights else weights

    def _projections(self) -> Sequence[nn.Module]:
        core = self.network.model
        return list(core.input_proj) if self.deformable else [core.input_projection]

    def heavy_modules(self) -> Sequence[nn.Module]:
        core = self.network.model
        if self.deformable:  # Its attention computes coordinates, which need all their bits.
            plain = [m for a in self._deformable_layers() for m in (a.value_proj, a.output_proj)]
            return [core.backbone.model, *(layer.mlp for layer in core.encoder.layers), *plain]
        return [core.backbone.model, core.input_projection, core.encoder, core.decoder]

    def _deformable_layers(self) -> list[Any]:
        return [layer for layer in self.network.modules() if hasattr(layer, "sampling_offsets")]

    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        maps = self.network.model.backbone.model(pixels)
        maps = maps["feature_maps"] if isinstance(maps, dict) else maps
        maps = maps if self.deformable else maps[-1:]
        return [project(level) for project, level in zip(self._projections(), maps, strict=False)]

    def _run(self, pixels: Tensor, labels: Any) -> Any:
        """The output's `pred_boxes` are shares of the image, whatever it was padded to."""
        if not self.canvas:
            return self._call(labels, pixel_values=pixels)
        on_canvas, mask = padded(pixels, self.canvas)
        share = pixels.new_tensor(size_of(pixels) * 2) / pixels.new_tensor(size_of(on_canvas) * 2)
        for label in labels or ():  # In place, as the first stage's loss needs the same.
            label["boxes"], label["crowds"] = label["boxes"] * share, label["crowds"] * share
        output = self._call(labels, pixel_values=on_canvas, pixel_mask=mask)
        output.pred_boxes = output.pred_boxes / share
        return output

    def _call(self, labels: Any, **inputs: Tensor) -> Any:
        """transformers' loss raises on NaN boxes, where a training loop expects a NaN loss."""
        try:
            return self.network(**inputs, labels=labels, return_dict=True)
        except ValueError:
            output = self.network(**inputs, return_dict=True)
            if output.pred_boxes.isfinite().all() and output.logits.isfinite().all():
                raise
            output.loss, output.loss_dict = output.logits.sum() * math.nan, {}
            return output

    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows:
        confident = confident_detections(self, like, size_of(pixels), CONFIDENT[self.family])
        output = self._run(pixels, confident and labels_of(confident))
        boxes = box_convert(output.pred_boxes.flatten(0, 1), "cxcywh", "xyxy")
        rows = Rows(
            output.logits.flatten(0, 1),
            "sigmoid" if self.deformable else "background",
            torch.arange(len(pixels), device=self.device).repeat_interleave(output.logits.shape[1]),
            len(pixels),
            boxes.detach(),
            boxes[:, None],
            output.last_hidden_state.flatten(0, 1),
            counts=[output.logits.shape[1]] * len(pixels),
        )
        if like is None:
            return rows
        pairs = zip(rows.split(), like.split(), strict=True)
        paired = Rows.join([own[_match(own, other)] for own, other in pairs])
        return replace(paired, regions=like.regions, detection_loss=output.loss)

    def _loss(self, pixels: Tensor, targets: Sequence[Boxes]) -> Tensor:
        labels = labels_of(targets)
        output = self._run(pixels, labels)
        loss = self._weighted(output.loss, output.loss_dict)
        if not getattr(self.network.config, "two_stage", False) or not loss.isfinite():
            return loss
        # transformers leaves the first stage untrained. Its one class is "any object".
        logits, boxes = output.enc_outputs_class[..., :1], output.enc_outputs_coord_logits.sigmoid()
        objects = [label | {"class_labels": label["class_labels"] * 0} for label in labels]
        one_class = {"auxiliary_loss": False, "num_labels": 1, "model_type": self.family}
        config = SimpleNamespace(**vars(self.network.config) | one_class)
        total, terms, _ = self.network.loss_function(logits, objects, self.device, boxes, config)
        return loss + self._weighted(total, terms)

    def _weighted(self, total: Tensor, terms: dict[str, Tensor]) -> Tensor:
        """Weight the class loss as the matching does, like the papers. transformers uses 1."""
        class_loss = sum(term for name, term in terms.items() if name.startswith("loss_ce"))
        return total + (self.network.config.class_cost - 1) * class_loss

    def decode(self, rows: Rows, size: Size) -> Boxes:
        assert rows.boxes is not None
        probs = rows.probs()
        if self.deformable:
            scores, best = probs.flatten().topk(min(DETECTIONS, probs.numel()))
            boxes, labels = rows.boxes[best // probs.shape[1], 0], best % probs.shape[1]
        else:
            boxes, (scores, labels) = rows.boxes[:, 0], probs.max(1)
        finite = (scores + boxes.sum(1)).isfinite()
        return Boxes.detected(boxes.clamp(0, 1), labels, scores)[finite]


def from_official(weights: Weights) -> Weights:
    weights = renamed(weights, OFFICIAL)
    for name in [name for name in weights if ".in_proj_" in name]:
        for letter, part in zip("qkv", weights.pop(name).chunk(3), strict=True):
            weights[name.replace("in_proj_", f"{letter}_proj.")] = part
    return weights


def published_classes(**options: Any) -> list[str]:
    """COCO's classes by their ids, gaps included."""
    return FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]


@torch.no_grad()
def _match(own: Rows, other: Rows) -> Tensor:
    """For each of `other`'s queries, the own query that describes the same object.

    Which query finds an object changes with flips and scale, so equal indices will not do.
    """
    distance = 5 * torch.cdist(other.regions, own.regions, p=1)
    distance -= 2 * generalized_box_iou(other.regions, own.regions)
    probs = own.probs()
    cost = other.foreground()[:, None] * distance - 2 * other.probs()[:, : probs.shape[1]] @ probs.T
    return torch.as_tensor(linear_sum_assignment(cost.nan_to_num().cpu())[1], device=cost.device)


def _network(family: str, settings: dict[str, Any]) -> Any:
    config = transformers.AutoConfig.for_model(family, **settings)
    return transformers.AutoModelForObjectDetection.from_config(config)


def from_config(config: dict[str, Any], task: str) -> DetrAdapter:
    settings = dict(config)
    options = settings.pop(PROCESSOR, None)  # Checkpoints have it from format 3 on.
    network = _network(settings.pop("model_type"), settings)
    return DetrAdapter(network, options and transformers_files.processor_from(options))


def wrap(network: Any, preprocess: Any, head: str | None) -> DetrAdapter:
    if head or (preprocess and not isinstance(preprocess, transformers.BaseImageProcessor)):
        raise InputError(
            f"{type(network).__name__} brings its own head, and takes only a transformers image "
            "processor as preprocess=. image_size= sets the resolution."
        )
    return DetrAdapter(network, preprocess or saved_processor(network.name_or_path))


def detr(
    classes: Sequence[str],
    initialise: bool,
    family: Family,
    backbone: Backbone,
    stages: Sequence[int],
    transformer: dict[str, Any],
) -> DetrAdapter:
    """`transformer` holds fields of transformers' config for the family."""
    known = transformers.AutoConfig.for_model(family).to_dict()
    if unknown := transformer.keys() - known.keys():
        raise InputError(f"transformers' {family} config has no {some(unknown)}. Check the name.")
    if backbone.widths:
        raise InputError("A DETR's config cannot hold backbone widths. Name a narrower backbone.")
    body = backbone.build(initialise, out_indices=tuple(stages))
    timm_config = {"model_type": "timm_backbone", "backbone": backbone.name, "out_indices": stages}
    names = {"id2label": dict(enumerate(classes)), "backbone_config": timm_config}
    network = _network(family, transformer | names)
    network.model.backbone.model = body
    if family == "deformable_detr":
        _initialise_heads(network)
    return DetrAdapter(network)


@torch.no_grad()
def _initialise_heads(network: Any) -> None:
    """The paper's start, which transformers omits: rare classes, and boxes at their references."""
    for layer in [*network.model.encoder.modules(), *network.model.decoder.modules()]:
        if isinstance(layer, nn.Linear) and layer.weight.any():  # Sampling offsets start at zero.
            nn.init.xavier_uniform_(layer.weight)
    if not network.config.two_stage:
        nn.init.normal_(network.model.query_position_embeddings.weight)
    for classifier, regressor in zip(network.class_embed, network.bbox_embed, strict=True):
        classifier.bias.fill_(-math.log(99))
        regressor.layers[-1].weight.zero_()
        regressor.layers[-1].bias.zero_()
    if not network.config.two_stage:
        network.bbox_embed[0].layers[-1].bias[2:] = -2
