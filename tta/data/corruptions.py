"""The common corruptions (Hendrycks and Dietterich, 2019), as domains of any dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from tta.data.samples import Benchmark, Sample, by_domain
from tta.utils.errors import InputError, needing, suggest
from tta.utils.files import seed_of

Scored = Literal[
    "gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur",
    "zoom_blur", "snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate",
    "jpeg_compression",
]  # fmt: skip
Corruption = Literal[
    Scored, "speckle_noise", "gaussian_blur", "spatter", "saturate", "underexposure"
]
EXPOSURES = (0.5, 0.3, 0.2, 0.12, 0.07)  # The share of brightness that each severity leaves.
READ_NOISE = 2  # In grey levels.
SMALLEST_SIDE = 32


@dataclass(frozen=True)
class Condition:
    name: str
    corruption: str
    severity: int


@dataclass(frozen=True, slots=True)
class Corrupter:
    condition: Condition
    seed: tuple[int, str]

    def __call__(self, image: Tensor) -> Tensor:
        return corrupt(image, self.condition, self.seed)


def conditions(
    corruption: Literal["all"] | Sequence[str] | None, severity: int | None, gradual: bool
) -> list[Condition]:
    """What the options ask for. A gradual stream climbs to the severity and comes down again."""
    if corruption is None:
        if severity or gradual:
            option = "severity" if severity else "A gradual protocol.order"
            raise InputError(f"{option} needs a corruption. Add corruption=fog, for example.")
        return []
    names = get_args(Scored) if corruption == "all" else dict.fromkeys(corruption)
    for name in names:
        if name not in get_args(Corruption):
            raise InputError(
                f"There is no corruption={name}. {suggest(name, get_args(Corruption))}"
            )
    peak = severity or 5
    levels = [(peak, "")]
    if gradual:
        levels = [(level, "") for level in range(1, peak + 1)]
        levels += [(level, "-falling") for level in range(peak - 1, 0, -1)]
    return [
        Condition(f"{name}-{level}{phase}", name, level)
        for name in names
        for level, phase in levels
    ]


def corrupted(benchmark: Benchmark, wanted: Sequence[Condition], seed: int) -> Benchmark:
    """A copy of each target domain for each condition. The source stays clean."""

    _library()  # Before any training.

    def copies(samples: Sequence[Sample]) -> list[Sample]:
        domains = by_domain(samples)
        return [
            replace(
                sample,
                domain=f"{domain}-{condition.name}" if len(domains) > 1 else condition.name,
                corrupt=Corrupter(condition, (seed, sample.name)),
            )
            for domain, part in domains.items()
            for condition in wanted
            for sample in part
        ]

    return replace(benchmark, pool=copies(benchmark.pool), scored=copies(benchmark.scored))


def _library() -> Any:
    """It loads numba and OpenCV, which takes seconds."""
    with needing("imagecorruptions", extra="corruptions", purpose="corruption="):
        import imagecorruptions
    return imagecorruptions


def corrupt(image: Tensor, condition: Condition, seed: object) -> Tensor:
    """The same seed and condition give the same pixels, whatever was corrupted before."""
    imagecorruptions = _library()
    if min(image.shape[1:]) < SMALLEST_SIDE:
        raise InputError(f"Corruptions need sides of {SMALLEST_SIDE} pixels. Raise image_size.")
    pixels = np.ascontiguousarray(image.permute(1, 2, 0))
    number, state = seed_of(seed, condition.name), np.random.get_state()
    if condition.corruption == "underexposure":
        return _underexposed(image, condition.severity, number)
    np.random.seed(number)
    try:
        # These two draw from generators of their own, and so take the seed.
        options = (
            {"seed": number} if condition.corruption in ("impulse_noise", "glass_blur") else {}
        )
        pixels = imagecorruptions.corrupt(
            pixels, condition.severity, condition.corruption, **options
        )
    finally:
        np.random.set_state(state)
    return torch.tensor(pixels).permute(2, 0, 1)


def _underexposed(image: Tensor, severity: int, seed: int) -> Tensor:
    """This project's own corruption: a dark frame with a sensor's noise."""
    noise = torch.randn(image.shape, generator=torch.Generator().manual_seed(seed))
    return (EXPOSURES[severity - 1] * image + READ_NOISE * noise).round().clamp(0, 255).byte()
