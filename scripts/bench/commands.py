"""Whole commands, on generated streets. A first run trains the source models, and is not timed."""

import shutil
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

from bench.timing import Groups, Work

METHODS, SEEDS = ("source", "norm", "tent"), ("0", "1", "2", "3")
SWEEP = ["-m", f"method={','.join(METHODS)}", f"seed={','.join(SEEDS)}"]
SCRIPTS = Path(__file__).parents[1]


def call(folder: Path, *arguments: str, check: bool = True, script: str = "../run.py") -> None:
    folder.mkdir(exist_ok=True)
    command = [sys.executable, str(SCRIPTS / script), *arguments]
    subprocess.run(command, cwd=folder, capture_output=True, check=check)


def commands(folder: Path, *lines: list[str], check: bool = True) -> Work:
    shutil.rmtree(folder, ignore_errors=True)
    return Work(lambda: [call(folder, *line, check=check) for line in lines], warm_up=False)


def runs(folder: Path, dataset: list[str], *lines: list[str]) -> Work:
    if not (trained := folder.with_name(f"trained {dataset}")).exists():
        call(trained, *dataset, "method=source", "logger=none")
    return commands(folder, *([*line, *dataset] for line in lines))


def report(folder: Path) -> Work:
    if not (folder / "outputs").exists():
        call(folder, *SWEEP, "budget=64")
    return Work(partial(call, folder, "outputs", script="report.py"), warm_up=False)


def groups(scratch: Path, large: bool) -> Groups:
    folder = scratch / "commands"
    lines = ["--help"], ["method=tentt"], ["budget=-1"], ["method.student.lr=-1"]
    yield "start-up", {line[0]: partial(commands, folder, line, check=False) for line in lines}
    for budget in ("budget=64", "budget=512") if large else ("budget=64",):
        for dataset in (["dataset=streets_boxes", budget], ["dataset=streets_masks", budget]):
            names = "source", "norm", "test", "guided"
            cases = {name: partial(runs, folder, dataset, [f"method={name}"]) for name in names}
            yield f"one command, {' '.join(dataset)}", cases
        apart = [[f"method={method}", f"seed={seed}"] for method, seed in product(METHODS, SEEDS)]
        cases = {"12 commands": partial(runs, folder, [budget], *apart)}
        cases["one sweep"] = partial(runs, folder, [budget], SWEEP)
        yield f"sweep, {budget}", cases | {"its report": partial(report, folder)}
