"""Small models of the two optional libraries."""

import torch

from tests.helpers import CLASSES, compose, random_images
from tta.config.instantiate import instantiate
from tta.data.images import resize
from tta.models.norms import batch_norms, blend_statistics
from tta.models.runtime.placement import place

ZOO = "COCO-Detection/faster_rcnn_R_50_{}_1x.yaml"
NARROW = {"STEM_OUT_CHANNELS": 16, "RES2_OUT_CHANNELS": 32, "WIDTH_PER_GROUP": 8}
FEW = {
    "RESNETS": NARROW,
    "RPN": {"POST_NMS_TOPK_TEST": 20},
    "ROI_HEADS": {"BATCH_SIZE_PER_IMAGE": 8},
}
FEW |= {"FPN": {"OUT_CHANNELS": 16}, "PIXEL_STD": [57.0, 58.0, 59.0]}
SMALL = {"MODEL": FEW, "INPUT": {"MIN_SIZE_TEST": 70, "MAX_SIZE_TEST": 120}}
AGNOSTIC_RGB = {
    "ROI_BOX_HEAD": {"CLS_AGNOSTIC_BBOX_REG": True},
    "RESNETS": NARROW | {"NORM": "SyncBN"},
}
DETECTORS = {
    "fpn": (ZOO.format("FPN"), SMALL),
    "c4": (ZOO.format("C4"), SMALL),
    "mask_rcnn": (
        "Cityscapes/mask_rcnn_R_50_FPN",
        {"MODEL": FEW | AGNOSTIC_RGB, "INPUT": SMALL["INPUT"] | {"FORMAT": "RGB"}},
    ),
}
FCN = "fcn_r18b-d8_4xb2-80k_cityscapes-512x1024"
SLIDING = {"test_cfg": {"mode": "slide", "crop_size": (40, 40), "stride": (27, 27)}}
SLIDING["data_preprocessor"] = {"bgr_to_rgb": False, "test_cfg": {"size_divisor": 32}}
BINARY = {"num_classes": 2, "out_channels": 1, "loss_decode": {"use_sigmoid": True}}
DRN = {"backbone": {"_delete_": True, "type": "DRN"}, "decode_head": {"in_index": 0}}
SEGMENTERS = {
    "fcn": (FCN, {}),
    "deeplab": ("deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024", {}),
    "aligned": (FCN, {"decode_head": {"align_corners": True}}),
    "sliding": (FCN, SLIDING),
    "cascade": ("ocrnet_hr18s_4xb2-40k_cityscapes-512x1024", {}),
    "segformer": ("segformer_mit-b0_8xb2-160k_ade20k-512x512", {}),
    "binary": (FCN, {"decode_head": BINARY, "auxiliary_head": None}),
    "drn": (FCN, DRN | {"auxiliary_head": None}),
}


def options(name):
    if name in DETECTORS:
        config, overrides = DETECTORS[name]
    else:
        config, overrides = SEGMENTERS[name][0], {"model": SEGMENTERS[name][1]}
    library = compose(f"architecture={'detectron2' if name in DETECTORS else 'mmseg'}")
    return library["architecture"]["model"] | {"config": config, "overrides": overrides}


def backend_model(name):
    """Random weights that give varied predictions."""
    torch.manual_seed(0)
    model = instantiate(
        options(name), classes=CLASSES[: 2 if name == "binary" else 3], initialise=False
    )
    images = [*random_images(1), resize(random_images(1, 20, 30)[0], (96, 64))]
    with torch.no_grad():
        for key, layer in batch_norms(model).items():
            # Fifty random layers at full strength would make rounding errors grow.
            layer.weight.uniform_(0.5, 1).mul_(0.1 if "conv3" in key else 1)
        blend_statistics(model, [images], strength=1)
        for layer in batch_norms(model).values():
            layer.running_var.add_(0.1)  # Pooled maps have given only two values.
        rows, layer = model(images), model.class_layer()
        layer.weight.div_(rows.logits[:, -1].std())
        layer.bias.sub_(model(images[1:]).logits.mean(0)[-len(layer.bias) :])
    return place(model, torch.device("cpu"), torch.float32)
