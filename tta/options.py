"""Types for options. An option is checked against its parameter's annotation."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

Count = Annotated[int, Field(ge=1, strict=True)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]  # Shells leave key=~/path alone.
