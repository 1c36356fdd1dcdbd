"""Random numbers from a generator of one's own, for code that draws from torch's global one.

torchvision's transforms, layers' initialisers and users' methods take no generator. Seeding the
global one and putting it back would still disturb every other thread of the host program.
"""

import threading
from collections.abc import Callable
from typing import Any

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

_borrowing = threading.Lock()


class RandomState(TorchFunctionMode):
    """Within `with`, this thread draws what it would after `torch.manual_seed(seed)`.

    Entered again, it goes on where it stopped.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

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
        if function in TAKE_GENERATOR or "generator" in kwargs:
            device = _device_of(args, kwargs)
            is_given = any(isinstance(v, torch.Generator) for v in (*args, *kwargs.values()))
            if not is_given and device.type != "meta":
                kwargs = kwargs | {"generator": self.generator(device)}
        elif function in GLOBAL_ONLY and kwargs.get("training", True):
            return self._on_global_generator(function, args, kwargs)
        return function(*args, **kwargs)

    def _on_global_generator(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Borrow it for one call."""
        own = self.generator(_device_of(args, kwargs))
        shared = torch.default_generator
        if own.device.type == "cuda":
            shared = torch.cuda.default_generators[own.device.index]
        with _borrowing:
            before = shared.get_state()
            shared.set_state(own.get_state())
            try:
                return function(*args, **kwargs)
            finally:
                own.set_state(shared.get_state())
                shared.set_state(before)


def _device_of(args: Any, kwargs: Any) -> torch.device:
    if kwargs.get("device") is not None:
        return torch.device(kwargs["device"])
    tensors = (value for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
    return next((tensor.device for tensor in tensors), torch.get_default_device())
