"""What only some adapters can do. An adapter declares each by inheriting it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tta.data.images import Resolution


class Exportable(ABC):
    @abstractmethod
    def export(self, folder: Path, resolution: Resolution) -> None:
        """Write the weights in the format of the network's own library."""


class SelfDescribing(ABC):
    @abstractmethod
    def network_config(self) -> dict[str, Any]:
        """What its module's `from_config` builds the network from. Checkpoints store it."""


class ReadsForeignWeights(ABC):
    @abstractmethod
    def convert_state_dict(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Weights from another implementation of the network, under this one's names."""


class HasInstanceHeads(ABC):
    @abstractmethod
    def instance_heads(self) -> Sequence[nn.Module]:
        """A detector's class and box layers, which take one feature vector for each instance."""


class HasCoarseRows(ABC):
    """Its rows are coarser than its predictions, so that a pool's pseudo-labels stay small."""

    @abstractmethod
    def use_fine_rows(self) -> None:
        """For a stream, whose rows are its predictions."""
