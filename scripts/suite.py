"""Run the suite of conf/suite.yaml, and print its table. docs/suite.md explains it."""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
import yaml

from tta.cli.process import keep_freed_memory
from tta.cli.sweep import jobs_of
from tta.config.files import CONF
from tta.config.instantiate import checked
from tta.config.jobs import job_name
from tta.config.schema import Settings
from tta.data.images import Images
from tta.evaluation.evaluator import Evaluator
from tta.evaluation.records.result import read_json_record
from tta.evaluation.shared_scores import SharedWork
from tta.methods.autodistill import Autodistill
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.protocols.base import Trial
from tta.protocols.resources import resources_for
from tta.report.loggers import Logger
from tta.report.suite import FORMAT, suite_plot, suite_table
from tta.runs.experiment import load_source
from tta.runs.plan import Plan
from tta.tasks import task_named
from tta.tasks.tally import bootstrap_weights
from tta.utils.batches import in_order
from tta.utils.errors import InputError
from tta.utils.files import write_json

SUITE = yaml.safe_load((CONF / "suite.yaml").read_bytes())
Predict = Callable[[Sequence[torch.Tensor]], Iterable[Rows]]


@dataclass(frozen=True)
class Job:
    group: str
    case: str
    method: str
    options: list[str]

    def file(self, folder: Path) -> Path:
        return folder / (re.sub(r"\W+", "_", f"{self.case} by {self.method}") + ".json")


def jobs(half: str) -> Iterator[Job]:
    for group, cases in SUITE[half].items():
        for case, text in cases.items():
            words = [w for word in text.split() for w in SUITE["words"].get(word, word).split()]
            for method, options in SUITE["methods"].items():
                has_names = "method.guide." in options
                own = [word for word in words if has_names or not word.startswith("method.")]
                yield Job(group, case, method, [*own, *options.split()])


@torch.no_grad()
def scores(plan: Plan, model: Adapter, predict: Predict) -> dict[str, Any]:
    """On evenly spaced images. The first of `scores` is the score, and the others resample it."""
    benchmark, task, samples = plan.benchmark, plan.session.task, plan.split.scored
    step = -(-len(samples) // SUITE["most_scored"][task.name])
    images = Images(samples[::step], plan.session.resolution, pixel_range=plan.pixel_range)
    evaluator, predictions, labels = Evaluator(benchmark, images), [], []
    batches = in_order(images, plan.settings.batch_size, "Predicting")
    for index, rows in enumerate(rows for batch in batches for rows in predict(batch)):
        evaluator.add(index, model, rows, images.label(index))
        predictions.append(model.decode(rows, images.original_size(index)).to("cpu"))
        labels.append(task.renumber(images.label(index), benchmark.classes, model.classes))
    tally = task.tally(predictions, labels, len(model.classes))
    resampled = tally.scores(bootstrap_weights(len(images)))
    return {"scores": resampled.tolist(), "reliability": evaluator.finish().reliability}


def measure(plan: Plan, column: str) -> dict[str, Any]:
    session, benchmark = plan.session, plan.benchmark
    load_source(plan, Logger())
    try:
        method = session.method()
    except InputError as error:  # Such as `norm` on a model without BatchNorm.
        return {"refused": str(error)}
    if column == "guide alone" and isinstance(method, Autodistill):
        return scores(plan, method.model, method.guide_predictions)
    ranges = plan.pixel_range, plan.source_pixel_range
    unshared, labelled = SharedWork(session.task), plan.settings.labelled or 0
    trial = Trial(session, benchmark, plan.split, Path(), len, unshared, *ranges, labelled)
    drawn = trial.images(plan.split.adapt)
    pool = session.read_pool(drawn) if method.adapts else []
    resources = resources_for(trial, method, drawn)
    start = time.perf_counter()
    session.fit(method, pool, resources, lambda values: None)
    facts = {"seconds": time.perf_counter() - start, "warnings": method.warnings}
    return method.facts() | facts | scores(plan, method.model, method.model.predict)


def run(job: Job, file: Path, overrides: Sequence[str]) -> None:
    (config,) = jobs_of([*job.options, *overrides])
    if task_named(config["dataset"]["task"]) in resolve_name(config["method"]["_target_"]).refuses:
        return
    plan = Plan(checked(Settings, config, ""))
    key = [job_name(config), plan.inputs]
    if not file.exists() or read_json_record(file)["key"] != key:
        print(f"{job.case}: {job.method}", flush=True)
        names = {"group": job.group, "case": job.case, "method": job.method}
        found = measure(plan, job.method)
        write_json(file, {"format": FORMAT, "key": key} | names | found, indent=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="options for every run, such as device=cpu")
    parser.add_argument("--half", choices=["tuning", "held_out"], default="tuning")
    parser.add_argument("--cases", default="", help="a regular expression for cases or groups")
    parser.add_argument("--methods", nargs="*", choices=SUITE["methods"], default=SUITE["methods"])
    parser.add_argument("--out", type=Path, default=Path("outputs/suite"))
    arguments = parser.parse_args()
    keep_freed_memory()
    folder, every = arguments.out / arguments.half, list(jobs(arguments.half))
    for job in every:
        is_chosen = re.search(arguments.cases, f"{job.group}/{job.case}")
        if is_chosen and arguments.methods and job.method in ("source", *arguments.methods):
            run(job, job.file(folder), arguments.overrides)
    records = [read_json_record(job.file(folder)) for job in every if job.file(folder).exists()]
    if not records:
        raise InputError(f"{folder} holds no results. Check --cases and --half.")
    print(suite_table(records).text())
    suite_plot(records).save(folder / "suite")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
