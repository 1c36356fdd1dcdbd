"""What the adapters for the optional libraries share."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import nn

from tta.models.io.key_mapping import renamed
from tta.models.nets.backbones import Backbone
from tta.utils.errors import InputError, some

INSTALL = {
    "detectron2": (
        "It is not on PyPI. In a checkout, `make backends` builds an environment with it. Or:\n"
        "  conda create -n tta -c conda-forge python=3.12 detectron2 'setuptools<82' pip\n"
        "and then `pip install .` there, in tta-lab's checkout."
    ),
    "mmsegmentation": (
        "Remove any mmcv, mmengine and mmsegmentation, and then run in tta-lab's checkout:\n"
        "  pip install '.[mmseg]'\n"
        "Or `make backends` builds an environment with it."
    ),
}


@contextmanager
def importing(library: str) -> Iterator[None]:
    """A broken installation raises anything: mmcv, for one, fails an assertion."""
    try:
        with warnings.catch_warnings(action="ignore"):  # About parts that are not used here.
            yield
    except Exception as error:
        raise InputError(
            f"{library} is missing or broken ({type(error).__name__}: {error}).\n{INSTALL[library]}"
        ) from error


def start_from_timm(
    network: nn.Module, name: str, rules: Mapping[str, str | None], trunk: str
) -> dict[str, Any]:
    """A timm ResNet's ImageNet weights, renamed by `rules`. They must fill all of `trunk`."""
    weights, own = renamed(Backbone(name).build(True).state_dict(), rules), network.state_dict()
    wanted = [key for key in own if re.search(trunk, key) and "num_batches" not in key]
    if misfits := [k for k in wanted if k not in weights or weights[k].shape != own[k].shape]:
        raise InputError(
            f"timm's {name} does not fit this backbone at {some(misfits, 2)}. Set "
            "architecture.model.imagenet to a timm model that does, or to null for none."
        )
    return {key: weights[key] for key in wanted}
