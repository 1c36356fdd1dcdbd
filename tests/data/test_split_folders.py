"""Roots with train, validation and test folders."""

import pytest

from tests.data.layouts import write
from tests.data.read_back import labels_of, notes, problems, read
from tests.helpers import class_tree, load, save_image
from tta.utils.errors import InputError


def folders(samples):
    return {sample.name.partition("/")[0] for sample in samples}


def test_splits_are_chosen_and_named(tmp_path):
    class_tree(tmp_path, ["train", "valid", "test"], ["cat", "dog"], 2)
    everything = read("class_folders", tmp_path)
    assert everything.classes == ("cat", "dog") and len(everything.scored) == 6
    assert "test (2), train (2), val (2)" in notes(everything)
    options = "dataset=class_folders", f"dataset.images={tmp_path}", "dataset.pool_size=0"
    assert folders(load(*options, "dataset.splits=val", with_source=False).scored) == {"valid"}
    with pytest.raises(InputError, match="the splits are test, train, val"):
        read("class_folders", tmp_path, splits=["dev"])

    options += (f"dataset.source_images={tmp_path}",)
    trained = load(*options)
    assert (folders(trained.source), folders(trained.scored)) == ({"train"}, {"valid", "test"})
    assert load(*options, with_source=False).scored == trained.scored


def test_a_class_called_train_is_no_split(tmp_path):
    class_tree(tmp_path, [""], ["train", "car"], 2)
    save_image(tmp_path / "train/steam/9.png")
    save_image(tmp_path / "no_label/8.png")
    benchmark = read("class_folders", tmp_path)
    assert labels_of(benchmark) == {"0": "train", "1": "car", "9": "train"}
    assert benchmark.notes == ["Images without a label, which are left out: 1 (no_label/8.png)."]
    save_image(tmp_path / "test/car/7.png")
    with pytest.raises(InputError, match="unclear which folders are classes"):
        read("class_folders", tmp_path)


def test_files_that_are_no_images_are_mentioned(tmp_path):
    class_tree(tmp_path, [""], ["cat", "dog"], 2)
    write(tmp_path / "cat/raw.cr2", "")
    assert "(1 .cr2), such as cat/raw.cr2" in notes(read("class_folders", tmp_path))


def test_splits_inside_an_archives_own_folder(tmp_path):
    class_tree(tmp_path / "pets", ["train", "test"], ["cat", "dog"], 2)
    assert read("class_folders", tmp_path).classes == ("cat", "dog")


def test_augmented_copies_are_not_scored_or_stay_together(tmp_path):
    for number in range(24):
        save_image(tmp_path / f"train/cat/{number // 3}_jpg.rf.{number:032x}.jpg")
    save_image(tmp_path / f"valid/cat/9_jpg.rf.{0:032x}.jpg")
    benchmark = read("class_folders", tmp_path)
    assert folders(benchmark.scored) == {"valid"} and "augmented copies" in notes(benchmark)
    asked = read("class_folders", tmp_path, splits=["train"], pool_size=12)
    pool, scored = ({s.path.name[0] for s in part} for part in (asked.pool, asked.scored))
    assert len(pool) == len(scored) == 4 and not pool & scored


def test_a_yolo_split_without_labels_is_an_error(tmp_path):
    for name in ("val/a", "val/b", "test/a"):
        save_image(tmp_path / f"images/{name}.jpg", size=(40, 32))
    write(tmp_path / "labels/val/a.txt", "0 0.5 0.5 1 1")
    for root in (tmp_path, tmp_path / "images"):
        assert "The test split" in problems(read("yolo", root, classes=["car"]))
        benchmark = read("yolo", root, classes=["car"], splits=["val"])
        assert labels_of(benchmark) == {"a": [("car", [0, 0, 40, 32])], "b": []}
        assert "have no objects: 1" in notes(benchmark)


def test_a_label_never_goes_to_a_namesake_in_another_split(tmp_path):
    for name in ("train/images/a.jpg", "valid/images/a.jpg", "valid/images/b.jpg"):
        save_image(tmp_path / name)
    for name in ("train/labels/a.txt", "valid/labels/a.txt", "train/labels/b.txt"):
        write(tmp_path / name, "0 0.5 0.5 1 1")
    found = problems(read("yolo", tmp_path, classes=["car"]))
    assert found == f"{tmp_path}/train/labels/b.txt has no image in {tmp_path}."
