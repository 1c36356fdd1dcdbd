"""Reading a labelled set, in forms that a test can compare."""

import numpy as np

from tta.data.custom import custom_data
from tta.data.images import read_label
from tta.data.pixels.decoding import read_size
from tta.data.samples import IGNORE, Boxes, Category
from tta.runs.validate import inspect
from tta.tasks import task_named


def read(format, root, labels=None, classes=None, drop=None, pool_size=0, **options):
    source = options.pop("source", None)
    arguments = root, labels, classes, drop, source, None, pool_size
    return custom_data(source is not None, format, *arguments, **options)


def problems(benchmark):
    return "\n".join(
        inspect(task_named(benchmark.task), [*benchmark.pool, *benchmark.scored], "").problems
    )


def notes(benchmark):
    return "\n".join(benchmark.notes)


def labels_of(benchmark):
    """By the images' stems: a class, sorted `(class, box)` pairs, or rows of classes."""
    found = {}
    for sample in [*benchmark.pool, *benchmark.scored]:
        label, names = read_label(sample), list(benchmark.classes)
        if isinstance(label, Category):
            found[sample.path.stem] = names[label.index]
        elif isinstance(label, Boxes):
            boxes = label.pixels(read_size(sample.path)).double().round(decimals=2).tolist()
            pairs = zip(label.labels.tolist(), label.crowd.tolist(), boxes, strict=True)
            found[sample.path.stem] = sorted(
                (f"crowd of {names[index]}" if crowd else names[index], box)
                for index, crowd, box in pairs
            )
        else:
            names += ["ignored"] * (IGNORE + 1 - len(names))
            found[sample.path.stem] = np.array(names)[label.numpy()].tolist()
    return found
