"""Figures made of one run's images and features."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tta.evaluation.records.details import unpack_array, unpack_image
from tta.report.runs import Run, Setting
from tta.report.style import COLOURS, Plot
from tta.tasks.pictures import Example
from tta.utils.errors import needing

WIDTH = 7.0
MOST_CLASSES = len(COLOURS)


def _grid(pictures: Sequence[Sequence[Any]], titles: Sequence[str], width: float = WIDTH) -> Figure:
    shapes = [max(p.shape[0] / p.shape[1] for p in map(np.asarray, line)) for line in pictures]
    figure = Figure((width, 0.3 + width / len(titles) * sum(shapes)))
    grid = figure.subplots(len(pictures), len(titles), squeeze=False, height_ratios=shapes)
    for line, row in zip(pictures, grid, strict=True):
        for picture, axes in zip(line, row, strict=True):
            axes.imshow(picture)
            axes.set_axis_off()
    for title, axes in zip(titles, grid[0], strict=True):
        axes.set_title(title)
    return figure


def _examples(run: Run, examples: Sequence[Example], where: str) -> Plot:
    task, classes, method = run.task, run.result["classes"], run.result["method"]
    pictures = [
        [task.panel(example.image, label, example.target, classes) for label in example.labels()]
        for example in examples
    ]
    figure = _grid(pictures, ["Source model", f"After {method}", "Labels"])
    if colours := task.class_colours(classes):
        patches = [Patch(color=tuple(np.divide(colour, 255))) for colour in colours.values()]
        figure.legend(patches, colours, loc="outside lower center", ncols=7)
        figure.set_figheight(figure.get_figheight() + 0.2 * (1 + len(colours) // 7))
    caption = f"Randomly drawn images of {where}, before and after {method}. {task.panel_caption}"
    return Plot("examples", caption.strip(), figure)


def _retrieval(run: Run, lines: Sequence[Sequence[str]], where: str) -> Plot:
    pictures = [[unpack_image(text).permute(1, 2, 0).numpy() for text in line] for line in lines]
    titles = ["Query", *(f"Neighbour {number}" for number in range(1, len(lines[0])))]
    caption = (
        f"Nearest neighbours among images of {where}, by the encoder after {run.result['method']}."
    )
    return Plot(
        "retrieval",
        caption,
        _grid(
            pictures,
            titles,
            WIDTH if pictures[0][0].shape[1] > 1.2 * pictures[0][0].shape[0] else 4.5,
        ),
    )


def _scatter(panels: dict[str, Any], classes: Sequence[str]) -> Figure:
    """A t-SNE for each panel. Only the commonest classes have a colour."""
    with needing("scikit-learn", extra="tsne", purpose="A plot of features"):
        from sklearn.manifold import TSNE

    counts = Counter(name for part in panels.values() for name in part["names"])
    common = {name for name, _ in counts.most_common(MOST_CLASSES)}
    coloured = [name for name in dict.fromkeys([*classes, *counts]) if name in common]
    figure, handles = Figure((1.3 + 2.7 * len(panels), 2.9)), {}
    for axes, (title, part) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        points, names = unpack_array(part["points"]), np.array(part["names"])
        perplexity = min(30, (len(points) - 1) / 3)
        places = TSNE(
            perplexity=perplexity, metric="cosine", init="random", random_state=0
        ).fit_transform(points)
        axes.scatter(*places[~np.isin(names, coloured)].T, 6, "#cccccc", lw=0)
        for name, colour in zip(coloured, COLOURS, strict=False):
            handles[name] = axes.scatter(*places[names == name].T, 8, colour, lw=0)
        axes.set(title=title, xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    figure.legend(handles.values(), handles, loc="outside right center", markerscale=2)
    return figure


def galleries(setting: Setting, run: Run) -> Iterator[Plot]:
    details, method, classes = run.details(), run.result["method"], run.result["classes"]
    if details and run.task.has_panels:
        yield _examples(run, details["examples"], setting.title)
    if not (features := details.get("features")):
        return
    yield _retrieval(run, features["retrieval"], setting.title)
    panels = {"Source model": features["source"], f"After {method}": features["adapted"]}
    if all(len(part["names"]) > 3 for part in panels.values()):
        caption = f"t-SNE of features on {setting.title}, coloured by {features['coloured_by']}."
        yield Plot("features", caption, _scatter(panels, classes))
    if "generated" in features:
        caption = f"t-SNE of the features that {method} generates, on {setting.title}."
        yield Plot(
            "pseudo-source",
            caption,
            _scatter({"Pseudo-source features": features["generated"]}, classes),
        )
