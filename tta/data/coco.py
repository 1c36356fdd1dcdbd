"""COCO annotation files."""

import logging
from collections import Counter, defaultdict
from collections.abc import Container
from functools import partial
from pathlib import Path

from msgspec import Struct

from tta.data.folders import ImageFinder
from tta.data.images import check_frame
from tta.data.names import ClassIndex, plain
from tta.data.objects import checked_boxes
from tta.data.samples import Boxes, Fault, Sample, Size
from tta.data.walk import list_images
from tta.errors import InputError, some
from tta.files import read_json

Id = int | str

log = logging.getLogger(__name__)


class _Image(Struct, gc=False):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool | None = 0


class _Category(Struct):
    id: Id
    name: str
    supercategory: str | None = None


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class CocoFile:
    """Ids are compared as text, because exports mix 1 and "1"."""

    def __init__(self, path: Path) -> None:
        self.path, self.content = path, read_json(path, _File)
        for kind, items in (("image", self.content.images), ("category", self.content.categories)):
            if repeated := _repeated([str(item.id) for item in items]):
                raise InputError(f"{path} uses the {kind} id {some(repeated)} more than once.")

    def categories(self) -> dict[Id, str]:
        """In the order of their ids. An empty one that only heads the others is no class."""
        used = {str(annotation.category_id) for annotation in self.content.annotations}
        parents = {c.supercategory for c in self.content.categories if c.id != 0}
        classes = [
            category
            for category in sorted(self.content.categories, key=lambda c: str(c.id).zfill(20))
            if str(category.id) in used or category.name not in parents or category.id != 0
        ]
        if repeated := _repeated([plain(category.name) for category in classes]):
            raise InputError(f"{self.path} has several categories called {some(repeated)}.")
        return {category.id: category.name for category in classes}

    def names_in(self, images: Container[Id | None]) -> set[str]:
        """The classes that some images have objects of."""
        wanted = {str(image.id) for image in self.content.images if image.id in images}
        used = {str(a.category_id) for a in self.content.annotations if str(a.image_id) in wanted}
        return {category.name for category in self.content.categories if str(category.id) in used}

    def samples(self, folder: Path, classes: ClassIndex) -> list[Sample]:
        names = {str(category.id): category.name for category in self.content.categories}
        by_image = defaultdict(list)
        for annotation in self.content.annotations:
            by_image[str(annotation.image_id)].append(annotation)
        present = list_images(folder)
        finder, samples = ImageFinder(folder, present), []
        seen = set()
        for image in self.content.images:
            name, fault = finder.find(image.file_name, f"{self.path}, image {image.id},")
            if name in seen:
                fault = Fault(f"{self.path} lists {name} twice.")
            label = partial(self._boxes, image, by_image.pop(str(image.id), []), names, classes)
            samples.append(Sample(folder, name, fault or label, self.path, id=image.id))
            seen.add(name)
        for key in by_image:
            fault = Fault(f"{self.path} has annotations for the image id {key}, but no such image.")
            samples.append(Sample(folder, key, fault))
        if unlisted := sorted(set(present) - seen):
            log.warning(
                "%s does not list %d images in %s, which are not used: %s.",
                *(self.path, len(unlisted), folder, some(unlisted, 3)),
            )
        return samples

    def _boxes(
        self,
        image: _Image,
        annotations: list[_Annotation],
        names: dict[str, str],
        classes: ClassIndex,
        size: Size,
    ) -> Boxes:
        where, objects = f"{self.path}, image {image.file_name},", []
        if image.width and image.height:
            check_frame(where, (round(image.width), round(image.height)), size)
        for annotation in annotations:
            if (name := names.get(str(annotation.category_id))) is None:
                raise InputError(f"{where} has the unlisted category id {annotation.category_id}.")
            x, y, width, height = annotation.bbox
            label = classes.require(name, where)
            objects.append(((x, y, x + width, y + height), label, bool(annotation.iscrowd)))
        return checked_boxes(objects, size, where)


def _repeated(values: list[str]) -> list[str]:
    return [value for value, count in Counter(values).items() if count > 1]
