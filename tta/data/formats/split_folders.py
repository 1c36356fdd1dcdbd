"""Exports that come in train, validation and test folders, and Roboflow's augmented copies."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

from tta.data.formats.notes import Notes
from tta.data.samples import Fault, Sample
from tta.data.splits import content_key
from tta.utils.errors import InputError, some

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    "default": "default",  # CVAT's name for images in no subset.
}
_FOLDER = re.compile(r"(?:obj_)?([a-z]+)(?:\d{4}|_data)?")  # As in val2017 and obj_train_data.
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,32}\.\w+")


@lru_cache(4096)
def split_named(folder: str) -> str | None:
    match = _FOLDER.fullmatch(folder.casefold())
    return SPLITS.get(match[1]) if match else None


def split_of(name: str) -> str | None:
    """The split of a file, as in `train/images/a.jpg` or `images/train/a.jpg`."""
    return next(filter(None, map(split_named, name.split("/")[:-1][:2])), None)


def _original(name: str) -> str:
    """Roboflow names each version of an image after the original, with a hash of its own."""
    match = _ROBOFLOW_COPY.fullmatch(name) if ".rf." in name else None
    return match[1] if match else name


def _copies(names: Sequence[str]) -> set[str]:
    """Augmented versions. A few repeated originals are only uploads that had the same name."""
    versions = Counter(map(_original, names))
    copies = {name for name in names if versions[_original(name)] > 1}
    return copies if 2 * len(copies) > len(names) else set()


def _by_split(samples: Sequence[Sample]) -> dict[str, list[str]]:
    """It is empty unless every image is in a split: a class or a camera may be called `train`."""
    names: dict[str, list[str]] = {}
    for sample in samples:
        if split := split_of(sample.name):
            names.setdefault(split, []).append(sample.name)
        elif not isinstance(sample.label, Fault):
            return {}
    return names


def choose_target(
    samples: Sequence[Sample], wanted: Sequence[str] | None, trains_source: bool, notes: Notes
) -> set[str]:
    """The splits to leave out of the target. By default all are used that can be scored fairly."""
    found = _by_split(samples)
    if wanted:
        chosen = {split_named(name) for name in wanted}
        if not chosen <= found.keys():
            cause = f"the splits are {some(found)}" if found else "the images are in no splits"
            raise InputError(f"dataset.splits names {some(wanted)}, but {cause}.")
        left_out, reason = found.keys() - chosen, "are not in dataset.splits"
    elif "train" in found and len(found) > 1 and trains_source:
        left_out, reason = {"train"}, "are the source"
    elif "train" in found and len(found) > 1 and _copies(found["train"]):
        left_out, reason = {"train"}, "are Roboflow's augmented copies"
    else:
        left_out, reason = set(), ""
    if len(found) > 1:
        used = [f"{split} ({len(found[split]):,})" for split in found if split not in left_out]
        sentence = f"The target is the images of {some(used)}."
        if left_out:
            sentence += f" Those of {some(sorted(left_out))} {reason}."
        elif "train" in found and not wanted:
            others = ",".join(split for split in found if split != "train")
            sentence += f" If the model was trained on train, set dataset.splits=[{others}]."
        notes.say(sentence)
    return left_out


def pool_key(samples: Sequence[Sample], notes: Notes) -> Callable[[Sample], bytes]:
    """A key that keeps the versions of one image together, in the pool or in the scored set."""
    splits = _by_split(samples) or {"": [sample.name for sample in samples]}
    copies = {name for names in splits.values() for name in _copies(names)}
    for name in sorted(copies):
        notes.count("Roboflow's augmented copies, which stay together in or out of the pool", name)

    def key(sample: Sample) -> bytes:
        if sample.name not in copies:
            return content_key(sample)
        return hashlib.sha256(_original(sample.name).encode(errors="surrogateescape")).digest()

    return key
