"""The networks of the stored streams, and what a stream does once it is restored."""

import torch
from timm.layers import BatchNormAct2d, freeze_batch_norm_2d
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.transforms.functional import to_tensor

import tta
from tests.stored.custom_methods import CUSTOM

SIDE, WIDTH, CLASSES, BATCH_SIZE = 32, 8, 3, 8
METHODS = [
    *("aad", "adacontrast", "cotta", "csfda", "deyo", "eta", "guided", "lame", "norm"),
    *("pstarc", "pstarc_paper", "roid", "rotta", "sar", "shot", "source", "t3a", "tent"),
]
STREAMS = [
    *(f"classifier-{method}" for method in METHODS),
    *("classifier-pstarc-rollback", "segmenter-cotta", "segmenter-pstarc", "detector-pstarc"),
]
# On norm layers that 0.3.0 did not train, and with users' methods.
MORE_STREAMS = [
    *(f"mixed_norms-{method}" for method in ("tent", "sar", "roid", "rotta", "roid-rollback")),
    *(f"timm_frozen-{method}" for method in ("tent", "cotta", "pstarc", "roid-rollback")),
    *(f"classifier-{method}{ending}" for method in CUSTOM for ending in ("", "-rollback")),
]


def _body():
    layers = nn.Sequential()
    for inputs in (3, WIDTH):
        layers.extend([nn.Conv2d(inputs, WIDTH, 3, 2, 1, bias=False), nn.BatchNorm2d(WIDTH)])
        layers.append(nn.SiLU())
    return layers


def classifier():
    return nn.Sequential(*_body(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTH, CLASSES))


def mixed_norms():
    network = classifier()
    network.insert(1, nn.InstanceNorm2d(WIDTH, affine=True))
    network.insert(len(network) - 1, nn.RMSNorm(WIDTH))
    network.insert(len(network) - 1, nn.LayerNorm(WIDTH))
    return network


def timm_frozen():
    network = classifier()
    network[1] = freeze_batch_norm_2d(BatchNormAct2d(WIDTH))
    return network


def segmenter():
    return nn.Sequential(*_body(), nn.Conv2d(WIDTH, CLASSES, 1))


def detector():
    backbone = _body()
    backbone.out_channels = WIDTH
    return FasterRCNN(
        backbone,
        min_size=SIDE,
        max_size=SIDE,
        rpn_anchor_generator=AnchorGenerator(((16,),), ((1.0,),)),
        rpn_post_nms_top_n_test=6,
        box_roi_pool=MultiScaleRoIAlign(["0"], output_size=2, sampling_ratio=2),
        box_head=TwoMLPHead(4 * WIDTH, 16),
        box_predictor=FastRCNNPredictor(16, CLASSES + 1),
        box_batch_size_per_image=16,
    )


NETWORKS = {"classifier": classifier, "segmenter": segmenter, "detector": detector}
MORE_NETWORKS = {"classifier": classifier, "mixed_norms": mixed_norms, "timm_frozen": timm_frozen}


def preprocess(picture):
    return to_tensor(picture.resize((SIDE, SIDE)))


def start(name, weights, arguments):
    kind, method = name.split("-")[:2]
    network = (NETWORKS | MORE_NETWORKS)[kind]()
    network.load_state_dict(weights)
    return tta.Online(
        network,
        CUSTOM.get(method, method),
        batch_size=BATCH_SIZE,
        preprocess=None if kind == "detector" else preprocess,
        precision="fp32",
        **arguments,
    )


def resume(name, stored, images):
    stream = start(name, stored["source"], stored["arguments"])
    stream.load_state_dict(stored["state"])
    return go_on(stream, images)


def go_on(stream, images):
    """The outputs for the next images, and the stream's weights and counts after them."""
    outputs = [output for batch in images.split(BATCH_SIZE) for output in stream(batch)]
    return {
        "outputs": outputs if isinstance(outputs[0], dict) else torch.stack(outputs),
        "weights": dict(stream.model().state_dict()),
        "images": stream.report.images,
        "rollbacks": stream.report.guard.rollbacks,
    }
