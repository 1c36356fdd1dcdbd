"""Measure the guard: run each case once, and score the model with and without a rollback.

python scripts/guard_grid.py OUT.jsonl [part of a setting's options]
Finished cases in OUT.jsonl are not run again. docs/guard.md has the table that this prints.
"""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from tta.cli.sweep import jobs_of
from tta.config.instantiate import checked
from tta.config.schema import Settings
from tta.data.images import Images, read_label
from tta.data.samples import Sample
from tta.data.unlabelled import folder
from tta.engine.rollback import fit_guarded
from tta.evaluation.evaluator import evaluate, headline_metric
from tta.report.loggers import Logger
from tta.report.tables import Table
from tta.runs.experiment import load_source
from tta.runs.plan import Plan
from tta.tasks import task_named

NOISE = "corruption=gaussian_noise severity=1"
# No run with these seeds has set a limit of the guard.
SETTINGS = {
    "dataset=pacs seed=1": [
        "dataset.target=photo",
        "dataset.target=art_painting",
        "dataset.target=sketch",
    ],
    "dataset=camvid_boxes seed=2": ["dataset.target=day", f"dataset.target=day {NOISE}", ""],
    "dataset=camvid_masks seed=1": ["dataset.target=day", f"dataset.target=day {NOISE}", ""],
    "dataset=coco2dawn seed=2": [""],
}
MOST_SCORED = {"classification": 1024, "detection": 96, "segmentation": 96}
UNRELATED = "pacs/art_painting/house"  # PACS itself gets CamVid's streets instead.


def cases(dataset: str) -> Iterator[tuple[str, int, str, int]]:
    """The method, the budget, the kind of pool, and the factor of the learning rates."""
    is_pacs = "pacs" in dataset
    few = 64 if is_pacs else 8
    yield from (("test", budget, "usual", 1) for budget in (1, 8, 64))
    yield from (("test", few, "usual", factor) for factor in (10, 100))
    yield "test", few, "unrelated", 1
    if is_pacs or "dawn" in dataset:
        yield "test", few // 2, "one class", 1
    if "dawn" in dataset:
        yield "test_paper", 4, "usual", 1


def pool_of(plan: Plan, kind: str) -> list[Sample]:
    pool, task = list(plan.split.adapt), plan.benchmark.task
    if kind == "unrelated":
        name = "camvid/val" if task == "classification" else UNRELATED
        return list(folder(False, task, plan.settings.data_root / name, None).pool)
    if kind == "one class":
        classes = [task_named(task).main_class(read_label(sample)) for sample in pool]
        return [
            s for s, c in zip(pool, classes, strict=True) if c == max(classes, key=classes.count)
        ]
    return pool


def measure(options: str, case: tuple[str, int, str, int], source: float | None) -> dict[str, Any]:
    name, budget, kind, factor = case
    (config,) = jobs_of([*options.split(), f"method={name}", "method.judged=false"])
    for stage in ("teacher", "student"):
        config["method"][stage]["lr"] *= factor
    plan = Plan(settings := checked(Settings, config, ""))
    model, benchmark = load_source(plan, Logger()).model, plan.benchmark
    resolution = plan.session.resolution
    step = -(-len(plan.split.scored) // MOST_SCORED[benchmark.task])
    scored = Images(plan.split.scored[::step], resolution)

    def score(model: Any) -> float:
        scores = evaluate(model, benchmark, scored, settings.batch_size).scores
        return scores[headline_metric(benchmark)]

    source = score(model) if source is None else source
    method = plan.session.method()
    pool = list(Images(pool_of(plan, kind)[:budget], resolution))
    torch.manual_seed(settings.seed)
    start = time.perf_counter()
    verdict, _ = fit_guarded(method, pool, {}, "enforce", lambda values: None)
    seconds, unguarded = time.perf_counter() - start, score(model)
    guarded = {"adapted": unguarded, "source": source}.get(verdict.returned)
    scores = {"source": source, "unguarded": unguarded}
    scores["guarded"] = score(method.model) if guarded is None else guarded
    return scores | {"guard": asdict(verdict), "seconds": seconds}


def summary(records: list[dict[str, Any]]) -> str:
    rows = []
    for dataset in [*SETTINGS, "dataset="]:
        own = [record for record in records if record["options"].startswith(dataset)]
        gains = [(r["unguarded"] - r["source"], r["guarded"] - r["source"]) for r in own]
        helped = [pair for pair in gains if pair[0] > 0]
        if helped:
            counts = [len(own), *(sum(pair[n] < -2 for pair in gains) for n in (0, 1))]
            counts.append(sum(r["guard"]["rollbacks"] for r in own))
            worst = [f"{min(pair[n] for pair in gains):+.1f}" for n in (0, 1)]
            kept = sum(map(min, helped)) / sum(pair[0] for pair in helped)
            rows.append(
                [dataset[8:].partition(" ")[0] or "All", *map(str, counts), *worst, f"{kept:.0%}"]
            )
    header = ["Dataset", "Runs", "Harmed", "Harmed, guarded", "Rollbacks"]
    return Table(
        "guard", "The guard", [*header, "Worst", "Worst, guarded", "Gain kept"], rows
    ).text()


def main(out: Path, only: str = "") -> None:
    def records() -> list[dict[str, Any]]:
        return list(map(json.loads, out.read_text().splitlines())) if out.exists() else []

    for dataset, shifts in SETTINGS.items():
        for options in (f"{dataset} {shift}" for shift in shifts):
            for case in cases(dataset) if only in options else ():
                known = [record for record in records() if record["options"] == options]
                if list(case) not in [record["case"] for record in known]:
                    found = measure(options, case, known[0]["source"] if known else None)
                    with out.open("a") as file:
                        print(json.dumps({"options": options, "case": case} | found), file=file)
                    print(
                        options, *case, *(f"{v:.1f}" for v in list(found.values())[:3]), flush=True
                    )
    print(summary(records()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
