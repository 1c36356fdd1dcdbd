"""How every figure looks, and each method's colour."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tta.utils.files import atomic

# Okabe and Ito's colours and Paul Tol's, which readers with any common colour blindness tell apart.
# In a figure with more methods than colours, some differ only in their marker.
COLOURS = (
    *("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#44AA99", "#117733"),
)
MARKERS = "osD^vP"
SLOTS = {
    **{"test": 0, "tent": 1, "ttt": 2, "shot": 3, "finetune": 4, "norm": 5},
    **{"strong_weak": 6, "htcn": 7, "test_paper": 8, "adacontrast": 9, "csfda": 10},
    **{"pstarc": 11, "eta": 12, "eata": 13, "sar": 14, "deyo": 15, "roid": 17},
    **{"cotta": 18, "rotta": 19, "aad": 20, "lame": 21, "t3a": 16, "pstarc_paper": 30},
    **{"guided": 39, "auto": 24, "autodistill": 25, "prode": 26},
}
SOURCE = "#555555"
STYLE: Any = {
    "text.parse_math": False,  # A dollar in a class's name is a dollar.
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "figure.constrained_layout.use": True,
}
DPI = 160


def looks(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each method keeps its usual colour, unless another in the same figure has taken it."""
    slots = {
        method: SLOTS.get(method, 22 + zlib.crc32(method.encode()) % 44)
        for method in methods
        if method != "source"
    }
    owners: dict[str, str] = {}
    for method in sorted(slots, key=slots.__getitem__):
        owners.setdefault(COLOURS[slots[method] % len(COLOURS)], method)
    free = iter([colour for colour in COLOURS if colour not in owners])
    found = {"source": {"color": SOURCE, "marker": ""}}
    for method, slot in slots.items():
        usual = COLOURS[slot % len(COLOURS)]
        colour = usual if owners[usual] == method else next(free, usual)
        found[method] = {"color": colour, "marker": MARKERS[slot // len(COLOURS)]}
    return found


@dataclass(frozen=True)
class Plot:
    kind: str
    caption: str
    figure: Figure

    def save(self, stem: Path) -> None:
        for suffix in (".png", ".pdf"):
            with atomic(stem.with_suffix(suffix)) as scratch:
                self.figure.savefig(scratch, dpi=DPI)
