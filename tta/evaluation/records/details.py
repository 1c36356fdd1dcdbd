"""`details.json`: what a run's figures are drawn from, so that a report needs no dataset."""

import base64
import io
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tta.tasks.base import Task
from tta.tasks.pictures import Example, from_base64, to_base64, to_pil
from tta.utils.errors import InputError
from tta.utils.files import write_json

FORMAT = 2  # In format 1 a class is an index and a score, without the model's name for it.
LONGEST_SIDE = 768

log = logging.getLogger(__name__)


def pack_image(image: Tensor, side: int = LONGEST_SIDE) -> str:
    picture = to_pil(image)
    picture.thumbnail((side, side))
    return to_base64(picture, "JPEG")


def unpack_image(text: str) -> Tensor:
    return from_base64(text).permute(2, 0, 1)


def pack_array(values: Tensor) -> str:
    np.save(content := io.BytesIO(), values.detach().cpu().float().numpy())
    return base64.b64encode(content.getvalue()).decode()


def unpack_array(text: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(text)))


def write_details(
    folder: Path, task: Task[Any], examples: Sequence[Example], more: Mapping[str, Any]
) -> None:
    packed = [[pack_image(e.image), *map(task.to_json, e.labels())] for e in examples]
    write_json(folder / "details.json", {"format": FORMAT, "examples": packed, **more}, indent=None)


def read_details(folder: Path, task: Task[Any]) -> dict[str, Any]:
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
        Example(unpack_image(image), *map(task.from_json, rest))
        for image, *rest in details["examples"]
    ]
    return details | {"examples": examples}
