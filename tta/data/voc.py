"""Pascal VOC annotation files."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import parse

from tta.data.images import check_frame
from tta.data.samples import Boxes, Size
from tta.errors import InputError


def read_voc(path: Path, size: Size, classes: Sequence[str]) -> Boxes:
    """Corners count from 1 and are inclusive. Objects marked difficult are not scored."""
    try:
        root = parse(path).getroot()
    except (ParseError, DefusedXmlException) as error:
        raise InputError(f"Cannot read {path} as plain XML: {error}. Export it again.") from error
    if root is None or root.tag != "annotation":
        raise InputError(f"{path} has no <annotation> at its top. Export it as Pascal VOC.")
    if root.find("size") is not None:
        width, height = (round(_number(root, f"size/{side}", path)) for side in ("width", "height"))
        if width and height:  # Some labelling tools write zeros.
            check_frame(path, (width, height), size)
    objects = []
    for item in root.findall("object"):
        name = item.findtext("name", "").strip()
        if name.lower() not in classes:
            raise InputError(f"{path} names the class {name!r}. Use one of {', '.join(classes)}.")
        left, top, right, bottom = (
            _number(item, f"bndbox/{side}", path) for side in ("xmin", "ymin", "xmax", "ymax")
        )
        if right < left or bottom < top:
            raise InputError(f"{path} has a {name} whose box ends before it starts. Correct it.")
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        objects.append(((left - 1, top - 1, right, bottom), classes.index(name.lower()), difficult))
    return Boxes.labelled(objects, size)


def _number(element: Element, tag: str, path: Path) -> float:
    text = element.findtext(tag, "")
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise InputError(f"{path} has {text!r} in {tag}. Put a number such as 12.5 there.")
