"""Training on a guide's labels alone, as Roboflow's Autodistill does.

Departures: the model itself is trained, with `finetune`'s recipe, where Autodistill trains a new
one. Duplicate boxes are removed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

from pydantic import Field
from scipy.special import logit
from torch import Tensor

from tta.methods.common.named import GuidedByNames
from tta.methods.common.supervised import Supervised
from tta.methods.common.training import Epochs
from tta.models.rows import Rows
from tta.selection.boxes import ranked
from tta.selection.judge import references_of
from tta.tasks import SEGMENTATION


@dataclass(eq=False, kw_only=True)
class Autodistill(GuidedByNames, Supervised):
    refuses: ClassVar = {SEGMENTATION: "no guide here draws masks."}
    picks_one_class = True

    confidence: Annotated[float, Field(gt=0, lt=1)]  # The guide's boxes below it are no objects.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_guide()

    def fit(self, images: Sequence[Tensor], **resources: Any) -> Epochs:
        return self.train(images, references_of(self.model, self.guide_predictions(images)))

    def guide_predictions(self, images: Sequence[Tensor]) -> list[Rows]:
        """Boxes are shifted so that those above `confidence` score over one half."""
        pool = self.guide_rows(images)
        if not self.model.located:
            return pool
        shift = logit(self.confidence)
        return [replace(rows, logits=rows.logits - shift) for rows in map(ranked, pool)]
