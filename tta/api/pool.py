"""`tta.adapt`: adapting once, on a pool of images."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from tta.api.arguments import checked_names, checked_range, isolated, open_session
from tta.api.labelled import Labelled, read_labelled, to_survey, training_pairs
from tta.api.report import Report, file_report
from tta.config.instantiate import checked
from tta.config.schema import Precision
from tta.data.images import Images, pixel_range_of, skipped_warnings
from tta.data.in_memory import require_indexable, samples_of
from tta.data.pixels.raster import Range
from tta.data.splits import DEFAULT_BUDGET, draw
from tta.data.unlabelled import unlabelled_samples
from tta.methods.base import Method
from tta.models.inspection.preprocessing import Preprocess
from tta.models.io.export import with_weights
from tta.models.restriction import restrict
from tta.selection.verdict import Mode
from tta.utils.options import Count
from tta.utils.stopwatch import clock


def adapt[M: nn.Module](
    model: M,
    images: str | os.PathLike[str] | Sequence[Any] | Tensor | Dataset[Any],
    method: str | type[Method] = "auto",
    *,
    labelled: Labelled | None = None,
    dataset: str | Mapping[str, Any] | None = None,
    classes: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
    tuned_for: str = "auto",
    budget: int = DEFAULT_BUDGET,
    batch_size: int | None = None,
    image_size: int | tuple[int, int] | None = None,
    preprocess: Preprocess | None = None,
    head: str | None = None,
    pixel_range: Range | None = None,
    guard: Mode = "enforce",
    seed: int = 0,
    device: str | torch.device | None = None,
    precision: Precision = "auto",
) -> M:
    """A copy of `model` that is adapted to unlabelled images. `report_of` tells how it went.

    `images` is a folder, a `Dataset`, or a list of paths, PIL images, arrays or tensors, as they
    are before any preprocessing. At most `budget` of them are read.
    `labelled` are a few more images with labels, and `dataset` their format, as in `evaluate`.
    `classes` are the only ones that the copy is to predict. `class_names` name the model's outputs,
    if it does not.
    `options` change the method's defaults, such as `{"rounds": 1}`. `tuned_for` names the
    architecture whose tuned defaults it takes, or is `"none"` for the published ones.
    `preprocess` turns a PIL image into the model's input, and `head` names its class layer. Both
    are only for models that do not tell.
    `pixel_range` gives the values of black and white in images of over 8 bits.
    """
    start = time.perf_counter()
    budget, bounds = checked(Count, budget, "budget"), checked_range(pixel_range)
    items: Any = images
    is_folder, notes = isinstance(images, str | os.PathLike), list[str]()
    if is_folder:
        items, notes = unlabelled_samples(Path(items).expanduser(), "images")
    require_indexable(items, "images")
    session = open_session(
        model,
        method,
        options,
        preprocess,
        head,
        device,
        class_names,
        tuned_for=tuned_for,
        batch_size=batch_size,
        image_size=image_size,
        guard=guard,
        seed=seed,
        precision=precision,
    )
    benchmark = None
    if labelled is not None:
        session.method_class.require_taking_labels(session.method_name)
        benchmark = read_labelled(session, labelled, dataset, bounds, class_names is not None)
    if classes is not None:
        restrict(session.model, checked_names(classes, "classes"), "class_names=[...]")
    built = session.method()

    positions = draw(len(items), budget, session.settings.seed)
    samples = [items[n] for n in positions] if is_folder else samples_of(items, positions, bounds)
    surveyed = [*(items if is_folder else samples), *(to_survey(benchmark) if benchmark else ())]
    skipped: dict[str, str] = {}  # Only a folder's broken files are passed over.
    drawn = Images(
        samples,
        session.resolution,
        cache_bytes=0,
        skipped=skipped if is_folder else None,
        pixel_range=pixel_range_of(surveyed, bounds),
    )
    pairs = training_pairs(session, benchmark, budget, drawn.pixel_range) if benchmark else []
    pool, history = session.read_pool(drawn), list[dict[str, float]]()
    resources = {"known_labels": [label for _, label in pairs]} if pairs else {}
    pool = _labelled_first([image for image, _ in pairs], pool)
    verdict, _ = session.fit(built, pool, resources, history.append)
    with isolated(0):
        adapted = with_weights(model, built.model)

    warnings = built.warnings + verdict.warnings + notes + skipped_warnings(skipped)
    seconds, ranges = clock(session.device) - start, drawn.pixel_range.used
    report = Report(
        session.method_name, len(pool), seconds, verdict, warnings, history, ranges, built.choice
    )
    file_report(adapted, report)
    return adapted


def _labelled_first(labelled: list[Tensor], pool: list[Tensor]) -> list[Tensor]:
    """A second copy of a labelled image could be judged by weights that had learnt its label."""
    return labelled + [image for image in pool if not any(map(image.equal, labelled))]
