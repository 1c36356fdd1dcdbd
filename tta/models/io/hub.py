"""Models that are named by their place on the Hugging Face hub, or by a folder in its layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from tta.utils.errors import InputError


def config_of(name: str) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    config = Path(name).expanduser() / "config.json"
    config = config if config.is_file() else Path(hf_hub_download(name, "config.json"))
    return json.loads(config.read_bytes())


def library_of(name: str) -> Literal["timm", "transformers"]:
    return "timm" if "architecture" in config_of(name) else "transformers"


def timm_name(name: str) -> str:
    folder = Path(name).expanduser()
    return f"local-dir:{folder}" if folder.is_dir() else f"hf-hub:{name}"


@contextmanager
def loading(subject: str, purpose: str) -> Iterator[None]:
    """Put into words whatever a wrong name, a broken folder or a dead connection raises."""
    try:
        yield
    except (ImportError, OSError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{subject} is no file, and no model for {purpose} that timm or transformers can load: "
            f"{str(error).strip().splitlines()[0]}\n"
            "Check the name, the connection and architecture=, or give a file or folder."
        ) from error
