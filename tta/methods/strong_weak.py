"""Strong-Weak Distribution Alignment (Saito et al., CVPR 2019), https://arxiv.org/abs/1812.04798.

Departures: it goes on from the source model, with Adam, where the paper starts from ImageNet. A
DETR's queries count as its instances.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import SubsetRandomSampler

from tta.data.transforms import Scales, coin, rescale, uniform
from tta.methods.base import Method
from tta.methods.common import schedules
from tta.methods.common.optim import Losses, Trainer
from tta.methods.common.training import Epochs, RandomBatches, TrainingLoop
from tta.models.attachments import attach
from tta.models.capabilities import HasInstanceHeads
from tta.models.rows import weighted_mean
from tta.models.stages import read_stage
from tta.tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from tta.tasks.training_views import labelled_views
from tta.utils.batches import ImageSet

ONLY_DETECTORS = "it feeds its discriminators' context to a detector's instances."


def focal_loss(logits: Tensor, is_target: bool, gamma: float) -> Tensor:
    log_right = F.logsigmoid(logits.flatten() if is_target else -logits.flatten())
    return -weighted_mean((1 - log_right.exp()) ** gamma * log_right)


@dataclass(eq=False, kw_only=True)
class StrongWeak(Method):
    """Align low-level features strongly and whole images weakly, while training on the source."""

    whole_pool: bool
    epochs: PositiveInt  # Over the source. Each source image is paired with a target image.
    lr: PositiveFloat
    critic_lr: PositiveFloat
    weight: NonNegativeFloat  # Of the discriminators' losses.
    gamma: NonNegativeFloat
    reversal: NonNegativeFloat  # 0 lets the discriminators learn unopposed.
    scales: Scales

    uses = ("source_data",)
    refuses: ClassVar = dict.fromkeys([CLASSIFICATION, SEGMENTATION], ONLY_DETECTORS)
    requires: ClassVar = {
        HasInstanceHeads: "its discriminators feed each proposal or query, and there are none."
    }
    kind: ClassVar = "strong_weak"

    @property
    def takes_whole_pool(self) -> bool:
        return self.whole_pool

    def domain_losses(self, logits: dict[str, Tensor], is_target: bool) -> Losses:
        return {
            "local": (logits["local"].sigmoid() - is_target * 1.0).square().mean(),
            "global": focal_loss(logits["global"], is_target, self.gamma),
        }

    def see_target(self, images: Sequence[Tensor]) -> None:
        read_stage(self.model, images, 2)

    def _schedule(self, step: int, steps: int) -> float:
        epoch_steps = steps // self.epochs
        epoch, batch = divmod(step, epoch_steps)
        return self.lr * schedules.triangle((epoch + (batch + 0.5) / epoch_steps) / self.epochs)

    def fit(self, images: ImageSet, **resources: Any) -> Epochs:
        """Translations, where there are any, stand in for half of the images."""
        source = resources["source_data"]
        labels = resources["source_labels"]
        critics = attach(self.model, self.kind)
        critics.reversal = self.reversal
        factors = {"attached": self.critic_lr / self.lr}
        trainer = Trainer(self.kind, self.model, self.model.parameters(), lr_factors=factors)
        target_indices = chain.from_iterable(repeat(SubsetRandomSampler(range(len(images)))))

        def pick(originals: ImageSet, side: str, index: int) -> Tensor:
            translated = resources.get(f"translated_{side}")
            return (translated if translated and coin() else originals)[index]

        def pair_losses(index: int) -> Losses:
            pair = pick(source, "source", index), labels(index)
            critics.logits = {}
            detection = self.model.loss(*labelled_views(DETECTION, [pair], self.scales))
            of_source = self.domain_losses(critics.logits, is_target=False)
            critics.logits = {}
            image = pick(images, "target", next(target_indices))
            view = rescale(image, uniform(self.scales))
            self.see_target([view.flip(-1) if coin() else view])
            of_target = self.domain_losses(critics.logits, is_target=True)
            both = {k: self.weight * (of_source[k] + of_target[k]) / 2 for k in of_source}
            return {"detection": detection} | both

        def losses(batch: list[int]) -> Iterator[Losses]:
            for index in batch:
                yield {name: loss / len(batch) for name, loss in pair_losses(index).items()}

        critics.train()
        batches = RandomBatches(len(source), self.batch_size)
        yield from TrainingLoop(trainer, batches, self.epochs, self._schedule).run(losses)
        critics.eval()
        critics.logits = None
        self.notes += trainer.warnings()
