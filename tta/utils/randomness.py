"""Random numbers from a generator of one's own, for code that draws from torch's global one.

torchvision's transforms, layers' initialisers and users' methods take no generator. Seeding the
global one and putting it back would still disturb every other thread of the host program.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

TAKE_GENERATOR = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.normal, torch.poisson),
    *(torch.rand_like, torch.randn_like, torch.randint_like, torch.bernoulli, torch.multinomial),
    *(torch.binomial, torch._standard_gamma, torch._sample_dirichlet),
    *(Tensor.uniform_, Tensor.normal_, Tensor.random_, Tensor.exponential_, Tensor.log_normal_),
    *(Tensor.cauchy_, Tensor.geometric_, Tensor.bernoulli_, Tensor.bernoulli, Tensor.multinomial),
}
# These cannot be given one. They are random unless they get `training=False`.
GLOBAL_ONLY = {
    *(F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout),
    *(F.rrelu, F.gumbel_softmax),
}
CPU = torch.device("cpu")

_borrowing = threading.RLock()
_current: ContextVar["RandomState | None"] = ContextVar("random_state", default=None)


class RandomState(TorchFunctionMode):
    """Within `with`, this thread draws what it would after `torch.manual_seed(seed)`.

    Entered again, it goes on where it stopped.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}
        self.is_lent = False  # Whether its state now stands in the global generators.

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        _current.reset(self._token)
        super().__exit__(*error)

    def generator(self, device: torch.device = CPU) -> torch.Generator:
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self._generators[device]

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.is_lent or _current.get() is not self:
            return function(*args, **kwargs)
        if function in TAKE_GENERATOR or "generator" in kwargs:
            device = _device_of(args, kwargs)
            is_given = any(isinstance(v, torch.Generator) for v in (*args, *kwargs.values()))
            if not is_given and device.type != "meta":
                kwargs = kwargs | {"generator": self.generator(device)}
        elif function in GLOBAL_ONLY and kwargs.get("training", True):
            with global_generator():
                return function(*args, **kwargs)
        return function(*args, **kwargs)


@contextmanager
def global_generator() -> Iterator[None]:
    """Let the current `RandomState` stand in torch's global generators, and put theirs back after.

    It is for code that needs those, such as a `Dataset` that repeats a flip with `set_rng_state`.
    Another thread that draws meanwhile is disturbed.
    """
    state = _current.get()
    if state is None or state.is_lent:
        yield
        return
    generators = [torch.default_generator]
    if torch.cuda.is_initialized():
        generators += torch.cuda.default_generators
    with _borrowing, ExitStack() as undo:
        for shared in generators:
            undo.enter_context(_standing_in(state.generator(shared.device), shared))
        undo.callback(setattr, state, "is_lent", False)
        state.is_lent = True
        yield


@contextmanager
def _standing_in(own: torch.Generator, shared: torch.Generator) -> Iterator[None]:
    before = shared.get_state()
    shared.set_state(own.get_state())
    try:
        yield
    finally:
        own.set_state(shared.get_state())
        shared.set_state(before)


def _device_of(args: Any, kwargs: Any) -> torch.device:
    if kwargs.get("device") is not None:
        return torch.device(kwargs["device"])
    tensors = (value for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
    return next((tensor.device for tensor in tensors), torch.get_default_device())
