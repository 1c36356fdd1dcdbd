"""Building the benchmark that a run's options describe."""

import inspect

from tta.config import Settings, prepare
from tta.data.corruptions import conditions, corrupted
from tta.data.samples import Benchmark
from tta.errors import InputError


def load_benchmark(settings: Settings, with_source: bool, gradual: bool) -> Benchmark:
    """A dataset's function gets `task` and `conditions` only if it names them."""
    build = prepare(settings.dataset.model_extra or {}, "dataset")
    parameters = inspect.signature(build).parameters
    wanted = conditions(settings.corruption, settings.severity, gradual)
    offered = {"with_source": with_source, "conditions": wanted}
    if "task" in parameters:
        build = prepare(
            (settings.dataset.model_extra or {}) | {"task": settings.dataset.task}, "dataset"
        )
    if "conditions" in parameters and not wanted:
        raise InputError(f"dataset={settings.dataset.name} needs a corruption, such as fog or all.")
    benchmark = build(**{name: value for name, value in offered.items() if name in parameters})
    if benchmark.task != settings.dataset.task:
        raise InputError(f"dataset={settings.dataset.name} has labels for {benchmark.task} only.")
    if wanted and "conditions" not in parameters:
        return corrupted(benchmark, wanted, settings.seed)
    return benchmark
