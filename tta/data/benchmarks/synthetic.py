"""The masks of GTA5 (Richter et al., 2016) and SYNTHIA (Ros et al., 2016)."""

from pathlib import Path

from torch import Tensor
from torchvision.io import decode_image

from tta.data.benchmarks.cityscapes import CLASSES, TRAIN_IDS
from tta.data.formats.id_masks import IdTable, read_mask
from tta.data.images import check_frame, resize_mask
from tta.data.pixels.decoding import read_size
from tta.data.samples import Size
from tta.utils.errors import InputError

GTA5 = IdTable(TRAIN_IDS, range(256), "Use GTA5's palette files as they were downloaded.")
SYNTHIA_IDS = (3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11)  # By train id.
SYNTHIA = IdTable(
    {label_id: index for index, label_id in enumerate(SYNTHIA_IDS)},
    (0, 13, 14, 22),
    "It is no SYNTHIA class: use GT/LABELS as it was downloaded.",
)
SYNTHIA_16 = [name for name in CLASSES if name not in ("terrain", "truck", "train")]
SYNTHIA_13 = [name for name in SYNTHIA_16 if name not in ("wall", "fence", "pole")]


def read_gta5(path: Path, size: Size) -> Tensor:
    """Sixty of the download's labels differ from their images in size."""
    return resize_mask(GTA5.convert(read_mask(path, None), path), size)


def read_synthia(path: Path, size: Size) -> Tensor:
    """The class is in the first of three 16-bit channels, which Pillow cannot read."""
    check_frame(path, read_size(path), size)
    try:
        channels = decode_image(path)
    except RuntimeError as error:
        raise InputError(f"Cannot decode {path}: {error}. Replace the file.") from error
    return SYNTHIA.convert(channels[0].numpy(), path)
