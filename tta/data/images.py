"""Decoding images, each once."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from tta.data.pixels.decoding import decode, read_size
from tta.data.pixels.pixel_range import PixelRange
from tta.data.pixels.raster import Range, Raster
from tta.data.samples import Category, Label, Sample, Size
from tta.utils.errors import InputError, some
from tta.utils.files import atomic, fingerprint, stamps

CACHE_BYTES = 2 * 2**30  # For each set of images; those beyond it are decoded at every use.
DECODERS = 8


def read_label(sample: Sample) -> Label:
    """A label without its image's pixels."""
    label = sample.label
    return label if isinstance(label, Category) else label(read_size(sample.path))


def check_frame(where: Path | str, labelled: Size, size: Size) -> None:
    if labelled != size:
        advice = "Use images and labels from the same copy of the dataset."
        if labelled == size[::-1]:
            advice = "Labels must fit the image as it is shown, after its EXIF rotation."
        raise InputError(
            f"{where} is for a {labelled[0]}x{labelled[1]} image, but the image is "
            f"{size[0]}x{size[1]}. {advice}"
        )


def size_of(image: Tensor) -> Size:
    return image.shape[-1], image.shape[-2]


def resize(image: Tensor, size: Size) -> Tensor:
    return transforms.resize(image, [size[1], size[0]], antialias=True)


def resize_mask(mask: Tensor, size: Size) -> Tensor:
    nearest = transforms.InterpolationMode.NEAREST_EXACT
    return transforms.resize(mask[None], [size[1], size[0]], nearest)[0]


@dataclass(frozen=True)
class Resolution:
    """The size that a model works at: a short side, or an exact width and height."""

    size: int | Size
    longest_side: int | None = None

    def fit(self, original: Size) -> Size:
        if not isinstance(self.size, int):
            return self.size
        scale = self.size / min(original)
        if self.longest_side:
            scale = min(scale, self.longest_side / max(original))
        return max(1, round(original[0] * scale)), max(1, round(original[1] * scale))

    def apply(self, image: Tensor) -> Tensor:
        return resize(image, self.fit(size_of(image)))


@dataclass(frozen=True)
class CentreCrop(Resolution):
    """A classifier's input: the image is resized to `size / share`, and its middle cut out."""

    share: float = 1.0
    squash: bool = False  # Whether resizing gives up the aspect ratio.
    interpolation: str = "bilinear"

    def fit(self, original: Size) -> Size:
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    def apply(self, image: Tensor) -> Tensor:
        width, height = self.fit(size_of(image))
        outer = [math.floor(side / self.share) for side in (height, width)]
        if not self.squash:
            scale = max(outer[0] / image.shape[1], outer[1] / image.shape[2])
            outer = [int(side * scale + 1e-6) for side in image.shape[1:]]
        image = transforms.resize(image, outer, transforms.InterpolationMode(self.interpolation))
        return transforms.center_crop(image, [height, width]).clone()


def decode_sample(sample: Sample) -> Raster:
    return sample.pixels() if sample.pixels else decode(sample.path, sample.page)


def skipped_warnings(skipped: Mapping[str, str]) -> list[str]:
    problems = some((problem.split(". ")[0] for problem in skipped.values()), 3)
    return [f"Skipped {len(skipped)} files that cannot be read: {problems}."] if skipped else []


def pixel_range_of(samples: Sequence[Sample], given: Range | None = None) -> PixelRange:
    """Each file counts once, however many samples show it."""
    files = {(s.folder, s.name): s for s in samples}
    # Only files are read in parallel: a user's Dataset need not be safe for threads.
    are_files = not any(sample.pixels for sample in files.values())
    return PixelRange(given, list(files.values()), decode_sample, in_parallel=are_files)


class Images:
    """Samples as uint8 images at the working resolution, with their labels on request."""

    def __init__(
        self,
        samples: Sequence[Sample],
        resolution: Resolution,
        cache_bytes: int = CACHE_BYTES,
        store: Path | None = None,
        skipped: dict[str, str] | None = None,
        pixel_range: PixelRange | None = None,
    ) -> None:
        """In `store`, processes leave each other the first `CACHE_BYTES` of their images.

        If `skipped` is given, `readable` notes a broken file there instead of raising.
        `pixel_range` is that of the whole set, if these samples are only a part of one.
        """
        self.pixel_range = pixel_range or pixel_range_of(samples)
        self.skipped = skipped
        self.samples, self.resolution = samples, resolution
        self.cache_bytes, self.store = cache_bytes, store
        self._sizes: dict[int, Size] = {}
        self._images: dict[int, Tensor] = {}
        self._decoding: dict[int, Future[Raster]] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Tensor:
        if index in self._images:
            return self._images[index]
        image, self._sizes[index] = self._stored(index) if self.store else self._decoded(index)
        if self._bytes + image.nbytes <= self.cache_bytes:
            self._images[index] = image
            self._bytes += image.nbytes
        return image

    def readable(self, indices: Iterable[int]) -> dict[int, Tensor]:
        """The files are decoded side by side, as many at a time as torch has threads."""
        found, indices, threads = {}, list(indices), min(torch.get_num_threads(), DECODERS)
        with ThreadPoolExecutor(threads) as pool:
            for position, index in enumerate(indices):
                for ahead in indices[position : position + threads] if threads > 1 else ():
                    if self._is_file(ahead) and ahead not in self._decoding:
                        self._decoding[ahead] = pool.submit(decode_sample, self.samples[ahead])
                try:
                    found[index] = self[index]
                except InputError as error:
                    if self.skipped is None:
                        raise
                    self.skipped[self.samples[index].name] = str(error)
        return found

    def require_any(self, read: object) -> None:
        """Refuse a set of which nothing could be `read`."""
        if not read and self.skipped:
            raise InputError(f"None of the images can be read. {next(iter(self.skipped.values()))}")

    def _is_file(self, index: int) -> bool:
        return not (self.store or index in self._images or self.samples[index].pixels)

    def _decoded(self, index: int) -> tuple[Tensor, Size]:
        sample = self.samples[index]
        started = self._decoding.pop(index, None)
        original = self.pixel_range.to_rgb(started.result() if started else decode_sample(sample))
        image = self.resolution.apply(original)
        return sample.corrupt(image) if sample.corrupt else image, size_of(original)

    def _stored(self, index: int) -> tuple[Tensor, Size]:
        sample = self.samples[index]
        key = [stamps([sample.file]), sample.name, repr(self.resolution), repr(sample.corrupt)]
        path = Path(self.store or "", fingerprint(key))
        with suppress(FileNotFoundError, EOFError, ValueError), path.open("rb") as file:
            return torch.from_numpy(np.load(file)).permute(2, 0, 1), tuple(np.load(file).tolist())
        image, size = self._decoded(index)
        # A deep image depends on the rest of its set, which the key does not cover.
        if index * image.nbytes < CACHE_BYTES and not self.pixel_range.used:
            with atomic(path) as scratch, scratch.open("wb") as file:
                np.save(file, image.permute(1, 2, 0).numpy())
                np.save(file, size)
        return image, size

    def original_size(self, index: int) -> Size:
        if index not in self._sizes:
            self[index]
        return self._sizes[index]

    def label(self, index: int) -> Label:
        """The label as it is scored: masks keep the file's size."""
        label = self.samples[index].label
        return label if isinstance(label, Category) else label(self.original_size(index))

    def is_cached(self, index: int) -> bool:
        return index in self._images
