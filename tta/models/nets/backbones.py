"""ResNets from timm, the backbone of the detectors, of DRN-A and of `resnet`."""

from dataclasses import dataclass
from typing import Any

import timm
from pydantic import PositiveInt

from tta.utils.errors import InputError


@dataclass(frozen=True)
class Backbone:
    name: str  # A timm ResNet, such as resnet50.a1_in1k.
    imagenet: bool = True  # Whether source training starts from its ImageNet weights.
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] | None = None

    def build(self, initialise: bool, **options: Any) -> Any:
        """`initialise` is off when a checkpoint will replace the weights."""
        if not timm.is_model(self.name):
            raise InputError(f"timm has no model {self.name!r}. Try resnet50.a1_in1k.")
        if self.widths:
            options["channels"] = self.widths
        try:
            return timm.create_model(
                self.name, pretrained=initialise and self.imagenet, features_only=True, **options
            )
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Cannot load ImageNet weights for {self.name}: {str(error).splitlines()[0]}\n"
                "Check the connection to huggingface.co, give checkpoint=FILE, or train from "
                "scratch with architecture.model.backbone.imagenet=false."
            ) from error
