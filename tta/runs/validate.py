"""Reading every image and label before the long work, so that a bad file stops a run early."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tta.data.images import read_label
from tta.data.pixels.decoding import verify_image
from tta.data.samples import (
    Benchmark,
    Fault,
    Sample,
    files_of,
    refuse,
)
from tta.tasks import task_named
from tta.tasks.base import Task
from tta.utils.errors import InputError
from tta.utils.files import fingerprint, stamps, write_json
from tta.utils.progress import in_threads

VERSION = 2  # Raise it when a check is added.


@dataclass(frozen=True)
class Findings:
    problems: list[str]
    counts: Counter[int]  # Images, objects or pixels by class; IGNORE's pixels and crowds are -1.


def _inspect(task: Task[Any], sample: Sample) -> Counter[int] | str:
    try:
        if isinstance(sample.label, Fault):
            return sample.label.message
        if not sample.pixels:
            verify_image(sample.path)
        return task.class_counts(read_label(sample))
    except InputError as error:
        return str(error)


def inspect(task: Task[Any], samples: Iterable[Sample], title: str) -> Findings:
    """Corrupted copies of one file count once."""
    unique = {(s.folder, s.name, isinstance(s.label, Fault)): s for s in samples}
    problems, counts = [], Counter[int]()
    for found in in_threads(partial(_inspect, task), list(unique.values()), title):
        if isinstance(found, str):
            problems.append(found)
        else:
            counts.update(found)
    return Findings(list(dict.fromkeys(problems)), counts)


def require_sound(
    benchmark: Benchmark, samples: Sequence[Sample], options: object, cache_dir: Path
) -> None:
    """Files that have passed with these `options` are not read again until they change."""
    meaning = [benchmark.classes, benchmark.facts.get("class_tables"), options]
    key = fingerprint([VERSION, sorted(stamps(files_of(samples))), meaning])
    if not samples or (passed := cache_dir / f"checked/{key}.json").exists():
        return
    task = task_named(benchmark.task)
    findings = inspect(task, samples, "Checking files")
    refuse(findings.problems)
    if reason := task.problem_with(findings.counts, benchmark.classes):
        raise InputError(reason)
    with suppress(OSError):  # A run with a checkpoint needs no writable cache.
        write_json(passed, {"images": len(samples)})
