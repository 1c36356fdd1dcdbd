"""Users' own files, as they really save them."""

import json
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.data.layouts import SIZE, deep_png, stripes, voc, write
from tests.helpers import REPOSITORY, class_tree, compose, load, save_image, tiny_model
from tta.data.images import Images, Resolution, read_label
from tta.data.pixels.decoding import read_image, read_size
from tta.data.samples import IGNORE
from tta.runs import experiment
from tta.runs.validate import inspect
from tta.tasks import SEGMENTATION, task_named
from tta.tasks.training_views import Targets
from tta.utils.errors import InputError

QUICK = ["image_size=64", "architecture.training.epochs=1", "logger=none"]
CAR = ("car", [10, 5, 50, 25])
YOLO_CAR = "1 0.234375 0.234375 0.3125 0.3125"


def own(format, images, *overrides):
    benchmark = load(
        f"dataset={format}", f"dataset.images='{images}'", *overrides, with_source=False
    )
    return benchmark, sorted([*benchmark.pool, *benchmark.scored], key=lambda sample: sample.name)


def objects(format, images, *overrides):
    benchmark, samples = own(format, images, *overrides)
    found = {sample.name: read_label(sample) for sample in samples}
    return {
        name: [
            (benchmark.classes[label].lower(), box)
            for label, box in zip(b.labels.tolist(), b.pixels(SIZE).round().tolist(), strict=True)
        ]
        for name, b in found.items()
    }


def problems(format, images, *overrides):
    benchmark, samples = own(format, images, *overrides)
    return "\n".join(inspect(task_named(benchmark.task), samples, "").problems)


def coco(**changes):
    content = {
        "images": [{"id": 0, "file_name": "a.jpg", "width": 128, "height": 64}],
        "annotations": [{"id": 0, "image_id": 0, "category_id": 0, "bbox": [10, 5, 40, 20]}],
        "categories": [{"id": 0, "name": "car"}],
    }
    for key, value in changes.items():
        content[key][0] |= value
    return json.dumps(content)


@pytest.fixture
def folder(tmp_path):
    """One image, among the litter of file managers."""
    folder = tmp_path / "mes données"
    save_image(folder / "a.jpg", size=SIZE)
    for name in (".DS_Store", "Thumbs.db", "._a.jpg", "._a.xml", "._a.txt", "__MACOSX/a.jpg"):
        write(folder / name, "litter")
    return folder


@pytest.mark.parametrize(
    ("format", "name", "text"),
    [
        ("voc", "a.xml", voc(("Car", 11.2, 6, 50, 25))),
        ("voc", "labels/a.jpg.XML", voc(("car", 11, 6, 50, 25))),
        ("yolo", "a.txt", YOLO_CAR),
        ("yolo", "a.jpg.txt", f"\ufeff\r\n{YOLO_CAR.replace(' ', chr(9))} \r\n\r\n"),
        ("yolo", "a.txt", "1.0 0.078125 0.078125 0.390625 0.078125 0.2 0.390625"),
        ("coco_json", "x.json", coco(annotations={"image_id": 0.0, "bbox": ["10", 5, 40, 20]})),
        ("coco_json", "x.json", "\ufeff" + coco()),
        ("coco_json", "x.json", coco(images={"id": "0"}, categories={"id": "0", "name": "CAR"})),
        ("coco_json", "x.json", coco(images={"file_name": "..\\upload\\A.JPG", "width": None})),
    ],
)
def test_each_way_of_saving_gives_the_same_box(folder, format, name, text):
    write(folder / name, text)
    write(folder / "classes.txt", "bus\r\ncar\r\n\r\n")
    assert objects(format, folder) == {"a.jpg": [CAR]}


def test_a_yolo_export_with_nested_and_unlabelled_images(tmp_path):
    accented = unicodedata.normalize("NFD", "été 1")
    for name in ("x/a.PNG", "y/a.jpg", f"{accented}.jpg"):
        save_image(tmp_path / "images/val" / name, size=SIZE)
    for name in ("y/a.txt", "été 1.txt"):
        write(tmp_path / "labels/val" / name, YOLO_CAR)
    write(tmp_path / "data.yaml", "names:\n  0: no\n  1: car\n")
    expected = {f"{accented}.jpg": [CAR], "x/a.PNG": [], "y/a.jpg": [CAR]}
    assert objects("yolo", tmp_path / "images/val") == expected
    assert own("yolo", tmp_path / "images/val")[0].classes == ("no", "car")


@pytest.mark.parametrize(
    ("format", "files", "cause"),
    [
        ("voc", {"a.xml": voc(), "a.jpg.xml": voc()}, "several label files"),
        ("voc", {"b.xml": voc()}, "a.jpg has no label file"),
        ("voc", {"b.xml": voc()}, "b.xml has no image"),
        ("voc", {"a.xml": voc(), "a.png": ""}, "could be for a.jpg, a.png"),
        ("voc", {"a.xml": voc(), "b.heic": "x", "b.xml": voc()}, "b.heic is no JPEG"),
        ("voc", {"a.xml": voc(("car", 200, 6, 250, 25))}, "outside the 128x64 image"),
        ("voc", {"a.xml": voc(("cat", 1, 6, 25, 25))}, "'cat'"),
        ("voc", {"a.xml": " " * (2**24 + 1)}, "limit of 16 MiB"),
        ("yolo", {"a.txt": "1 30 15 40 20"}, "line 1, seems to be in pixels"),
        ("yolo", {"a.txt": "\n1 0,5 0,5 0,1 0,1"}, "line 2, has '0,5'"),
        ("yolo", {"a.txt": f"{YOLO_CAR} 0.9"}, "has 6 numbers"),
        ("yolo", {"a.txt": "2 0.5 0.5 0.1 0.1"}, "the ids are 0, 1"),
        ("yolo", {"a.txt": "1 0.5 0.5 nan 0.1"}, "'nan'"),
        ("coco_json", {"x.json": coco(images={"width": 64, "height": 128})}, "EXIF"),
        ("coco_json", {"x.json": coco(images={"file_name": "b.jpg"})}, "b.jpg, which is not in"),
        ("coco_json", {"x.json": coco(annotations={"image_id": 5})}, "id 5, but no such image"),
        ("coco_json", {"x.json": coco(annotations={"category_id": 5})}, "category id 5"),
        ("coco_json", {"x.json": coco(annotations={"bbox": [9, 9, -2, 5]})}, "ends before"),
        ("image_list", {"x": "a.jpg 0\na.jpg 1"}, "line 2, lists a.jpg a second time"),
        ("coco_json", {"x.json": coco(annotations={"bbox": [1]})}, "a bbox of 1 numbers"),
        ("image_list", {"x": "a.jpg 2"}, "the ids are 0, 1"),
        ("image_list", {"x": "a.jpg"}, "not an image's path and then its label"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(folder, format, files, cause):
    for name, text in files.items():
        write(folder / name, text)
    labels = [f"dataset.labels='{folder}/x'"] if format == "image_list" else []
    assert cause in problems(format, folder, "dataset.classes=[bus,car]", *labels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (coco()[:-9], "truncated"),
        ("[]", "Expected `object`"),
        (coco(annotations={"bbox": "box"}), "bbox"),
    ],
)
def test_a_broken_coco_file_is_refused(folder, text, cause):
    write(folder / "x.json", text)
    with pytest.raises(InputError, match=cause):
        own("coco_json", folder)


@pytest.mark.parametrize(
    "text",
    [
        "my, dog.jpg 1",
        "\ufeffmy, dog.jpg\t1\r\n\r\n",
        'file,label\n"my, dog.jpg","Hot_Dog"\n,\n',
        ".\\my, dog.jpg;hot dog",
    ],
)
def test_image_lists(tmp_path, text):
    save_image(tmp_path / "my, dog.jpg")
    options = f"dataset.labels={write(tmp_path / 'list', text)}", "dataset.classes=[cat,hot dog]"
    (sample,) = own("image_list", tmp_path, *options)[1]
    assert (sample.name, sample.label.index) == ("my, dog.jpg", 1)


def test_a_list_never_labels_another_image_or_class(tmp_path):
    class_tree(tmp_path, [""], ["cat", "dog"], 2)
    labels = f"dataset.labels={write(tmp_path / 'list', 'cat/1.png 1')}"
    assert "cat/1.png, which is not in" in problems(
        "image_list", tmp_path, labels, "dataset.classes=[a,b]"
    )
    write(tmp_path / "list", "cat/0.png 1")
    assert "could be that class" in problems(
        "image_list", tmp_path, labels, "dataset.classes=[1,2]"
    )
    assert own("image_list", tmp_path, labels, "dataset.classes={1:1,2:2}")[1][0].label.index == 0


def test_roboflows_heading_category_is_no_class(folder):
    content = json.loads(coco(annotations={"category_id": 1}, categories={"supercategory": "none"}))
    content["categories"].append({"id": 1, "name": "car", "supercategory": "car"})
    write(folder / "_annotations.coco.json", json.dumps(content))
    assert objects("coco_json", folder) == {"a.jpg": [CAR]}


def test_classes_map_by_name_and_unwanted_ones_are_dropped_on_request(folder):
    write(folder / "a.xml", voc(("tree", 1, 1, 9, 9), ("car", 11, 6, 50, 25)))
    assert objects("voc", folder, "dataset.drop=Tree") == {"a.jpg": [CAR]}
    assert objects("voc", folder, "dataset.drop=tree", "dataset.classes=[a,car]") == {
        "a.jpg": [CAR]
    }


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_puts_pixels_boxes_and_masks_in_one_frame(tmp_path, suffix):
    upright = np.zeros((64, 128), np.uint8)
    upright[5:25, 10:50] = 1
    exif = Image.Exif()
    exif[274] = 6
    (tmp_path / "images").mkdir()
    Image.fromarray(np.rot90(255 * upright)).save(
        path := tmp_path / f"images/a.{suffix}", exif=exif
    )
    write(tmp_path / "Annotations/a.xml", voc(("car", 11, 6, 50, 25)))
    save_image(tmp_path / "masks/a.png", upright)
    assert read_size(path) == SIZE
    assert objects("voc", path.parent) == {path.name: [CAR]}
    options = f"dataset.labels={tmp_path / 'masks'}", "dataset.classes=[road,car]"
    assert read_label(own("masks", path.parent, *options)[1][0]).equal(
        (read_image(path)[0] > 127).byte()
    )


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16"])
def test_masks_map_ids_and_resize_by_nearest_neighbour(folder, mode):
    (folder / "masks").mkdir()
    Image.fromarray(stripes([1, 7, 3, 255])).convert(mode).save(folder / "masks/a.png")
    options = f"dataset.labels='{folder}/masks'", "dataset.classes={1:road,3:car,7:Road}"
    images = Images(own("masks", folder, *options)[1], Resolution(37))
    assert images.label(0).equal(torch.from_numpy(stripes([0, 0, 1, IGNORE])))
    assert Targets(SEGMENTATION, images)[0].unique().tolist() == [0, 1, IGNORE]
    assert "a.png holds the value 7" in problems(
        "masks", folder, options[0], "dataset.classes=[a,b,c,d]"
    )


def test_colour_masks_are_refused(folder):
    options = f"dataset.labels='{folder}/masks'", "dataset.classes=[a,b]"
    save_image(folder / "masks/a.png", size=SIZE)
    assert "colour channels" in problems("masks", folder, *options)
    deep_png(folder / "masks/a.png", np.ones((64, 128, 3)))
    assert "colour channels" in problems("masks", folder, *options)


def test_a_binary_mask_of_0_and_255_is_not_scored_without_its_foreground(run, tmp_path):
    for name in "abcd":
        save_image(tmp_path / f"images/{name}.jpg", size=SIZE)
        save_image(tmp_path / f"masks/{name}.png", stripes([0, 255]))
    options = ["dataset=masks", f"cache_dir={tmp_path}"]
    for prefix in ("dataset.", "dataset.source_"):
        options += [f"{prefix}images={tmp_path}/images", f"{prefix}labels={tmp_path}/masks"]
    with pytest.raises(InputError, match="foreground has no pixels"):
        run(*options, "dataset.classes=[road,crack,hole]", architecture="drn", quick=QUICK)
    assert not (tmp_path / "models").exists()
    result, _ = run(*options, "dataset.classes=[road,crack]", architecture="drn", quick=QUICK)
    assert list(result["adapted"]["iou_per_class"]) == ["road", "crack"]


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    Image.new("1", (20_000, 10_000)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="more than 160,000,000 pixels"):
        read_image(tmp_path / "a.png")


def test_class_folders_train_and_stream_and_a_bad_image_stops_before_training(run, tmp_path):
    class_tree(tmp_path, ["source"], ["=1+1", "Cat", "dog"], 6)
    class_tree(tmp_path, ["target"], ["=1+1", "cat"], 9)
    options = [
        "dataset=class_folders",
        "architecture=resnet_small",
        "method=pstarc",
        "batch_size=8",
    ]
    options += [f"dataset.images={tmp_path}/target", f"dataset.source_images={tmp_path}/source"]
    result, folder = run(*options, architecture="resnet", quick=QUICK)
    assert (result["classes"], result["scored_images"]) == (["=1+1", "Cat", "dog"], 9)
    assert "\n'=1+1/0.png," in (folder / "predictions.csv").read_text()

    broken = tmp_path / "target/cat/1.png"
    broken.write_bytes(broken.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"Cannot decode .*cat/1\.png"):
        run(
            *options,
            "architecture.training.seed=1",
            f"cache_dir={tmp_path}",
            architecture="resnet",
            quick=QUICK,
        )
    assert not (tmp_path / "models").exists()


def test_weights_that_name_no_classes_are_not_guessed_at(run, folder, tmp_path):
    write(folder / "a.xml", voc(("car", 11, 6, 50, 25)))
    torch.save(tiny_model("faster_rcnn").network.state_dict(), tmp_path / "w.pth")
    options = (
        "dataset=voc",
        f"dataset.images='{folder}'",
        f"checkpoint={tmp_path}/w.pth",
        "method=source",
    )
    with pytest.raises(InputError, match="Set checkpoint_classes"):
        run(*options, quick=QUICK)
    assert run(*options, "checkpoint_classes=[a,Car,b]", quick=QUICK)[0]["classes"] == ["car"]


def test_the_data_check_counts_lists_every_problem_and_draws(folder, tmp_path):
    def check():
        script = [sys.executable, REPOSITORY / "scripts/check_data.py", "dataset=voc"]
        options = [f"dataset.images={folder}", "dataset.classes=[vélo,car]", "hydra.run.dir=out"]
        return subprocess.run(script + options, cwd=tmp_path, capture_output=True, text=True)

    write(folder / "a.xml", voc(("Vélo", 11, 6, 50, 25), ("vélo", 1, 1, 5, 5)))
    sound = check()
    assert sound.returncode == 0 and ["vélo", "2"] in [
        line.split() for line in sound.stdout.splitlines()
    ]
    assert (tmp_path / "out/labels.png").is_file()
    for number in range(7):
        write(folder / f"orphan{number}.xml", voc())
        write(folder / f"cut{number}.jpg", "\xff")
        write(folder / f"cut{number}.xml", voc())
    broken = check()
    assert broken.returncode == 1 and "14 problems found" in broken.stdout
    assert all(f"{kind}{n}." in broken.stdout for kind in ("orphan", "cut") for n in range(7))


def test_real_dawn_has_the_same_boxes_as_voc_and_as_yolo(real_data):
    classes = "dataset.classes={1:person,2:bicycle,3:car,4:motorcycle,6:bus,8:truck}"
    (first, as_voc), (second, as_yolo) = (
        own(f, real_data / "dawn/Fog", classes) for f in ("voc", "yolo")
    )
    assert len(as_voc) == 300 and [s.name for s in first.pool] == [s.name for s in second.pool]
    for pair in zip(as_voc, as_yolo, strict=True):
        a, b = map(read_label, pair)
        size = read_size(pair[0].path)
        assert a.labels.equal(b.labels)
        torch.testing.assert_close(a.pixels(size), b.pixels(size), atol=1.01, rtol=0)


def test_plain_pycocotools_gives_the_reported_score_on_real_coco(real_data, tmp_path):
    labels = real_data / "coco/annotations/instances_val2017.json"
    options = [
        "dataset=coco_json",
        f"dataset.images={real_data}/coco/val2017",
        f"dataset.labels={labels}",
    ]
    options += ["architecture=detr", "checkpoint=facebook/detr-resnet-50", "image_size=[256,192]"]
    config = compose(
        *options, "method=source", "protocol=online", "protocol.length=24", "logger=none"
    )
    result = experiment.run(config, tmp_path)
    truth, scored = COCO(labels), json.loads((tmp_path / "split.json").read_text())["scored"]
    scorer = COCOeval(truth, truth.loadRes(str(tmp_path / "predictions.json")), "bbox")
    scorer.params.imgIds = [
        key for key, image in truth.imgs.items() if image["file_name"] in scored
    ]
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert result["adapted"]["ap50"] > 20
    assert [result["adapted"][k] for k in ("ap", "ap50")] == pytest.approx(
        100 * scorer.stats[:2], abs=0.01
    )
