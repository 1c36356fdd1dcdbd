"""`result.json`, the record that every table and figure is built from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tta.files import write_json

FORMAT = 1
METRIC_NAMES = {
    "ap50": "AP50",
    "miou": "mIoU",
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean class accuracy",
}


def write_result(folder: Path, status: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    result = {"format": FORMAT, "status": status, **fields}
    write_json(folder / "result.json", result)
    return result


def headline(result: Mapping[str, Any], model: str) -> str:
    """The main score of the `source` or `adapted` model, such as "51.2 AP50"."""
    return f"{result[model][result['metric']]:.1f} {METRIC_NAMES[result['metric']]}"


def summary(result: Mapping[str, Any], folder: Path) -> str:
    gain = result["adapted"][result["metric"]] - result["source"][result["metric"]]
    setting = f"{result['protocol']} {result['budget'] or 'of the whole pool'}"
    if stream := result.get("stream"):
        setting = f"{result['protocol']}, {result['scored_images']} images, {stream['order']}"
    facts = [setting, f"seed {result['seed']}", f"{result['split']} split"]
    facts += [f"uses {resource}" for resource in result["uses"]]
    facts += ["generated images"] if result["generated"] else []
    before, after = (result[model].get("per_domain", {}) for model in ("source", "adapted"))
    width, metric = max(map(len, after), default=0), result["metric"]
    domains = [
        f"    {name:{width}}  {before[name][metric]:5.1f} -> {scores[metric]:5.1f}"
        for name, scores in after.items()
    ]
    return "\n".join(
        [
            f"{result['method']} on {result['dataset']} ({', '.join(facts)})",
            f"  source      {headline(result, 'source')}",
            f"  adapted     {headline(result, 'adapted')}",
            f"  difference  {gain:+.1f}",
            *domains,
            f"  folder      {folder}",
        ]
    )
