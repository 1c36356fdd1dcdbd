"""A frozen general encoder from timm or transformers, which describes another model's rows."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

from tta.data.images import size_of
from tta.data.samples import Size
from tta.models.adapter import Adapter
from tta.models.io import hub
from tta.models.rows import Rows
from tta.models.runtime.batching import stacked
from tta.utils.randomness import RandomState

PATCHES = (8, 14, 16)  # Any other encoder gets sides that are multiples of 32.


@dataclass(frozen=True)
class _Encoder:
    run: Callable[[Tensor], Tensor]  # Gives tokens, or a map with its channels first.
    mean: Sequence[float]
    std: Sequence[float]
    patch: int | None
    parameters: int
    fixed_size: Size | None = None


@dataclass(frozen=True)
class Guide:
    name: str  # A hub name or a folder.
    size: Annotated[int, Field(ge=112, le=1024)]  # It sees as many pixels as this square has.

    def load(self, model: Adapter) -> _Encoder:
        """One encoder is kept, so that a reset does not read it again."""
        return _load(self.name, model.device, model.dtype)

    @torch.no_grad()
    def describe(self, model: Adapter, images: Sequence[Tensor], rows: Rows) -> Tensor:
        """`(N, channels)`: the features of each row's region, or of its whole image."""
        encoder = self.load(model)
        model.counter.images += len(images)
        mean, std = (model.mean.new_tensor(v).view(3, 1, 1) for v in (encoder.mean, encoder.std))
        parts, found = rows.split(), []
        for part, batch in stacked(model, images):
            width, height = encoder.fixed_size or self._fitted(size_of(batch), encoder.patch)
            pixels = F.interpolate(batch / 255, (height, width), mode="bicubic", antialias=True)
            output = encoder.run(((pixels.clamp(0, 1) - mean) / std).to(model.dtype)).float()
            whole, maps = _whole_and_map(output, width, height)
            if model.located:
                scale = maps.new_tensor(size_of(maps) * 2)
                regions = [own.regions.nan_to_num().clamp(0, 1) * scale for own in parts[part]]
                found.append(roi_align(maps, regions, 1, aligned=True).flatten(1))
            else:
                found.append(whole[Rows.join(parts[part]).image])
        return torch.cat(found)

    def _fitted(self, size: Size, patch: int | None) -> Size:
        step, scale = patch if patch in PATCHES else 32, self.size / math.sqrt(math.prod(size))
        width, height = (step * max(1, round(side * scale / step)) for side in size)
        return width, height


def _whole_and_map(output: Tensor, width: int, height: int) -> tuple[Tensor, Tensor]:
    """Class and register tokens come before those of the patches."""
    if output.ndim == 4:
        return output.mean((2, 3)), output
    stride = round(math.sqrt(width * height / output.shape[1]))
    shape = height // stride, width // stride
    patches = output[:, -math.prod(shape) :]
    whole = output[:, 0] if output.shape[1] > patches.shape[1] else patches.mean(1)
    return whole, patches.transpose(1, 2).unflatten(2, shape)


@lru_cache(maxsize=1)
def _load(name: str, device: torch.device, dtype: torch.dtype) -> _Encoder:
    with hub.loading(f"The guide {name}", "images"), RandomState(0):
        hub.announce_download(name)
        load = _from_timm if hub.library_of(name) == "timm" else _from_transformers
        return load(name, device, dtype)


def _from_timm(name: str, device: torch.device, dtype: torch.dtype) -> _Encoder:
    import timm

    network: Any = timm.create_model(hub.timm_name(name), pretrained=True)
    if "dynamic_img_size" in inspect.signature(type(network)).parameters:
        network = timm.create_model(hub.timm_name(name), pretrained=True, dynamic_img_size=True)
    config = network.eval().to(device, dtype).pretrained_cfg
    is_fixed = config.get("fixed_input_size") and not getattr(network, "dynamic_img_size", False)

    def run(pixels: Tensor) -> Tensor:
        output = network.forward_features(pixels)
        return output.movedim(3, 1) if getattr(network, "output_fmt", "") == "NHWC" else output

    patch = getattr(getattr(network, "patch_embed", None), "patch_size", [None])[0]
    fixed_size = tuple(config["input_size"][:0:-1]) if is_fixed else None
    return _Encoder(run, config["mean"], config["std"], patch, _count(network), fixed_size)


def _from_transformers(name: str, device: torch.device, dtype: torch.dtype) -> _Encoder:
    import transformers

    network = transformers.AutoModel.from_pretrained(name, trust_remote_code=False, dtype=dtype)
    network = getattr(network, "vision_model", network).eval().to(device)
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    forward = network
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        forward = partial(network, interpolate_pos_encoding=True)
    return _Encoder(
        lambda pixels: forward(pixel_values=pixels).last_hidden_state,
        processor.image_mean,
        processor.image_std,
        getattr(network.config, "patch_size", None),
        _count(network),
    )


def _count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
