"""A folder walk neither doubles nor drops images."""

import os

import pytest

import tta
from tests import networks
from tests.helpers import compose, save_image
from tta.data.walk import list_images
from tta.runs import experiment
from tta.utils.errors import InputError


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_links_add_only_what_is_not_there_already(tmp_path):
    tree(tmp_path, "set/may/0.jpg", "set/may/1.jpg", "store/2.jpg", "blobs/abc", "other/3.jpg")
    links = {
        "a_latest": "may",
        "may/all": "..",
        "up": "..",
        "last.jpg": "may/1.jpg",
        "more": "../store",
        "more_again": "../store",
        "blob.jpg": "../blobs/abc",
    }
    for name, target in links.items():
        (tmp_path / "set" / name).symlink_to(target)
    assert list_images(tmp_path / "set") == ["blob.jpg", "may/0.jpg", "may/1.jpg", "more/2.jpg"]


def test_thumbnails_and_deleted_files_are_no_images_but_odd_names_are(tmp_path):
    tree(tmp_path, "@eaDir/a.jpg/THUMB.jpg", "#recycle/a.jpg", "$RECYCLE.BIN/a.jpg", "._a.jpg")
    wanted = ["[1]/a.JPE", "a.heic", "a.jpg/b.mpo", "not__MACOSX.png"]
    tree(tmp_path, *wanted)
    assert list_images(tmp_path) == wanted


def test_a_dead_link_is_not_passed_over(tmp_path):
    tree(tmp_path, "0.jpg")
    (tmp_path / "1.jpg").symlink_to("gone.jpg")
    assert list_images(tmp_path) == ["0.jpg", "1.jpg"]
    (tmp_path / "more").symlink_to("../unmounted")
    with pytest.raises(InputError, match=r"more links to \.\./unmounted, which is missing"):
        list_images(tmp_path)


def test_other_files_are_mentioned(tmp_path):
    tree(tmp_path, "a.dng", "b.dng", "c.jxl", "notes.txt")
    with pytest.raises(InputError, match=r"2 \.dng, 1 \.jxl\)"):
        list_images(tmp_path)
    save_image(tmp_path / "d.png")
    options = {"preprocess": networks.PREPROCESS, "guard": "off"}
    adapted = tta.adapt(networks.plain_classifier(), tmp_path, "norm", **options)
    assert "2 .dng, 1 .jxl)" in tta.report_of(adapted).warnings[0]


@pytest.mark.parametrize(
    ("make", "architecture"),
    [
        (networks.vit, "transformers_classifier"),
        (networks.detr, "detr"),
        (networks.segformer, "transformers_segmenter"),
    ],
)
def test_a_name_that_is_not_utf_8_loses_no_prediction(tmp_path, make, architecture):
    make(tmp_path / "model")
    name = os.fsdecode(b"caf\xe9.png")
    save_image(tmp_path / "photos/a.png").rename(tmp_path / "photos" / name)
    options = "dataset=folder", f"dataset.images={tmp_path / 'photos'}", "method=source"
    options += f"architecture={architecture}", f"checkpoint={tmp_path / 'model'}", "logger=none"
    experiment.run(compose(*options), tmp_path / "run")
    (written,) = (tmp_path / "run").glob("predictions*")
    if written.is_dir():
        assert (written / name).exists()
    else:
        assert b"caf\xe9.png" in written.read_bytes() or rb"caf\udce9.png" in written.read_bytes()
