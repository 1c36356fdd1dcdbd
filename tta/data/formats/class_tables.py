"""Files that say which class an id or a colour stands for."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from tta.data.formats.annotations import VOID
from tta.data.formats.base import Export, Ids
from tta.data.formats.split_folders import split_named
from tta.data.walk import list_files
from tta.utils.errors import InputError, some
from tta.utils.files import MAX_IMAGE_LABEL_BYTES, read_json, read_text

YAML_SUFFIXES = (".yaml", ".yml")
_CHANNEL = r"\s*(\d{1,3})\s*"
_NAME_THEN_COLOUR = re.compile(rf"([^:]+):{_CHANNEL},{_CHANNEL},{_CHANNEL}(?::.*)?")  # labelmap.txt
_COLOUR_THEN_NAME = re.compile(r"(\d{1,3})\s+(\d{1,3})\s+(\d{1,3})\s+(.+)")  # label_colors.txt
_ID = re.compile(r"\d{1,9}")


class _Category(Struct):
    id: int
    name: str


class _Categories(Struct):
    categories: list[_Category] = []


def read_yaml(path: Path) -> dict[str, Any]:
    """Only text, lists and maps are built, so that `no` stays a name."""
    try:
        content = yaml.load(read_text(path, MAX_IMAGE_LABEL_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as YAML: {' '.join(str(error).split())}.") from error
    return content if isinstance(content, dict) else {}


def read_table(path: Path) -> Ids:
    """Names by id, or by `(red, green, blue)`. It is empty if the file names no classes."""
    suffix = path.suffix.lower()
    if suffix in YAML_SUFFIXES:
        return _yaml_names(path)
    if suffix == ".json":
        return _table(path, [(c.id, c.name) for c in read_json(path, _Categories).categories])
    lines = [line.strip() for line in read_text(path, MAX_IMAGE_LABEL_BYTES).splitlines()]
    lines = [line for line in lines if line]
    if suffix in (".csv", ".tsv") and (pairs := _csv_pairs(path, lines)):
        return _table(path, pairs)
    if pairs := _colour_pairs(path, [line for line in lines if not line.startswith("#")]):
        return _table(path, pairs)
    return dict(enumerate(lines[1:] if lines[:1] == [VOID] else lines))  # Its id is -1.


def _table(path: Path, pairs: Iterable[tuple[Any, str]]) -> Ids:
    table: dict[Any, str] = {}
    for key, name in pairs:
        if table.setdefault(key, name) != name:
            raise InputError(f"{path} gives {key} to both {table[key]!r} and {name!r}. Correct it.")
    has_ids = all(isinstance(key, int) for key in table)
    return dict(sorted(table.items())) if has_ids else table


def _yaml_names(path: Path) -> Ids:
    names = read_yaml(path).get("names", [])
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        _ID.fullmatch(str(key)) and isinstance(name, str) for key, name in pairs
    ):
        raise InputError(f"{path} has no readable list or map of `names`. Set dataset.classes.")
    return {int(key): name for key, name in pairs}


def _colour(path: Path, channels: Sequence[str]) -> tuple[int, ...]:
    colour = tuple(map(int, channels))
    if max(colour) > 255:
        raise InputError(f"{path} has the colour {colour}. Channels run from 0 to 255.")
    return colour


def _colour_pairs(path: Path, lines: Sequence[str]) -> list[tuple[Any, str]]:
    pairs: list[tuple[Any, str]] = []
    others = []
    for line in lines:
        if match := _NAME_THEN_COLOUR.fullmatch(line):
            pairs.append((_colour(path, match.groups()[1:]), match[1].strip()))
        elif match := _COLOUR_THEN_NAME.fullmatch(line):
            pairs.append((_colour(path, match.groups()[:3]), match[4]))
        else:
            others.append(line)
    if pairs and others:
        raise InputError(f"{path} has no colour in the line {others[0]!r}. Write name:r,g,b.")
    return pairs


def _csv_pairs(path: Path, lines: Sequence[str]) -> list[tuple[Any, str]]:
    """Rows of a name and an id, or of a name and a colour. A single column gives none."""
    delimiter = max(",;\t", key="".join(lines).count)
    try:
        cells = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"Cannot read {path} as CSV: {error}.") from error
    rows = [row for row in ([cell.strip() for cell in row if cell.strip()] for row in cells) if row]
    if not any(len(row) > 1 and any(map(_ID.fullmatch, row)) for row in rows):
        if rows and all(len(row) > 1 for row in rows):
            raise InputError(f"{path} has columns, but no ids. Write id,name or name,r,g,b.")
        return []
    pairs: list[tuple[Any, str]] = []
    for row in rows:
        numbers = [cell for cell in row if _ID.fullmatch(cell)]
        names = [cell for cell in row if not _ID.fullmatch(cell)]
        if not numbers and not pairs:
            continue  # The header.
        if len(row) == len(numbers) == 2:
            pairs.append((int(row[0]), row[1]))
        elif len(names) == 1 and len(numbers) in (1, 3):
            pairs.append(
                (int(numbers[0]) if len(numbers) == 1 else _colour(path, numbers), names[0])
            )
        else:
            raise InputError(f"{path} has the row {some(row, 6)}. Write id,name or name,r,g,b.")
    if len({type(key) for key, _ in pairs}) > 1:
        raise InputError(f"{path} mixes ids with colours. Write id,name or name,r,g,b.")
    return pairs


def nearby(labels: Path, images: Path, patterns: Sequence[str]) -> list[list[Path]]:
    """Groups of matching files, nearest first.

    Exports keep tables among the labels, in each split's folder, or up to two folders above.
    """
    splits = sorted(path for path in labels.iterdir() if split_named(path.name) and path.is_dir())
    levels = [[labels], splits, *([above] for above in labels.absolute().parents[:2]), [images]]
    groups = []
    for folders in levels:
        for pattern in patterns:
            suffixes = [Path(pattern).suffix]
            if paths := [f / name for f in folders for name in list_files(f, suffixes, pattern)]:
                groups.append(paths)
    return groups


def dataset_yamls(labels: Path, images: Path) -> list[list[Path]]:
    """Ultralytics' files, under their usual names or any other. Unrelated files are passed by."""
    usual = nearby(labels, images, ["data.yaml", "dataset.yaml"])
    others = nearby(labels, images, ["*.yaml", "*.yml"])
    return usual + [list(filter(_has_names, paths)) for paths in others]


def _has_names(path: Path) -> bool:
    try:
        return bool(_yaml_names(path))
    except InputError:
        return False


def find_table(groups: Iterable[Sequence[Path]], export: Export) -> tuple[Path, Ids] | None:
    """The first group's table. Its files must agree."""
    for paths in groups:
        tables = [(path, table) for path in paths if (table := read_table(path))]
        if any(table != tables[0][1] for _, table in tables):
            raise InputError(
                f"{some(path for path, _ in tables)} name different classes. "
                "Set dataset.classes to the right file."
            )
        if tables:
            export.tables += [path for path, _ in tables]
            if not tables[0][0].absolute().is_relative_to(export.folder.absolute()):
                export.notes.say(f"The classes are those of {tables[0][0]}.")
            return tables[0]
    return None
