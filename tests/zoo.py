"""A small untrained instance of each timm family, and of transformers' classifiers and segmenters.

Each comes with the function by which its own library turns a PIL image into its input.
"""

import re

import timm
import torch
import transformers
from transformers.models.auto import image_processing_auto, modeling_auto

from tta.models.norms import batch_norms

CLASSES, SIDE = 5, 64

# A family's smallest model is the first whose name has the earliest of these, or else its first.
SMALL = (
    *("^test_", "atto", "pico", "nano", "xx", "_0[35][05]$", "_[bmst]0", "tiny", "_ti?(_|$)"),
    *("small", "slim", "_s(_|$|\\d)", "(?<!\\d)18"),
)
SHALLOW = {"depth": 2}
TIMM = {
    "beit": ("beit_base_patch16_224", SHALLOW),
    "byoanet": ("eca_botnext26ts_256", {}),
    "cspnet": ("cs3darknet_s", {}),
    "deepseek_vit": ("deepseek_vit_412m", SHALLOW),
    "deit": ("deit_tiny_distilled_patch16_224", SHALLOW),
    "efficientvim": ("efficientvim_m1_dist", {}),
    "fastvit": ("fastvit_t8", {}),
    "gemma4_vit": ("gemma4_vit_167m", SHALLOW),
    "mobilenetv5": ("mobilenetv5_base", {"channel_multiplier": 0.125}),
    "naflexvit": ("naflexvit_base_patch16_map", SHALLOW),
    "pit": ("pit_ti_distilled_224", {}),
    "qwen3_vit": ("qwen3_vit_88m", SHALLOW),
    "regnet": ("regnetx_002", {}),
    "tresnet": ("tresnet_m", {}),
    "vision_transformer_sam": ("samvit_base_patch16_224", SHALLOW),
}
FAMILIES = [family for family in timm.list_modules() if timm.list_models(module=family)]
OWN_SIZE = {"crossvit", "efficientformer", "inception_resnet_v2", "inception_v3", "inception_v4"}
OWN_SIZE |= {"deepseek_vit"}


def timm_model(family):
    names = timm.list_models(module=family)
    small = (name for pattern in SMALL for name in names if re.search(pattern, name))
    name, options = TIMM.get(family) or (next(small, names[0]), {})
    config, overlay = timm.get_pretrained_cfg(name), {}
    if family not in OWN_SIZE and not config.fixed_input_size:
        overlay = {"input_size": (3, SIDE, SIDE)}
    model = timm.create_model(name, num_classes=CLASSES, pretrained_cfg_overlay=overlay, **options)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return awake(model), transform


@torch.no_grad()
def awake(model):
    """Heads and residual branches that start at zero would hide every difference."""
    for weight in model.parameters():
        if not weight.any():
            weight.normal_(std=0.02)
    for layer in batch_norms(model).values():
        layer.num_batches_tracked += 1  # As after training.
    return model.eval()


def _classes(mapping):
    groups = {kind: [names] if isinstance(names, str) else names for kind, names in mapping.items()}
    return {name: kind for kind, names in groups.items() for name in names}


TRANSFORMERS = _classes(modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES)
TRANSFORMERS |= _classes(modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES)
VIT = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 32}
TOWER = VIT | {"image_size": SIDE, "patch_size": 16}
TWO_TOWERS = {"vision_config": TOWER, "text_config": VIT}
STAGES = {"depths": [1] * 4}
EACH_LAYER = {"out_indices": [1, 2, 3, 4]}
NECK = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
CONFIGS = {
    **dict.fromkeys(["deit", "dinov2", "dinov2_with_registers", "ijepa", "vit", "vit_msn"], VIT),
    **dict.fromkeys(["beit", "data2vec-vision"], VIT | EACH_LAYER | {"add_fpn": True}),
    **dict.fromkeys(["clip", "metaclip_2", "siglip", "siglip2"], TWO_TOWERS),
    **dict.fromkeys(["bit", "convnext", "convnextv2", "dinat", "focalnet", "hiera"], STAGES),
    **dict.fromkeys(["poolformer", "pvt", "pvt_v2", "regnet", "resnet", "segformer"], STAGES),
    **dict.fromkeys(["donut-swin", "swin", "swinv2"], STAGES | {"window_size": 2}),
    "cvt": {"depth": [1, 2, 3]},
    "dpt": VIT | NECK | {"backbone_out_indices": [0, 1, 2, 3]},
    "efficientnet": {"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320},
    "imagegpt": {"n_embd": 16, "n_layer": 1, "n_head": 1},
    "perceiver": {"num_latents": 8, "d_latents": 32, "num_self_attends_per_block": 1},
    "sapiens2": VIT
    | {
        "num_key_value_attention_heads": 2,
        "head_config": {"upsample_out_channels": [8], "conv_out_channels": [8]},
    },
    "shieldgemma2": TWO_TOWERS | {"text_config": VIT | {"vocab_size": 16}},
    "timm_wrapper": {"architecture": "test_resnet"},
    "tipsv2_dpt": NECK
    | {
        "backbone_config": TOWER
        | EACH_LAYER
        | {"model_type": "tipsv2_vision_model", "reshape_hidden_states": False}
    },
    "upernet": {
        "backbone_config": STAGES | EACH_LAYER | {"model_type": "resnet"},
        "hidden_size": 8,
        "auxiliary_in_channels": 1024,
    },
}
INPUT_WIDTHS = {
    "PerceiverForImageClassificationLearned": 512,
    "PerceiverForImageClassificationFourier": 261,
    "PerceiverForImageClassificationConvProcessing": 322,
}


def transformers_model(name):
    kind = TRANSFORMERS[name]
    options = {"image_size": [SIDE] * 2 if kind in ("hiera", "textnet") else SIDE}
    options |= CONFIGS.get(kind, {}) | {"num_labels": CLASSES}
    if name in INPUT_WIDTHS:
        options |= {"d_model": INPUT_WIDTHS[name], "num_cross_attention_heads": 1}
    config = transformers.AutoConfig.for_model(kind, architectures=[name], **options)
    return awake(getattr(transformers, name)(config)), _processor(kind)


def _processor(kind):
    """The model's own kind, with its defaults but for the size."""
    if kind == "timm_wrapper":
        return transformers.TimmWrapperImageProcessor({"input_size": (3, SIDE, SIDE)})
    if kind == "siglip2":
        return transformers.Siglip2ImageProcessor(max_num_patches=16)
    names = image_processing_auto.IMAGE_PROCESSOR_MAPPING_NAMES.get(kind, {})
    make = getattr(transformers, names.get("torchvision", "ViTImageProcessor"))
    square = {"height": SIDE, "width": SIDE}
    size = {"shortest_edge": SIDE} if "shortest_edge" in (make.size or ()) else square
    return make(size=size, crop_size=square)
