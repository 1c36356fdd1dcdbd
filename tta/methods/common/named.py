"""What the methods with a guide by names share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from tta.methods.base import Method
from tta.models.guides.named import NamedGuide
from tta.models.heads import EXCLUDED
from tta.models.restriction import excluded_classes
from tta.models.rows import Rows
from tta.selection.names import are_placeholders, words_for
from tta.utils.errors import InputError
from tta.utils.options import Name


@dataclass(eq=False, kw_only=True)
class GuidedByNames(Method):
    uses = ("guide",)

    guide: NamedGuide
    names: list[Name] | None  # The classes in words, if the model's own will not do.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.words = self.names or words_for(self.model)
        if len(self.words) != len(self.model.classes):
            raise InputError(
                f"names has {len(self.words)} entries, but the model has "
                f"{len(self.model.classes)} classes. Name each, in the order of its outputs."
            )

    @property
    def can_ask_guide(self) -> bool:
        return bool(self.guide.name and are_placeholders(self.words).float().mean() <= 0.5)

    def require_guide(self) -> None:
        if not self.can_ask_guide:
            raise InputError(
                f"{type(self).__name__} needs a guide, and the classes in words. "
                "Set the options guide.name and names."
            )

    def guide_rows(self, images: Sequence[Tensor]) -> list[Rows]:
        """Without the classes that the model must not predict, or a detector's unused outputs."""
        is_unused = are_placeholders(self.words) & self.model.located
        left_out = (excluded_classes(self.model) | is_unused).to(self.model.device)
        pool = self.guide.predict(self.model, images, self.words)
        return [replace(rows, logits=rows.logits.masked_fill(left_out, EXCLUDED)) for rows in pool]
