"""A run's options, checked and turned into objects. All that can be refused early is, here."""

import math
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

from tta.benchmark import load_benchmark
from tta.config import Settings, checked, instantiate, prepare
from tta.data.checks import require_no_faults, require_sound
from tta.data.images import pixel_range_of
from tta.data.samples import files_of
from tta.digests import content_digests
from tta.errors import InputError
from tta.files import fingerprint, stamps
from tta.methods.base import Method
from tta.methods.source import Source
from tta.models.guide import Guide
from tta.models.precision import choose_device, choose_dtype
from tta.protocols.base import Draw, Protocol
from tta.protocols.guarded import Mode
from tta.source_model import checkpoint_files, files_in, is_hub_name
from tta.training import Recipe
from tta.versions import code_digest, hub_revision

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
        # With labels it is the whole target's, so that every budget and seed gets the same.
        target = (
            [*whole.pool, *whole.scored]
            if whole.labelled
            else [*self.split.adapt, *self.split.scored]
        )
        self.pixel_range = pixel_range_of(target, settings.dataset.pixel_range)
        self.source_pixel_range = pixel_range_of(self.split.source, settings.dataset.pixel_range)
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
        """A key for the data, the models and the code, which changes when any of them does."""
        samples = [*self.split.source, *self.split.adapt, *self.split.scored]
        data, files = files_of(samples), checkpoint_files(self.settings)
        named = [self.settings.checkpoint]
        for option in self.build_method.keywords.values():
            if isinstance(option, Path):
                files += sorted(path for path in option.rglob("*") if path.is_file())
            elif isinstance(option, Guide):
                files += files_in(Path(option.name).expanduser())
                named.append(option.name)
        contents = partial(content_digests, cache_dir=self.settings.cache_dir)
        return fingerprint(
            [
                # A folder without labels may be huge, and the run does not wait to read it all.
                contents(data) if self.benchmark.labelled else stamps(data),
                [sample.name for sample in samples],
                contents(files),
                [hub_revision(name) for name in named if name and is_hub_name(name)],
                (self.benchmark.classes, self.benchmark.category_ids, self.benchmark.facts),
                code_digest(self.settings.model_dump()),
            ]
        )


def shortened(options: dict[str, Any], share: float) -> dict[str, Any]:
    """A method's options with every number of epochs scaled, and rounded up."""

    def scaled(key: str, value: Any) -> Any:
        if key == "epochs" and type(value) is int:
            return math.ceil(value * share)
        return shortened(value, share) if isinstance(value, dict) else value

    return {key: scaled(key, value) for key, value in options.items()}
