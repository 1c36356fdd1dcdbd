"""Line charts: score against budget, score over a stream, and reliability."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, groupby
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tta.evaluation.records.result import METRIC_NAMES
from tta.report.runs import Run, Setting, Variant, spread
from tta.report.style import MARKERS, SOURCE, Plot, looks
from tta.report.summaries import one_for_each_method

DASHES = ("-", "--", "-.", (0, (6, 1, 1, 1, 1, 1)))  # Dots are kept for source data.
PER_PANEL = 5


def _mean_and_deviation(runs: Sequence[Run], model: str = "adapted") -> tuple[float, float]:
    mean, deviation = spread(run.score(model) for run in runs) or (np.nan, 0)
    return mean, deviation or 0


def _legend(axes: Any) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=3)


def _budget_plot(setting: Setting, variants: Sequence[Variant], kind: str) -> Plot:
    figure = Figure((5.6, 3.1))
    axes, sources = figure.subplots(), Counter(v.first.source_model for v in variants)
    styles = looks(variant.method for variant in variants)
    for _, group in groupby(variants, lambda variant: variant.method):
        for number, (variant, dashes) in enumerate(zip(group, cycle(DASHES))):
            cells, style = variant.by_budget(), dict(styles[variant.method])
            means, deviations = np.array([_mean_and_deviation(runs) for runs in cells.values()]).T
            if number:  # A method's further variants keep its colour.
                style |= {"marker": MARKERS[number % len(MARKERS)], "mfc": "white"}
            style["linestyle"] = ":" if "source_data" in variant.first.result["uses"] else dashes
            if None in cells:
                axes.axhline(
                    means[0], label=variant.label(), color=style["color"], ls=style["linestyle"]
                )
                low, high = means[0] - deviations[0], means[0] + deviations[0]
                axes.axhspan(low, high, color=style["color"], alpha=0.1, lw=0)
            elif variant.method != "source":
                budgets = np.array(list(cells))
                axes.plot(budgets, means, label=variant.label(), ms=4, **style)
                band = means - deviations, means + deviations
                axes.fill_between(budgets, *band, color=style["color"], alpha=0.15, lw=0)
    usual = next(v for v in variants if v.first.source_model == sources.most_common(1)[0][0])
    axes.axhline(_mean_and_deviation(usual.runs, "source")[0], color=SOURCE, lw=1, label="source")
    ticks = sorted({budget for v in variants for budget in v.by_budget() if budget})
    axes.set_xscale("log")
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
    axes.set(xlabel="Unlabelled target images", ylabel=METRIC_NAMES[setting.first.result["metric"]])
    axes.grid(axis="y", alpha=0.25)
    _legend(axes)
    caption = f"Score against budget on {setting.title}. Bands are one deviation over seeds."
    if any("source_data" in v.first.result["uses"] for v in variants):
        caption += " Dotted lines use source data."
    if len(sources) > 1:
        caption += " The source line is the model that most methods start from."
    return Plot(kind, caption, figure)


def budget_plots(setting: Setting) -> Iterator[Plot]:
    """TeST's ablations get a figure of their own."""
    ablated = [v for v in setting.variants if v.differences.get("ablation")]
    others = [v for v in setting.variants if v not in ablated]
    whole = [v for v in others if v.method in {a.method for a in ablated}]
    for kind, variants in (("budget", others), ("ablation", whole + ablated)):
        if len({budget for v in variants for budget in v.by_budget() if budget}) > 1:
            yield _budget_plot(setting, variants, kind)


def _so_far(timeline: Sequence[dict[str, Any]], model: str) -> Iterator[tuple[list[int], Any]]:
    """For each domain, the running mean of its windows' scores."""
    start = 0
    for _, group in groupby(timeline, lambda point: point["domain"]):
        ends, scores = zip(*((point["images"], point[model]) for point in group), strict=True)
        sizes = np.diff([start, *ends])
        yield list(ends), np.cumsum(sizes * scores) / np.cumsum(sizes)
        start = ends[-1]


def stream_plot(setting: Setting) -> Plot:
    variants = one_for_each_method(setting)
    variants.sort(key=lambda variant: -_mean_and_deviation(variant.runs)[0])
    panels = np.array_split(np.array(variants), -(-len(variants) // PER_PANEL))
    figure = Figure((6.4, 0.6 + 1.8 * len(panels)))
    grid = figure.subplots(len(panels), squeeze=False, sharex=True, sharey=True)[:, 0]
    timeline = variants[0].first.result["timeline"]
    for axes, panel in zip(grid, panels, strict=True):
        lines = [
            (v.label(["batch_size"]), v.method, v.first, "adapted")
            for v in panel
            if v.method != "source"
        ]
        styles = looks(variant.method for variant in panel)
        for label, method, run, model in [*lines, ("source", "source", panel[0].first, "source")]:
            for number, (ends, scores) in enumerate(_so_far(run.result["timeline"], model)):
                name = None if number else label
                axes.plot(
                    ends, scores, label=name, ms=3.5, lw=1.2, markevery=[-1], **styles[method]
                )
        for ends, _ in list(_so_far(timeline, "source"))[:-1]:
            axes.axvline(ends[-1], color="#bbbbbb", lw=0.7)
        axes.set_ylabel(METRIC_NAMES[setting.first.result["metric"]])
        axes.grid(axis="y", alpha=0.25)
        _legend(axes)
    domains = {point["domain"]: point["images"] for point in timeline}
    if 1 < len(domains) <= 15:
        limits = np.array([0, *domains.values()])
        top = grid[0].secondary_xaxis("top")
        top.set_xticks((limits[1:] + limits[:-1]) / 2, domains, rotation=90 * (len(domains) > 4))
        top.tick_params(length=0)
    grid[-1].set(xlabel="Images seen", xlim=(0, None))
    caption = f"Score over the stream on {setting.title}: the mean so far in each domain, one seed."
    return Plot("stream", caption, figure)


def reliability_plot(setting: Setting, variants: Sequence[Variant]) -> Iterator[Plot]:
    bins: dict[str, Any] = {}
    for variant in variants:
        reliability = variant.showcase.details().get("reliability", {})
        if reliability.get("adapted") and variant.method != "source":
            bins.setdefault("source", reliability["source"])
            bins[variant.method] = reliability["adapted"]
    if not (bins := {method: rows for method, rows in bins.items() if rows}):
        return
    columns = min(len(bins), 5)
    lines = -(-len(bins) // columns)
    figure = Figure((0.5 + 1.55 * columns, 0.4 + 1.8 * lines))
    grid = figure.subplots(lines, columns, squeeze=False, sharex=True, sharey=True).flatten()
    styles = looks(bins)
    for axes, (method, rows) in zip(grid, bins.items(), strict=False):
        count, confidence, correct = np.array(rows).T
        style = styles[method] | {"marker": styles[method]["marker"] or "o"}
        axes.plot([0, 1], [0, 1], color="#bbbbbb", lw=0.8)
        axes.plot(confidence, correct, color=style["color"], lw=1)
        axes.scatter(confidence, correct, 4 + 90 * count / count.sum(), clip_on=False, **style)
        axes.set(title=method, xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set_aspect(1)
        axes.tick_params(labelbottom=True)
    for axes in grid[len(bins) :]:
        axes.remove()
    figure.supxlabel("Confidence", fontsize=9)
    figure.supylabel("Share correct", fontsize=9)
    caption = f"Reliability on {setting.title}, one seed. A marker's area follows its bin's count."
    yield Plot("reliability", caption, figure)
