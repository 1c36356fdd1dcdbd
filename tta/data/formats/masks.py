"""A picture of class ids or colours for each image: finding the masks and their classes."""

from functools import partial
from pathlib import Path

from tta.data.formats.base import Export, Format, Ids
from tta.data.formats.class_tables import dataset_yamls, find_table, nearby, read_yaml
from tta.data.formats.id_masks import VALUES
from tta.data.formats.mask_encodings import MaskDecoder
from tta.data.formats.pairing import (
    IMAGE_FOLDERS,
    MASK_SUFFIX,
    ImageFinder,
    beside_images,
    pair_by_name,
)
from tta.data.names import ClassIndex
from tta.data.samples import IGNORE, Sample
from tta.data.walk import list_files
from tta.utils.errors import InputError

SUFFIXES = (".png", ".tif", ".tiff", ".bmp")
FOLDERS = ("SegmentationClass", "masks", "labels", "annotations")
TABLES = (
    *("_classes.csv", "labelmap.txt", "label_colors.txt"),
    *("class_dict.csv", "class_names.txt", "classes.txt"),
)


class Masks(Format):
    tasks = ("segmentation",)
    has_background = True

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        self.labels, files, images = _find_masks(export)
        self.pairs = pair_by_name(ImageFinder(export.folder, images), self.labels, files)
        self.yamls = dataset_yamls(self.labels, export.folder)

    def classes(self) -> Ids | None:
        tables = nearby(self.labels, self.export.folder, TABLES)
        found = find_table([*tables, *self.yamls], self.export)
        return found[1] if found else None

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        if not all(isinstance(key, tuple) or 0 <= key < VALUES for key in ids):
            raise InputError(f"Masks can have ids from 0 to {VALUES - 1}.")
        indices = self._mapped({key: classes.get(name) for key, name in ids.items()})
        paths = {pair.image: pair.path for pair in self.pairs if pair.path and not pair.fault}
        decoder = MaskDecoder(indices, list(paths.values()), self.export.notes)
        samples = []
        for pair in self.pairs:
            label = pair.fault or partial(decoder.read, paths[pair.image])
            samples.append(Sample(self.export.folder, pair.image, label, pair.path))
        return samples

    def category_ids(self, ids: Ids) -> Ids:
        return dict(enumerate(ids.values())) if isinstance(next(iter(ids)), tuple) else ids

    def _mapped(self, indices: dict[int, int]) -> dict[int, int]:
        """Ultralytics' `label_mapping` turns the values in masks into the ids of its `names`."""
        paths = [path for paths in self.yamls for path in paths if path in self.export.tables]
        if not paths or not (mapping := read_yaml(paths[0]).get("label_mapping")):
            return indices
        by_id = {str(key): index for key, index in indices.items()}
        by_id |= dict.fromkeys(["ignore_label", "null", "", str(IGNORE)], -1)
        try:
            mapped = {int(value): by_id[target] for value, target in mapping.items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{paths[0]} has a label_mapping to unknown ids. Correct it."
            ) from error
        self.export.notes.say(f"Masks are read through the label_mapping of {paths[0].name}.")
        return indices | {value: index for value, index in mapped.items() if 0 <= value < VALUES}


def _find_masks(export: Export) -> tuple[Path, list[str], list[str]]:
    """The folder of the masks, the masks in it, and the images that they are for."""
    root, images = export.folder, export.images
    if export.labels and export.labels != root:
        folders = [export.labels]
    else:
        folders = [*(root / name for name in FOLDERS), beside_images(root, "masks")]
    for folder in folders:
        if folder.absolute() != root.absolute() and (masks := list_files(folder, SUFFIXES)):
            return folder, masks, images if export.labels else _photographs(images)
    if folders == [export.labels]:
        raise export.no_labels(".png", folders[0])

    stems = {name.rpartition(".")[0] for name in images}
    masks = [n for n in images if n.lower().endswith(SUFFIXES) and _is_mask(n, stems)]
    if not masks:
        raise InputError(
            f"There is no mask in {root.absolute()}. Set {export.option} to a folder of their own, "
            "or name them as in a_mask.png."
        )
    return root, masks, sorted(set(images) - set(masks), key=lambda name: name.split("/"))


def _photographs(names: list[str]) -> list[str]:
    """An export's root may also hold instance masks and previews."""
    return [name for name in names if name.partition("/")[0] in IMAGE_FOLDERS] or names


def _is_mask(name: str, stems: set[str]) -> bool:
    """By its folder, as in `train/masks` and CamVid's `trainannot`, or by its name's ending."""
    if any(folder in FOLDERS or folder.endswith("annot") for folder in name.split("/")[:-1]):
        return True
    stem = name.rpartition(".")[0]
    bare = MASK_SUFFIX.sub("", stem)
    return bare != stem and (bare in stems or stem.endswith("_mask"))
