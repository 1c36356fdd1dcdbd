"""Reading XML without expanding entities."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from tta.utils.errors import InputError
from tta.utils.files import read_bytes


def read_xml(path: Path, limit: int, top: str, format_name: str) -> Element:
    try:
        root = fromstring(read_bytes(path, limit))
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise InputError(f"Cannot read {path} as plain XML: {error}. Export it again.") from error
    if root.tag != top:
        raise InputError(f"{path} has no <{top}> at its top. Export it as {format_name}.")
    return root


def is_true(text: str | None) -> bool:
    return (text or "").strip().lower() in ("1", "true")
