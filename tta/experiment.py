"""One run: data, source model, method, protocol, result."""

import logging
import resource
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tta import distributed
from tta.config import Settings, checked, instantiate
from tta.credentials import scrubbed
from tta.data.images import CentreCrop, Images, Resolution
from tta.data.samples import by_domain, files_of
from tta.errors import InputError, memory_advice, some
from tta.files import fingerprint, stamps, write_json
from tta.jobs import job_name
from tta.models.adapter import Adapter
from tta.plan import Plan
from tta.protocols.base import Outcome, Trial
from tta.protocols.classes import require_classes
from tta.protocols.features import feature_details, survey
from tta.protocols.scoring import headline_metric
from tta.protocols.sharing import Shared
from tta.report.details import write_details
from tta.report.loggers import Logger
from tta.report.pictures import draw_comparison
from tta.report.result import headline, identity_of, write_result
from tta.run_folder import claimed, save_weights
from tta.source_model import SourceModel, load_model, trained_weights
from tta.versions import code_digest, library_versions

LOGGED = ("source", "adapted", "seconds", "generated", "guard")

log = logging.getLogger(__name__)


def run(config: Mapping[str, Any], folder: Path, sweep: Path | None = None) -> dict[str, Any]:
    """Run a resolved config and return its result. A run that raises is recorded as failed.

    The jobs of a `sweep` share work through its folder.
    """
    with claimed(folder, config["checkpoint"], job_name(config)):
        return _recorded(config, folder, sweep)


def _recorded(config: Mapping[str, Any], folder: Path, sweep: Path | None) -> dict[str, Any]:
    identity, logger = identity_of(config) | {"job": job_name(config)}, Logger()
    try:
        write_result(folder, "running", identity)
        settings: Settings = checked(Settings, config, "")
        resolved = scrubbed(settings.model_dump(mode="json"))
        write_json(folder / "config.json", resolved)
        logger = instantiate(settings.logger, "logger")
        name = "{method}-{dataset}-{seed}".format(**identity)
        logger.start(name, resolved, folder, sweep.name if sweep else None)
        with memory_advice():
            fields = _execute(settings, folder, sweep, logger)
        result = write_result(folder, "completed", identity | fields)
    except BaseException as error:
        with suppress(OSError):  # On a full disk, the first error is the one to tell.
            cause = scrubbed(f"{type(error).__name__}: {error}")
            write_result(folder, "failed", identity | {"error": cause})
        logger.finish(failed=True)
        raise
    logger.record({key: result[key] for key in LOGGED})
    logger.finish(failed=False)
    return result


def source_weights(plan: Plan, logger: Logger) -> str:
    """The checkpoint that was given, or else the one that is trained once and cached."""
    place = partial(Adapter.place, device=plan.device, dtype=plan.dtype)
    training = plan.recipe, plan.method.source_task, place, logger.record
    if plan.settings.checkpoint:
        return plan.settings.checkpoint
    with distributed.group(plan.device):
        return str(trained_weights(plan.settings, plan.benchmark, *training))


def help_train(config: Mapping[str, Any]) -> None:
    """Take a share of source training beside the process that does the run."""
    source_weights(Plan(checked(Settings, config, "")), Logger())


def source_model(plan: Plan, logger: Logger) -> SourceModel:
    settings, checkpoint = plan.settings, source_weights(plan, logger)
    source = load_model(checkpoint, settings, plan.benchmark)
    if settings.checkpoint_classes:
        source.model.rename_classes(settings.checkpoint_classes)
    if (task := plan.method.source_task) and task[0] not in source.model.attached:
        raise InputError(
            f"method={settings.method['name']} needs a model that was trained with its {task[0]} "
            f"task, and {checkpoint} was not. Use checkpoint=null to train one."
        )
    require_classes(plan.benchmark.classes, source.model.classes)
    if not plan.benchmark.labelled:
        classes, first = source.model.classes, source.model.first_label
        ids = range(first, first + len(classes))
        plan.benchmark = replace(plan.benchmark, classes=classes, category_ids=ids)
    source.model.place(plan.device, plan.dtype)
    return source


def _execute(
    settings: Settings, folder: Path, sweep: Path | None, logger: Logger
) -> dict[str, Any]:
    start, plan = time.perf_counter(), Plan(settings)
    benchmark, split, inputs = plan.benchmark, plan.split, plan.inputs
    for name, content in {"split.json": split.record(), **benchmark.files}.items():
        write_json(folder / name, content)
    for note in benchmark.notes:
        log.warning(note)
    plan.check_files()

    source = source_model(plan, logger)
    benchmark = plan.benchmark
    sweep = sweep if benchmark.labelled else None  # Without scores there is nothing to share.
    resolution = source.model.resolution(settings.image_size, settings.architecture.longest_side)
    if benchmark.cropped and isinstance(resolution, CentreCrop):
        resolution = replace(resolution, share=1)
    conditions = _conditions(plan, source, resolution)
    trial = Trial(
        model=source.model,
        build=partial(plan.build_method, batch_size=settings.batch_size),
        benchmark=benchmark,
        split=split,
        resolution=resolution,
        batch_size=settings.batch_size,
        seed=settings.seed,
        folder=folder,
        record=logger.record,
        shared=Shared(sweep / ".shared", _scoring_key(plan, conditions)) if sweep else Shared(),
        guard=plan.guard,
        pixel_range=plan.pixel_range,
        source_pixel_range=plan.source_pixel_range,
        keep=partial(save_weights, folder, settings, source, resolution),
    )
    scored = trial.images(split.scored)
    # A stream leaves a model that is adapted to its last domain.
    surveyed = trial.images(list(by_domain(split.scored).values())[-1])
    surveys = settings.features and benchmark.labelled
    before = survey(source.model, benchmark, surveyed, trial.batch_size) if surveys else None
    outcome = plan.protocol.run(trial)
    warnings = outcome.warnings + _skipped(trial.skipped)
    for warning in warnings:
        log.warning(warning)

    result = {
        "uses": list(plan.method.uses),
        "generated": benchmark.generated,
        "metric": headline_metric(benchmark) if benchmark.labelled else None,
        "source": outcome.source.scores,
        "adapted": outcome.adapted.scores,
        "warnings": [*benchmark.notes, *warnings],
        "guard": asdict(outcome.verdict),
        "skipped": trial.skipped,
        "chosen_with_target_labels": settings.tuning,
        "inputs": inputs,
        "pixel_range": plan.pixel_range.used,
        **conditions,
        **benchmark.facts,
        **outcome.facts,
    }
    examples = _examples(outcome, scored, benchmark.labelled)
    logger.picture(_draw(folder, result, examples))
    features = before and feature_details(
        before, outcome.method, benchmark, surveyed, trial.batch_size
    )
    reliability = {"source": outcome.source.reliability, "adapted": outcome.adapted.reliability}
    if benchmark.labelled:
        write_details(folder, examples, {"reliability": reliability, "features": features})
    seconds = outcome.seconds | {"total": time.perf_counter() - start}
    return result | {"seconds": seconds, "peak_memory_mb": _peak_memory_mb()}


def _conditions(plan: Plan, source: SourceModel, resolution: Resolution) -> dict[str, Any]:
    return {
        "classes": list(plan.benchmark.classes),
        "domains": list(by_domain(plan.split.scored)),
        "source_images": len(plan.split.source),
        "pool_images": len(plan.benchmark.pool),
        "scored_images": len(plan.split.scored),
        "source_model": source.origin,
        "source_digest": source.digest,
        "checkpoint_key": source.key,
        "batch_size": plan.settings.batch_size,
        "image_size": resolution.size,
        "device": str(plan.device),
        "precision": "fp32" if plan.dtype == torch.float32 else "bf16",
        "threads": torch.get_num_threads(),
        "versions": library_versions(),
    }


def _scoring_key(plan: Plan, conditions: Mapping[str, Any]) -> str:
    """Of all that the source model's scores depend on."""
    options = plan.settings.model_dump(mode="json", include={"dataset", "architecture", "protocol"})
    samples = [(s.name, s.domain, repr(s.corrupt)) for s in plan.split.scored]
    files, code = stamps(files_of(plan.split.scored)), code_digest(options)
    classes = plan.settings.checkpoint_classes
    return fingerprint([options, conditions, samples, files, code, classes])


def _skipped(files: Mapping[str, str]) -> list[str]:
    problems = some((problem.split(". ")[0] for problem in files.values()), 3)
    return [f"Skipped {len(files)} files that cannot be read: {problems}."] if files else []


def _examples(outcome: Outcome, scored: Images, labelled: bool) -> list[Any]:
    """Each is an image, its predictions before and after, and its label if it has one."""
    return [
        (scored[index], before, outcome.adapted.examples[index])
        + ((scored.label(index),) if labelled else ())
        for index, before in outcome.source.examples.items()
    ]


def _draw(folder: Path, result: Mapping[str, Any], examples: list[Any]) -> Path:
    titles = ["Before", "After"]
    if result["metric"]:
        titles = [
            f"Before: {headline(result, 'source')}",
            f"After: {headline(result, 'adapted')}",
            "Labels (generated images)" if result["generated"] else "Labels",
        ]
    if examples:
        draw_comparison(folder / "before_after.png", examples, titles, result["classes"])
    return folder / "before_after.png"


def _peak_memory_mb() -> int:
    """The process's peak resident memory, which macOS counts in bytes and Linux in KiB."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (2**20 if sys.platform == "darwin" else 2**10))
