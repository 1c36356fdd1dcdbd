"""The command line and the Python interface are one engine."""

import json

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from omegaconf import OmegaConf
from PIL import Image

import tta
from tests import networks
from tests.helpers import METHODS, changed, class_tree, compose, save_image, weights
from tta.config import compose as composer
from tta.config.files import CONF, choices, read_choice
from tta.runs import experiment

SHORT = {"teacher.epochs": 1, "student.epochs": 1, "alignment.ramp": None, "relighting.ramp": None}
SHORT["judged"] = False
ARCHITECTURES = {
    networks.vit: "transformers_classifier",
    networks.segformer: "transformers_segmenter",
    networks.detr: "detr",
    networks.timm_resnet: "timm",
}


def shell(tmp_path, make, *overrides):
    given = f"architecture={ARCHITECTURES[make]}", f"checkpoint={tmp_path / 'model'}"
    config = compose(*given, "logger=none", "precision=fp32", *overrides)
    return experiment.run(config, tmp_path / "run")


def loaded(make, folder):
    """As a user would load it."""
    if make is networks.timm_resnet:
        return timm.create_model(f"local-dir:{folder}", pretrained=True)
    name = transformers.AutoConfig.from_pretrained(folder).architectures[0]
    return getattr(transformers, name).from_pretrained(folder)


@pytest.mark.parametrize("method", ["test", "cotta"])
@pytest.mark.parametrize("make", ARCHITECTURES, ids=ARCHITECTURES.values())
def test_the_shell_and_python_give_the_same_weights(make, method, tmp_path):
    """One image is wide enough to meet the limit on a DETR's longest side."""
    make(tmp_path / "model")
    model = loaded(make, tmp_path / "model")
    for number in range(7):
        save_image(tmp_path / f"photos/{number}.png", size=(1500 if number == 2 else 80, 48))
    options = SHORT if method == "test" else {"momentum": 0.5, "epochs": 1}
    shared = {"method": method, "budget": 6, "seed": 3, "batch_size": 2, "guard": "watch"}
    if make is not networks.vit:
        shared["image_size"] = 64
    overrides = [f"{key}={value}" for key, value in shared.items()]
    overrides += [f"method.{key}={json.dumps(value)}" for key, value in options.items()]
    overrides += ["dataset=folder", f"dataset.images={tmp_path / 'photos'}", "protocol=budget"]
    result = shell(tmp_path, make, *overrides, "dataset.predict=1")
    assert "2.png" in json.loads((tmp_path / "run/split.json").read_text())["adapt"]

    adapted = tta.adapt(model, tmp_path / "photos", options=options, precision="fp32", **shared)
    (exported,) = (tmp_path / "run").glob("t*/config.json")
    saved = loaded(make, exported.parent)
    assert changed(weights(model), weights(adapted))
    assert not changed(weights(saved), weights(adapted))
    assert tta.report_of(adapted).guard.signals == result["guard"]["signals"]


@pytest.mark.parametrize("architecture", ["timm", "detr", "drn", "transformers_segmenter"])
def test_both_resolve_the_same_options(architecture):
    for name in METHODS[::3]:
        config = compose(f"method={name}", "dataset=folder", f"architecture={architecture}")
        family, task = config["architecture"]["family"], config["architecture"]["task"]
        in_python = composer.compose(composer.architecture_of(family, task), name, {})
        del in_python["image_size"]  # A model in memory knows its own.
        assert in_python.items() <= config.items()


def test_tuned_values_lie_over_the_published_ones():
    def rate(family, task="classification", **values):
        return composer.compose(composer.architecture_of(family, task), "tent", values)["method"][
            "lr"
        ]

    assert (rate("timm"), rate("cifar")) == (2.5e-4, 1e-3)
    assert rate("timm", tuned_for="resnet_small") == 0.012
    assert (rate("detr", "detection"), rate("detr", "detection", tuned_for="none")) == (
        3e-5,
        2.5e-4,
    )
    assert rate("a_new_family", "detection") == 3e-6
    assert compose("method=tent", "dataset=pacs", "method.lr=1")["method"]["lr"] == 1
    assert compose("method=tent", "dataset=pacs", "tuned_for=none")["method"]["lr"] == 2.5e-4
    with pytest.raises(tta.InputError, match=r"^There is no tuned_for=resnet_smal\. Did you mean"):
        rate("timm", tuned_for="resnet_smal")


def flat_keys(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from flat_keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


@pytest.mark.parametrize("name", choices("tuned"))
def test_every_tuned_value_is_read_by_a_method(name):
    text = "".join(path.read_text() for path in (CONF / "method").rglob("*.yaml"))
    keys = flat_keys(OmegaConf.to_container(read_choice("tuned", name)))
    assert not [key for key in keys if f"${{tuned:{key}," not in text]


def test_evaluate_gives_the_shell_s_scores_for_a_folder_and_for_pairs(tmp_path):
    model, folder = networks.vit(tmp_path / "model"), tmp_path / "photos"
    class_tree(tmp_path, ["photos"], ["bus", "car", "person"], 20)
    options = "dataset=class_folders", f"dataset.images={folder}", "dataset.pool_size=0"
    expected = shell(tmp_path, networks.vit, *options, "method=source")["source"]
    assert 0 < expected["accuracy"] < 100
    by_name = [(path, path.parent.name) for path in folder.glob("*/*")]
    by_number = [(path, ["car", "person", "bus"].index(name)) for path, name in by_name]
    numbered = torchvision.datasets.ImageFolder(folder)
    halves = torch.utils.data.ConcatDataset(torch.utils.data.random_split(numbered, [0.5, 0.5]))
    renumbered = torchvision.datasets.ImageFolder(folder, target_transform=[2, 0, 1].__getitem__)
    for labelled in (folder, numbered, halves, renumbered, by_name, by_number):
        scores = tta.evaluate(model, labelled, precision="fp32")
        assert scores["accuracy_per_class"] == expected["accuracy_per_class"]
    with pytest.raises(tta.InputError, match=r"Rename its classes with class_names="):
        tta.evaluate(model, folder, class_names=["a", "b", "c"])
    with pytest.raises(tta.InputError, match="must be a list"):
        tta.evaluate(model, folder, class_names={"bus": 2, "car": 0, "person": 1})


def test_a_model_without_names_has_a_folder_s_order_unless_that_is_ambiguous(tmp_path):
    def accuracy(labelled, **more):
        return tta.evaluate(model, labelled, preprocess=networks.PREPROCESS, **more)["accuracy"]

    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 11))
    model[1].bias.data[2] = 1e3
    for name, classes in (("words", "abcdefghijk"), ("numbers", list(map(str, range(11))))):
        class_tree(tmp_path, [name], classes, 14)
    assert accuracy(tmp_path / "words") == pytest.approx(100 * 2 / 14)
    for labelled in (tmp_path / "numbers", torchvision.datasets.ImageFolder(tmp_path / "numbers")):
        with pytest.raises(tta.InputError, match="could be the model's numbers"):
            accuracy(labelled)
        assert accuracy(labelled, class_names=range(11)) == pytest.approx(100 * 2 / 14)


@pytest.mark.parametrize("make", [networks.faster_rcnn, networks.segformer])
def test_a_model_scores_100_on_its_own_predictions_and_less_on_others(make, tmp_path):
    torch.manual_seed(0)
    model = make(tmp_path)
    images = [save_image(tmp_path / f"{number}.png", size=(96, 64)) for number in range(3)]
    predictions = tta.Online(model, "source", precision="fp32")(images)

    def score(labels):
        scores = tta.evaluate(model, list(zip(images, labels, strict=True)), precision="fp32")
        return scores.get("ap50") or scores.get("miou", 0)

    assert score(predictions) > 95 > score(predictions[::-1])


def test_evaluate_finds_an_export_s_format(tmp_path):
    model = networks.detr(tmp_path / "model")
    for number in range(2):
        save_image(tmp_path / f"set/images/{number}.png", size=(96, 64))
        (tmp_path / "set/labels").mkdir(exist_ok=True)
        (tmp_path / f"set/labels/{number}.txt").write_text("1 0.5 0.5 0.5 0.5")
    with pytest.raises(tta.InputError, match=r"yolo: .* Set dataset\.classes"):
        tta.evaluate(model, tmp_path / "set", image_size=64)
    named = {"name": "yolo", "classes": ["person", "bus"]}
    scores = tta.evaluate(model, tmp_path / "set", dataset=named, image_size=64)
    (tmp_path / "set/classes.txt").write_text("person\nbus")
    assert tta.evaluate(model, tmp_path / "set", image_size=64) == scores
    assert list(scores["ap50_per_class"]) == ["bus"]


@pytest.mark.parametrize(
    ("make", "label", "message"),
    [
        (networks.vit, 3, "has 3 classes"),
        (networks.vit, "tram", "not one of"),
        (networks.vit, 0.5, "name or number"),
        (networks.segformer, np.zeros((8, 8), int), "for a 8x8 image"),
        (networks.segformer, np.full((32, 40), 7), "holds the value 7"),
        (networks.segformer, np.tile([0, 255], (32, 20)), "foreground has no pixels"),
        (networks.segformer, Image.new("RGB", (40, 32)), r"must be \(H, W\)"),
        (networks.faster_rcnn, {"boxes": [[0, 0, 9, 9]], "labels": [0]}, "are 1 to 3"),
        (networks.faster_rcnn, {"boxes": [[9, 0, 1, 9]], "labels": [1]}, "ends before it starts"),
        (networks.faster_rcnn, [[0, 0, 9, 9]], "must be a dictionary"),
    ],
)
def test_a_wrong_label_is_named(make, label, message, tmp_path):
    with pytest.raises(tta.InputError, match=message):
        tta.evaluate(make(tmp_path), [(save_image(tmp_path / "a.png"), label)])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"name": "a"}, "has no _target_"),
        ({"name": "a", "_target_": "tta.methods.eta.ETA"}, "missing a required .*'lr'"),
        ({"name": "a", "_target_": "tta.data.samples.Category"}, "subclass of tta.Method"),
    ],
)
def test_a_faulty_method_file_is_named(method, message, tmp_path):
    networks.vit(tmp_path / "model")
    save_image(tmp_path / "photos/a.png")
    given = "dataset=folder", f"dataset.images={tmp_path / 'photos'}", "logger=none"
    config = compose(*given, "architecture=transformers_classifier", f"checkpoint={tmp_path}/model")
    with pytest.raises(tta.InputError, match=message):
        experiment.run(config | {"method": method}, tmp_path / "run")
