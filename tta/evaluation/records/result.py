"""`result.json`, the record that every table and figure is built from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tta.utils.errors import InputError
from tta.utils.files import read_json, write_json

FORMAT = 1
METRIC_NAMES = {
    "ap50": "AP50",
    "miou": "mIoU",
    "accuracy": "Accuracy",
    "mean_class_accuracy": "Mean class accuracy",
}


def identity_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """What every result says, also that of a run whose options were refused."""
    names = {key: config[key]["name"] for key in ("method", "dataset", "architecture", "protocol")}
    values = {key: config[key] for key in ("budget", "seed", "split")}
    return names | {key: v if isinstance(v, int | None) else str(v) for key, v in values.items()}


def read_json_record(path: Path) -> dict[str, Any]:
    return read_json(path, dict[str, Any])


def read_result(folder: Path) -> dict[str, Any]:
    """A file that a crash has left empty or cut short gives the status `damaged`."""
    path = folder / "result.json"
    try:
        result = read_json_record(path)
    except InputError:
        return {"status": "damaged", "error": "result.json cannot be read"}
    if not isinstance(result.get("format"), int) or "status" not in result:
        raise InputError(f"{path} is no result of tta-lab. Move it out of the runs' folder.")
    if result["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer tta-lab. Upgrade to read it.")
    return result


def write_result(folder: Path, status: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    result = {"format": FORMAT, "status": status, **fields}
    write_json(folder / "result.json", result)
    return result


def headline(result: Mapping[str, Any], model: str) -> str:
    """The main score of the `source`, `adapted` or `guarded` model, such as "51.2 AP50"."""
    name = METRIC_NAMES[result["metric"]]
    name = name.lower() if "accuracy" in result["metric"] else name
    return f"{result[model][result['metric']]:.1f} {name}"


def _guard_line(guard: Mapping[str, Any]) -> str:
    if guard["returned"] != "adapted":
        return f"ROLLED BACK to the {guard['returned']} weights: {guard['reason']}"
    if guard["rollbacks"]:
        return f"rolled back {guard['rollbacks']} times on the way: {guard['reason']}"
    return ": ".join(filter(None, [guard["verdict"], guard["reason"]]))


def _published(result: Mapping[str, Any]) -> str:
    scores = dict.fromkeys(map(str, result.get("published_source") or ()))
    return f" (published for this kind of model: {' to '.join(scores)})" if scores else ""


def _score_lines(result: Mapping[str, Any]) -> list[str]:
    if not (metric := result["metric"]):
        count = result["scored_images"] - len(result["skipped"])
        return [f"  predicted   {count} images, with no labels to score them by"]
    before, after = (result[model].get("per_domain", {}) for model in ("source", "adapted"))
    width = max(map(len, after), default=0)
    return [
        f"  source      {headline(result, 'source')}{_published(result)}",
        f"  adapted     {headline(result, 'adapted')}",
        f"  difference  {result['adapted'][metric] - result['source'][metric]:+.1f}",
        *(
            f"    {name:{width}}  {before[name][metric]:5.1f} -> {scores[metric]:5.1f}"
            for name, scores in after.items()
        ),
    ]


def summary(result: Mapping[str, Any], folder: Path) -> str:
    setting = f"{result['protocol']} {result['budget'] or 'of the whole pool'}"
    if stream := result.get("stream"):
        setting = f"{result['protocol']}, {result['scored_images']} images, {stream['order']}"
    facts = [setting, f"seed {result['seed']}", f"{result['split']} split"]
    facts += [f"uses {resource}" for resource in result["uses"]]
    facts += ["generated images"] if result["generated"] else []
    lines = [f"{result['method']} on {result['dataset']} ({', '.join(facts)})"]
    lines += _score_lines(result)
    lines += [f"  {line}" for line in result.get("account", [])]
    if (guard := result.get("guard")) and guard["mode"] != "off":
        lines.append(f"  guard       {_guard_line(guard)}")
    if "guarded" in result:
        lines.append(f"  guarded     {headline(result, 'guarded')}")
    return "\n".join([*lines, f"  folder      {folder}"])
