"""`details.json`: what a run's figures are drawn from, so that a report needs no dataset."""

import base64
import io
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tta.data.samples import Boxes, Category, Label
from tta.errors import InputError
from tta.files import write_json

FORMAT = 2  # In format 1 a class is an index and a score, without the model's name for it.
LONGEST_SIDE = 768
Example = tuple[
    Tensor, Label, Label, Label
]  # An image, its predictions before and after, its label.

log = logging.getLogger(__name__)


def _encoded(picture: Image.Image, kind: str) -> str:
    picture.save(content := io.BytesIO(), kind, quality=92)
    return base64.b64encode(content.getvalue()).decode()


def _decoded(text: str) -> Tensor:
    with Image.open(io.BytesIO(base64.b64decode(text)), formats=["JPEG", "PNG"]) as picture:
        return torch.from_numpy(np.array(picture))


def pack_image(image: Tensor, side: int = LONGEST_SIDE) -> str:
    picture = Image.fromarray(image.permute(1, 2, 0).numpy())
    picture.thumbnail((side, side))
    return _encoded(picture, "JPEG")


def unpack_image(text: str) -> Tensor:
    return _decoded(text).permute(2, 0, 1)


def pack_array(values: Tensor) -> str:
    np.save(content := io.BytesIO(), values.detach().cpu().float().numpy())
    return base64.b64encode(content.getvalue()).decode()


def unpack_array(text: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(text)))


def pack_label(label: Label) -> Any:
    if isinstance(label, Category):
        return [label.index, label.score, label.name]
    if isinstance(label, Boxes):
        return {name: values.tolist() for name, values in vars(label).items()}
    return _encoded(Image.fromarray(label.numpy()), "PNG")


def unpack_label(packed: Any) -> Label:
    if isinstance(packed, list):
        return Category(*packed)
    if isinstance(packed, str):
        return _decoded(packed)
    xyxy, labels, scores, crowd = (torch.tensor(packed[name]) for name in Boxes.__annotations__)
    return Boxes(xyxy.reshape(-1, 4), labels.long(), scores, crowd.bool())


def write_details(folder: Path, examples: Sequence[Example], more: Mapping[str, Any]) -> None:
    packed = [[pack_image(image), *map(pack_label, labels)] for image, *labels in examples]
    write_json(folder / "details.json", {"format": FORMAT, "examples": packed, **more}, indent=None)


def read_details(folder: Path) -> dict[str, Any]:
    """Empty for a run that has none, or a damaged one."""
    path = folder / "details.json"
    try:
        details = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        log.warning("%s cannot be read, so that run's pictures are left out.", path)
        return {}
    if details["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer tta-lab. Upgrade to read it.")
    examples = [
        (unpack_image(image), *map(unpack_label, rest)) for image, *rest in details["examples"]
    ]
    return details | {"examples": examples}
