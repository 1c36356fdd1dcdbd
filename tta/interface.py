"""The Python interface: `adapt` for a pool of images, and `Online` for a stream."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Any, Generic, Literal, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from tta.config import Device, ImageSize, Precision, Seed, checked, prepare
from tta.data.given import as_image, as_raster, drawn, listed, needs_range, read_pool
from tta.data.images import size_of
from tta.data.pixel_range import Extent, PixelRange
from tta.data.raster import Range
from tta.data.samples import Boxes
from tta.data.splits import DEFAULT_BUDGET
from tta.defaults import defaults, overridden
from tta.errors import InputError, memory_advice
from tta.methods.base import Method
from tta.methods.online import OnlineMethod
from tta.models.adapter import Adapter
from tta.models.native import M, with_weights, wrap
from tta.models.precision import choose_device, choose_dtype
from tta.models.preprocessing import Preprocess
from tta.options import Count, PixelBounds
from tta.protocols.guarded import Mode, Stream, Verdict, fit_guarded
from tta.randomness import RandomState

Images = str | os.PathLike[str] | Sequence[Any] | Tensor | Dataset[Any]
STATE_FORMAT = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    method: str
    images: int  # How many the method saw.
    seconds: float
    guard: Verdict
    warnings: Sequence[str]
    history: Sequence[Mapping[str, float]] = ()  # What the method logged after each epoch.
    pixel_range: Mapping[str, Range] = field(default_factory=dict)  # For each type over 8 bits.

    @property
    def rolled_back(self) -> bool:
        return self.guard.rollbacks > 0

    def __str__(self) -> str:
        summary = f"{self.method} on {self.images} images in {self.seconds:.0f} s"
        return "\n".join([f"{summary}. Guard: {self.guard.verdict}.", *self.warnings])


_reports: WeakKeyDictionary[nn.Module, Report] = WeakKeyDictionary()


def report_of(adapted: nn.Module) -> Report:
    """What happened when `adapt` or `Online.model` made this model."""
    if adapted not in _reports:
        raise InputError("This model did not come from tta.adapt() or Online.model().")
    return _reports[adapted]


class _Setup:
    """A model and a method, checked, with the defaults of the model's family."""

    def __init__(
        self,
        adapter: Adapter,
        method: str | type[Method],
        options: Mapping[str, Any] | None,
        batch_size: int | None,
        image_size: int | tuple[int, int] | None,
        place: torch.device,
        precision: str,
    ) -> None:
        self.name = method if isinstance(method, str) else method.__name__
        usual = defaults(method if isinstance(method, str) else None, adapter.family, adapter.task)
        given = overridden(usual["method"] or {"_target_": method}, options or {})
        self.build = prepare(given, "options")
        self.kind = cast(type[Method], self.build.func)
        if needed := sorted(set(self.kind.uses) - {"guide"}):
            raise InputError(f"method={self.name} needs {' and '.join(needed)}. Run it with tta.")
        self.kind.require_task(adapter.task, self.name)
        size = usual["batch_size"] if batch_size is None else batch_size
        self.batch_size = checked(Count, size, "batch_size")
        self.resolution = adapter.resolution(checked(ImageSize, image_size, "image_size"), None)
        dtype = choose_dtype(checked(Precision, precision, "precision"), place)
        self.adapter = adapter.place(place, dtype)

    def method(self, model: Adapter) -> Any:
        return self.build(model=model, batch_size=self.batch_size)


def _place(model: nn.Module, device: str | torch.device | None) -> torch.device:
    if not isinstance(model, nn.Module) or next(model.parameters(), None) is None:
        raise InputError(f"The model must be an nn.Module with weights, not {type(model)}.")
    return choose_device(checked(Device, str(device or next(model.parameters()).device), "device"))


@contextmanager
def _isolated(random: RandomState) -> Iterator[None]:
    """With gradients whatever the caller's mode, and without touching its random state."""
    with random, torch.inference_mode(False), memory_advice():
        yield


def _reported(model: M, report: Report) -> M:
    _reports[model] = report
    for warning in report.warnings:
        log.warning(warning)
    return model


def adapt(
    model: M,
    images: Images,
    method: str | type[Method] = "test",
    *,
    options: Mapping[str, Any] | None = None,
    budget: int = DEFAULT_BUDGET,
    batch_size: int | None = None,
    image_size: int | tuple[int, int] | None = None,
    preprocess: Preprocess | None = None,
    head: str | None = None,
    pixel_range: Range | None = None,
    guard: Mode = "enforce",
    seed: int = 0,
    device: str | torch.device | None = None,
    precision: Literal["auto", "bf16", "fp32"] = "auto",
) -> M:
    """A copy of `model` that is adapted to unlabelled images. `report_of` tells how it went.

    `images` is a folder, a `Dataset`, or a list of paths, PIL images, arrays or tensors, as they
    are before any preprocessing. At most `budget` of them are read.
    `options` change the method's defaults, such as `{"student.lr": 1e-5}`.
    `preprocess` turns a PIL image into the model's input, and `head` names its class layer. Both
    are only for models that do not tell.
    `pixel_range` gives the values of black and white in images of over 8 bits.
    """
    start, place = time.perf_counter(), _place(model, device)
    items, notes = listed(images)
    bounds = checked(PixelBounds | None, pixel_range, "pixel_range")
    mode, seed = checked(Mode, guard, "guard"), checked(Seed, seed, "seed")
    positions = drawn(len(items), checked(Count, budget, "budget"), seed)
    with _isolated(RandomState(seed)):
        adapter = wrap(model, preprocess, head)
        setup = _Setup(adapter, method, options, batch_size, image_size, place, precision)
        built, history = setup.method(adapter), list[dict[str, float]]()
        lenient = isinstance(images, str | os.PathLike)
        pool, skipped, ranges = read_pool(items, positions, setup.resolution, bounds, lenient)
    with _isolated(RandomState(seed)):
        verdict = fit_guarded(built, pool, {}, mode, history.append)
        adapted = with_weights(model, built.model)
    seconds = time.perf_counter() - start
    warnings = built.warnings + verdict.warnings + notes + skipped
    report = Report(setup.name, len(pool), seconds, verdict, warnings, history, ranges.used)
    return _reported(adapted, report)


class Online(Generic[M]):
    """Adapts a copy of `model` on each batch that it is called with, and predicts that batch.

    The arguments are those of `adapt`. `batch_size` is the size that the batches will have.
    Threads may share one: their calls take turns.
    """

    def __init__(
        self,
        model: M,
        method: str | type[OnlineMethod] = "pstarc",
        *,
        options: Mapping[str, Any] | None = None,
        batch_size: int | None = None,
        image_size: int | tuple[int, int] | None = None,
        preprocess: Preprocess | None = None,
        head: str | None = None,
        pixel_range: Range | None = None,
        guard: Mode = "enforce",
        seed: int = 0,
        device: str | torch.device | None = None,
        precision: Literal["auto", "bf16", "fp32"] = "auto",
    ) -> None:
        self._lock = threading.RLock()
        self._bounds = checked(PixelBounds | None, pixel_range, "pixel_range")
        self._original, self._place = model, _place(model, device)
        self._mode, self._seed = checked(Mode, guard, "guard"), checked(Seed, seed, "seed")
        with self._lock, _isolated(RandomState(self._seed)):
            adapter = wrap(model, preprocess, head)
            self._setup = _Setup(
                adapter, method, options, batch_size, image_size, self._place, precision
            )
        if not issubclass(self._setup.kind, OnlineMethod):
            raise InputError(f"method={self._setup.name} needs a whole pool. Use tta.adapt().")
        self.reset()

    def reset(self) -> None:
        """Forget every batch so far."""
        with self._lock, _isolated(random := RandomState(self._seed)):
            self._stream = Stream(self._setup.adapter, partial(_started, self._setup), self._mode)
            self._random = random.generator().get_state()
            self._pixel_range = PixelRange(self._bounds, in_parallel=False)
            self._images, self._seconds = 0, 0.0

    def __call__(self, images: Sequence[Any] | Tensor) -> Any:
        """A classifier's `(N, classes)` logits, or a list with an entry for each image.

        A segmenter's entry is an `(H, W)` mask. A detector's has `boxes` as xyxy pixels, `scores`
        and the model's own `labels`. Both are for the image's original size.
        """
        model = self._setup.adapter
        rasters = list(map(as_raster, listed(images)[0]))
        with self._lock:
            start = time.perf_counter()
            if deep := [raster for raster in rasters if needs_range(raster)]:
                self._pixel_range.survey(deep)
            originals = [as_image(raster, self._pixel_range) for raster in rasters]
            # Only the CPU's generator is saved, so a GPU's starts from the stream's position.
            random = RandomState(self._seed + self._images)
            random.generator().set_state(self._random)
            with _isolated(random):
                rows = self._stream.step(list(map(self._setup.resolution.apply, originals)))
            self._random = random.generator().get_state()
            self._images += len(originals)
            self._seconds += time.perf_counter() - start
        if model.task == "classification":
            return rows.logits
        found: list[Any] = []
        for own, size in zip(rows.split(), map(size_of, originals), strict=True):
            label = model.decode(own, size)
            found.append(_detections(label, size, model) if isinstance(label, Boxes) else label)
        return found

    def model(self) -> M:
        """A frozen copy of the model as it is now, in the class that it came in."""
        with self._lock, _isolated(RandomState(self._seed)):
            method, verdict = self._stream.frozen()
            adapted = with_weights(self._original, method.model)
            return _reported(adapted, self._report(verdict))

    @property
    def report(self) -> Report:
        with self._lock:
            return self._report(self._stream.verdict)

    def _report(self, verdict: Verdict) -> Report:
        warnings = self._stream.method.warnings + verdict.warnings
        name, ranges = self._setup.name, dict(self._pixel_range.used)
        return Report(name, self._images, self._seconds, verdict, warnings, pixel_range=ranges)

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on from here, for `torch.save`. It holds recent images."""
        with self._lock:
            extents = self._pixel_range.extents
            return self._identity() | {
                "images": self._images,
                "seconds": self._seconds,
                "random": self._random,
                "pixel_extents": {kind: astuple(extent) for kind, extent in extents.items()},
                "stream": self._stream.state_dict(),
            }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A state that does not fit changes nothing."""
        if state.get("format", 0) > STATE_FORMAT:
            raise InputError("This state was saved by a newer tta-lab. Upgrade to load it.")
        if any(state.get(key) != value for key, value in self._identity().items()):
            raise InputError(
                f"This is no state of method={self._setup.name} on this network. "
                "Make Online with the model and method that it was saved from."
            )
        with self._lock, _isolated(RandomState(self._seed)):
            stream = Stream(self._setup.adapter, partial(_started, self._setup), self._mode)
            stream.load_state_dict(state["stream"])
            self._stream, self._random = stream, state["random"].cpu()
            self._images, self._seconds = state["images"], state["seconds"]
            self._pixel_range = PixelRange(self._bounds, in_parallel=False)
            for kind, extent in state.get("pixel_extents", {}).items():
                self._pixel_range.extents[kind] = Extent(*extent)

    def _identity(self) -> dict[str, Any]:
        shapes = [list(weight.shape) for weight in self._setup.adapter.parameters()]
        return {"format": STATE_FORMAT, "method": self._setup.name, "shapes": shapes}


def _started(setup: _Setup, model: Adapter) -> OnlineMethod:
    method = setup.method(model)
    method.start()
    return method


def _detections(boxes: Boxes, size: tuple[int, int], model: Adapter) -> dict[str, Tensor]:
    labels = boxes.labels + model.first_label
    return {"boxes": boxes.pixels(size), "labels": labels, "scores": boxes.scores}
