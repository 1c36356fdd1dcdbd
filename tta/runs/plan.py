"""A run's options, checked and turned into objects. All that can be refused early is, here."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tta.config.instantiate import checked, instantiate, prepare
from tta.config.schema import Settings
from tta.data.images import pixel_range_of
from tta.data.samples import Benchmark, files_of, require_no_faults
from tta.engine.benchmark import load_benchmark
from tta.engine.session import Session, seeded_globally
from tta.engine.source_model import checkpoint_files, files_in, is_hub_name
from tta.engine.train import Recipe
from tta.models.guides.encoder import Guide
from tta.models.guides.named import NamedGuide
from tta.models.io.hub import hub_revision
from tta.protocols.base import Draw, Protocol
from tta.runs.validate import require_sound
from tta.runs.versions import code_digest
from tta.tasks import task_named
from tta.utils.digests import content_digests
from tta.utils.errors import InputError
from tta.utils.files import fingerprint, stamps


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.settings, architecture = settings, settings.architecture
        if settings.tuning and settings.split != "dev":
            raise InputError("A search chooses by target labels, so it needs split=dev.")
        self._require_same_task()
        method = shortened(settings.method, settings.epoch_share)
        self.session = Session(
            settings.model_copy(update={"method": method}), architecture.task, seeded_globally
        )
        self.method = self.session.method_class
        self.protocol: Protocol = instantiate(settings.protocol, "protocol")
        self.protocol.require(self.method, self.session.method_name)
        self.recipe: Recipe = checked(Recipe | None, architecture.training, "architecture.training")
        if not (self.recipe or settings.checkpoint):
            raise InputError(f"architecture={architecture.name} needs a checkpoint=.")
        prepare(architecture.model, "architecture.model")

        whole = self._load_benchmark()
        if settings.guard == "auto" and whole.labelled:
            self.session.guard = "watch"  # Methods are compared as they end.
        budget: Any = "all" if settings.method.get("whole_pool") else settings.budget
        draw = Draw(settings.split, budget, settings.seed, settings.dataset.stream)
        self.split = self.protocol.split(whole, draw)
        if not self.split.adapt and self.method.adapts:
            raise InputError("The pool is empty. Add images or raise dataset.pool_size.")
        if settings.labelled:
            self._require_labelled(whole, settings.labelled)
        self.benchmark = replace(whole, source=self.split.source)

        # Of the whole target, so that every budget and seed gets the same.
        self.pixel_range = pixel_range_of(
            [*whole.pool, *whole.scored], settings.dataset.pixel_range
        )
        self.source_pixel_range = pixel_range_of(self.split.source, settings.dataset.pixel_range)

    def _require_same_task(self) -> None:
        dataset, architecture = self.settings.dataset, self.settings.architecture
        if dataset.task != architecture.task:
            raise InputError(
                f"dataset={dataset.name} is a {dataset.task} task, but "
                f"architecture={architecture.name} is for {architecture.task}. "
                f"Try architecture={task_named(dataset.task).usual_architecture}."
            )

    def _require_labelled(self, benchmark: Benchmark, count: int) -> None:
        self.method.require_taking_labels(self.session.method_name)
        if not benchmark.labelled:
            raise InputError(
                f"labelled={count} needs labels, and this dataset has none. "
                "For labelled images beside unlabelled ones, use tta.adapt(labelled=...)."
            )
        if count > len(self.split.adapt):
            raise InputError(f"labelled={count} is more than the budget, {len(self.split.adapt)}.")

    def _load_benchmark(self) -> Benchmark:
        settings = self.settings
        with_source = not settings.checkpoint or "source_data" in self.method.uses
        benchmark = load_benchmark(settings, with_source, self.protocol.gradual)
        no_labels = f"needs labels, and dataset={settings.dataset.name} has none."
        if not benchmark.labelled and settings.split == "dev":
            raise InputError(f"split=dev {no_labels}")
        if not benchmark.labelled and "target_labels" in self.method.uses:
            raise InputError(f"method={self.session.method_name} {no_labels}")
        require_no_faults([*benchmark.source, *benchmark.pool, *benchmark.scored])
        if not settings.checkpoint:
            self.method.require_classes(benchmark.source_classes)
        return benchmark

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
        data = files_of(samples)
        # A folder without labels may be huge, and the run does not wait to read it all.
        contents = self._digests(data) if self.benchmark.labelled else stamps(data)
        names = [sample.name for sample in samples]
        code = code_digest(self.settings.model_dump())
        return fingerprint([contents, names, self.meaning, self._method_inputs(), code])

    @cached_property
    def meaning(self) -> list[Any]:
        """What decides the source model's scores, apart from the images and its weights."""
        benchmark, checkpoint = self.benchmark, self.settings.checkpoint
        revision = hub_revision(checkpoint) if checkpoint and is_hub_name(checkpoint) else None
        files = self._digests(checkpoint_files(self.settings))
        return [files, revision, benchmark.classes, benchmark.category_ids, benchmark.facts]

    def _method_inputs(self) -> list[Any]:
        """Of the folders and the guide that the method's options name."""
        keys: list[Any] = []
        for option in self.session.build.keywords.values():
            if isinstance(option, Path):
                keys += self._digests(sorted(path for path in option.rglob("*") if path.is_file()))
            elif isinstance(option, Guide | NamedGuide) and option.name:
                if is_hub_name(option.name):
                    keys.append(hub_revision(option.name))
                else:
                    keys += self._digests(files_in(Path(option.name).expanduser()))
        return keys

    def _digests(self, files: list[Path]) -> list[str | None]:
        return content_digests(files, self.settings.cache_dir)


def shortened(options: dict[str, Any], share: float) -> dict[str, Any]:
    """A method's options with every number of epochs scaled, and rounded up."""

    def scaled(key: str, value: Any) -> Any:
        if key == "epochs" and type(value) is int:
            return math.ceil(value * share)
        return shortened(value, share) if isinstance(value, dict) else value

    return {key: scaled(key, value) for key, value in options.items()}
