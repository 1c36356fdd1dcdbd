"""Reading every image and label before the long work, so that a bad file stops a run early."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tta.data.decoding import verify_image
from tta.data.images import read_label
from tta.data.samples import IGNORE, Benchmark, Boxes, Category, Fault, Label, Sample, files_of
from tta.errors import InputError
from tta.files import fingerprint, stamps, write_json
from tta.progress import in_threads

VERSION = 2  # Raise it when a check is added.
SHOWN = 5


@dataclass(frozen=True)
class Findings:
    problems: list[str]
    counts: Counter[int]  # Images, objects or pixels by class; IGNORE's pixels and crowds are -1.


def class_counts(label: Label) -> Counter[int]:
    if isinstance(label, Category):
        return Counter([label.index])
    if isinstance(label, Boxes):
        return Counter(label.labels.masked_fill(label.crowd, -1).tolist())
    counts = enumerate(label.flatten().bincount().tolist())
    return Counter({-1 if index == IGNORE else index: count for index, count in counts if count})


def _inspect(sample: Sample) -> Counter[int] | str:
    try:
        if isinstance(sample.label, Fault):
            return sample.label.message
        if not sample.pixels:
            verify_image(sample.path)
        return class_counts(read_label(sample))
    except InputError as error:
        return str(error)


def inspect(samples: Iterable[Sample], title: str) -> Findings:
    """Corrupted copies of one file count once."""
    unique = {(s.folder, s.name, isinstance(s.label, Fault)): s for s in samples}
    problems, counts = [], Counter[int]()
    for found in in_threads(_inspect, list(unique.values()), title):
        if isinstance(found, str):
            problems.append(found)
        else:
            counts.update(found)
    return Findings(list(dict.fromkeys(problems)), counts)


def unscorable(benchmark: Benchmark, counts: Counter[int]) -> str | None:
    """Why labels that are each well-formed give no meaningful score together."""
    present = [index for index in counts if index >= 0]
    if not present:
        return "No label holds any of the classes. Check dataset.labels and dataset.classes."
    if (
        benchmark.task == "segmentation"
        and len(present) == 1 < len(benchmark.classes)
        and counts[-1]
    ):
        return (
            f"The foreground has no pixels: the masks hold one class and {IGNORE}, which "
            f"is ignored. If it is a class, set dataset.classes='{{0:background,255:object}}'."
        )
    return None


def _refuse(problems: Sequence[str]) -> None:
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems[:SHOWN])
        more = "\ntta-data with the same options lists them all." if len(problems) > SHOWN else ""
        raise InputError(f"The data has {len(problems)} problems:{listed}{more}")


def require_no_faults(samples: Iterable[Sample]) -> None:
    """Refuse what was found wrong in listing the files, without reading any."""
    _refuse(list(dict.fromkeys(s.label.message for s in samples if isinstance(s.label, Fault))))


def require_sound(
    benchmark: Benchmark, samples: Sequence[Sample], options: object, cache_dir: Path
) -> None:
    """Files that have passed with these `options` are not read again until they change."""
    meaning = [benchmark.classes, benchmark.facts.get("class_tables"), options]
    key = fingerprint([VERSION, sorted(stamps(files_of(samples))), meaning])
    if not samples or (passed := cache_dir / f"checked/{key}.json").exists():
        return
    findings = inspect(samples, "Checking files")
    _refuse(findings.problems)
    if reason := unscorable(benchmark, findings.counts):
        raise InputError(reason)
    with suppress(OSError):  # A run with a checkpoint needs no writable cache.
        write_json(passed, {"images": len(samples)})
