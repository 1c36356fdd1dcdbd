import numpy as np
import pytest
import torch
from PIL import Image

from tta.data.benchmarks import camvid, cityscapes
from tta.data.benchmarks.dawn import coco2dawn
from tta.data.benchmarks.driving import city2foggy
from tta.data.formats.voc import read_voc
from tta.data.generated.scenes import draw_scene
from tta.data.generated.streets import generate
from tta.data.images import Images, Resolution
from tta.data.names import ClassIndex
from tta.data.pixels.decoding import read_image
from tta.data.samples import IGNORE, Boxes
from tta.utils.errors import InputError
from tta.utils.files import file_digest

VOC = """<annotation><size><width>100</width><height>50</height></size><object><name>car</name>
<bndbox><xmin>11</xmin><ymin>6</ymin><xmax>50</xmax><ymax>25</ymax></bndbox></object></annotation>"""


def png(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


def test_cityscapes_instances_become_boxes(tmp_path):
    ids = np.full((10, 20), 7, np.uint16)
    ids[1:3, 2:6], ids[5:9, 10:12], ids[0, 19], ids[9, :2] = 33001, 26, 29000, 24000
    boxes = Boxes.labelled(cityscapes.read_objects(png(tmp_path / "i.png", ids)), (20, 10))
    assert [cityscapes.OBJECTS[label] for label in boxes.labels] == ["car", "person", "bicycle"]
    assert boxes.crowd.tolist() == [True, False, False]
    assert boxes.pixels((20, 10)).round().tolist() == [[10, 5, 12, 9], [0, 9, 2, 10], [2, 1, 6, 3]]


def test_cityscapes_label_ids_become_train_ids(tmp_path):
    path = png(tmp_path / "l.png", np.array([[7, 33, 0, 29]], np.uint8))
    assert cityscapes.TABLE.read(path, (4, 1)).tolist() == [[0, 18, IGNORE, IGNORE]]
    with pytest.raises(InputError, match="4x1 image, but the image is 8x2"):
        cityscapes.TABLE.read(path, (8, 2))


def test_city2foggy_takes_one_fog_level_and_skips_hidden_files(streets_root):
    city = streets_root / "leftImg8bit_foggy/val/generated"
    (city / "._a_leftImg8bit_foggy_beta_0.01.png").touch()
    benchmark = city2foggy(streets_root, True, streets_root, "detection", 0.01)
    assert [len(part) for part in (benchmark.source, benchmark.pool, benchmark.scored)] == [6, 6, 3]
    assert all(sample.name.endswith("beta_0.01.png") for sample in benchmark.scored)
    assert benchmark.generated
    (streets_root / cityscapes.GENERATED_MARKER).unlink()
    assert not city2foggy(streets_root, True, streets_root, "detection", 0.01).generated


def test_a_missing_label_file_is_named(run, streets_root):
    label = next(streets_root.glob("gtFine/val/*/*instanceIds.png"))
    label.unlink()
    with pytest.raises(InputError, match=label.name):
        run("dataset=city2foggy", f"data_root={streets_root}", quick=["logger=none"])


def test_streets_repeat_and_never_overwrite_other_data(streets_root, tmp_path):
    generate(tmp_path / "again", 2, 1)
    again = list((tmp_path / "again").rglob("*.png"))
    assert len(again) == 3 * 6
    for path in again:
        assert file_digest(path) == file_digest(streets_root / path.relative_to(tmp_path / "again"))
    with pytest.raises(InputError, match="holds other files"):
        generate(tmp_path)


def test_fog_hides_far_things_more():
    scene = draw_scene([0])
    left = (scene.fogged(0.02) - scene.airlight) / (scene.image - scene.airlight)
    assert left[scene.depth < 15].min() > 0.74
    assert left[scene.depth > 100].max() < 0.14


def test_camvid_boxes_are_connected_regions_of_a_least_size(tmp_path):
    mask = np.zeros((360, 480), np.uint8)
    mask[:8, :3], mask[8:16, 3:6] = 9, 10  # A pedestrian and a bicyclist, touching at a corner.
    mask[100:115, :50] = 8  # A car that is one pixel too low.
    boxes = camvid.read_boxes(png(tmp_path / "m.png", mask), (480, 360))
    assert (boxes.labels.tolist(), boxes.pixels((480, 360)).round().tolist()) == (
        [1],
        [[0, 0, 6, 16]],
    )


@pytest.mark.parametrize(
    "text",
    [
        VOC,
        "\ufeff" + VOC.replace("\n", "\r\n"),
        VOC.replace(">car<", "> Car <").replace(">11<", ">11.0<"),
        VOC.replace("<width>100", "<width>0"),
    ],
)
def test_voc_corners_count_from_one(tmp_path, text):
    (tmp_path / "a.xml").write_text(text, "utf-8")
    boxes = read_voc(tmp_path / "a.xml", (100, 50), ClassIndex(["bus", "car"]))
    assert (boxes.labels.tolist(), boxes.pixels((100, 50)).tolist()) == ([1], [[10, 5, 50, 25]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VOC[:-9], "plain XML"),
        ('<!DOCTYPE a [<!ENTITY e "car">]>' + VOC, "plain XML"),
        (VOC.replace("car", "cat"), "'cat'"),
        (VOC.replace(">11<", ">1,5<"), "'1,5' in bndbox/xmin"),
        (VOC.replace(">11<", ">61<"), "ends before it starts"),
        (VOC.replace(">100<", ">200<"), "200x50 image"),
    ],
)
def test_bad_voc_files_name_the_cause(tmp_path, text, cause):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_voc(tmp_path / "a.xml", (100, 50), ClassIndex(["car"]))


@pytest.mark.parametrize("name", ["L.png", "P.png", "RGBA.png", "I;16.png", "CMYK.jpg", "L.JPG"])
def test_every_colour_mode_decodes_to_rgb(tmp_path, name):
    mode = name.split(".")[0]
    image = (
        Image.new(mode, (6, 4), 102 * 257)
        if mode == "I;16"
        else Image.new("RGB", (6, 4), (102,) * 3).convert(mode)
    )
    image.save(tmp_path / name)
    expected = torch.full((3, 4, 6), 102, dtype=torch.uint8)
    torch.testing.assert_close(read_image(tmp_path / name), expected, atol=1, rtol=0)


def test_a_truncated_image_is_named(streets_root):
    path = next(streets_root.glob("leftImg8bit/val/*/*"))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=path.name):
        read_image(path)


def test_images_are_decoded_once_up_to_the_cache_limit(streets_root):
    scored = Images(
        city2foggy(streets_root, False, streets_root, "detection", 0).scored,
        Resolution(64),
        3 * 64 * 128,
    )
    assert scored[0] is scored[0]
    assert scored[1] is not scored[1]
    assert (scored[1].shape, scored.original_size(1)) == ((3, 64, 128), (256, 128))


@pytest.mark.parametrize(("target", "sizes"), [("dusk", [305, 62, 62]), ("day", [305, 101, 171])])
def test_real_camvid(real_data, target, sizes):
    benchmark = camvid.camvid(real_data / "camvid", True, "segmentation", target)
    parts = [
        {s.name for s in part} for part in (benchmark.source, benchmark.pool, benchmark.scored)
    ]
    assert [len(part) for part in parts] == sizes
    assert len(set.union(*parts)) == sum(sizes)


def test_real_dawn_reads_whole_with_no_image_on_both_sides(real_data):
    benchmark = coco2dawn(real_data / "dawn", with_source=False)
    everything = Images([*benchmark.pool, *benchmark.scored], Resolution(32))
    assert (
        len({file_digest(sample.path) for sample in everything.samples}) == len(everything) == 283
    )
    labels = torch.cat([everything.label(index).labels for index in range(283)])
    assert labels.unique().tolist() == list(range(6))


def test_separate_crowds_get_separate_boxes(tmp_path):
    ids = np.array([[26, 7, 7, 26]], np.uint16)
    boxes = Boxes.labelled(cityscapes.read_objects(png(tmp_path / "i.png", ids)), (4, 1))
    assert boxes.pixels((4, 1)).tolist() == [[0, 0, 1, 1], [3, 0, 4, 1]]
