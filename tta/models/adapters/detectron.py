"""detectron2's Faster R-CNN, with a C4, dilated C5 or pyramid backbone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from PIL import Image
from torch import Tensor, nn

from tta.data.images import Resolution, size_of
from tta.data.samples import Boxes, Size
from tta.models.adapter import IMAGENET_STD
from tta.models.adapters.detection import Maps
from tta.models.adapters.proposals import ProposalDetector, ignoring_crowds, outside_crowds
from tta.models.capabilities import Exportable, ReadsForeignWeights
from tta.models.io.backends import importing, start_from_timm
from tta.models.io.export import original_state_dict
from tta.models.io.key_mapping import Weights, flattened, renamed
from tta.utils.errors import InputError, some, suggest
from tta.utils.files import atomic

with importing("detectron2"):
    from detectron2 import model_zoo, structures
    from detectron2.config import get_cfg
    from detectron2.data import MetadataCatalog
    from detectron2.data.transforms import ResizeShortestEdge
    from detectron2.modeling import build_model
    from detectron2.utils.events import EventStorage
    from detectron2.utils.file_io import PathManager
    from iopath.common.file_io import g_pathmgr

for manager in (PathManager, g_pathmgr):
    manager.set_logging(False)  # iopath's telemetry, which here only prints a traceback.

SUPPORTED = {
    "MODEL.META_ARCHITECTURE": ["GeneralizedRCNN"],
    "MODEL.PROPOSAL_GENERATOR.NAME": ["RPN"],
    "MODEL.ROI_HEADS.NAME": ["StandardROIHeads", "Res5ROIHeads"],
    "INPUT.FORMAT": ["BGR", "RGB"],
}
TRUNK = r"\.(stem|res\d)\."


@dataclass(frozen=True)
class ShortestEdge(Resolution):
    """detectron2's own resizing, down to its rounding and its filter."""

    def fit(self, original: Size) -> Size:
        return ResizeShortestEdge.get_output_shape(*original[::-1], self.size, self.longest_side)[
            ::-1
        ]

    def apply(self, image: Tensor) -> Tensor:
        picture = Image.fromarray(image.permute(1, 2, 0).numpy())
        resized = picture.resize(self.fit(size_of(image)), Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(resized)).permute(2, 0, 1)


class DetectronAdapter(ProposalDetector, Exportable, ReadsForeignWeights):
    def __init__(self, network: Any, config: Any, classes: Sequence[str]) -> None:
        self.config = config
        is_bgr = config.INPUT.FORMAT == "BGR"
        order = slice(None, None, -1 if is_bgr else 1)
        mean, std = (
            np.divide(config.MODEL[key], 255)[order] for key in ("PIXEL_MEAN", "PIXEL_STD")
        )
        super().__init__(network, classes, mean.tolist(), std.tolist())
        self.colours = "bgr" if is_bgr else "rgb"
        heads, predictor = network.roi_heads, network.roi_heads.box_predictor
        heads.mask_on = heads.keypoint_on = False  # Their weights are kept, and never used.
        self.stride = max(1, network.backbone.size_divisibility)
        self.min_score, self.max_overlap = predictor.test_score_thresh, predictor.test_nms_thresh
        self.max_detections = predictor.test_topk_per_image

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        """detectron2 keeps the aspect ratio, so a pair gives the short side and the longest."""
        if isinstance(size, tuple):
            return ShortestEdge(min(size), max(size))
        own = self.config.INPUT
        size = size or own.MIN_SIZE_TEST
        if not size:
            raise InputError("The config's INPUT.MIN_SIZE_TEST is 0. Set image_size.")
        return ShortestEdge(size, longest_side or own.MAX_SIZE_TEST)

    def convert_state_dict(self, weights: Weights) -> Weights:
        """Older files hold constants that now come from the config."""
        return renamed(weights, {r"^pixel_(mean|std)$|\.cell_anchors\.": None})

    def heavy_modules(self) -> Sequence[nn.Module]:
        heads = self.network.roi_heads
        hidden = heads.res5 if hasattr(heads, "res5") else heads.box_head
        return self.network.backbone, self.network.proposal_generator.rpn_head.conv, hidden

    def export(self, folder: Path, resolution: Resolution) -> None:
        config = self.config.clone()
        config.INPUT.MIN_SIZE_TEST = resolution.size
        config.INPUT.MAX_SIZE_TEST = resolution.longest_side
        config.MODEL.WEIGHTS = str(path := (folder / "detectron2/model.pth").absolute())
        config.MODEL.DEVICE = self.device.type
        config.DATASETS.TRAIN = config.DATASETS.TEST = ()  # They would name the wrong classes.
        with atomic(path) as scratch:
            torch.save({"model": original_state_dict(self), "classes": list(self.classes)}, scratch)
        with atomic(path.with_name("config.yaml")) as scratch:
            scratch.write_text(config.dump(), "utf-8")

    def _image_list(self, padded: Tensor, shapes: list[tuple[int, int]]) -> Any:
        return structures.ImageList(padded, shapes)

    @contextmanager
    def _mode(self, training: bool) -> Iterator[None]:
        """detectron2 computes losses in training mode, and needs somewhere to log them."""
        parts = self.network.proposal_generator, self.network.roi_heads
        for part in parts:
            part.training = training
        with EventStorage():
            yield

    def _propose(self, images: Any, maps: Maps) -> list[Tensor]:
        with self._mode(training=False):
            proposals, _ = self.network.proposal_generator(images, maps)
        return [instances.proposal_boxes.tensor for instances in proposals]

    def _heads(
        self, images: Any, maps: Maps, proposals: list[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        heads, regions = self.network.roi_heads, list(map(structures.Boxes, proposals))
        levels = [maps[name] for name in heads.in_features]
        if hasattr(heads, "res5"):
            features = heads.res5(heads.pooler(levels, regions)).mean((2, 3))
        else:
            features = heads.box_head(heads.box_pooler(levels, regions)).flatten(1)
        logits, deltas = heads.box_predictor(features)
        boxes = heads.box_predictor.box2box_transform.apply_deltas(deltas, torch.cat(proposals))
        return features, logits, boxes.unflatten(1, (deltas.shape[1] // 4, 4))

    def _proposal_loss(
        self, images: Any, maps: Maps, targets: Sequence[Boxes], size: Size
    ) -> Tensor:
        return self._losses(images, maps, targets, size, with_heads=False)

    def _loss(self, pixels: Tensor, targets: Sequence[Boxes]) -> Tensor:
        return self._losses(*self._maps(pixels), targets, size_of(pixels), with_heads=True)

    def _losses(
        self, images: Any, maps: Maps, targets: Sequence[Boxes], size: Size, with_heads: bool
    ) -> Tensor:
        rpn, objects = self.network.proposal_generator, _instances(targets, size)
        try:
            with self._mode(training=True):
                with ignoring_crowds(rpn, "label_and_sample_anchors", targets, size):
                    proposals, losses = rpn(images, maps, objects)
                if with_heads:
                    proposals = [
                        own[outside_crowds(own.proposal_boxes.tensor, boxes, size)]
                        for own, boxes in zip(proposals, targets, strict=True)
                    ]
                    losses |= self.network.roi_heads(images, maps, proposals, objects)[1]
        except FloatingPointError:  # A training loop expects a NaN loss, and skips or reports it.
            return self.class_layer().weight.new_tensor(math.nan, requires_grad=True)
        return torch.stack(list(losses.values())).sum()


def wrap(network: Any) -> DetectronAdapter:
    """A model does not know its test size, so it gets detectron2's default."""
    parts = {"PROPOSAL_GENERATOR": network.proposal_generator, "ROI_HEADS": network.roi_heads}
    for key, part in parts.items():
        if (name := type(part).__name__) not in (known := SUPPORTED[f"MODEL.{key}.NAME"]):
            raise InputError(f"tta-lab cannot adapt a detector with {name}. Use {some(known)}.")
    config = get_cfg()
    config.INPUT.FORMAT = network.input_format or "BGR"
    config.MODEL.PIXEL_MEAN = network.pixel_mean.flatten().tolist()
    config.MODEL.PIXEL_STD = network.pixel_std.flatten().tolist()
    return DetectronAdapter(network, config, list(map(str, range(network.roi_heads.num_classes))))


def _instances(targets: Sequence[Boxes], size: Size) -> list[Any]:
    return [
        structures.Instances(
            size[::-1], gt_boxes=structures.Boxes(b.pixels(size)), gt_classes=b.labels
        )
        for b in map(Boxes.trainable, targets)
    ]


def _config(name: str, overrides: Mapping[str, Any]) -> Any:
    path, zoo = Path(name).expanduser(), Path(model_zoo.__file__).parent / "configs"
    path = next((p for p in (path, zoo / name, zoo / f"{name}.yaml") if p.is_file()), path)
    if not path.is_file() or path.suffix not in (".yaml", ".yml"):
        names = [p.relative_to(zoo).as_posix() for p in zoo.glob("*/faster_rcnn*.yaml")]
        raise InputError(f"{name} is no YAML file and no model-zoo name. {suggest(name, names)}")
    config = get_cfg()
    config.set_new_allowed(True)  # Projects add keys of their own.
    try:
        config.merge_from_file(str(path), allow_unsafe=False)
        config.merge_from_list([part for pair in flattened(overrides, object) for part in pair])
    except (AssertionError, KeyError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"Cannot use {path} with these overrides: {error}") from error
    for key, value in flattened(config, object):
        if value not in SUPPORTED.get(key, [value]):
            raise InputError(f"{path} has {key}: {value}. Use {' or '.join(SUPPORTED[key])}.")
    return config


def published_classes(config: str, overrides: Mapping[str, Any], **others: Any) -> list[str]:
    """Those of the dataset that the config was written for, if detectron2 knows it."""
    datasets = _config(config, overrides).DATASETS.TRAIN
    return MetadataCatalog.get(datasets[0]).get("thing_classes", []) if datasets else []


def _start_from_imagenet(network: Any, config: Any, name: str) -> None:
    body = "backbone.bottom_up." if hasattr(network.backbone, "bottom_up") else "backbone."
    rules = {r"^conv1\.": f"{body}stem.conv1.", r"^bn1\.": f"{body}stem.conv1.norm."}
    for stage in range(1, 5):
        in_head = stage == 4 and hasattr(network.roi_heads, "res5")
        block = rf"{'roi_heads.' if in_head else body}res{stage + 1}.\1."
        layers = {r"conv(\d)": r"conv\2", r"bn(\d)": r"conv\2.norm"}
        layers |= {r"downsample\.0": "shortcut", r"downsample\.1": "shortcut.norm"}
        rules |= {rf"^layer{stage}\.(\d+)\.{old}": block + new for old, new in layers.items()}
    weights = start_from_timm(network, name, rules, TRUNK)
    # timm's first layer expects RGB divided by ImageNet's deviations. The config may differ.
    first, std = weights[f"{body}stem.conv1.weight"], 255 * torch.tensor(IMAGENET_STD).view(3, 1, 1)
    first.div_(std)
    first.copy_((first.flip(1) if config.INPUT.FORMAT == "BGR" else first) * network.pixel_std)
    network.load_state_dict(network.state_dict() | weights)


def detectron2(
    classes: Sequence[str],
    initialise: bool,
    config: str,
    overrides: dict[str, Any],
    imagenet: str | None,
) -> DetectronAdapter:
    """`imagenet` is the timm ResNet that training starts from; `auto` has the config's depth."""
    settings = _config(config, overrides)
    settings.MODEL.ROI_HEADS.NUM_CLASSES, settings.MODEL.DEVICE = len(classes), "cpu"
    network = build_model(settings)
    if initialise and imagenet:
        usual = f"resnet{settings.MODEL.RESNETS.DEPTH}.a1_in1k"
        _start_from_imagenet(network, settings, usual if imagenet == "auto" else imagenet)
    return DetectronAdapter(network, settings, classes)
