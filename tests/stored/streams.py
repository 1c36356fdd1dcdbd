"""The networks of the stored streams, and what a stream does once it is restored."""

import torch
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.transforms.functional import to_tensor

import tta

SIDE, WIDTH, CLASSES, BATCH_SIZE = 32, 8, 3, 8
METHODS = [
    *("aad", "adacontrast", "cotta", "csfda", "deyo", "eta", "guided", "lame", "norm"),
    *("pstarc", "pstarc_paper", "roid", "rotta", "sar", "shot", "source", "t3a", "tent"),
]
STREAMS = [
    *(f"classifier-{method}" for method in METHODS),
    *("classifier-pstarc-rollback", "segmenter-cotta", "segmenter-pstarc", "detector-pstarc"),
]


def _body():
    layers = nn.Sequential()
    for inputs in (3, WIDTH):
        layers.extend([nn.Conv2d(inputs, WIDTH, 3, 2, 1, bias=False), nn.BatchNorm2d(WIDTH)])
        layers.append(nn.SiLU())
    return layers


def classifier():
    return nn.Sequential(*_body(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTH, CLASSES))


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


def preprocess(picture):
    return to_tensor(picture.resize((SIDE, SIDE)))


def start(name, weights, arguments):
    kind, method = name.split("-")[:2]
    network = NETWORKS[kind]()
    network.load_state_dict(weights)
    return tta.Online(
        network,
        method,
        batch_size=BATCH_SIZE,
        preprocess=None if kind == "detector" else preprocess,
        precision="fp32",
        **arguments,
    )


def resume(name, stored, images):
    """The outputs for the next images, and the stream's weights and counts after them."""
    stream = start(name, stored["source"], stored["arguments"])
    stream.load_state_dict(stored["state"])
    outputs = [output for batch in images.split(BATCH_SIZE) for output in stream(batch)]
    return {
        "outputs": outputs if isinstance(outputs[0], dict) else torch.stack(outputs),
        "weights": dict(stream.model().state_dict()),
        "images": stream.report.images,
        "rollbacks": stream.report.guard.rollbacks,
    }
