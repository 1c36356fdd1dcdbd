"""The ways in which masks store classes: as values, palette indices, colours or opacity."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tta.data.formats.id_masks import IdTable, MaskFile, open_mask
from tta.data.formats.notes import Notes
from tta.data.images import check_frame
from tta.data.samples import IGNORE, Size
from tta.utils.errors import InputError
from tta.utils.progress import progress

SURVEYED = 16
VOC_VOID = (224, 224, 192)  # The colour of the borders that Pascal VOC ignores.
ADVICE = "Add that id to dataset.classes, as in '{0:road,128:crack}'."


class MaskDecoder:
    """One mask cannot always tell how it is meant, so that is settled for the whole set."""

    def __init__(self, indices: Mapping[Any, int], paths: Sequence[Path], notes: Notes) -> None:
        """`indices` gives the class index, or -1, for each id or for each colour."""
        self.colours: dict[int, int] = {}  # Ids by packed colour.
        if isinstance(next(iter(indices)), tuple):
            self.colours = {int(_packed(np.array(c))): key for key, c in enumerate(indices)}
            self.colours.setdefault(int(_packed(np.array(VOC_VOID))), IGNORE)
            indices = dict(enumerate(indices.values()))
        self.ids = {*indices, IGNORE}
        self.has_ones = 1 in indices or IGNORE not in indices
        self.in_alpha = False
        self.palette: dict[int, int] = {}  # Indices by packed colour, as other masks have them.
        if not self.colours:
            self._survey(paths, notes)
        if set(indices) == {0, 1} and not self.colours and self._is_binary(paths):
            notes.say("The masks hold only 0 and 255, so 255 is the second class.")
            indices = {**indices, IGNORE: indices[1]}
        self.table = IdTable(indices, [IGNORE], ADVICE)

    def read(self, path: Path, size: Size) -> Tensor:
        mask = open_mask(path)
        check_frame(path, mask.size, size)
        return self.table.convert(self._ids(mask), path)

    def _survey(self, paths: Sequence[Path], notes: Notes) -> None:
        paints: set[int] = set()
        has_transparency, all_have_alpha = False, True
        for mask in _readable(paths[:: max(1, len(paths) // SURVEYED)]):
            if mask.alpha is None:
                all_have_alpha = False
            else:
                has_transparency |= bool(mask.alpha.min() < 255)
                paints.update(_paints(mask))
            if mask.palette is not None and self._greys(mask) is None:
                self.palette = _used_colours(mask) | self.palette
            elif mask.palette is not None and not np.array_equal(self._ids(mask), mask.values):
                notes.say("Masks with a palette of greys are read by their greys, not its indices.")
        painted_ids = {paint & 0xFF for paint in paints if paint == (paint & 0xFF) * 0x010101}
        is_one_paint = len(paints) <= 1 and not painted_ids & (self.ids - {0, IGNORE})
        self.in_alpha = all_have_alpha and has_transparency and is_one_paint
        if self.in_alpha:
            notes.say("The masks are read from their alpha channel.")

    def _is_binary(self, paths: Sequence[Path]) -> bool:
        """Whether the masks hold only 0 and 255. A single 1 makes 255 the value that is ignored."""
        has_white = False
        for mask in _readable(progress(paths, "Reading masks", unit="file")):
            with suppress(InputError):
                ids = self._ids(mask)
                white = np.count_nonzero(ids == IGNORE)
                if np.count_nonzero(ids) > white and not mask.is_one_bit:
                    return False
                has_white = has_white or bool(white)
        return has_white

    def _ids(self, mask: MaskFile) -> np.ndarray:
        if self.colours:
            return self._ids_by_colour(mask)
        if self.in_alpha and mask.alpha is not None:
            if len(_paints(mask)) > 1:
                raise InputError(
                    f"{mask.path} has several colours, but the other masks are in their alpha "
                    "channel. Save all masks alike."
                )
            return mask.alpha
        if mask.is_one_bit and not self.has_ones:
            return mask.values * 255
        if mask.palette is not None:
            if (greys := self._greys(mask)) is not None:
                return greys[mask.values]
            self._require_same_palette(mask)
        return mask.ids()

    def _greys(self, mask: MaskFile) -> np.ndarray | None:
        """A palette's levels, if they are the ids: an optimiser stores a grey mask that way."""
        if mask.palette is None or (mask.palette != mask.palette[:, :1]).any():
            return None
        greys = mask.palette[:, 0]
        used = greys[mask.used_indices].tolist()
        if len(set(used)) < len(used):
            return None
        is_ramp = used == sorted(used)  # Then the greys may only be there to make ids visible.
        return greys if self.ids.issuperset(greys.tolist()) or not is_ramp else None

    def _require_same_palette(self, mask: MaskFile) -> None:
        for colour, index in _used_colours(mask).items():
            if self.palette.get(colour, index) != index:
                raise InputError(
                    f"{mask.path} has the colour {_unpacked(colour)} at another index of its "
                    "palette than other masks have. Set dataset.classes to a table of colours."
                )

    def _ids_by_colour(self, mask: MaskFile) -> np.ndarray:
        colours = _colours(mask)
        if mask.alpha is not None:
            colours[mask.alpha == 0] = 0
        known = np.array(sorted(self.colours))
        positions = np.searchsorted(known, colours).clip(max=len(known) - 1)
        is_unknown = known[positions] != colours
        if not is_unknown.any():
            return np.array([self.colours[colour] for colour in known.tolist()])[positions]
        if mask.palette is None and mask.values.ndim == 2:
            return mask.values  # CVAT's one-channel masks hold the table's line numbers.
        raise InputError(
            f"{mask.path} holds the colour {_unpacked(int(colours[is_unknown][0]))}, which its "
            "table does not list. Add it, or save the mask without smoothing."
        )


def _readable(paths: Sequence[Path]) -> Iterator[MaskFile]:
    for path in paths:
        try:
            yield open_mask(path)
        except InputError:
            continue  # It comes up again, with all others, when the labels are read.


def _packed(rgb: np.ndarray) -> np.ndarray:
    channels = rgb.astype(np.int32)
    return channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]


def _unpacked(colour: int) -> tuple[int, ...]:
    return tuple(colour.to_bytes(3))


def _colours(mask: MaskFile) -> np.ndarray:
    """Each pixel's packed colour. Values of more than 8 bits are no colours, and give -1."""
    if mask.palette is not None:
        return _packed(mask.palette)[mask.values]
    if mask.values.ndim == 3:
        return _packed(mask.values)
    if mask.values.dtype != np.uint8:
        return np.full(mask.values.shape, -1)
    return mask.values.astype(np.int32) * (0xFFFFFF if mask.is_one_bit else 0x010101)


def _paints(mask: MaskFile) -> list[int]:
    """The lowest and the highest colour that can be seen."""
    visible = _colours(mask) if mask.alpha is None else _colours(mask)[mask.alpha > 0]
    return list({int(visible.min()), int(visible.max())}) if visible.size else []


def _used_colours(mask: MaskFile) -> dict[int, int]:
    """Indices by packed colour, for the colours that the palette has only once."""
    if mask.palette is None:
        return {}
    colours = _packed(mask.palette).tolist()
    used = [colours[index] for index in mask.used_indices]
    return {c: i for c, i in zip(used, mask.used_indices, strict=True) if used.count(c) == 1}
