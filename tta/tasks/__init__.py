"""What differs between classification, detection and segmentation, as one object for each."""

from collections.abc import Mapping
from typing import Any

from tta.tasks.base import Task
from tta.tasks.classification.task import Classification
from tta.tasks.detection.task import Detection
from tta.tasks.segmentation.task import Segmentation
from tta.utils.errors import InputError, suggest

CLASSIFICATION, DETECTION, SEGMENTATION = Classification(), Detection(), Segmentation()
TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION, DETECTION, SEGMENTATION)}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"There is no task {name}. {suggest(name, TASKS)}")
    return TASKS[name]


def task_of_scores(scores: Mapping[str, Any]) -> Task[Any]:
    """A stored result does not name its task, but its scores tell."""
    return next(task for task in TASKS.values() if task.headline in scores)
