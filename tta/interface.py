"""The Python interface: `adapt` for a pool of images, and `Online` for a stream."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from tta.config import Device, ImageSize, Precision, Seed, checked, prepare
from tta.data.given import as_image, drawn, listed, read_pool
from tta.data.images import size_of
from tta.data.samples import Boxes
from tta.data.splits import DEFAULT_BUDGET
from tta.defaults import defaults, overridden
from tta.errors import InputError, memory_advice
from tta.methods.base import Method
from tta.methods.online import OnlineMethod
from tta.models.adapter import Adapter
from tta.models.allocator import release_freed_memory
from tta.models.native import M, with_weights, wrap
from tta.models.precision import choose_device, choose_dtype
from tta.models.preprocessing import Preprocess
from tta.options import Count
from tta.protocols.guarded import Mode, Stream, Verdict, fit_guarded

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
def _isolated(seed: int, device: torch.device) -> Iterator[None]:
    """With gradients whatever the caller's mode, and without touching its random state."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.inference_mode(False), memory_advice():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.set_rng_state(torch.Generator(gpu).manual_seed(seed).get_state(), gpu)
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
    """
    start, items, place = time.perf_counter(), listed(images), _place(model, device)
    mode, seed = checked(Mode, guard, "guard"), checked(Seed, seed, "seed")
    positions = drawn(len(items), checked(Count, budget, "budget"), seed)
    with _isolated(seed, place):
        adapter = wrap(model, preprocess, head)
        setup = _Setup(adapter, method, options, batch_size, image_size, place, precision)
        built, history = setup.method(adapter), list[dict[str, float]]()
        lenient = isinstance(images, str | os.PathLike)
        pool, skipped = read_pool(items, positions, setup.resolution, lenient)
    with _isolated(seed, place):
        verdict = fit_guarded(built, pool, {}, mode, history.append)
        adapted = with_weights(model, built.model)
    release_freed_memory()
    seconds, warnings = time.perf_counter() - start, built.warnings + verdict.warnings + skipped
    return _reported(adapted, Report(setup.name, len(pool), seconds, verdict, warnings, history))


class Online(Generic[M]):
    """Adapts a copy of `model` on each batch that it is called with, and predicts that batch.

    The arguments are those of `adapt`. `batch_size` is the size that the batches will have.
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
        guard: Mode = "enforce",
        seed: int = 0,
        device: str | torch.device | None = None,
        precision: Literal["auto", "bf16", "fp32"] = "auto",
    ) -> None:
        self._original, self._place = model, _place(model, device)
        self._mode, self._seed = checked(Mode, guard, "guard"), checked(Seed, seed, "seed")
        with _isolated(self._seed, self._place):
            adapter = wrap(model, preprocess, head)
            self._setup = _Setup(
                adapter, method, options, batch_size, image_size, self._place, precision
            )
        if not issubclass(self._setup.kind, OnlineMethod):
            raise InputError(f"method={self._setup.name} needs a whole pool. Use tta.adapt().")
        self.reset()

    def reset(self) -> None:
        """Forget every batch so far."""
        with _isolated(self._seed, self._place):
            self._stream = Stream(self._setup.adapter, partial(_started, self._setup), self._mode)
            self._random = torch.get_rng_state()
        self._images, self._seconds = 0, 0.0

    def __call__(self, images: Sequence[Any] | Tensor) -> Any:
        """A classifier's `(N, classes)` logits, or a list with an entry for each image.

        A segmenter's entry is an `(H, W)` mask. A detector's has `boxes` as xyxy pixels, `scores`
        and the model's own `labels`. Both are for the image's original size.
        """
        start, model = time.perf_counter(), self._setup.adapter
        with _isolated(self._seed + self._images, self._place):
            originals = list(map(as_image, listed(images)))
            torch.set_rng_state(self._random)
            rows = self._stream.step(list(map(self._setup.resolution.apply, originals)))
            self._random = torch.get_rng_state()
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
        with _isolated(self._seed, self._place):
            method, verdict = self._stream.frozen()
            adapted = with_weights(self._original, method.model)
        return _reported(adapted, self._report(verdict))

    @property
    def report(self) -> Report:
        return self._report(self._stream.verdict)

    def _report(self, verdict: Verdict) -> Report:
        warnings = self._stream.method.warnings + verdict.warnings
        return Report(self._setup.name, self._images, self._seconds, verdict, warnings)

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on from here, for `torch.save`. It holds recent images."""
        counts = {"images": self._images, "seconds": self._seconds, "random": self._random}
        return self._identity() | counts | {"stream": self._stream.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A state that does not fit changes nothing."""
        if state.get("format", 0) > STATE_FORMAT:
            raise InputError("This state was saved by a newer tta-lab. Upgrade to load it.")
        if any(state.get(key) != value for key, value in self._identity().items()):
            raise InputError(
                f"This is no state of method={self._setup.name} on this network. "
                "Make Online with the model and method that it was saved from."
            )
        with _isolated(self._seed, self._place):
            stream = Stream(self._setup.adapter, partial(_started, self._setup), self._mode)
            stream.load_state_dict(state["stream"])
        self._stream, self._random = stream, state["random"].cpu()
        self._images, self._seconds = state["images"], state["seconds"]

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
