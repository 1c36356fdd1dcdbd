"""The table and the figure of the suite: each method's gain over the source in each case."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from tta.report.style import SOURCE, STYLE, Plot, looks
from tta.report.tables import Table

FORMAT = 1
Record = Mapping[str, Any]
CAPTION = "Gains over the source in points, with paired 95% bootstrap intervals"


def _gains(records: Sequence[Record]) -> dict[str, dict[str, np.ndarray]]:
    """By method and case. The first value is the gain, and the others resample it."""
    sources = {r["case"]: r["scores"] for r in records if r["method"] == "source"}
    gains: dict[str, dict[str, np.ndarray]] = {}
    for record in records:
        if record["method"] != "source" and "scores" in record:
            gain = np.subtract(record["scores"], sources[record["case"]])
            gains.setdefault(record["method"], {})[record["case"]] = gain
    return gains


def _margin(gain: np.ndarray) -> float:
    return 1.96 * float(gain[1:].std())


def suite_table(records: Sequence[Record]) -> Table:
    gains, rows = _gains(records), []
    sources = [record for record in records if record["method"] == "source"]
    for group in dict.fromkeys(source["group"] for source in sources):
        own = {s["case"]: s["scores"][0] for s in sources if s["group"] == group}
        for case, score in own.items():
            cells = [
                f"{g[case][0]:+.1f} ± {_margin(g[case]):.1f}" if case in g else ""
                for g in gains.values()
            ]
            rows.append([case, f"{score:.1f}", *cells])
        if shifted := [case for case in own if not case.endswith(("clean", "day"))]:
            means = [
                f"{np.mean([g[case][0] for case in shifted]):+.1f}"
                if g.keys() >= {*shifted}
                else ""
                for g in gains.values()
            ]
            rows.append([f"Mean of the shifted: {group}", "", *means])
    return Table("suite", CAPTION, ["Case", "Source", *gains], rows)


@rc_context(STYLE)
def suite_plot(records: Sequence[Record]) -> Plot:
    gains, cases = _gains(records), list(dict.fromkeys(record["case"] for record in records))
    figure = Figure((6.5, 1 + 0.3 * len(cases)))
    axes, styles = figure.add_subplot(), looks(gains)
    axes.axvline(0, color=SOURCE, linewidth=0.8)
    for number, (method, own) in enumerate(gains.items()):
        offset = 0.7 * ((number + 0.5) / len(gains) - 0.5)
        values, margins = [g[0] for g in own.values()], list(map(_margin, own.values()))
        places = [cases.index(case) + offset for case in own]
        axes.errorbar(values, places, xerr=margins, ls="", ms=4, label=method, **styles[method])
    axes.set_yticks(range(len(cases)), cases)
    axes.invert_yaxis()
    axes.set_xlabel("Gain over the source, in points")
    if gains:
        figure.legend(loc="outside upper center", ncols=4)
    return Plot("suite", CAPTION, figure)
