"""One run: data, source model, method, protocol, result."""

import logging
import resource
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import torch

from tta.benchmark import load_benchmark
from tta.config import Settings, checked, instantiate, prepare
from tta.data.checks import require_no_faults, require_sound
from tta.data.images import CentreCrop, Images
from tta.data.samples import by_domain
from tta.errors import InputError
from tta.files import write_json
from tta.methods.base import Method
from tta.methods.source import Source
from tta.models.adapter import Adapter
from tta.models.checkpoints import save_checkpoint
from tta.models.precision import choose_device, choose_dtype
from tta.protocols.base import Draw, Outcome, Protocol, Trial
from tta.protocols.classes import require_classes
from tta.protocols.scoring import headline_metric
from tta.report.loggers import Logger
from tta.report.pictures import draw_comparison
from tta.report.result import headline, write_result
from tta.source_model import load_model, trained_weights
from tta.training import Recipe

FITTING = {"classification": "resnet", "detection": "faster_rcnn", "segmentation": "drn"}

log = logging.getLogger(__name__)


def run(config: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Run a resolved config and return its result. A run that raises is recorded as failed."""
    settings: Settings = checked(Settings, config, "")
    if (folder / "adapted.safetensors").exists():
        raise InputError(f"{folder} already holds a finished run. Choose another hydra.run.dir.")
    identity = {
        "method": settings.method["name"],
        "dataset": settings.dataset.name,
        "architecture": settings.architecture.name,
        "protocol": settings.protocol["name"],
        "budget": settings.budget,
        "seed": settings.seed,
        "split": settings.split,
    }
    resolved = settings.model_dump(mode="json")
    write_json(folder / "config.json", resolved)
    write_result(folder, "running", identity)
    logger = Logger()
    try:
        logger = instantiate(settings.logger, "logger")
        logger.start("{method}-{dataset}-{seed}".format(**identity), resolved, folder)
        result = write_result(folder, "completed", identity | _execute(settings, folder, logger))
    except BaseException as error:
        write_result(folder, "failed", identity | {"error": f"{type(error).__name__}: {error}"})
        logger.finish(failed=True)
        raise
    logger.record({key: result[key] for key in ("source", "adapted", "seconds", "generated")})
    logger.finish(failed=False)
    return result


def _execute(settings: Settings, folder: Path, logger: Logger) -> dict[str, Any]:
    start, architecture = time.perf_counter(), settings.architecture
    # Everything that can be refused comes before the long work.
    build_method = prepare(settings.method, "method")
    method_class = cast(type[Method], build_method.func)
    protocol: Protocol = instantiate(settings.protocol, "protocol")
    _require_pairing(settings, method_class, protocol)
    recipe = checked(Recipe, architecture.training, "architecture.training")
    prepare(architecture.model, "architecture.model")
    device = choose_device(settings.device)
    dtype = choose_dtype(settings.precision, device)
    with_source = not settings.checkpoint or "source_data" in method_class.uses
    benchmark = load_benchmark(settings, with_source, protocol.gradual)
    require_no_faults([*benchmark.source, *benchmark.pool, *benchmark.scored])
    draw = Draw(
        settings.split,
        settings.budget,
        settings.seed,
        settings.dataset.stream,
        method_class.whole_pool,
    )
    split = protocol.split(benchmark, draw)
    benchmark = replace(benchmark, source=split.source)
    if not split.adapt and method_class is not Source:
        raise InputError("The pool is empty. Add images or raise dataset.pool_size.")
    for name, content in {"split.json": split.record(), **benchmark.files}.items():
        write_json(folder / name, content)
    for note in benchmark.notes:
        log.warning(note)
    options = settings.dataset.model_dump(mode="json")
    for samples in ([*split.adapt, *split.scored], split.source):
        require_sound(benchmark, samples, options, settings.cache_dir)

    place = partial(Adapter.place, device=device, dtype=dtype)
    checkpoint = settings.checkpoint or str(
        trained_weights(settings, benchmark, recipe, method_class.source_task, place, logger.record)
    )
    source = load_model(checkpoint, settings, benchmark)
    if settings.checkpoint_classes:
        source.model.rename_classes(settings.checkpoint_classes)
    if (task := method_class.source_task) and task[0] not in source.model.attached:
        raise InputError(
            f"method={settings.method['name']} needs a model that was trained with its {task[0]} "
            f"task, and {checkpoint} was not. Use checkpoint=null to train one."
        )
    require_classes(benchmark.classes, source.model.classes)
    resolution = source.model.resolution(settings.image_size, architecture.longest_side)
    if benchmark.cropped and isinstance(resolution, CentreCrop):
        resolution = replace(resolution, share=1)
    trial = Trial(
        model=place(source.model),
        build=partial(build_method, batch_size=settings.batch_size),
        benchmark=benchmark,
        split=split,
        resolution=resolution,
        batch_size=settings.batch_size,
        seed=settings.seed,
        folder=folder,
        record=logger.record,
    )
    outcome = protocol.run(trial)
    for warning in outcome.warnings:
        log.warning(warning)

    result = {
        "uses": list(method_class.uses),
        "generated": benchmark.generated,
        "metric": headline_metric(benchmark),
        "source": outcome.source.scores,
        "adapted": outcome.adapted.scores,
        "warnings": [*benchmark.notes, *outcome.warnings],
        "classes": list(benchmark.classes),
        "domains": list(by_domain(split.scored)),
        "scored_images": len(split.scored),
        "source_model": source.origin,
        "checkpoint_key": source.key,
        "batch_size": settings.batch_size,
        "image_size": resolution.size,
        "device": str(device),
        "precision": "fp32" if dtype == torch.float32 else "bf16",
        "threads": torch.get_num_threads(),
        "versions": {name: version(name) for name in ("torch", "torchvision", "transformers")},
        **benchmark.facts,
        **outcome.facts,
    }
    logger.picture(_draw(folder, result, outcome, Images(split.scored, resolution)))
    if not outcome.method.model.one_at_a_time:  # The library has no place for the discriminators.
        outcome.method.model.export(folder, resolution)
    weights = folder / "adapted.safetensors"
    save_checkpoint(weights, outcome.method.model, source.statistics, architecture.definition())
    seconds = outcome.seconds | {"total": time.perf_counter() - start}
    return result | {"seconds": seconds, "peak_memory_mb": _peak_memory_mb()}


def _require_pairing(settings: Settings, method: type[Method], protocol: Protocol) -> None:
    task, architecture, name = settings.dataset.task, settings.architecture, settings.method["name"]
    if task != architecture.task:
        raise InputError(
            f"dataset={settings.dataset.name} is a {task} task, but architecture="
            f"{architecture.name} is for {architecture.task}. Try architecture={FITTING[task]}."
        )
    if reason := method.refuses.get(task):
        raise InputError(f"method={name} cannot do {task}: {reason}")
    protocol.require(method, name)


def _draw(folder: Path, result: Mapping[str, Any], outcome: Outcome, scored: Images) -> Path:
    examples = [
        (scored[index], before, outcome.adapted.examples[index], scored.label(index))
        for index, before in outcome.source.examples.items()
    ]
    titles = [
        f"Before: {headline(result, 'source')}",
        f"After: {headline(result, 'adapted')}",
        "Labels (generated images)" if result["generated"] else "Labels",
    ]
    draw_comparison(folder / "before_after.png", examples, titles, result["classes"])
    return folder / "before_after.png"


def _peak_memory_mb() -> int:
    """The process's peak resident memory, which macOS counts in bytes and Linux in KiB."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (2**20 if sys.platform == "darwin" else 2**10))
