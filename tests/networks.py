"""Small models of each library, as users hold them, and the manual's examples."""

import re
from collections import OrderedDict

import timm
import torch
import torchvision
import transformers
from torch import nn
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms import v2

from tests.helpers import REPOSITORY, compose
from tta.runs import experiment

PREPROCESS = v2.Compose(
    [
        v2.Resize((32, 32)),
        v2.ToImage(),
        v2.ToDtype(torch.float32, True),
        v2.Normalize([0.4] * 3, [0.3] * 3),
    ]
)
NAMES = {"id2label": {0: "car", 1: "person", 2: "bus"}}


def saved(model, processor, folder):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return type(model).from_pretrained(folder)


def vit(folder):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.ViTConfig(num_hidden_layers=1, image_size=32, **sizes, **NAMES)
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    return saved(transformers.ViTForImageClassification(config), processor, folder)


def segformer(folder):
    sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = transformers.SegformerConfig(
        decoder_hidden_size=8, sr_ratios=[1] * 4, **sizes, **NAMES
    )
    processor = transformers.SegformerImageProcessor(size={"height": 64, "width": 64})
    return saved(transformers.SegformerForSemanticSegmentation(config), processor, folder)


def detr(folder):
    backbone = {
        "model_type": "timm_backbone",
        "backbone": "test_resnet",
        "out_indices": [1, 2, 3, 4],
    }
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 6}
    config = transformers.DetrConfig(backbone_config=backbone, init_std=0.3, **sizes, **NAMES)
    model = transformers.DetrForObjectDetection(config)
    return saved(model, transformers.DetrImageProcessor(), folder)


def faster_rcnn(folder):
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    sizes = {"min_size": 64, "max_size": 128, "rpn_post_nms_top_n_test": 8}
    return torchvision.models.detection.FasterRCNN(backbone, 4, box_batch_size_per_image=8, **sizes)


def deeplab(folder):
    return torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(
        weights_backbone=None, num_classes=3, aux_loss=True
    )


def timm_resnet(folder):
    model = timm.create_model("test_resnet", num_classes=3)
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return model


def tiny_timm(name, **settings):
    model = timm.create_model(name, **settings).eval()
    size = (settings.get("in_chans", 3), 32, 32)
    model.pretrained_cfg = dict(model.pretrained_cfg, input_size=size, crop_pct=1.0)
    return model


def constant_classifier(folder, names, logits, **settings):
    """A transformers model that gives every image the same logits."""
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], id2label=dict(enumerate(names)), **settings
    )
    model = transformers.ResNetForImageClassification(config)
    model.classifier[1].weight.data.zero_()
    model.classifier[1].bias.data.copy_(torch.tensor(logits))
    return saved(model, transformers.ViTImageProcessor(size={"height": 32, "width": 32}), folder)


def run_checkpoint(root, dataset, *overrides):
    """Run the model in `root/model` on `root/images`, into `root/run`."""
    usual = {"architecture": "transformers_classifier", "method": "source", "logger": "none"}
    usual |= {"checkpoint": root / "model", "dataset.images": root / "images", "device": "cpu"}
    options = usual | dict(text.split("=") for text in overrides)
    config = compose(dataset, *(f"{key}={value}" for key, value in options.items()))
    return experiment.run(config, root / "run")


def plain_classifier(folder=None):
    """It takes one size only, and has the kind of weight normalisation that cannot be copied."""
    layers = nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(256, 8)
    return nn.Sequential(*layers, nn.Dropout(), nn.utils.weight_norm(nn.Linear(8, 3)))


def binary_segmenter(folder=None):
    layers = OrderedDict(body=nn.Conv2d(3, 4, 3, padding=1), norm=nn.GroupNorm(2, 4))
    return nn.Sequential(layers | {"act": nn.ReLU(), "head": nn.Conv2d(4, 1, 1)})


MODELS = {
    vit: {},
    segformer: {},
    detr: {"image_size": 64},
    faster_rcnn: {},
    deeplab: {"preprocess": PREPROCESS},
    timm_resnet: {"image_size": 64},
    plain_classifier: {"preprocess": PREPROCESS},
    binary_segmenter: {"preprocess": PREPROCESS},
}


def example(page, containing):
    """The one code block of a page that holds some text."""
    blocks = re.findall(r"```\w+\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.S)
    (block,) = (block for block in blocks if containing in block)
    return block
