"""`predictions/`: a PNG of class indices for each image, at its original size."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from PIL import Image
from torch import Tensor

from tta.data.images import Images
from tta.data.samples import Benchmark, Sample
from tta.tasks.writer import Writer
from tta.utils.files import atomic


class MaskWriter(Writer):
    def __init__(self, folder: Path, benchmark: Benchmark, images: Images) -> None:
        super().__init__(folder, benchmark, images)
        self.file_names = _mask_names(images.samples)

    def add(self, index: int, prediction: Tensor, original: Tensor, names: Sequence[str]) -> None:
        with atomic(self.folder / f"predictions/{self.file_names[index]}.png") as path:
            Image.fromarray(prediction.numpy()).save(path, compress_level=1)


def _mask_names(samples: Sequence[Sample]) -> list[str]:
    """The images' stems, or their domains and whole paths if two masks would share a file."""
    stems = [PurePosixPath(sample.name).stem for sample in samples]
    if max(Counter(map(str.lower, stems)).values()) == 1:
        return stems
    return [f"{sample.domain}/{sample.name}" for sample in samples]
