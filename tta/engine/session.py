"""A method on a model. The command line and the Python interface both adapt through this."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, cast

import torch
from torch import Tensor

from tta.config.instantiate import build, prepare
from tta.config.schema import SessionSettings
from tta.data.images import Images, Resolution
from tta.engine.rollback import GuardedStream, fit_guarded
from tta.methods.base import Method
from tta.methods.online import OnlineMethod
from tta.models.adapter import Adapter
from tta.models.capabilities import HasCoarseRows
from tta.models.runtime.devices import choose_device
from tta.models.runtime.placement import place
from tta.models.runtime.precision import choose_dtype
from tta.selection.verdict import Mode, Verdict
from tta.tasks import task_named
from tta.utils.batches import batches_of
from tta.utils.errors import InputError
from tta.utils.progress import progress

Seeding = Callable[[int], AbstractContextManager[Any]]
Record = Callable[[dict[str, float]], None]


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """For a process of our own. It draws what `RandomState` does, and costs less."""
    torch.manual_seed(seed)
    yield


class Session:
    """The options are checked at once. The model, which may be slow to get, comes with `load`."""

    model: Adapter
    resolution: Resolution

    def __init__(
        self, settings: SessionSettings, task: str, seeding: Seeding, option_name: str = "method"
    ) -> None:
        """`option_name` is what messages call the method's options."""
        self.settings, self.task, self.seeding = settings, task_named(task), seeding
        self.build = prepare(settings.method, option_name)
        self.method_class = cast(type[Method], self.build.func)
        if not (isinstance(self.method_class, type) and issubclass(self.method_class, Method)):
            raise InputError(f"A method must be a subclass of tta.Method, not {self.build.func}.")
        self.method_name: str = settings.method["name"]
        self.method_class.require_task(self.task, self.method_name)
        self.device = choose_device(settings.device)
        self.dtype = choose_dtype(settings.precision, self.device)
        self.guard: Mode = "enforce" if settings.guard == "auto" else settings.guard

    def load(self, model: Adapter, longest_side: int | None) -> None:
        self.resolution = model.resolution(self.settings.image_size, longest_side)
        self.model = place(model, self.device, self.dtype)

    def method(self) -> Method:
        """It adapts `self.model` itself."""
        with self.seeding(self.settings.seed):
            return self._method_on(self.model)

    def _method_on(self, model: Adapter) -> Any:
        return build(self.build, self.method_name, model=model, batch_size=self.settings.batch_size)

    def read_pool(self, images: Images) -> list[Tensor]:
        pool: list[Tensor] = []
        batches = batches_of(range(len(images)), self.settings.batch_size)
        with self.seeding(self.settings.seed):  # A user's Dataset may draw random numbers.
            read = images.read_batches(batches, images.__getitem__, self.device)
            for batch in progress(read, "Reading", total=len(batches), unit="batch"):
                pool += batch.values()
        images.require_any(pool)
        return pool

    def fit(
        self, method: Method, pool: Any, resources: Mapping[str, Any], record: Record
    ) -> tuple[Verdict, Adapter]:
        """Afterwards `method.model` is the model to use. The guard would use the one returned."""
        with self.seeding(self.settings.seed):
            return fit_guarded(method, pool, resources, self.guard, record)

    def stream(
        self, resources: Callable[[Method], Mapping[str, Any]] = lambda method: {}
    ) -> GuardedStream:
        """A new method on a new copy of the model, so that no earlier state survives."""
        if not issubclass(self.method_class, OnlineMethod):
            raise InputError(f"method={self.method_name} needs a whole pool. Use tta.adapt().")
        if isinstance(self.model, HasCoarseRows):
            self.model.use_fine_rows()

        def start(model: Adapter) -> OnlineMethod:
            method = self._method_on(model)
            method.start(**resources(method))
            return method

        return GuardedStream(self.model, start, self.guard)
