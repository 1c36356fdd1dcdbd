"""Fields that change what a shape means, with values worked out by hand."""

import json

import numpy as np
import pytest

from tests.data.exports import UNKNOWN
from tests.data.layouts import SIZE, write
from tests.data.read_back import labels_of, notes, problems, read
from tests.helpers import save_image
from tta.utils.errors import InputError

CAR = ("car", [10, 5, 50, 25])
TURNED = ("car", [20, 10, 40, 50])  # The box (10, 20, 50, 40), after a quarter turn on its centre.
BOX = '<box label="car" xtl="10" ytl="5" xbr="50" ybr="25" {}/>'
TRIANGLES = [[10, 5, 20, 5, 10, 15], [50, 25, 40, 25, 50, 15]]


@pytest.fixture
def root(tmp_path):
    return save_image(tmp_path / "a/b/export/a.jpg", size=SIZE).parent


def coco(root, *objects, **options):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [{"image_id": 1, "category_id": 1} | item for item in objects],
    }
    write(root / "labels.json", json.dumps(content))
    return read("coco_json", root, **options)


def yolo(root, text, yaml="", **options):
    write(root / "a.txt", text)
    write(root / "data.yaml", f"names: [car]\n{yaml}")
    return read("yolo", root, **options)


def cvat(root, shapes, labels="", **options):
    meta = f"<meta><job><labels>{labels}</labels></job></meta>"
    image = f'<image name="a.jpg" width="128" height="64">{shapes}</image>'
    write(root / "annotations.xml", f"<annotations>{meta}{image}</annotations>")
    return read("cvat_xml", root, **options)


def labelme(root, *shapes, **options):
    write(root / "a.json", json.dumps({"shapes": [{"label": "car"} | shape for shape in shapes]}))
    return read("labelme", root, **options)


def region(kind="rectanglelabels", **value):
    size = {"original_width": 128, "original_height": 64, "image_rotation": 90}
    return {"id": "r", "type": kind, **size, "value": {kind: ["car"]} | value}


def choice(name, **fields):
    return {"result": [{"type": "choices", "value": {"choices": [name]}}]} | fields


def studio(root, *annotations, **options):
    task = {"id": 1, "data": {"photo": "s3://bucket/a.jpg", "by": "me"}, "annotations": annotations}
    write(root / "project.json", json.dumps([task]))
    return read("label_studio", root, **options)


def boxes(benchmark):
    return labels_of(benchmark)["a"]


@pytest.mark.parametrize(
    ("item", "expected", "note"),
    [
        ({"bbox": [0, 0, 0, 0], "segmentation": TRIANGLES}, [CAR], "bounding box: 2"),
        ({"bbox": [], "segmentation": [10, 5, 50, 5, 50, 25]}, [CAR], "bounding box: 1"),
        ({"bbox": [10, 5, 40, 0]}, [], "without height, which are left out: 1"),
        ({"bbox": [10, 5, 40, 20], "keypoints": [1, 1, 2]}, [CAR], "Keypoints"),
        ({"bbox": [10, 5, 40, 20], "score": 0.4}, [CAR], "confidence"),
        ({"bbox": [10, 5, 40, 20], "ignore": 1}, [("crowd of car", CAR[1])], ""),
        ({"bbox": [10, 5, 40, 20], "iscrowd": 1}, [("crowd of car", CAR[1])], ""),
        (
            {"bbox": [10, 20, 40, 20], "attributes": {"occluded": False, "rotation": 90.0}},
            [TURNED],
            "Rotated",
        ),
        (
            {"bbox": [10, 5, 40, 20], "iscrowd": 1, "attributes": {"occluded": False}}
            | {"segmentation": {"size": [64, 128], "counts": [8192]}},
            [CAR],
            "CVAT marks with iscrowd",
        ),
    ],
)
def test_coco_fields(root, item, expected, note):
    benchmark = coco(root, item)
    assert boxes(benchmark) == expected and note in notes(benchmark)


def test_coco_objects_that_nothing_could_match_are_refused(root):
    assert "a box without a size" in problems(coco(root, {"bbox": [0, 0, 0, 0]}))
    assert "a bbox of 5 numbers" in problems(coco(root, {"bbox": [1, 1, 9, 9, 0.5]}))
    short = {"segmentation": {"size": [64, 128], "counts": [5, 5]}}
    assert "do not add up" in problems(coco(root, short))
    with pytest.raises(InputError, match="all boxes"):
        coco(root, {"bbox": [1, 1, 9, 9]}, task="segmentation")


def test_labelmes_background_category_is_no_object_class(root):
    coco(root, {"segmentation": TRIANGLES})
    content = json.loads((root / "labels.json").read_text())
    content["categories"].append({"id": 0, "name": "_background_"})
    write(root / "labels.json", json.dumps(content))
    assert read("coco_json", root).classes == ("car",)
    assert read("coco_json", root, task="segmentation").classes == ("_background_", "car")


def test_coco_files_of_splits_keep_their_images_apart(tmp_path):
    for split, width in (("train", 10), ("valid", 20)):
        save_image(tmp_path / split / "a.jpg", size=SIZE)
        coco(tmp_path / split, {"bbox": [0, 0, width, 8]})
        (tmp_path / split / "labels.json").rename(tmp_path / split / "_annotations.coco.json")
    found = {s.id: s.label(SIZE).pixels(SIZE)[0, 2] for s in read("coco_json", tmp_path).scored}
    assert found == {"train/a.jpg": 10, "valid/a.jpg": 20}


@pytest.mark.parametrize(
    ("rest", "yaml", "note"),
    [
        ("0.65 0.65 0.75 0.75", "kpt_shape: [2, 2]", "Keypoints"),
        ("0.65 0.65 2 0.75 0.75 1", "kpt_shape: [2, 3]", "Keypoints"),
        ("0.65 0.65 1 0.75 0.75 1", "", "Keypoints"),
        ("17", "", "Track ids"),
        ("\n0 0.5 0.5 0.25 0.5", "", "Repeated lines"),
    ],
)
def test_what_follows_a_yolo_box_does_not_move_it(root, rest, yaml, note):
    for classes in (None, ["car"]):
        benchmark = yolo(root, f"0 0.5 0.5 0.25 0.5 {rest}", yaml, classes=classes)
        assert boxes(benchmark) == [("car", [48, 16, 80, 48])] and note in notes(benchmark)


def test_yolo_oriented_boxes_confidences_and_wrong_keypoints(root):
    diamond = yolo(root, "0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5")
    assert boxes(diamond) == [("car", [32, 16, 96, 48])]
    assert "confidence" in problems(yolo(root, "0 0.5 0.5 0.4 0.4 0.91"))
    assert "kpt_shape gives 56" in problems(yolo(root, "0 .5 .5 .4 .4 .1 .1", "kpt_shape: [17, 3]"))


def test_label_studios_yolo_ids_come_from_its_notes(root):
    write(root / "classes.txt", "car\nbus")
    categories = [{"id": 5, "name": "car"}, {"id": 0, "name": "bus"}]
    write(root / "notes.json", json.dumps({"categories": categories}))
    assert boxes(yolo(root, "0 0.5 0.5 1 1")) == [("bus", [0, 0, 128, 64])]


@pytest.mark.parametrize(
    "item",
    [
        "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>50</xmax><ymax>40</ymax></bndbox><attributes>"
        "<attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        "<robndbox><cx>30</cx><cy>30</cy><w>40</w><h>20</h><angle>1.5707963</angle></robndbox>",
    ],
)
def test_rotated_voc_boxes(root, item):
    text = f"<annotation>{UNKNOWN}<object><name>car</name>{item}</object></annotation>"
    write(root / "a.xml", text)
    assert boxes(read("voc", root)) == [TURNED]


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ('<box label="car" xtl="10" ytl="20" xbr="50" ybr="40" rotation="90"/>', [TURNED]),
        ('<ellipse label="car" cx="30" cy="30" rx="20" ry="10" rotation="90"/>', [TURNED]),
        (BOX.format('group_id="1"') * 2, [CAR, CAR]),
        (
            '<polygon label="car" points="10,5;20,5;10,15" group_id="1"/>'
            '<polygon label="car" points="50,25;40,25;50,15" group_id="1"/>',
            [CAR],
        ),
        (BOX.format("") + '<points label="nose" points="1,1"/><tag label="day"/>', [CAR]),
        (
            BOX.format("").replace("/>", '><attribute name="ignore">true</attribute></box>'),
            [("crowd of car", CAR[1])],
        ),
    ],
)
def test_cvat_fields(root, shapes, expected):
    benchmark = cvat(root, shapes)
    assert boxes(benchmark) == expected and benchmark.classes == ("car",)


def test_small_shapes_are_in_front_unless_the_tool_has_layers(root):
    small, large = [0, 0, 16, 0, 0, 16], [0, 0, 32, 0, 0, 32]
    ignored = {"segmentation": [small], "ignore": 1}
    mask = boxes(coco(root, ignored, {"segmentation": [large]}, task="segmentation"))
    assert (mask[1][1], mask[1][20]) == ("ignored", "car")
    (root / "labels.json").unlink()
    back, front = ({"points": np.reshape(p, (3, 2)).tolist()} for p in (small, large))
    assert boxes(labelme(root, back | {"label": "bus"}, front, task="segmentation"))[1][1] == "car"


def test_rotation_is_clockwise(root):
    bar = '<box label="car" xtl="12" ytl="30" xbr="52" ybr="34" rotation="45"/>'
    mask = boxes(cvat(root, bar, task="segmentation"))
    assert (mask[42][42], mask[22][42]) == ("car", "background")


def test_cvat_classes_are_the_projects_for_the_task(root):
    kinds = {"van": "rectangle", "day": "tag", "car": "any", "pose": "skeleton", "night": "any"}
    labels = "".join(f"<label><name>{n}</name><type>{t}</type></label>" for n, t in kinds.items())
    shapes = BOX.format("") + '<tag label="night"/>'
    assert cvat(root, shapes, labels).classes == ("van", "car")
    assert cvat(root, shapes, labels, task="classification").classes == ("day", "night")


def test_a_line_is_refused_by_name_unless_its_class_is_dropped(root):
    shapes = BOX.format("") + '<polyline label="lane" points="1,1;9,9"/>'
    assert "a polyline of the class 'lane'" in problems(cvat(root, shapes))
    assert boxes(cvat(root, shapes, drop=["lane"])) == [CAR]


def test_cvat_tracks_label_the_frames_that_they_are_inside(tmp_path):
    for frame in range(3):
        save_image(tmp_path / f"images/frame_{frame:06d}.PNG", size=SIZE)
    shapes = BOX.format('frame="0" outside="0"') + BOX.format('frame="1" outside="1"')
    track = '<track label="car">{}</track>'.format(shapes.replace('label="car"', ""))
    write(tmp_path / "annotations.xml", f"<annotations>{track}</annotations>")
    expected = {"frame_000000": [CAR], "frame_000001": [], "frame_000002": []}
    assert labels_of(read("cvat_xml", tmp_path)) == expected
    (tmp_path / "images/frame_000000.PNG").unlink()
    with pytest.raises(InputError, match="CVAT for images"):
        read("cvat_xml", tmp_path)


def test_labelme_circles_groups_and_ignore_regions(root):
    circle = {"shape_type": "circle", "points": [[30, 30], [33, 34]]}
    assert boxes(labelme(root, circle)) == [("car", [25, 25, 35, 35])]
    pixels = np.array(boxes(labelme(root, circle, task="segmentation"))) == "car"
    assert pixels.sum() == pytest.approx(np.pi * 25, abs=3)

    parts = [{"points": np.reshape(t, (3, 2)).tolist(), "group_id": 0} for t in TRIANGLES]
    assert boxes(labelme(root, *parts)) == [CAR]
    void = {"label": "__ignore__", "shape_type": "rectangle", "points": [[0, 0], [4, 4]]}
    assert boxes(labelme(root, *parts, void)) == [CAR, ("crowd of car", [0, 0, 4, 4])]
    mask = boxes(labelme(root, *parts, void, task="segmentation"))
    assert (mask[3][3], mask[4][4], mask[6][11]) == ("ignored", "background", "car")
    mask = boxes(labelme(root, *parts, task="segmentation", drop=["background"]))
    assert (mask[4][4], mask[6][11]) == ("ignored", "car")


def test_labelme_counts_images_that_nobody_opened(root):
    save_image(root / "b.jpg")
    write(root / "settings.json", "{}")
    benchmark = labelme(root, {"shape_type": "rectangle", "points": [[10, 5], [50, 25]]})
    assert labels_of(benchmark) == {"a": [CAR]} and "left out: 1 (b.jpg)" in notes(benchmark)


def test_label_studio_rotates_in_pixels_about_the_first_corner(root):
    box = region(x=50, y=25, width=25, height=12.5, rotation=90)
    assert boxes(studio(root, {"result": [box]})) == [("car", [56, 16, 64, 48])]
    oval = region("ellipselabels", x=50, y=50, radiusX=12.5, radiusY=12.5, rotation=90)
    assert boxes(studio(root, {"result": [oval]})) == [("car", [56, 16, 72, 48])]


def test_label_studio_results_with_one_id_are_one_region(root):
    place = {"x": 25, "y": 25, "width": 25, "height": 25}
    results = [region("rectangle", **place), region("labels", **place)]
    results += [region("choices", choices=["red"], **place), {"type": "relation"}]
    assert boxes(studio(root, {"result": results})) == [("car", [32, 16, 64, 32])]
    assert "a region with 0 labels" in problems(
        studio(root, {"result": results[:1]}, classes=["a"])
    )
    resized = results[1] | {"original_width": 64}
    assert "64x64 image" in problems(studio(root, {"result": [resized]}))


@pytest.mark.parametrize(
    ("annotations", "annotator"),
    [
        ([choice("cat"), choice("dog", was_cancelled=True)], None),
        ([choice("cat", updated_at="2026-02"), choice("dog", updated_at="2026-01")], None),
        ([choice("cat", completed_by=1, ground_truth=True), choice("dog", completed_by=2)], None),
        ([choice("cat", completed_by=1), choice("cat", completed_by=2)], None),
        ([choice("cat", completed_by={"id": 1}), choice("dog", completed_by=2)], "1"),
    ],
)
def test_which_of_label_studios_annotations_counts(root, annotations, annotator):
    benchmark = studio(root, *annotations, task="classification", annotator=annotator)
    assert labels_of(benchmark) == {"a": "cat"}


def test_label_studio_does_not_guess_between_people_or_take_predictions(root):
    people = choice("cat", completed_by=1), choice("dog", completed_by=2)
    with pytest.raises(InputError, match=r"dataset\.annotator"):
        studio(root, *people, task="classification")
    task = {"data": {"image": "a.jpg"}, "predictions": [choice("cat")]}
    for content, cause in ((task, "Predictions are no labels"), ({"image": "a.jpg"}, "JSON-MIN")):
        write(root / "project.json", json.dumps([content]))
        with pytest.raises(InputError, match=cause):
            read("label_studio", root, task="classification")


def test_several_tags_are_refused_unless_all_but_one_are_dropped(root):
    tags = '<tag label="cat"/><tag label="night"/>'
    assert "Multi-label" in problems(cvat(root, tags, task="classification"))
    assert labels_of(cvat(root, tags, task="classification", drop=["night"])) == {"a": "cat"}
