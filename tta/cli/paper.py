"""Running the presets behind both papers' figures and tables, and reporting on them."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tta.cli.sweep import jobs_of
from tta.config.instantiate import checked
from tta.config.jobs import job_name
from tta.config.schema import Settings
from tta.engine.benchmark import load_benchmark
from tta.runs.sweep_cache import finished
from tta.utils.errors import InputError

PAPER = (
    *("test_fig1", "test_fig3", "test_fig4", "test_fig5", "test_fig6", "test_fig7", "test_fig8"),
    *("test_fig9", "test_fig10", "test_fig11", "test_fig12", "test_fig13", "test_fig14"),
    *("test_table1", "test_table2", "pstarc_comparison", "pstarc_domainnet", "pstarc_officehome"),
    *("pstarc_continual", "pstarc_ablation", "pstarc_batch_size", "pstarc_complexity"),
    "pstarc_features",
)
# Each with what stands in for its real images.
SMALL = {
    "small_boxes": "dataset=streets_boxes",
    "small_source_data": "dataset=streets_boxes",
    "small_ablation": "dataset=streets_boxes",
    "small_masks": "dataset=streets_masks",
    "small_streams": "dataset=streets_masks",
    "small_pstarc_ablation": "dataset=streets_masks",
    "small_batch_size": "dataset=streets_masks",
}


def commands(small: bool, overrides: Sequence[str]) -> Iterator[list[str]]:
    for name in SMALL if small else PAPER:
        generated = [SMALL[name]] if small and not os.environ.get("TTA_DATA") else []
        yield [f"experiment={name}", *generated, *overrides]


def _missing(config: dict[str, Any]) -> str | None:
    try:
        load_benchmark(checked(Settings, config, ""), not config["checkpoint"], gradual=False)
    except InputError as error:
        return str(error)
    return None


def report_is_current(folder: Path) -> bool:
    page = folder / "report/index.html"
    results = folder.glob("*/result.json")
    return page.exists() and all(p.stat().st_mtime < page.stat().st_mtime for p in results)


def run_presets(presets: Sequence[list[str]], folder: Path) -> bool:
    """List the jobs, then run those whose data is there. False if any failed, or none could run."""
    jobs = [jobs_of(preset) for preset in presets]
    for preset, own in zip(presets, jobs, strict=True):
        datasets = dict.fromkeys(config["dataset"]["name"] for config in own)
        print(f"{preset[0]:36} {len(own):4} jobs on {', '.join(datasets)}")
    print(f"{len({job_name(config) for own in jobs for config in own})} distinct jobs.", flush=True)
    first = {config["dataset"]["name"]: config for own in jobs for config in own}
    missing = {name: why for name, config in first.items() if (why := _missing(config))}
    for name, why in missing.items():
        print(f"\n{name} is left out. {why}", flush=True)
    statuses = []
    for preset, own in zip(presets, jobs, strict=True):
        names = dict.fromkeys(config["dataset"]["name"] for config in own)
        present = [name for name in names if name not in missing]
        runnable = [config for config in own if config["dataset"]["name"] in present]
        if runnable and all(finished(config, folder / job_name(config)) for config in runnable):
            statuses.append(0)
        elif runnable:
            options = [o for o in preset if not o.startswith("dataset=")]
            options += [f"dataset={','.join(present)}", f"hydra.sweep.dir={folder}"]
            statuses.append(subprocess.call([sys.executable, "-m", "tta", *options]))
    return bool(statuses) and not any(statuses)
