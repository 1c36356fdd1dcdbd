"""The tables that a set of runs gives."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from tta.evaluation.records.result import METRIC_NAMES
from tta.report.runs import Run, Setting, Variant, spread
from tta.report.tables import Table

NOTHING = "–"  # noqa: RUF001
OVER_SEEDS = "Mean ± deviation over seeds; a plain figure is one seed."
ROLLED = "Rolled back"
GUARDED = f"{OVER_SEEDS} In brackets: what a watching guard advised, and the score after that."
TERMS = ("augmentation", "attraction", "dispersion")
MOST_CLASSES = 20


def cell(values: Iterable[float | None]) -> str:
    if not (found := spread(values)):
        return NOTHING
    return f"{found[0]:.1f}" if found[1] is None else f"{found[0]:.1f} ± {found[1]:.1f}"


def _metric(setting: Setting) -> str:
    return METRIC_NAMES[setting.first.result["metric"]]


def _uses(variant: Variant) -> str:
    return ", ".join(variant.first.result["uses"]).replace("_", " ")


def _rollbacks(runs: Sequence[Run]) -> str:
    """In how many runs the guard rolled back, or else would have."""
    guards = [run.result.get("guard", {}) for run in runs]
    if count := sum(bool(guard.get("rollbacks")) for guard in guards):
        return f"{count}/{len(runs)}"
    if count := sum(guard.get("verdict") == "damaged" for guard in guards):
        return f"({count}/{len(runs)})"
    is_guarded = any(guard.get("verdict") in ("healthy", "unchanged") for guard in guards)
    return f"0/{len(runs)}" if is_guarded else NOTHING


def _largest(variant: Variant) -> list[Run]:
    return list(variant.by_budget().values())[-1]


def usual_variants(setting: Setting) -> list[Variant]:
    """On a stream, those at the batch size that most methods have."""
    sizes = Counter(
        size for size, _ in {(v.first.result["batch_size"], v.method) for v in setting.variants}
    )
    usual = max(sizes, key=lambda size: (sizes[size], size == 64, size))
    return [
        v
        for v in setting.variants
        if not setting.is_stream or v.first.result["batch_size"] == usual
    ]


def one_for_each_method(setting: Setting) -> list[Variant]:
    """Of each method's variants, the one with the most runs, or else the plainest."""
    ordered = sorted(usual_variants(setting), key=lambda v: (len(v.runs), -len(v.label())))
    chosen = {variant.method: variant for variant in ordered}
    return [variant for variant in setting.variants if chosen.get(variant.method) is variant]


def _beside_guarded(runs: Sequence[Run], metric: str | None) -> str:
    adapted = cell(run.score("adapted", metric) for run in runs)
    if not any("guarded" in run.result for run in runs):
        return adapted
    return f"{adapted} ({cell(run.score('guarded', metric) for run in runs)})"


def by_budget(setting: Setting, metric: str | None = None) -> Table:
    cells = [variant.by_budget() for variant in setting.variants]
    budgets = sorted({budget for own in cells for budget in own}, key=lambda b: (b is None, b))
    rows = [
        [
            variant.label(),
            _uses(variant),
            cell(run.score("source", metric) for run in _largest(variant)),
            *(_beside_guarded(own.get(budget, []), metric) for budget in budgets),
            _rollbacks([run for runs in own.values() for run in runs]),
        ]
        for variant, own in zip(setting.variants, cells, strict=True)
    ]
    header = ["Method", "Uses", "Source", *(f"n={b}" if b else "Whole pool" for b in budgets)]
    kind, name = (
        ("calibration", "D-ECE (lower is better)") if metric else ("scores", _metric(setting))
    )
    return Table(kind, f"{name} on {setting.title}", [*header, ROLLED], rows, GUARDED, 2)


def _domain_cells(runs: Sequence[Run], model: str) -> list[str]:
    metric = runs[0].result["metric"]
    return [
        cell(run.result[model]["per_domain"][domain][metric] for run in runs)
        for domain in runs[0].result[model].get("per_domain", ())
    ] + [cell(run.score(model) for run in runs)]


def _domain_header(setting: Setting) -> list[str]:
    domains = list(setting.first.result["adapted"].get("per_domain", ()))
    return [*domains, "Mean"] if domains else [_metric(setting)]


def by_domain(setting: Setting, variants: Sequence[Variant]) -> Table:
    hidden = ["batch_size"] if len({v.first.result["batch_size"] for v in variants}) == 1 else []
    rows = [
        [
            v.label(hidden),
            _uses(v),
            v.first.result["scoring"].replace("_", " "),
            cell(run.score("source") for run in _largest(v)),
            *_domain_cells(_largest(v), "adapted"),
            _rollbacks(_largest(v)),
        ]
        for v in variants
    ]
    header = ["Method", "Uses", "Scored", "Source", *_domain_header(setting), ROLLED]
    result = variants[0].first.result
    note = f"{result['scored_images']} images, {result['stream']['order']}"
    note += f", in batches of {result['batch_size']}" if hidden else ""
    return Table(
        "scores", f"{_metric(setting)} on {setting.title}", header, rows, f"{note}. {GUARDED}", 3
    )


def by_class(setting: Setting) -> Iterator[Table]:
    key = setting.first.task.per_class
    classes = list(setting.first.result["source"][key])
    if not 1 < len(classes) <= MOST_CLASSES:
        return

    def row(label: str, variant: Variant, model: str) -> list[str]:
        scores = [run.result[model][key] for run in _largest(variant)]
        return [label, *(cell([fmean(own.get(name, 0) for own in scores)]) for name in classes)]

    variants = [variant for variant in usual_variants(setting) if variant.method != "source"]
    # A method that trains its own source model, as TTT does, adds a row.
    sources: dict[str, Variant] = {}
    for variant in usual_variants(setting):
        sources.setdefault(variant.first.source_model, variant)
    rows = [
        row(f"source of {variant.method}" if number else "source", variant, "source")
        for number, variant in enumerate(sources.values())
    ]
    rows += [row(v.label(["batch_size"] * setting.is_stream), v, "adapted") for v in variants]
    note = "The mean over seeds" + (
        "." if setting.is_stream else ", at each method's largest budget."
    )
    yield Table("classes", f"Scores by class on {setting.title}", ["Method", *classes], rows, note)


def by_batch_size(setting: Setting) -> Iterator[Table]:
    cells: dict[str, dict[int, list[Run]]] = {}
    for v in setting.variants:
        cells.setdefault(v.label(["batch_size"]), {})[v.first.result["batch_size"]] = _largest(v)
    cells = {label: own for label, own in cells.items() if len(own) > 1}
    sizes = sorted({size for own in cells.values() for size in own})
    rows = []
    for label, own in cells.items():
        scores = [[run.score() or 0 for run in own.get(size, [])] for size in sizes]
        mean = cell([fmean(map(fmean, scores))] if all(scores) else [])
        rows.append([label, *map(cell, scores), mean])
    if rows:
        title = f"{_metric(setting)} by batch size on {setting.title}"
        yield Table("batch-size", title, ["Method", *map(str, sizes), "Average"], rows, OVER_SEEDS)


def loss_ablation(setting: Setting) -> Iterator[Table]:
    """The variants that differ from the full method in nothing but their terms."""
    own = [
        variant for variant in usual_variants(setting) if TERMS[1] in variant.first.config["method"]
    ]
    rest = Counter(variant.label(TERMS) for variant in own)
    variants = [variant for variant in own if variant.label(TERMS) == rest.most_common(1)[0][0]]
    rows = [
        [
            *("✓" if v.first.config["method"][term] else "" for term in TERMS),
            *_domain_cells(_largest(v), "adapted"),
        ]
        for v in variants
    ]
    if len({tuple(row[:3]) for row in rows}) == len(rows) > 1:
        header = [*map(str.capitalize, TERMS), *_domain_header(setting)]
        title = f"pSTarC's loss terms on {setting.title}"
        yield Table(
            "ablation",
            title,
            header,
            sorted(rows, key=lambda row: (all(row[:3]), [not c for c in row[:3]])),
            OVER_SEEDS,
            3,
        )


def complexity(setting: Setting) -> Table:
    rows = []
    for variant in usual_variants(setting):
        result = variant.first.result
        cost, speed = result["cost"], result["scored_images"] / result["seconds"]["adapt"]
        counts = (
            f"{cost[key] / 1e6:.{digits}f}M" for key, digits in (("parameters", 1), ("memory", 2))
        )
        passes = (f"{cost[f'{key}_passes']:.2g}" for key in ("forward", "backward"))
        rows.append([variant.label(["batch_size"]), *counts, *passes, f"{speed:.0f}"])
    header = ["Method", "Parameters", "Memory", "Forward passes", "Backward passes", "Images/s"]
    note = "Measured in one run. Memory is the values in banks and other state, less optimisers."
    return Table("complexity", f"Cost of a step on {setting.title}", header, rows, note)


def tables_of(setting: Setting) -> Iterator[Table]:
    if setting.is_stream:
        yield by_domain(setting, usual_variants(setting))
        yield from loss_ablation(setting)
        yield from by_batch_size(setting)
        yield complexity(setting)
    else:
        yield by_budget(setting)
        if "dece" in setting.first.result["adapted"]:
            yield by_budget(setting, "dece")
    yield from by_class(setting)


def image_counts(settings: Sequence[Setting]) -> Table:
    keys = ("source_images", "pool_images", "scored_images")
    rows = []
    for setting in settings:
        results = [run.result for variant in setting.variants for run in variant.runs]
        counts = (max(result.get(key, 0) for result in results) for key in keys)
        rows.append([setting.title, *(f"{count:,}" if count else NOTHING for count in counts)])
    note = "Strong-Weak and HTCN see the whole pool. The others see a budget of it, or a stream."
    return Table(
        "images", "Images in each benchmark", ["Benchmark", "Source", "Pool", "Scored"], rows, note
    )


def unfinished(runs: Sequence[Run]) -> Iterator[Table]:
    rows = [
        [run.folder.name, run.result["status"], run.result.get("error", "")[:200]]
        for run in runs
        if run.result["status"] != "completed"
    ]
    if rows:
        yield Table(
            "unfinished", "Runs that did not finish", ["Run", "Status", "Error"], rows, "", 3
        )


def unscored(runs: Sequence[Run]) -> Iterator[Table]:
    rows = [
        [run.folder.name, run.result["guard"]["reason"] or "", _rollbacks([run])]
        for run in runs
        if run.result["status"] == "completed" and not run.result["metric"]
    ]
    if rows:
        yield Table("unscored", "Runs without labels", ["Run", "Damage", ROLLED], rows, "", 2)


def sweep_summary(settings: Sequence[Setting], runs: Sequence[Run]) -> str:
    tables = [by_domain(s, s.variants) if s.is_stream else by_budget(s) for s in settings]
    return "\n\n".join(table.text() for table in [*tables, *unscored(runs), *unfinished(runs)])
