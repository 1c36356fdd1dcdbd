"""Masks as paint programs, optimisers and labelling tools store them."""

import numpy as np
import pytest
from PIL import Image

from tests.data.layouts import SIZE, stripes, write
from tests.data.read_back import labels_of, notes, problems, read
from tests.helpers import save_image
from tta.utils.errors import InputError

CRACK = stripes([0, 1, 0, 0])
NAMES = ["road", "crack"]
EXPECTED = np.array(NAMES)[CRACK].tolist()


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def painted(colour, alpha):
    return Image.fromarray(np.dstack([np.full((*alpha.shape, 3), colour, np.uint8), alpha]))


def masks(root, classes, *images, name="{}.png"):
    (root / "masks").mkdir(exist_ok=True)
    for stem, image in zip("abc", images, strict=False):
        save_image(root / f"images/{stem}.jpg", size=SIZE)
        image.save(root / "masks" / name.format(stem))
    return read("masks", root, classes=classes)


@pytest.mark.parametrize("classes", [NAMES, {0: "road", 255: "crack"}])
@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(255 * CRACK),
        Image.fromarray(CRACK > 0),
        painted((0, 0, 0), 255 * CRACK),
        painted((255, 0, 0), 255 * CRACK),
        painted((255, 255, 255), 255 * CRACK).convert("LA"),
        Image.fromarray(255 * CRACK).convert("RGBA"),
        with_palette(1 - CRACK, [(255,) * 3, (0,) * 3]),
    ],
)
def test_binary_masks(tmp_path, image, classes):
    assert labels_of(masks(tmp_path, classes, image))["a"] == EXPECTED


def test_masks_that_are_all_one_class_follow_the_others(tmp_path):
    images = [painted((0, 0, 0), 255 * alpha) for alpha in (CRACK, 0 * CRACK, 0 * CRACK + 1)]
    benchmark = masks(tmp_path, NAMES, *images)
    found = labels_of(benchmark)
    assert (set(found["b"][0]), set(found["c"][0])) == ({"road"}, {"crack"})
    assert "alpha channel" in notes(benchmark)


def test_255_stays_ignored_if_any_mask_holds_the_second_id(tmp_path):
    found = labels_of(masks(tmp_path, NAMES, Image.fromarray(255 * CRACK), Image.fromarray(CRACK)))
    assert set(found["a"][0]) == {"road", "ignored"} and found["b"] == EXPECTED


@pytest.mark.parametrize(
    "colours", [[(9, 0, 0), (0, 0, 9), (0, 9, 0)], [(0,) * 3, (128,) * 3, (255,) * 3]]
)
def test_a_palette_that_only_shows_the_ids_is_read_by_index(tmp_path, colours):
    benchmark = masks(tmp_path, ["road", "hole", "crack"], with_palette(2 * CRACK, colours))
    assert labels_of(benchmark)["a"] == EXPECTED


def test_palettes_in_different_orders_need_a_table_of_colours(tmp_path):
    black, red = (0, 0, 0), (128, 0, 0)
    images = with_palette(CRACK, [black, red]), with_palette(1 - CRACK, [red, black])
    assert "table of colours" in problems(masks(tmp_path, NAMES, *images))
    table = write(tmp_path / "colours.txt", "road:0,0,0\ncrack:128,0,0")
    assert labels_of(masks(tmp_path, table, *images)) == {"a": EXPECTED, "b": EXPECTED}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labelmap.txt", "# label:color_rgb:parts:actions\nroad:0,9,0::\ncrack:128,0,0::\n"),
        ("label_colors.txt", "0 9 0 road\n128 0 0\tcrack"),
        ("class_dict.csv", "name,r,g,b\nroad, 0, 9, 0\ncrack, 128, 0, 0"),
    ],
)
def test_tables_of_colours(tmp_path, name, text):
    write(tmp_path / name, text)
    colours = np.array([(0, 9, 0), (128, 0, 0)], np.uint8)
    benchmark = masks(tmp_path, None, Image.fromarray(colours[CRACK]))
    assert labels_of(benchmark)["a"] == EXPECTED
    assert "colour (0, 10, 1)" in problems(
        masks(tmp_path, None, Image.new("RGB", SIZE, (0, 10, 1)))
    )
    write(tmp_path / name, text.replace("128", "129"))
    assert read("masks", tmp_path).facts != benchmark.facts


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("_classes.csv", "Pixel Value, Class\n0, road\n1, crack\n"),
        ("ids.csv", "name;id\ncrack;1\nroad;0"),
        ("labels.txt", "__ignore__\nroad\ncrack\n"),
    ],
)
def test_tables_of_ids(tmp_path, name, text):
    table = write(tmp_path / name, text)
    benchmark = masks(tmp_path, table, Image.fromarray(CRACK), name="{}_mask.png")
    assert labels_of(benchmark)["a"] == EXPECTED and list(benchmark.classes) == NAMES


def test_a_table_without_whole_ids_is_not_taken_for_names(tmp_path):
    table = write(tmp_path / "ids.csv", "id,name\n0.0,road\n1.0,crack")
    with pytest.raises(InputError, match="columns, but no ids"):
        masks(tmp_path, table, Image.fromarray(CRACK))


def test_a_mask_of_several_pages_is_refused(tmp_path):
    page = Image.fromarray(CRACK)
    masks(tmp_path, NAMES, page, name="{}.tif")
    page.save(tmp_path / "masks/a.tif", save_all=True, append_images=[page])
    assert "pages" in problems(read("masks", tmp_path, classes=NAMES))


@pytest.mark.parametrize(
    ("image", "mask"),
    [("train/images/a.jpg", "train/masks/a.png"), ("default/a.png", "defaultannot/a.png")],
)
def test_masks_in_folders_beside_the_images(tmp_path, image, mask):
    save_image(tmp_path / image, size=SIZE)
    save_image(tmp_path / mask, CRACK)
    assert labels_of(read("masks", tmp_path, classes=NAMES)) == {"a": EXPECTED}
