"""Segmenters made of an encoder and a class layer. Rows are cells at the output stride."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tta.data.samples import IGNORE, Size
from tta.models.adapter import Adapter
from tta.models.heads import Head
from tta.models.rows import Rows


@dataclass(frozen=True)
class SegmenterHead(Head):
    threshold: float = 0.5

    def weights(self) -> tuple[Tensor, Tensor]:
        """A binary head has no output for the background, whose logit is its threshold's."""
        weight, bias = super().weights()
        if len(weight) == self.classes:
            return weight, bias
        background = torch.full_like(bias, self.threshold).logit()
        return torch.cat([0 * weight, weight]), torch.cat([background, bias])


class Segmenter(Adapter):
    task = "segmentation"
    align_corners = False
    threshold = 0.5  # For a head with one output.

    def __init__(
        self,
        network: nn.Module,
        family: str,
        encoder: str,
        head: str,
        classes: Sequence[str],
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        """`encoder` and `head` name the two submodules that lead to the logits."""
        super().__init__(network, classes, mean, std)
        self.family, self._encoder, self._head = family, encoder, head

    def encoder(self) -> nn.Module:
        return self.network.get_submodule(self._encoder)

    def class_layer(self) -> nn.Module:
        return self.network.get_submodule(self._head)

    def heavy_modules(self) -> Sequence[nn.Module]:
        return [self.encoder()]

    def stages(self) -> Sequence[nn.Module]:
        """A DRN is a sequence that ends in ResNet's last stage, or in its own levels 6 to 8."""
        bases = [m for name, m in self.network.named_modules() if name.rpartition(".")[2] == "base"]
        if not bases:
            return super().stages()
        levels = [level for level in bases[0].children() if isinstance(level, nn.Sequential)]
        return levels[-6:-3] if len(levels) >= 8 else levels[-4:-1]

    def head(self) -> Head:
        return SegmenterHead(self.class_layer(), len(self.classes), self.device, 0, self.threshold)

    def _all_logits(self, logits: Tensor) -> Tensor:
        """A binary head has one output, and the background wins below its threshold."""
        if logits.shape[1] == len(self.classes):
            return logits
        return torch.cat([torch.full_like(logits, self.threshold).logit(), logits], 1)

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Maps of logits, and of the features that the class layer made them from."""
        features = self.encoder()(pixels)
        return self.class_layer()(features), features

    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        return [self._run(pixels)[1]]

    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows:
        logits, features = self._run(pixels)
        if like is None:
            return cell_rows(logits, features)
        read = None if like.features is None else _sample(features, like)
        return replace(like, logits=_sample(logits, like), features=read)

    def _loss(self, pixels: Tensor, targets: Sequence[Tensor]) -> Tensor:
        masks = torch.stack(list(targets)).long()
        logits = self._run(pixels)[0].contiguous()
        logits = F.interpolate(logits, masks.shape[-2:], mode="bilinear")
        total = F.cross_entropy(logits, masks, ignore_index=IGNORE, reduction="sum")
        return total / (masks != IGNORE).sum().clamp(min=1)

    def decode(self, rows: Rows, size: Size) -> Tensor:
        columns = round(1 / float(rows.regions[0, 2]))
        grid = rows.logits.reshape(1, -1, columns, rows.logits.shape[1]).permute(0, 3, 1, 2)
        logits = F.interpolate(grid, size[::-1], mode="bilinear", align_corners=self.align_corners)
        return logits[0].argmax(0).to(torch.uint8)


def cell_rows(logits: Tensor, features: Tensor | None = None) -> Rows:
    """A row for each location of `(images, channels, h, w)` maps."""
    cells, count = _cells(*logits.shape[-2:]).to(logits.device, non_blocking=True), len(logits)
    return Rows(
        logits.permute(0, 2, 3, 1).flatten(0, 2),
        "softmax",
        torch.arange(count, device=logits.device).repeat_interleave(len(cells)),
        count,
        cells.repeat(count, 1),
        features=None if features is None else features.permute(0, 2, 3, 1).flatten(0, 2),
        counts=[len(cells)] * count,
    )


def _cells(rows: int, columns: int) -> Tensor:
    """The grid's cells as fractional boxes, row by row."""
    corners = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
    return torch.cat([corners, corners + 1], 1) / torch.tensor([columns, rows] * 2)


def _sample(maps: Tensor, like: Rows) -> Tensor:
    """Read each image's `(channels, h, w)` map at the centres of its rows' regions."""
    values = []
    for one, rows in zip(maps.split(1), like.split(), strict=True):
        grid = (rows.regions[:, :2] + rows.regions[:, 2:] - 1)[None, None]  # From -1 to 1.
        values.append(F.grid_sample(one, grid, padding_mode="border", align_corners=False))
    return torch.cat([value[0, :, 0].T for value in values])
