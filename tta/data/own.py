"""A benchmark made of the user's own labelled images."""

from collections.abc import Sequence
from pathlib import Path

from tta.data.formats import FORMATS, Format, Ids, read_names
from tta.data.names import ClassIndex, distinct, plain
from tta.data.samples import Benchmark
from tta.data.splits import fixed_split
from tta.errors import InputError, some
from tta.options import Folder, Name, PoolSize, Several

Classes = Sequence[Name] | dict[int, Name] | Folder


def _opened(kind: type[Format], images: Path | None, labels: Path | None, prefix: str) -> Format:
    if images is None:
        remedy = ", or give checkpoint= so that nothing needs training" if prefix else ""
        raise InputError(f"Set dataset.{prefix}images to a folder of images{remedy}.")
    if not images.is_dir():
        raise InputError(f"dataset.{prefix}images={images.absolute()} is not a folder.")
    return kind(images, labels, f"dataset.{prefix}labels")


def _ids(part: Format, given: Classes | None) -> Ids:
    if isinstance(given, Path):
        return read_names(given)
    if given:
        return given if isinstance(given, dict) else dict(enumerate(given))
    if not (found := part.classes()):
        raise InputError(
            f"The labels of {part.images} do not name their classes. Set dataset.classes to a list "
            "such as [car,bus], a map such as '{1:car,3:bus}', or a file with a name on each line."
        )
    return found


def own_data(
    with_source: bool,
    format: str,
    images: Folder | None,
    labels: Folder | None,
    classes: Classes | None,
    drop: Several[Name] | None,
    source_images: Folder | None,
    source_labels: Folder | None,
    pool_size: PoolSize,
) -> Benchmark:
    """Without `classes`, they are those that the source's and the target's files name."""
    kind = FORMATS[format]
    parts = [_opened(kind, images, labels, "")]
    if with_source:
        parts.append(_opened(kind, source_images, source_labels, "source_"))
    ids = [_ids(part, classes) for part in parts]
    named = distinct(name for mapping in reversed(ids) for name in mapping.values())
    if "" in named:
        raise InputError("One of the classes has an empty name. Name them with dataset.classes.")
    dropped = ClassIndex(drop or ())
    index = ClassIndex([name for name in named if name not in dropped], dropped.names)
    if not classes and (
        unknown := [name for name in dropped.names if name not in ClassIndex(named)]
    ):
        raise InputError(
            f"dataset.drop names {some(unknown)}, but the classes are {some(named, 12)}."
        )
    if not index.names:
        raise InputError("dataset.drop leaves no class.")
    target, *source = (part.samples(index, own) for part, own in zip(parts, ids, strict=True))
    return Benchmark(
        kind.task,
        index.names,
        source[0] if source else [],
        *fixed_split(target, pool_size),
        category_ids=_category_ids(index, parts[0].own_ids(ids[0])),
        ordered=bool(classes) or kind.ordered,
    )


def _category_ids(index: ClassIndex, ids: Ids) -> list[int | str]:
    """The target's own ids. A class that it lacks gets its name instead."""
    own = {plain(name): key for key, name in reversed(list(ids.items()))}
    return [own.get(plain(name), name) for name in index.names]
