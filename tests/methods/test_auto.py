"""`auto` gains under a shift, leaves the model alone where it cannot, and says which it did."""

import json
from copy import deepcopy

import huggingface_hub
import numpy as np
import pytest
import torch
from torch import nn
from torchvision.transforms.functional import to_tensor

import tta
from tests.helpers import (
    TINY,
    build_method,
    changed,
    compose,
    pixel_model,
    random_images,
    tiny_model,
    weights,
)
from tests.tinted import (
    CAST,
    COLOURS,
    accuracy,
    clip_folder,
    owl_folder,
    source_model,
    tinted,
)
from tta.methods.common.candidates import CrossFitting
from tta.models.guides import zero_shot
from tta.report.runs import find_runs, settings_of
from tta.utils.errors import InputError

NO_GUIDE = {"guide.name": None, "encoder": None}


def images(count, cast=CAST, seed=1):
    return tinted(count, torch.Generator().manual_seed(seed), cast)


def adapt(model, pool, names=COLOURS, options=None, **arguments):
    options = {"guide.name": clip_folder(), "encoder": None} | (options or {})
    return tta.adapt(
        model, pool, class_names=names, options=options, preprocess=to_tensor, **arguments
    )


def gain(model, adapted, cast=CAST):
    scored = images(600, cast, seed=2)
    return accuracy(adapted, *scored) - accuracy(model, *scored)


@pytest.mark.parametrize("norm", [nn.BatchNorm2d, nn.Identity])
def test_the_default_call_gains_and_estimates_by_how_much(norm):
    model = source_model(norm)
    adapted = adapt(model, images(192)[0])
    report = tta.report_of(adapted)
    assert gain(model, adapted) > 12
    assert report.estimated_gain == pytest.approx(gain(model, adapted), abs=6)
    assert report.method == "auto" and report.chosen in report.candidates
    assert f"Chose: {report.chosen}." in str(report) and "Next: " in str(report)
    assert type(adapted) is type(model) and adapted.state_dict().keys() == model.state_dict().keys()


def test_without_a_shift_the_model_stays_and_is_not_called_healthy():
    model = source_model(nn.BatchNorm2d)
    adapted = adapt(model, images(96, cast=0)[0])
    report = tta.report_of(adapted)
    assert not changed(weights(model), weights(adapted))
    assert (report.chosen, report.estimated_gain) == ("source", None)
    assert "nothing helped" in str(report) and "healthy" not in str(report)


@pytest.mark.parametrize("names", [["green", "blue", "red"], ["red", "blue", "green"]])
def test_names_in_the_wrong_order_are_not_learnt(names):
    model = source_model(nn.Identity)
    adapted = adapt(model, images(96, cast=0)[0], names)
    assert gain(model, adapted, cast=0) > -2
    assert "Check the names" in str(tta.report_of(adapted))


@pytest.mark.parametrize("label", range(3))
def test_a_pool_of_one_class_teaches_no_constant_answer(label):
    model, (pool, labels) = source_model(nn.BatchNorm2d), images(192)
    assert gain(model, adapt(model, pool[labels == label])) > -2


def test_images_on_which_the_guide_and_the_model_never_agree_change_nothing(monkeypatch):
    """The guide is shown other images than the model, so the two are independent."""
    shown = zero_shot.ZeroShotClassifier.predict
    monkeypatch.setattr(
        zero_shot.ZeroShotClassifier,
        "predict",
        lambda guide, pool, texts: shown(guide, list(images(96)[0][torch.randperm(96)]), texts),
    )
    model = source_model(nn.BatchNorm2d)
    adapted = adapt(model, images(96)[0])
    assert not changed(weights(model), weights(adapted))
    report = tta.report_of(adapted)
    assert "could not tell" in str(report) and "chance" in str(report) and report.candidates


@pytest.mark.parametrize("count", [1, 7, 8])
def test_a_tiny_pool_does_no_harm(count):
    model = source_model(nn.BatchNorm2d)
    adapted = adapt(model, images(count)[0])
    assert gain(model, adapted) > -2
    assert bool(tta.report_of(adapted).candidates) == (count == 8)


def test_the_report_names_a_class_that_was_given_up():
    model, (pool, labels) = deepcopy(source_model(nn.Identity)), images(288)
    for parameter in model[-1].parameters():  # Unsure, so that the guide may overrule it.
        parameter.data /= 10
    report = tta.report_of(adapt(model, pool[labels > 0]))
    assert report.choice.absent_classes == ["red"] and "Given up" in str(report)


def test_it_gains_with_the_hub_out_of_reach(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    model = source_model(nn.BatchNorm2d)
    absent = {"guide.name": "nobody/guide", "encoder": {"name": "nobody/encoder", "size": 112}}
    adapted = adapt(model, images(192)[0], options=absent)
    report = tta.report_of(adapted)
    assert gain(model, adapted) > 12 and report.estimated_gain is None
    assert ["out of reach" in warning for warning in report.warnings] == [True, True]


def test_a_broken_guide_and_too_few_names_are_errors(tmp_path):
    model, pool = source_model(nn.Identity), images(8)[0]
    with pytest.raises(InputError, match="The guide"):
        adapt(model, pool, options={"guide.name": str(tmp_path)})
    with pytest.raises(InputError, match="names has 2 entries"):
        adapt(model, pool, options={"names": ["red", "green"]})


def test_numbered_classes_load_no_guide_for_names(tmp_path):
    adapted = adapt(source_model(nn.Identity), images(8)[0], None, {"guide.name": str(tmp_path)})
    assert tta.report_of(adapted).choice.judge == "the candidates' mean"


@pytest.mark.parametrize(("keep", "files"), [(False, 1), (True, 2)])
def test_what_the_guide_says_of_images_is_stored_only_on_request(tmp_path, keep, files):
    options = {"guide.cache_dir": tmp_path, "guide.keep_outputs": keep, "rounds": 0}
    first, again = (adapt(source_model(nn.Identity), images(16)[0], options=options) for _ in "12")
    assert len(list(tmp_path.glob("guides/*"))) == files
    assert tta.report_of(first).candidates == tta.report_of(again).candidates


@pytest.mark.parametrize("method", ["auto", "source", "t3a", "test"])
def test_classes_are_restricted_in_the_weights(method):
    model, (pool, labels) = source_model(nn.Identity), images(24)
    options = {"guide.name": clip_folder(), "encoder": None} if method == "auto" else None
    names = {"class_names": COLOURS, "classes": ["Green", "blue"]}
    adapted = tta.adapt(
        model, pool[labels > 0], method, options=options, preprocess=to_tensor, **names
    )
    assert set(adapted(pool / 255).argmax(1).tolist()) == {1, 2}


def test_the_gain_from_the_classes_is_shown_apart():
    model, (pool, labels) = source_model(nn.Identity), images(192)
    pool, labels = pool[labels > 0], labels[labels > 0]
    report = tta.report_of(adapt(model, pool, classes=COLOURS[1:]))
    restricted = 100 * (model(pool / 255)[:, 1:].argmax(1) + 1 == labels).float().mean().item()
    expected = restricted - accuracy(model, pool, labels)
    assert expected > 10 and "your classes gave" in str(report)
    assert report.choice.restriction_gain.value == pytest.approx(expected, abs=4)


@pytest.mark.parametrize(("offset", "expected"), [(0, False), (-120, True)])
def test_a_shift_shows_in_a_segmenter_if_the_candidates_move_more_than_a_mirror(
    offset, expected, monkeypatch
):
    monkeypatch.setattr("tta.methods.common.candidates.RESTORED", 1)  # No filter can reach that.
    norm = nn.BatchNorm2d(3)
    norm.running_mean += 128
    norm.running_var *= 74**2
    norm.num_batches_tracked += 1
    lopsided = nn.Conv2d(3, 3, (1, 3), padding=(0, 1), groups=3, bias=False)
    lopsided.weight.data[:] = torch.tensor([0.1, 1, 0])
    model = pixel_model(nn.Sequential(norm, lopsided))
    model.network.head.weight.data = torch.tensor([1.0, -1])[:, None, None, None].repeat(1, 3, 1, 1)
    model.network.head.bias.data.zero_()
    pool = [(image.int() + offset).clamp(0, 255).byte() for image in random_images(8)]
    fitting = CrossFitting(model, pool, batch_size=4)
    source = fitting.unchanged()
    aligned = fitting.fit(source, *list(fitting.statistics())[-1])
    assert fitting.shows_a_shift(source, aligned.rows) == expected


@pytest.mark.parametrize(("gain", "expected"), [(1, False), (0.3, True)])
def test_a_shift_shows_if_a_filter_brings_the_statistics_back(gain, expected):
    """Here the candidates move no prediction, so a mirror shows nothing."""
    identity, norm = nn.Conv2d(3, 3, 1, bias=False), nn.BatchNorm2d(3, momentum=1)
    nn.init.dirac_(identity.weight)
    norm(torch.stack(random_images(8)).float())
    pool = [(gain * image).byte() for image in random_images(9)]
    fitting = CrossFitting(pixel_model(nn.Sequential(identity, norm)), pool, batch_size=4)
    source = fitting.unchanged()
    assert fitting.shows_a_shift(source, source.rows) == expected
    tried = [candidate.name for candidate in fitting.untrained(source, needs_mean=False)[0]]
    assert ("stretching" in tried) == expected


@pytest.mark.parametrize("architecture", ["faster_rcnn", "drn"])
def test_it_is_the_default_for_every_task(architecture):
    adapted = tta.adapt(tiny_model(architecture), random_images(2), image_size=64)
    assert tta.report_of(adapted).method == "auto"
    assert compose(*TINY[architecture][-1:], "dataset=folder")["method"]["name"] == "auto"


def test_a_class_that_the_model_lacks_is_named():
    with pytest.raises(InputError, match=r"no class 'gren'\. Did you mean green"):
        adapt(source_model(nn.Identity), images(8)[0], classes=["gren"])


def test_an_open_vocabulary_detector_scores_as_transformers_does():
    guide = zero_shot.OpenVocabularyDetector(owl_folder(), torch.device("cpu"), torch.float32)
    pool = random_images(1)
    (rows,) = guide.predict(pool, guide.embed(COLOURS))
    prompts = [zero_shot.PROMPT.format(colour) for colour in COLOURS]
    tokens = guide.tokenizer(prompts, padding="max_length", max_length=8, return_tensors="pt")
    logits = guide.network(**tokens, pixel_values=guide._pixels(pool)).logits[0]
    torch.testing.assert_close(rows.logits, logits[logits.amax(1).argsort(descending=True)])


@pytest.mark.parametrize("guided", ["by names", "by an encoder"])
@pytest.mark.parametrize("architecture", TINY)
def test_every_kind_of_candidate_runs_on_every_architecture(architecture, guided, monkeypatch):
    """Untrained models have nothing to gain, so here there is always room, and trust."""
    monkeypatch.setattr("tta.methods.auto.ROOM", -1000)
    monkeypatch.setattr(CrossFitting, "shifts_left", lambda *_: {"smoothing": 0})
    for kind in ("Teacher", "ClassTeacher"):
        monkeypatch.setattr(f"tta.selection.teachers.{kind}.agrees", lambda *_: True)
    model = tiny_model(architecture, COLOURS[:2])
    guides = {"detection": owl_folder(), "classification": clip_folder()}
    name = guides.get(model.task, "null") if guided == "by names" else "null"
    method = build_method("auto", model, f"method.guide.name={name}", "method.rounds=1")
    source = deepcopy(model)
    list(method.fit([*random_images(7), *random_images(1, 96, 64)]))
    tried = method.choice.candidates
    assert "smoothing" in tried and any(name.endswith("half student") for name in tried)
    assert bool(changed(weights(source), weights(model))) == (method.choice.chosen != "source")
    assert not method.warnings
    json.dumps(method.facts(), allow_nan=False)


def labelled_pairs(count):
    pool, labels = images(count, seed=3)
    return list(zip(pool, labels.tolist(), strict=True))


def test_a_few_labels_teach_and_judge_where_no_guide_can():
    model, pool = source_model(nn.Identity), images(96, cast=2 * CAST)[0]
    with_labels = list(zip(*images(18, cast=2 * CAST, seed=3), strict=True))
    alone = adapt(model, pool, options=NO_GUIDE)
    taught = adapt(model, pool, options=NO_GUIDE, labelled=with_labels)
    assert gain(model, taught, 2 * CAST) > gain(model, alone, 2 * CAST) + 10
    assert "18 labelled images" in str(tta.report_of(taught))


def test_deep_labelled_images_share_the_pool_s_range_and_keep_their_own_labels(monkeypatch):
    class Changing:
        """Each fetch gives a brighter image, whose label tells its brightness."""

        fetches = 0

        def __len__(self):
            return 4

        def __getitem__(self, index):
            self.fetches += 1
            return np.full((32, 32, 3), 16 * self.fetches, np.uint16), self.fetches % 3

    def fit(self, images, known_labels):
        pairs = zip(images, known_labels, strict=False)
        seen.extend((int(image.max()) % 3, label.index) for image, label in pairs)
        yield {}

    seen, pool = [], [np.full((32, 32, 3), 4000, np.uint16)]
    monkeypatch.setattr("tta.methods.auto.Auto.fit", fit)
    adapt(source_model(nn.Identity), pool, labelled=Changing())
    assert len(seen) == 4 and all(shown == label for shown, label in seen)


def test_labelled_images_that_are_in_the_pool_too_count_once():
    pairs = labelled_pairs(6)
    pool = [*images(4)[0], *(image for image, _ in pairs)]
    adapted = adapt(source_model(nn.Identity), pool, options=NO_GUIDE, labelled=pairs)
    assert tta.report_of(adapted).images == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labelled": 2 * labelled_pairs(3)}, "needs 4 different images, and has 3"),
        ({"method": "norm"}, "takes no labelled= images"),
        ({"classes": ["red", "green"]}, "show blue, which classes= leaves out"),
        ({"labelled": [(torch.rand(3, 32, 32), "gren")]}, "gren"),
    ],
)
def test_labels_that_cannot_be_used_are_refused(arguments, message):
    arguments = {"labelled": labelled_pairs(6), "class_names": COLOURS} | arguments
    with pytest.raises(InputError, match=message):
        tta.adapt(source_model(nn.BatchNorm2d), images(8)[0], preprocess=to_tensor, **arguments)


@pytest.mark.parametrize("architecture", ["faster_rcnn", "drn"])
def test_a_run_gives_some_of_its_budget_with_labels_and_says_so(run, architecture, tmp_path):
    options = "method=auto", "dataset.pool_size=8", "method.rounds=1"
    result, _ = run(*options, "labelled=4", architecture=architecture)
    assert "few_labels" in result["uses"] and "4 labelled images" in result["judge"]
    assert any("labelled images" in name for name in result["candidates"])
    run(*options, architecture=architecture)
    (setting,) = settings_of(find_runs(tmp_path))
    assert len(setting.variants) == 2
    with pytest.raises(InputError, match="more than the budget, 8"):
        run(*options, "labelled=9", architecture=architecture)
