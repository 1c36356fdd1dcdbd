"""Finding run folders, and sorting them into groups that may be compared and averaged."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from tta.evaluation.records.details import read_details
from tta.evaluation.records.result import read_json_record, read_result
from tta.tasks import task_of_scores
from tta.tasks.base import Task
from tta.utils.errors import InputError
from tta.utils.files import fingerprint

# Runs that differ in one of these are never in one table.
SETTING = ("dataset", "architecture", "protocol", "split", "corruption", "severity", "image_size")
# Runs that differ in one of these get a row each.
VARIANT = ("method", "labelled", "batch_size", "epoch_share", "precision", "guard")
# These say where a name's code lies, which may change between releases while the name does not.
INTERNAL = ("_target_", "published_classes", "family")


@dataclass(frozen=True)
class Run:
    folder: Path
    result: dict[str, Any]
    config: dict[str, Any]

    def score(self, model: str = "adapted", metric: str | None = None) -> float | None:
        """A result has `guarded` scores only where they are not the adapted model's."""
        scores = self.result.get(model, self.result["adapted"])
        return scores.get(metric or self.result["metric"])

    @property
    def task(self) -> Task[Any]:
        return task_of_scores(self.result["adapted"])

    def details(self) -> dict[str, Any]:
        return read_details(self.folder, self.task)

    @property
    def source_model(self) -> str:
        return fingerprint(
            [
                self.result.get("source_digest") or self.result["source_model"],
                self.result.get("checkpoint_key"),
            ]
        )


@dataclass
class Variant:
    """Runs of one method with one set of options and one source model. Budget and seed vary."""

    runs: list[Run]
    differences: dict[str, Any] = field(default_factory=dict)  # From the method's other variants.

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def method(self) -> str:
        return self.first.result["method"]

    @property
    def showcase(self) -> Run:
        """The run that pictures show: the first seed at the largest budget."""
        return list(self.by_budget().values())[-1][0]

    def label(self, without: Sequence[str] = ()) -> str:
        """An option that is null or true is the usual case, and goes unsaid."""
        shown = {
            key: value
            for key, value in self.differences.items()
            if key not in without and value is not None and value is not True
        }
        options = ", ".join(f"{key}={_text(value)}" for key, value in shown.items())
        return f"{self.method} ({options})" if options else self.method

    def by_budget(self) -> dict[int | None, list[Run]]:
        """One run for each seed: the same job in two folders is not two samples."""
        cells: dict[int | None, dict[int, Run]] = defaultdict(dict)
        for run in sorted(
            self.runs, key=lambda run: (run.result["budget"] or 0, run.result["seed"])
        ):
            cells[run.result["budget"]][run.result["seed"]] = run
        return {budget: list(seeds.values()) for budget, seeds in cells.items()}


@dataclass
class Setting:
    """The runs of one benchmark, architecture, protocol and split."""

    variants: list[Variant]
    differences: dict[str, Any] = field(default_factory=dict)

    @property
    def first(self) -> Run:
        return self.variants[0].first

    @property
    def is_stream(self) -> bool:
        return self.first.result["protocol"] != "budget"

    @property
    def title(self) -> str:
        result = self.first.result
        notes = [result["architecture"], result["protocol"], f"{result['split']} split"]
        notes += [f"{key}={_text(value)}" for key, value in self.differences.items()]
        notes += ["generated images"] * result["generated"]
        notes += ["chosen with target labels"] * result.get("chosen_with_target_labels", False)
        return f"{result['dataset']} ({', '.join(notes)})"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def spread(values: Iterable[float | None]) -> tuple[float, float | None] | None:
    """The mean and the sample deviation, which one value does not have."""
    known = [value for value in values if value is not None]
    return (fmean(known), stdev(known) if len(known) > 1 else None) if known else None


def _read_run(folder: Path) -> Run:
    result = read_result(folder)
    if result["status"] != "completed":
        return Run(folder, result, {})
    try:
        return Run(folder, result, read_json_record(folder / "config.json"))
    except InputError:
        return Run(folder, {"status": "damaged", "error": "config.json cannot be read"}, {})


def find_runs(folder: Path) -> list[Run]:
    """Hidden folders hold superseded runs, and are left out."""
    runs = []
    for path in sorted(folder.rglob("result.json")):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            runs.append(_read_run(path.parent))
    if not runs:
        raise InputError(
            f"There is no run in {folder.absolute()}. Give a sweep's or a run's folder."
        )
    return runs


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None and key not in INTERNAL:  # An older run lacks newer options.
            yield f"{prefix}{key}", value


def _setting_options(run: Run) -> dict[str, Any]:
    options = dict(_flat({key: run.config.get(key) for key in SETTING}))
    flags = ("generated", "chosen_with_target_labels")
    return options | {flag: bool(run.result.get(flag)) for flag in flags}


def _variant_options(run: Run) -> dict[str, Any]:
    options = dict(_flat({key: run.config.get(key) for key in VARIANT}))
    named = {key.removeprefix("method."): value for key, value in options.items()}
    return named | {"source": run.source_model[:6]}


def _grouped(runs: Iterable[Run], options: Callable[[Run], Any]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[fingerprint(options(run))].append(run)
    return list(groups.values())


def _tell_apart(
    items: Sequence[Any], options: Callable[[Run], dict[str, Any]], names: Sequence[str]
) -> None:
    """Among items that have the same `names`, give each the options in which they differ."""
    alike = defaultdict(list)
    for item in items:
        alike[tuple(item.first.result[name] for name in names)].append(item)
    for group in alike.values():
        values = [options(item.first) for item in group]
        keys = dict.fromkeys(key for own in values for key in own)
        varying = [key for key in keys if len({_text(own.get(key)) for own in values}) > 1]
        for item, own in zip(group, values, strict=True):
            item.differences = {key: own.get(key) for key in varying}


def settings_of(runs: Iterable[Run]) -> list[Setting]:
    """The runs that have scores, grouped."""
    settings = []
    for group in _grouped((r for r in runs if r.result.get("metric")), _setting_options):
        variants = [Variant(part) for part in _grouped(group, _variant_options)]
        _tell_apart(variants, _variant_options, ["method"])
        settings.append(Setting(sorted(variants, key=_rank)))
    _tell_apart(settings, _setting_options, ["dataset", "architecture", "protocol", "split"])
    return sorted(settings, key=lambda setting: setting.title)


def _rank(variant: Variant) -> tuple[Any, ...]:
    """Methods that use less come first."""
    result = variant.first.result
    uses = [name in result["uses"] for name in ("target_labels", "few_labels", "source_data")]
    return (
        *uses,
        variant.method != "source",
        variant.method,
        variant.label(["batch_size"]),
        result["batch_size"],
    )
