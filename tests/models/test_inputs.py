"""A network gets the input that its own config or image processor describes."""

import json
from copy import deepcopy

import pytest
import timm
import torch
import transformers
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.ops import box_convert

import tta
from tests import networks, zoo
from tests.helpers import changed, class_tree, random_images, weights
from tests.networks import run_checkpoint, tiny_timm
from tests.test_interface import SHORT
from tta.data.images import resize
from tta.data.samples import Boxes
from tta.models.adapters import detr, timm_classifier
from tta.models.load import from_hub, wrap

IMAGE = resize(random_images(1, 6, 9)[0], (96, 64))
PICTURE = Image.fromarray(IMAGE.permute(1, 2, 0).numpy())
SMALL = {"size": {"shortest_edge": 48, "longest_edge": 80}}
PADDED = {"size": {"max_height": 60, "max_width": 60}, "pad_size": {"height": 60, "width": 60}}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_gets(adapter, expected, levels=0.01):
    """The network's input for IMAGE is within some grey levels of the expected one."""
    seen = []

    def note(network, arguments, keywords):
        seen.append(arguments[0] if arguments else keywords["pixel_values"])

    with adapter.network.register_forward_pre_hook(note, with_kwargs=True):
        adapter([adapter.resolution(None, None).apply(IMAGE)])
    assert seen[0][0].shape == expected.shape
    assert (seen[0][0] - expected).abs().max() * adapter.std.min() < levels


@pytest.mark.parametrize("replaced", [False, True])
def test_a_one_channel_timm_model_gets_grey_pixels_and_adapts(replaced):
    model = tiny_timm("test_efficientnet", num_classes=3, in_chans=3 if replaced else 1)
    model.pretrained_cfg |= {"mean": (0.1, 0.2, 0.6), "std": (0.5,) * 3, "input_size": (3, 64, 96)}
    if replaced:
        model.conv_stem = nn.Conv2d(1, model.conv_stem.out_channels, 3)
    assert_gets(
        wrap(model, None, None), (transforms.ToTensor()(PICTURE.convert("L")) - 0.3) / 0.5, 0.51
    )
    assert changed(weights(model), weights(tta.adapt(model, [IMAGE] * 2, "tent", guard="off")))


def test_a_one_channel_timm_model_stays_one_in_its_export(tmp_path):
    timm.models.save_for_hf(
        tiny_timm("test_resnet", num_classes=2, in_chans=1), tmp_path, None, {"in_chans": 1}
    )
    model = from_hub(str(tmp_path), "classification", "timm", lambda count: "ab")
    model.export(tmp_path, model.resolution(None, None))
    again = from_hub(str(tmp_path / "timm"), "classification", "timm", None)
    assert again([IMAGE]).logits.equal(model([IMAGE]).logits)
    assert timm_classifier.from_config(model.network_config(), "classification").colours == "grey"


@pytest.mark.parametrize("first", [[], [transforms.Grayscale()]], ids=["as it comes", "converting"])
def test_a_one_channel_model_with_its_own_preprocessing(first):
    steps = transforms.Compose([*first, transforms.ToTensor(), transforms.Normalize([0.2], [0.4])])
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Conv2d(4, 2, 1))
    assert_gets(wrap(model, steps, None), steps(PICTURE.convert("L")))


def test_a_one_channel_transformers_model():
    config = transformers.ViTConfig(num_channels=1, **zoo.TOWER)
    model, size = transformers.ViTForImageClassification(config), {"height": 64, "width": 64}
    processor = transformers.ViTImageProcessor(size=size, image_mean=[0.3], image_std=[0.2])
    assert_gets(wrap(model, processor, None), processor(PICTURE.convert("L"))["pixel_values"][0])
    with pytest.raises(tta.InputError, match="takes 1-channel images, but its preprocessing"):
        wrap(model, transformers.ViTImageProcessor(size=size, do_convert_rgb=True), None)


def test_a_segmenter_whose_processor_crops_sees_the_whole_image():
    model, _ = zoo.transformers_model("MobileNetV2ForSemanticSegmentation")
    processor = transformers.MobileNetV2ImageProcessor(size={"shortest_edge": 64}, crop_size=48)
    assert wrap(model, processor, None).resolution(None, None).apply(IMAGE).equal(IMAGE)


def test_four_channels_are_refused():
    with pytest.raises(tta.InputError, match="takes 4 input channels"):
        wrap(tiny_timm("test_resnet", in_chans=4), None, None)


def test_a_bgr_processor_s_images_stay_rgb_until_they_reach_the_network():
    model, _ = zoo.transformers_model("PPLCNetForImageClassification")
    processor = transformers.MobileViTImageProcessor(
        do_resize=False, do_center_crop=False, do_normalize=False
    )
    adapter = wrap(model, processor, None)
    assert adapter.resolution(None, None).apply(IMAGE).equal(IMAGE)
    assert_gets(adapter, IMAGE.flip(0) / 255)


@pytest.mark.parametrize(
    "config",
    [
        {"crop_mode": "border"},
        {"crop_mode": "squash"},
        {"interpolation": "lanczos"},
        {"mean": (0.3,)},
    ],
    ids=str,
)
def test_each_field_of_timm_s_config_counts(config):
    model = tiny_timm("test_resnet")
    model.pretrained_cfg |= config | {"crop_pct": 0.9}
    data = timm.data.resolve_model_data_config(model)
    data["mean"] = (data["mean"] * 3)[:3]
    assert_gets(wrap(model, None, None), timm.data.create_transform(**data)(PICTURE), 2.01)


def test_a_timm_model_that_takes_only_some_sizes_adapts_at_one_of_them():
    model, options = timm.create_model("dla46x_c", num_classes=3), {"student.scales": [0.9, 0.9]}
    adapted = tta.adapt(
        model, [IMAGE] * 2, method="test", options=SHORT | options, image_size=64, guard="off"
    )
    assert changed(weights(model), weights(adapted))
    adapter = wrap(model, None, None)
    adapter.resolution(64, None)
    assert adapter.fixed_size == (64, 64)
    with pytest.raises(tta.InputError, match="fails at image_size=50"):
        tta.adapt(model, [IMAGE], image_size=50)


def test_a_timm_model_that_was_built_for_another_size_gets_that_size():
    adapter = wrap(
        timm.create_model("vit_tiny_patch16_224", img_size=(32, 48), depth=1), None, None
    )
    assert adapter.resolution(None, None).apply(IMAGE).shape == (3, 32, 48)


@pytest.mark.parametrize(
    "options",
    [
        SMALL | {"image_mean": [0.1, 0.2, 0.3], "image_std": [1.0, 2.0, 0.5]},
        SMALL | {"do_normalize": False},
        SMALL | {"do_rescale": False, "image_mean": 120.0, "image_std": 60.0},
        SMALL | {"rescale_factor": 1 / 128},
        SMALL | {"resample": 0},
        {"size": {"height": 40, "width": 72}},
        {"do_resize": False},
        PADDED,
    ],
    ids=str,
)
def test_a_detr_gets_what_its_saved_processor_gives(options, tmp_path):
    model, processor = networks.detr(tmp_path), transformers.DetrImageProcessor(**options)
    processor.save_pretrained(tmp_path)
    expected = processor(PICTURE)["pixel_values"][0]
    loaded = from_hub(str(tmp_path), "detection", "detr", None)
    rebuilt = detr.from_config(json.loads(json.dumps(loaded.network_config())), "detection")
    for adapter in (wrap(model, None, None), loaded, rebuilt):
        assert_gets(adapter, expected)
    rebuilt.export(tmp_path, rebuilt.resolution(None, None))
    exported = transformers.AutoImageProcessor.from_pretrained(tmp_path / "transformers")
    assert exported(PICTURE)["pixel_values"][0].equal(expected)


def test_the_command_line_keeps_a_detr_s_scaling_and_size(tmp_path):
    networks.detr(tmp_path / "model")
    transformers.DetrImageProcessor(image_std=[1.0] * 3, **SMALL).save_pretrained(
        tmp_path / "model"
    )
    class_tree(tmp_path, ["images"], ["any"], 2)
    result = run_checkpoint(tmp_path, "dataset=folder", "architecture=detr", "method=norm")
    saved = json.loads((tmp_path / "run/transformers/preprocessor_config.json").read_text())
    assert (result["image_size"], saved["image_std"], saved["size"]) == (48, [1] * 3, SMALL["size"])


def test_a_detr_without_a_processor_has_the_paper_s_input(tmp_path):
    model = networks.detr(tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    of_format_2 = model.config.to_dict()
    for adapter in (wrap(model, None, None), detr.from_config(of_format_2, "detection")):
        assert adapter.resolution(None, None).fit((400, 300)) == (1066, 800)
        assert adapter.mean.flatten().equal(255 * torch.tensor([0.485, 0.456, 0.406]))
    (tmp_path / "preprocessor_config.json").write_text("{")
    with pytest.raises(tta.InputError, match="image processor"):
        wrap(model, None, None)


def test_a_padded_detr_s_boxes_are_shares_of_the_canvas_as_in_its_training(tmp_path):
    model, processor = networks.detr(tmp_path), transformers.DetrImageProcessor(**PADDED)
    annotation = {"bbox": [24, 16, 48, 32], "category_id": 1, "area": 1}
    inputs = processor(PICTURE, {"image_id": 0, "annotations": [annotation]}, return_tensors="pt")
    expected = model(**inputs)
    adapter = wrap(deepcopy(model), processor, None)
    images = [adapter.resolution(None, None).apply(IMAGE)]
    truth = Boxes.labelled([((24, 16, 72, 48), 1, False)], (96, 64))
    torch.testing.assert_close(adapter.loss(images, [truth]), expected.loss, atol=1e-4, rtol=1e-4)
    pixels = 60 * box_convert(expected.pred_boxes[0], "cxcywh", "xyxy")
    ours = adapter(images).boxes[:, 0] * torch.tensor([60, 40, 60, 40])
    torch.testing.assert_close(ours, pixels, atol=1e-3, rtol=1e-3)
