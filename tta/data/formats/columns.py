"""Splitting an image list into rows and cells, however a spreadsheet or a script saved it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tta.data.formats.pairing import ImageFinder
from tta.data.names import normalised_name
from tta.data.walk import IMAGE_SUFFIXES
from tta.utils.errors import InputError, some
from tta.utils.files import read_text

DELIMITERS = (",", ";", "\t", "|", " ")
SAMPLED_LINES = 200
IMAGE_HEADERS = (
    *("image", "file", "filename", "file name", "path", "filepath", "file path", "img"),
    *("image path", "image name", "image file", "image id", "id", "name"),
)
# Without quotes, a path may hold spaces and commas, so it is the suffix that ends it.
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_PATH_THEN_REST = re.compile(rf'"?(.+?(?:{_SUFFIX}))"?(?:[\s,;]+(.*?))?[\s,;]*', re.IGNORECASE)
_IMAGE_CELL = re.compile(rf"(?:{_SUFFIX})(?:\?\S*)?$", re.IGNORECASE)

Row = tuple[int, list[str]]  # Its line in the file, and its cells.


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str] | None
    rows: list[Row]  # All have the same number of cells.
    image_column: int
    skipped: int  # Titles, comments and repeated headers.

    @property
    def width(self) -> int:
        return len(self.rows[0][1])

    def values(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def title(self, column: int) -> str:
        return (self.header[column] if self.header else "") or str(column + 1)


def column_named(wanted: str, header: Sequence[str] | None, width: int, option: str) -> int:
    """By its header, or by its position from 1."""
    names = [normalised_name(name) for name in header or ()]
    if normalised_name(wanted) in names:
        return names.index(normalised_name(wanted))
    if wanted.isdecimal() and 1 <= int(wanted) <= width:
        return int(wanted) - 1
    columns = some(header, 12) if header else f"1 to {width}, without a header"
    raise InputError(f"{option}={wanted}, but the columns are {columns}.")


def read_columns(path: Path, finder: ImageFinder, image_column: str | None) -> Table:
    lines = read_text(path).splitlines(keepends=True)
    has_suffixes = any(re.search(_SUFFIX, line, re.IGNORECASE) for line in lines[:SAMPLED_LINES])

    def is_image(cell: str) -> bool:
        return bool(_IMAGE_CELL.search(cell) if has_suffixes else finder.matches(cell))

    def fit(delimiter: str) -> int:
        rows = _split(path, lines[:SAMPLED_LINES], delimiter)
        return sum(len(cells) > 1 and any(map(is_image, cells)) for _, cells in rows)

    delimiter = max(DELIMITERS, key=fit)
    if has_suffixes and (delimiter == " " or not fit(delimiter)):
        rows = _split_at_spaces(lines, finder)
    else:
        rows = _split(path, lines, delimiter)
    if has_suffixes:
        rows = [(number, _rejoined(cells, delimiter, finder)) for number, cells in rows]
    start = next((i for i, (_, cells) in enumerate(rows) if any(map(is_image, cells))), None)
    if start is None:
        raise InputError(
            f"{path} names no image in {finder.folder}. Write a path and a label on each line."
        )
    header_at = _header_position(rows[:start])
    header = None if header_at is None else rows[header_at][1]
    body = [
        (number, cells)
        for number, cells in rows[start if header_at is None else header_at + 1 :]
        if cells != header and (not cells[0].startswith("#") or any(map(is_image, cells)))
    ]
    width = max(len(cells) for cells in [header or [], *(cells for _, cells in body)])
    for cells in [header or [], *(cells for _, cells in body)]:
        cells.extend([""] * (width - len(cells)))

    if image_column:
        column = column_named(image_column, header, width, "dataset.image_column")
    else:
        sampled = [cells for _, cells in body[:SAMPLED_LINES]]
        counts = [len(set(filter(is_image, column))) for column in zip(*sampled, strict=True)]
        column = _image_column(counts, header)
    return Table(path, header, body, column, len(rows) - len(body) - (header is not None))


def _split(path: Path, lines: Sequence[str], delimiter: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"Cannot read {path}, line {reader.line_num}: {error}.") from error
    return [(number, cells) for number, cells in rows if any(cells)]


def _split_at_spaces(lines: Sequence[str], finder: ImageFinder) -> list[Row]:
    """A path, and all that follows it as one label, unless the words must be columns."""
    rows = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if match := _PATH_THEN_REST.fullmatch(line):
            rows.append((number, [match[1], (match[2] or "").strip('"')]))
        elif line.strip(",;"):
            rows.append((number, line.split()))
    pairs = [cells for _, cells in rows if len(cells) == 2 and _IMAGE_CELL.search(cells[0])]
    if pairs and not any(label for _, label in pairs) and not finder.matches(pairs[0][0]):
        # The label comes first, and was taken for the start of the path.
        return [(number, " ".join(cells).strip().split(maxsplit=1)) for number, cells in rows]
    words = [label.split() for _, label in pairs]
    if len({len(label) for label in words}) == 1 and len(words[0]) > 1:
        is_numeric = all("".join(label).replace(".", "").isdecimal() for label in words)
        is_unique = (
            len(set(map(tuple, words))) == len(words) > len({label[0] for label in words}) > 1
        )
        has_header = any(len(cells) == len(words[0]) + 1 for _, cells in rows)
        if is_numeric or is_unique or has_header:
            return [(number, [cells[0], *" ".join(cells[1:]).split()]) for number, cells in rows]
    return rows


def _rejoined(cells: list[str], delimiter: str, finder: ImageFinder) -> list[str]:
    """Mend a path that holds the delimiter and was not quoted."""
    end = next((i + 1 for i, cell in enumerate(cells) if _IMAGE_CELL.search(cell)), 0)
    if end > 1:
        for separator in (delimiter, f"{delimiter} "):
            if (name := separator.join(cells[:end])) in finder.known:
                return [name, *cells[end:]]
    return cells


def _header_position(rows: Sequence[Row]) -> int | None:
    """Among the rows above the first image: one that names the images' column, or the widest."""
    wide = [position for position, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1]
    named = [
        at for at in wide if any(normalised_name(cell) in IMAGE_HEADERS for cell in rows[at][1])
    ]
    widths = Counter({at: sum(map(bool, rows[at][1])) for at in reversed(named or wide)})
    return widths.most_common(1)[0][0] if widths else None


def _image_column(counts: Sequence[int], header: Sequence[str] | None) -> int:
    """The column that names most images. Row numbers may look like images' stems too."""
    names = [normalised_name(name) for name in header or ()]
    for name in IMAGE_HEADERS:
        if name in names and 2 * counts[names.index(name)] > max(counts):
            return names.index(name)
    titled = [column for column, count in enumerate(counts) if count and names and names[column]]
    return max(titled or range(len(counts)), key=counts.__getitem__)
