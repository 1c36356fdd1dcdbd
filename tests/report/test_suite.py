import runpy

import pytest

from tests.helpers import REPOSITORY, compose
from tta.config.instantiate import checked
from tta.config.schema import Settings
from tta.report.suite import suite_plot, suite_table

SCRIPT = runpy.run_path(str(REPOSITORY / "scripts/suite.py"))


def configs(half):
    jobs = [job for job in SCRIPT["jobs"](half) if job.method == "auto"]
    return [checked(Settings, compose(*job.options), "") for job in jobs]


def test_the_halves_share_no_pretrained_classifier_and_no_corruption():
    def used(half):
        settings = configs(half)
        models = {s.checkpoint for s in settings if s.dataset.task == "classification"}
        return (models | {name for s in settings for name in s.corruption or ()}) - {None}

    tuning, held_out = used("tuning"), used("held_out")
    assert tuning and held_out and not tuning & held_out


def test_gains_are_paired_and_a_mean_needs_every_shifted_case():
    def record(case, method, scores):
        return {"group": "all", "case": case, "method": method, "scores": scores}

    records = [
        *(record(case, "source", [50, 40, 60]) for case in ("clean", "fog", "snow")),
        record("clean", "auto", [50, 40, 60]),
        record("fog", "auto", [60, 50, 70]),
        record("snow", "auto", [70, 61, 79]),
        record("fog", "norm", [55, 45, 65]),
        {"group": "all", "case": "snow", "method": "norm", "refused": "No BatchNorm."},
    ]
    assert suite_table(records).rows[1:] == [
        ["fog", "50.0", "+10.0 ± 0.0", "+5.0 ± 0.0"],
        ["snow", "50.0", "+20.0 ± 2.0", ""],
        ["Mean of the shifted: all", "", "+15.0", ""],
    ]
    points = suite_plot(records).figure.axes[0].containers[0].lines[0].get_xdata()
    assert list(points) == pytest.approx([0, 10, 20])
