"""Reading a backbone's intermediate feature maps."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from tta.models.norms import Reached
from tta.models.runtime.batching import normalised
from tta.utils.errors import InputError

if TYPE_CHECKING:
    from tta.models.adapter import Adapter

STAGE_NAMES = (
    ("layer1", "layer2", "layer3"),
    ("res2", "res3", "res4"),
    ("block1", "block2", "block3"),
    ("stage_1", "stage_2", "stage_3"),
)


def stages_by_name(network: nn.Module) -> Sequence[nn.Module]:
    modules: dict[str, nn.Module] = {}
    for name, module in network.named_modules():
        modules.setdefault(name.rpartition(".")[2], module)
    for names in STAGE_NAMES:
        if all(name in modules for name in names):
            return [modules[name] for name in names]
    raise InputError("This method reads a ResNet's or DRN's stages, and this model has none.")


def read_stage(model: "Adapter", images: Sequence[Tensor], stage: int) -> list[Tensor]:
    """A stage's maps, for each run of equal sizes. The layers after it are not run."""
    maps: list[Tensor] = []

    def stop(module: nn.Module, inputs: Any, output: Tensor) -> None:
        maps.append(output.float())
        raise Reached

    with model.stages()[stage].register_forward_hook(stop):
        for _, pixels in normalised(model, images):
            with suppress(Reached):
                model._encode(pixels)
    return maps
