"""HTCN (Chen et al., CVPR 2020), https://arxiv.org/abs/2003.06297.

It has Strong-Weak's departures. Also, its masks are scaled to start at 1, and the random matrices
that fuse instances with their context have a mean of zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from tta.methods.common.optim import Losses
from tta.methods.strong_weak import StrongWeak, focal_loss
from tta.utils.options import ExistingFolder

MIDDLE_WEIGHT, INSTANCE_WEIGHT = 0.15, 0.5


@dataclass(eq=False, kw_only=True)
class HTCN(StrongWeak):
    """Strong-Weak, with masks for transferable features and two more discriminators."""

    translated_source: ExistingFolder | None  # The source images in the target's style.
    translated_target: ExistingFolder | None  # The pool's images in the source's style.

    kind: ClassVar = "htcn"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.translations():
            self.notes.append("HTCN ran without translated images, which its paper relies on.")

    def translations(self) -> dict[str, Path]:
        folders = {"source": self.translated_source, "target": self.translated_target}
        return {side: folder for side, folder in folders.items() if folder}

    def facts(self) -> dict[str, Any]:
        return {"translated_images": list(self.translations())}

    def domain_losses(self, logits: dict[str, Tensor], is_target: bool) -> Losses:
        return super().domain_losses(logits, is_target) | {
            "middle": MIDDLE_WEIGHT * focal_loss(logits["middle"], is_target, gamma=0),
            "instance": INSTANCE_WEIGHT * focal_loss(logits["instance"], is_target, self.gamma),
        }

    def see_target(self, images: Sequence[Tensor]) -> None:
        self.model(images)
