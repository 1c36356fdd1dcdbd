"""A run's options, checked and turned into objects. All that can be refused early is, here."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from tta.benchmark import load_benchmark
from tta.config import Settings, checked, instantiate, prepare
from tta.data.checks import require_no_faults, require_sound
from tta.data.samples import files_of
from tta.errors import InputError
from tta.files import fingerprint, stamps
from tta.methods.base import Method
from tta.methods.source import Source
from tta.models.precision import choose_device, choose_dtype
from tta.protocols.base import Draw, Protocol
from tta.protocols.guarded import Mode
from tta.source_model import checkpoint_files
from tta.training import Recipe

GUARDED = ("test", "guided")  # With labels, the other methods run as they were published.
FITTING = {"classification": "resnet", "detection": "faster_rcnn", "segmentation": "drn"}


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.settings, architecture = settings, settings.architecture
        if settings.tuning and settings.split != "dev":
            raise InputError("A search chooses by target labels, so it needs split=dev.")
        self.build_method = prepare(shortened(settings.method, settings.epoch_share), "method")
        self.method = cast(type[Method], self.build_method.func)
        self.protocol: Protocol = instantiate(settings.protocol, "protocol")
        self._require_pairing()
        self.recipe: Recipe = checked(Recipe | None, architecture.training, "architecture.training")
        if not (self.recipe or settings.checkpoint):
            raise InputError(f"architecture={architecture.name} needs a checkpoint=.")
        prepare(architecture.model, "architecture.model")
        self.device = choose_device(settings.device)
        self.dtype = choose_dtype(settings.precision, self.device)

        with_source = not settings.checkpoint or "source_data" in self.method.uses
        whole = load_benchmark(settings, with_source, self.protocol.gradual)
        if not whole.labelled and (settings.split == "dev" or "target_labels" in self.method.uses):
            needs = "split=dev" if settings.split == "dev" else f"method={settings.method['name']}"
            raise InputError(f"{needs} needs labels, and dataset={settings.dataset.name} has none.")
        is_guarded = settings.method["name"] in GUARDED or not whole.labelled
        usual: Mode = "enforce" if is_guarded else "watch"
        self.guard: Mode = usual if settings.guard == "auto" else settings.guard
        require_no_faults([*whole.source, *whole.pool, *whole.scored])
        budget: Any = "all" if settings.method.get("whole_pool") else settings.budget
        draw = Draw(settings.split, budget, settings.seed, settings.dataset.stream)
        self.split = self.protocol.split(whole, draw)
        if not settings.checkpoint:
            self.method.require_classes(whole.source_classes)
        self.benchmark = replace(whole, source=self.split.source)
        if not self.split.adapt and self.method is not Source:
            raise InputError("The pool is empty. Add images or raise dataset.pool_size.")

    def _require_pairing(self) -> None:
        dataset, architecture = self.settings.dataset, self.settings.architecture
        task, name = dataset.task, self.settings.method["name"]
        if task != architecture.task:
            raise InputError(
                f"dataset={dataset.name} is a {task} task, but architecture={architecture.name} "
                f"is for {architecture.task}. Try architecture={FITTING[task]}."
            )
        self.method.require_task(task, name)
        self.protocol.require(self.method, name)

    def check_files(self) -> None:
        if not self.benchmark.labelled:
            return  # A folder may be huge, and a broken file in it spoils no score.
        options = self.settings.dataset.model_dump(mode="json")
        for samples in ([*self.split.adapt, *self.split.scored], self.split.source):
            require_sound(self.benchmark, samples, options, self.settings.cache_dir)

    @cached_property
    def inputs(self) -> str:
        """A key for the data and the checkpoint, which changes when any of their files does."""
        files = files_of([*self.split.source, *self.split.adapt, *self.split.scored])
        for folder in self.build_method.keywords.values():
            files += sorted(folder.rglob("*")) if isinstance(folder, Path) else []
        files += checkpoint_files(self.settings)
        names = self.benchmark.classes, self.benchmark.category_ids
        return fingerprint([stamps(dict.fromkeys(files)), names])


def shortened(options: dict[str, Any], share: float) -> dict[str, Any]:
    """A method's options with every number of epochs scaled, and rounded up."""

    def scaled(key: str, value: Any) -> Any:
        if key == "epochs" and type(value) is int:
            return math.ceil(value * share)
        return shortened(value, share) if isinstance(value, dict) else value

    return {key: scaled(key, value) for key, value in options.items()}
