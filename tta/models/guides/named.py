"""A guide that knows class names, as a method's option."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from tta.models.adapter import Adapter
from tta.models.guides import zero_shot
from tta.models.io.hub import hub_revision
from tta.models.rows import Rows
from tta.utils.files import atomic, fingerprint, stamps
from tta.utils.options import Folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedGuide:
    name: str | None  # A hub name or a folder.
    cache_dir: Folder  # For the embedded class names.
    keep_outputs: bool  # Whether to store what it says of the images there too.

    def predict(self, model: Adapter, images: Sequence[Tensor], words: Sequence[str]) -> list[Rows]:
        """Each image's rows, with a class for each of the `words`."""
        assert self.name
        kind = zero_shot.OpenVocabularyDetector if model.located else zero_shot.ZeroShotClassifier
        load = partial(zero_shot.load_zero_shot, self.name, kind, model.device, model.dtype)
        version = hub_revision(self.name) or stamps(sorted(Path(self.name).expanduser().glob("*")))
        key = [version, zero_shot.PROMPT, str(model.dtype), list(words)]

        def outputs() -> dict[str, Tensor]:
            texts = self._cached(key, lambda: {"texts": load().embed(words)})["texts"]
            rows = Rows.join(load().predict(images, texts.to(model.device)))
            return {"logits": rows.logits, "image": rows.image, "regions": rows.regions}

        model.counter.images += len(images)
        found = self._cached([key, _digest(images)], outputs) if self.keep_outputs else outputs()
        found = {name: values.to(model.device) for name, values in found.items()}
        return kind.rows(found["logits"], found["image"], len(images), found["regions"]).split()

    def _cached(self, key: object, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        file = self.cache_dir / "guides" / f"{fingerprint(key)}.safetensors"
        if file.is_file():
            return load_file(file)
        tensors = {name: values.cpu().contiguous() for name, values in compute().items()}
        try:
            with atomic(file) as scratch:
                save_file(tensors, scratch)
        except OSError as error:
            log.info("The guide's work is not kept for the next run: %s", error)
        return tensors


def _digest(images: Sequence[Tensor]) -> str:
    digest = hashlib.sha256()
    for image in images:
        digest.update(str(image.shape).encode())
        digest.update(image.cpu().numpy().tobytes())
    return digest.hexdigest()
