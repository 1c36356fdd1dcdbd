"""`tta-data`: what a dataset holds, and everything that is wrong with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from tta.config.instantiate import checked, instantiate
from tta.config.schema import Settings
from tta.data.images import Images, Resolution, pixel_range_of
from tta.data.pixels.raster import Range
from tta.data.samples import Benchmark, Label, Sample
from tta.engine.benchmark import load_benchmark
from tta.report.pictures import draw_labels
from tta.runs.validate import Findings, inspect
from tta.tasks import task_named
from tta.utils.errors import InputError

EXAMPLES = 4  # For each part.


def describe_data(config: Mapping[str, Any], folder: Path) -> tuple[str, bool]:
    """The report, and whether all is well. A sheet of examples is drawn into `folder`."""
    settings: Settings = checked(Settings, config, "")
    options = settings.dataset.model_extra or {}
    with_source = bool(options.get("source_images", not settings.checkpoint))
    gradual = instantiate(settings.protocol, "protocol").gradual
    benchmark = load_benchmark(settings, with_source, gradual)
    parts = {"source": benchmark.source, "pool": benchmark.pool, "scored": benchmark.scored}
    parts = {name: samples for name, samples in parts.items() if samples}
    task = task_named(benchmark.task)
    findings = {name: inspect(task, samples, f"Checking {name}") for name, samples in parts.items()}
    problems = list(dict.fromkeys(p for found in findings.values() for p in found.problems))
    if not problems and (reason := task.problem_with(findings["scored"].counts, benchmark.classes)):
        problems.append(reason)
    lines = [*_table(benchmark, parts, findings), "", *benchmark.notes, *problems]
    lines.append(f"{len(problems) or 'No'} problem{'' if len(problems) == 1 else 's'} found.")
    examples = {
        name: list(_examples(samples, settings.dataset.pixel_range))
        for name, samples in parts.items()
    }
    if any(examples.values()):
        classes = {"source": benchmark.source_classes}
        named = {
            name: (shown, classes.get(name, benchmark.classes)) for name, shown in examples.items()
        }
        draw_labels(folder / "labels.png", task, named)
        lines.append(f"Examples: {folder / 'labels.png'}")
    return "\n".join(lines), not problems


def _table(
    benchmark: Benchmark, parts: Mapping[str, Sequence[Sample]], findings: Mapping[str, Findings]
) -> Iterator[str]:
    names = benchmark.source_classes
    counts = []
    for part, found in findings.items():
        own = names if part == "source" else benchmark.classes
        counts.append({own[i] if i >= 0 else "(ignored)": n for i, n in found.counts.items()})
    rows = [["", *parts], ["images", *(f"{len(samples):,}" for samples in parts.values())]]
    rows.append([f"{task_named(benchmark.task).unit} by class"])
    for name in [*names, *(["(ignored)"] if any("(ignored)" in c for c in counts) else [])]:
        rows.append([f"  {name}", *(f"{count.get(name, 0):,}" for count in counts)])
    width = max(len(row[0]) for row in rows)
    for first, *cells in rows:
        yield (first.ljust(width) + "".join(cell.rjust(15) for cell in cells)).rstrip()


def _examples(
    samples: Sequence[Sample], given: Range | None
) -> Iterator[tuple[str, Tensor, Label]]:
    images = Images(samples, Resolution(384, 1024), pixel_range=pixel_range_of(samples, given))
    for index in sorted({(2 * n + 1) * len(samples) // (2 * EXAMPLES) for n in range(EXAMPLES)}):
        with suppress(InputError):  # It is among the problems.
            yield samples[index].name, images[index], images.label(index)
