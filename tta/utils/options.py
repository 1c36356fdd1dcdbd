"""Types for options. An option is checked against its parameter's annotation."""

import re
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, DirectoryPath, Field, FiniteFloat

T = TypeVar("T")


def _increasing(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("black must be less than white")
    return bounds


PixelBounds = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_increasing)]
Count = Annotated[int, Field(ge=1, strict=True)]
PoolSize = Annotated[int, Field(ge=0, strict=True)]
Several = Annotated[  # A list, or one value that stands for a list of one.
    list[T], BeforeValidator(lambda v: v if isinstance(v, list) else [v]), Field(min_length=1)
]
Name = Annotated[  # Of a class. Hydra reads a name such as 7 as a number.
    str, BeforeValidator(lambda v: str(v) if type(v) is int else v), Field(min_length=1)
]
Pattern = re.Pattern[str]
Fraction = Annotated[float, Field(ge=0, le=1)]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]  # Shells leave key=~/path alone.
ExistingFolder = Annotated[DirectoryPath, BeforeValidator(lambda v: Path(str(v)).expanduser())]
