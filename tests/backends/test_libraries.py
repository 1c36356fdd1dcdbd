"""Agreement with each library's own inference, and files that go both ways."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor
from mmengine.logging import HistoryBuffer
from mmseg.apis import inference_model, init_model
from PIL import Image

from tests.backends.models import DETECTORS, FCN, SEGMENTERS, ZOO, backend_model, options
from tests.helpers import QUICK, changed, compose, one_epoch, random_images, weights
from tta.config.instantiate import instantiate
from tta.data.images import resize
from tta.models.io.checkpoints import read_checkpoint
from tta.models.stages import read_stage
from tta.runs import experiment
from tta.utils.errors import InputError

SIZE = (171, 101)
IMAGE = resize(random_images(1, 20, 30)[0], SIZE)
BGR = IMAGE.flip(0).permute(1, 2, 0).contiguous().numpy()
LIBRARY_ALONE = """
import json, sys, cv2
sys.modules["tta"] = None
folder, image = sys.argv[1:]
if folder.endswith("detectron2"):
    from detectron2.config import get_cfg
    from detectron2.engine import DefaultPredictor
    config = get_cfg()
    config.merge_from_file(f"{folder}/config.yaml")
    found = DefaultPredictor(config)(cv2.imread(image))["instances"]
    print(json.dumps(found.pred_boxes.tensor.tolist()))
else:
    from mmseg.apis import inference_model, init_model
    model = init_model(f"{folder}/config.py", f"{folder}/model.pth", "cpu")
    print(json.dumps(inference_model(model, image).pred_sem_seg.data[0].tolist()))
"""


@pytest.mark.parametrize("name", DETECTORS)
@torch.no_grad()
def test_detections_equal_detectron2s(name, tmp_path):
    model = backend_model(name)
    resolution = model.resolution(None, None)
    model.export(tmp_path, resolution)
    config = get_cfg()
    config.merge_from_file(tmp_path / "detectron2/config.yaml")
    expected = DefaultPredictor(config)(BGR)["instances"]
    found = model.decode(model([resolution.apply(IMAGE)]), SIZE)
    assert len(found) > 5 and found.labels.equal(expected.pred_classes)
    torch.testing.assert_close(found.scores, expected.scores, atol=1e-3, rtol=0)
    torch.testing.assert_close(found.pixels(SIZE), expected.pred_boxes.tensor, atol=0.1, rtol=0)


@pytest.mark.parametrize("name", SEGMENTERS)
@torch.no_grad()
def test_masks_equal_mmsegmentations(name, tmp_path):
    """Both the pass that is scored, and the one that methods differentiate."""
    model = backend_model(name)
    for size in (64, 101):
        resolution = model.resolution(size, None)
        bias = model.class_layer().bias  # So that every class wins somewhere.
        bias -= model([resolution.apply(IMAGE)]).logits.mean(0)[-len(bias) :]
        model.export(tmp_path, resolution)
        native = init_model(
            str(tmp_path / "mmseg/config.py"), str(tmp_path / "mmseg/model.pth"), "cpu"
        )
        expected = inference_model(native, BGR).pred_sem_seg.data[0]
        assert len(expected.unique()) > 1
        image = resolution.apply(IMAGE)
        passes = [
            *model.predict([image]),
            *([model([image])] if size == 101 and name != "sliding" else []),
        ]
        for rows in passes:
            assert (model.decode(rows, SIZE) == expected).float().mean() >= 0.999


@pytest.mark.parametrize("library", ["detectron2", "mmseg"])
def test_a_trained_and_adapted_model_runs_in_the_library_alone(library, tmp_path):
    dataset = f"dataset=streets_{'boxes' if library == 'detectron2' else 'masks'}"
    quick = [*QUICK, "precision=fp32", f"cache_dir={tmp_path}", "architecture.training.epochs=4"]
    config = compose(dataset, f"architecture={library}_small", *quick)
    config["method"] = one_epoch(config["method"])
    experiment.run(config, folder := tmp_path / "run")
    name = json.loads((folder / "split.json").read_text())["scored"][0]
    (image,) = tmp_path.glob(f"streets*/leftImg8bit_foggy/{name}")
    command = [sys.executable, "-c", LIBRARY_ALONE, folder / library, image]
    output = subprocess.run(
        command, capture_output=True, text=True, check=True, cwd=tmp_path
    ).stdout
    native = np.array(json.loads(output.splitlines()[-1]))
    if library == "mmseg":
        assert (
            np.array(Image.open(folder / f"predictions/{image.stem}.png")) == native
        ).mean() >= 0.999
        return
    records = json.loads((folder / "predictions.json").read_text())
    boxes = np.array([record["bbox"] for record in records if record["image_id"] == 1])
    assert len(boxes) and np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) == pytest.approx(
        native, abs=0.1
    )


def test_a_model_zoo_pickle_loads_with_cocos_classes(tmp_path):
    coco = instantiate(options("fpn"), classes=list(map(str, range(80))), initialise=False)
    state = {name: coco.network.state_dict()[name].numpy() for name in coco.original_keys}
    state["proposal_generator.anchor_generator.cell_anchors.0"] = np.zeros((3, 4))
    (tmp_path / "model_final.pkl").write_bytes(
        pickle.dumps({"model": state, "__author__": "zoo"}, 2)
    )
    config = compose(
        "architecture=detectron2", f"checkpoint={tmp_path}/model_final.pkl", "method=source", *QUICK
    )
    config["architecture"]["model"] = options("fpn")
    with pytest.raises(InputError, match="classes rider; it knows person, bicycle, car"):
        experiment.run(config, tmp_path / "run")


def test_a_checkpoint_with_mmengines_metadata_loads_with_its_classes(tmp_path):
    model = backend_model("fcn")
    state = {name: value + 1 for name, value in model.network.state_dict().items()}
    hub = {"log_scalars": {"loss": HistoryBuffer([1.0], [1])}}
    meta = {"dataset_meta": {"classes": ("x", "y", "z")}, "iter": np.int64(3)}
    torch.save({"state_dict": state, "message_hub": hub, "meta": meta}, tmp_path / "w.pth")
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "w.pth", weights_only=True)
    checkpoint = read_checkpoint(tmp_path / "w.pth")
    checkpoint.load_into(model)
    assert checkpoint.classes == ["x", "y", "z"] and not changed(state, weights(model.network))


@pytest.mark.parametrize("library", ["detectron2", "mmseg"])
@torch.no_grad()
def test_training_starts_from_timms_features_whatever_the_channel_order(library):
    r18 = {"DEPTH": 18, "RES2_OUT_CHANNELS": 64}
    config, overrides = {
        "detectron2": (ZOO.format("FPN"), {"MODEL": {"RESNETS": r18}}),
        "mmseg": (FCN, {}),
    }[library]
    chosen = compose(f"architecture={library}")["architecture"]["model"]
    model = instantiate(
        chosen | {"config": config, "overrides": overrides}, classes="ab", initialise=True
    )
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    mean, std = (torch.tensor(resnet.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    (image,) = random_images(1)
    expected = resnet((image[None] / 255 - mean) / std)[2]
    torch.testing.assert_close(read_stage(model, [image], 1)[0], expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("fpn", "COCO-Detection/faster_rcnn_R_50_FPN", "Did you mean"),
        ("fpn", "Misc/cascade_mask_rcnn_R_50_FPN_1x.yaml", "CascadeROIHeads"),
        ("fcn", "fcn_r18b-d8_4xb2-80k_cityscapes", "Did you mean"),
    ],
)
def test_a_config_that_cannot_work_says_why(name, config, message):
    with pytest.raises(InputError, match=message):
        instantiate(options(name) | {"config": config}, classes="ab", initialise=False)
