"""Each classification set on a small tree in its real layout."""

import pickle

import numpy as np
import pytest

from tests.helpers import class_tree, load, save_image
from tta.data.benchmarks.domains import VISDA
from tta.data.images import Images, Resolution
from tta.data.samples import require_no_faults
from tta.utils.errors import InputError


def labels(benchmark):
    return {sample.name: sample.label.index for sample in [*benchmark.pool, *benchmark.scored]}


def test_visda_is_scored_by_class(tmp_path):
    class_tree(tmp_path / "visda", ["train", "validation"], VISDA.split(), 12)
    (tmp_path / "visda/validation/image_list.txt").touch()
    benchmark = load(f"data_root={tmp_path}", "dataset=visda")
    assert (benchmark.metric, len(benchmark.source)) == ("mean_class_accuracy", 12)
    assert labels(benchmark)["validation/truck/11.png"] == 11


@pytest.mark.parametrize("folder", ["Real World", "Real_World", "Realworld"])
def test_office_home_has_the_released_class_order(tmp_path, folder):
    class_tree(tmp_path / "OfficeHomeDataset_10072016", ["Art", folder], ["Marker", "Drill"], 2)
    benchmark = load(f"data_root={tmp_path}", "dataset=officehome", "dataset.target=real_world")
    assert labels(benchmark) == {f"{folder}/Marker/0.png": 64, f"{folder}/Drill/1.png": 0}


def test_domainnet_takes_only_the_listed_files(tmp_path):
    root = tmp_path / "domainnet126"
    class_tree(root, ["sketch"], ["cello", "cell_phone", "not_in_the_126"], 3)
    options = "dataset=domainnet126", "dataset.target=sketch"
    with pytest.raises(InputError, match=r"sketch_list\.txt is missing"):
        load(f"data_root={tmp_path}", *options, with_source=False)
    (root / "sketch_list.txt").write_bytes(b"sketch/cello/0.png 30\r\nsketch/cell_phone/1.png 31")
    benchmark = load(f"data_root={tmp_path}", *options, with_source=False)
    assert {benchmark.classes[index] for index in labels(benchmark).values()} == {
        "cello",
        "cell_phone",
    }


@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_c_reads_one_severity_and_splits_every_corruption_alike(tmp_path, classes):
    folder = tmp_path / f"CIFAR-{classes}-C"
    folder.mkdir()
    np.save(folder / "labels.npy", np.tile(np.arange(8, dtype=np.uint8), 5))
    for name in ("fog", "snow"):
        np.save(folder / name, np.arange(40, dtype=np.uint8).repeat(3072).reshape(40, 32, 32, 3))
    options = f"dataset=cifar{classes}c", "corruption=[snow,fog]", "severity=3"
    benchmark = load(f"data_root={tmp_path}", *options, with_source=False)
    scored = Images(benchmark.scored, Resolution(32))
    assert [sample.domain for sample in scored.samples] == ["snow-3"] * 4 + ["fog-3"] * 4
    values = [int(image.max()) for image in scored]
    assert values == [16 + scored.label(index).index for index in range(8)]
    assert values[:4] == values[4:] and len(benchmark.classes) == classes
    with pytest.raises(InputError, match=r"gaussian_noise\.npy"):
        load(f"data_root={tmp_path}", options[0], with_source=False)

    planes = np.array([1, 2, 3], np.uint8).repeat(1024)[None]
    names = [f"cifar-10-batches-py/data_batch_{n}" for n in range(1, 6)] + [
        "cifar-100-python/train"
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        batch = {"data": planes, "labels": [7], "fine_labels": [7]}
        (tmp_path / name).write_bytes(pickle.dumps(batch, 2))
    source = Images(load(f"data_root={tmp_path}", *options).source, Resolution(32))
    assert (source[0][:, 5, 9].tolist(), source.label(0).index) == ([1, 2, 3], 7)


def test_imagenet_c_is_not_cropped_again(tmp_path):
    for name in ("n01443537/a.JPEG", "n15075141/b.JPEG"):
        save_image(tmp_path / "ImageNet-C/fog/5" / name, size=(224, 224))
    options = "dataset=imagenetc", "corruption=fog"
    benchmark = load(f"data_root={tmp_path}", *options, with_source=False)
    assert sorted(labels(benchmark).values()) == [1, 999] and benchmark.cropped


def test_a_folder_that_is_no_class_is_named(tmp_path):
    class_tree(tmp_path / "pacs", ["sketch"], ["Dog", "cat"], 2)
    with pytest.raises(InputError, match="names the class 'cat'"):
        benchmark = load(
            f"data_root={tmp_path}", "dataset=pacs", "dataset.target=sketch", with_source=False
        )
        require_no_faults([*benchmark.pool, *benchmark.scored])


def test_real_pacs(real_data):
    benchmark = load(f"data_root={real_data}", "dataset=pacs")
    sizes = [len(part) for part in (benchmark.source, benchmark.pool, benchmark.scored)]
    assert sizes == [1670, 3 * 512, 2048 + 2344 + 3929 - 3 * 512]
