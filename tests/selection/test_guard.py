"""The guard, on a classifier of colours whose every answer is known."""

from dataclasses import dataclass

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import tta
from tests.helpers import changed
from tests.networks import PREPROCESS
from tta.data.samples import Boxes
from tta.evaluation.records.result import headline, summary
from tta.report.runs import find_runs, settings_of
from tta.report.summaries import by_budget
from tta.selection.guard import damage_in
from tta.tasks import DETECTION, SEGMENTATION
from tta.tasks.detection.agreement import BoxAgreement
from tta.tasks.segmentation.agreement import MaskAgreement

COLOURS = [(200 * torch.eye(3)[n % 3]).byte().view(3, 1, 1).expand(3, 32, 32) for n in range(24)]


def colour_model(bias=(0, 0, 0)):
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
    model[2].load_state_dict({"weight": 4 * torch.eye(3), "bias": torch.tensor(bias).float()})
    return model


@dataclass(eq=False, kw_only=True)
class Scripted(tta.OnlineMethod):
    """Sets the bias to the next of `biases`, in each epoch or step."""

    biases: list

    def start(self):
        self.steps = 0

    def step(self, images):
        bias = self.biases[min(self.steps, len(self.biases) - 1)]
        self.model.class_layer().bias.data = torch.tensor(bias).float()
        self.steps += 1
        return self.model(images).detach()

    def fit(self, images):
        self.start()
        for _ in self.biases:
            self.step(images)
            yield {}


def adapt(model, biases, **arguments):
    options = {"biases": biases}
    adapted = tta.adapt(
        model, COLOURS, Scripted, options=options, preprocess=PREPROCESS, **arguments
    )
    return adapted[2].bias.tolist(), tta.report_of(adapted)


@pytest.mark.parametrize(
    ("biases", "expected", "returned"),
    [
        ([[1, 1, 1], [2, 2, 2]], [2, 2, 2], "adapted"),
        ([[1, 1, 1], [99, 0, 0]], [1, 1, 1], "earlier"),
        ([[99, 0, 0], [99, 0, 0]], [0, 0, 0], "source"),
        ([[torch.nan, 0, 0]], [0, 0, 0], "source"),
    ],
)
def test_the_last_healthy_state_comes_back(biases, expected, returned):
    bias, report = adapt(colour_model(), biases)
    assert (bias, report.guard.returned) == (expected, returned)
    assert report.rolled_back == ("rolled back" in str(report)) == (returned != "adapted")


def test_changing_most_predictions_of_a_blind_source_is_no_damage():
    bias, report = adapt(colour_model(bias=(99, 0, 0)), [[0, 0, 0]])
    assert bias == [0, 0, 0] and report.guard.verdict == "healthy"


def test_an_unchanged_model_is_called_that_however_few_the_images():
    report = adapt(colour_model(), [[0, 0, 0]], budget=1)[1]
    assert not report.rolled_back and report.guard.verdict == "unchanged"
    assert adapt(colour_model(), [[1, 1, 1]], budget=1)[1].rolled_back


def test_a_watching_guard_only_tells():
    bias, report = adapt(colour_model(), [[99, 0, 0]], guard="watch")
    assert bias == [99, 0, 0] and report.guard.verdict == "damaged" and not report.rolled_back


def test_a_stream_is_rolled_back_and_still_predicts_well():
    options = {"biases": [[1, 1, 1], [99, 0, 0]]}
    online = tta.Online(colour_model(), Scripted, options=options, preprocess=PREPROCESS)
    for _ in range(3):
        assert online(COLOURS).argmax(1).tolist() == [0, 1, 2] * 8
    assert online.report.guard.rollbacks == 2 and online.model()[2].bias.tolist() == [1, 1, 1]
    assert tta.report_of(online.model()).guard.returned == "earlier"


def boxes(count, label=0):
    left = torch.arange(count)[:, None] / 100
    xyxy = torch.cat([left, left * 0, left + 0.01, left * 0 + 1], 1)
    return [Boxes.detected(xyxy, torch.full((count,), label), torch.ones(count))] * 4


@pytest.mark.parametrize(
    ("plain", "mirrored", "reason"),
    [
        (boxes(50), boxes(50), None),
        (boxes(5), boxes(5), "finds 20.0 objects"),
        (boxes(50), boxes(30), "depend more on the view"),
        (boxes(40, label=1), boxes(40, label=1), "keeps only 0%"),
        (boxes(99), boxes(40), "hardly agree"),
        (boxes(99), boxes(99), None),
        (boxes(99, label=1), boxes(99, label=1), "keeps only 0%"),
    ],
)
def test_the_signals_of_a_detector(plain, mirrored, reason):
    found = damage_in(
        DETECTION.guard_limits, BoxAgreement(boxes(40), boxes(40)), BoxAgreement(plain, mirrored)
    )
    assert found is None if reason is None else reason in found


def test_a_segmenter_that_swaps_its_classes_is_damaged():
    mask = (torch.arange(100).view(10, 10) // 50).byte()
    source, swapped = (MaskAgreement([m] * 4, [m] * 4) for m in (mask, 1 - mask))
    assert damage_in(SEGMENTATION.guard_limits, source, source) is None
    assert "keeps only 0%" in damage_in(SEGMENTATION.guard_limits, source, swapped)


def test_on_a_benchmark_every_method_is_scored_as_it_ends_and_as_guarded(run, tmp_path):
    """One image cannot vouch for a classifier, so every verdict is `damaged`."""
    unjudged = "test method.judged=false"
    options = ["source", unjudged, "test_paper", f"{unjudged} guard=enforce"]
    runs = [run(*f"method={o}".split(), "budget=1", architecture="resnet") for o in options]
    source, *others = (load_file(folder / "adapted.safetensors") for _, folder in runs)
    assert [bool(changed(source, weights)) for weights in others] == [True, True, False]
    _, ours, published, enforced = (result for result, _ in runs)
    for result in (ours, published):
        assert result["guard"]["returned"] == "adapted"
        assert result["guarded"] == enforced["adapted"] == result["source"]
        assert f"guarded     {headline(result, 'source')}" in summary(result, tmp_path)
    assert "guarded" not in enforced
    (setting,) = settings_of(find_runs(tmp_path))
    cells = [row[-2:] for row in by_budget(setting).rows]
    before, after = (ours[model][ours["metric"]] for model in ("source", "adapted"))
    assert [f"{after:.1f} ({before:.1f})", "(1/1)"] in cells and [f"{before:.1f}", "1/1"] in cells


def test_a_stream_that_is_always_rolled_back_says_what_it_is_left_with():
    options = {"biases": [[99, 0, 0]]}
    online = tta.Online(colour_model(), Scripted, options=options, preprocess=PREPROCESS)
    for _ in range(3):
        online(COLOURS)
    for report in (online.report, tta.report_of(online.model())):
        assert (report.guard.returned, report.guard.rollbacks) == ("source", 3)
        assert report.guard.seconds > 0 and "3 times, last to the source" in str(report)
