"""Pascal VOC annotation files."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from tta.data.images import check_frame
from tta.data.names import ClassIndex
from tta.data.objects import checked_boxes, number
from tta.data.samples import Boxes, Size
from tta.errors import InputError
from tta.files import MAX_IMAGE_LABEL_BYTES, read_bytes


def _parse(path: Path) -> Element:
    try:
        root = fromstring(read_bytes(path, MAX_IMAGE_LABEL_BYTES))
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise InputError(f"Cannot read {path} as plain XML: {error}. Export it again.") from error
    if root.tag != "annotation":
        raise InputError(f"{path} has no <annotation> at its top. Export it as Pascal VOC.")
    return root


def voc_names(path: Path) -> set[str]:
    return {item.findtext("name", "").strip() for item in _parse(path).findall("object")} - {""}


def read_voc(path: Path, size: Size, classes: ClassIndex) -> Boxes:
    """Corners count from 1 and are inclusive. Objects marked difficult are not scored."""
    root = _parse(path)

    def value(element: Element, tag: str) -> float:
        return number(element.findtext(tag, ""), tag, path)

    if root.findtext("size/width") and root.findtext("size/height"):
        width, height = (round(value(root, f"size/{side}")) for side in ("width", "height"))
        if width and height:  # Some labelling tools write zeros.
            check_frame(path, (width, height), size)
    objects = []
    for item in root.findall("object"):
        label = classes.require(item.findtext("name", "").strip(), path)
        left, top, right, bottom = (
            value(item, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")
        )
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        objects.append(((left - 1, top - 1, right, bottom), label, difficult))
    return checked_boxes(objects, size, path)
