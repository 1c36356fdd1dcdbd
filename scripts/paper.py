"""Run the presets for both papers' figures and tables, and build their report."""

import argparse
import sys
from pathlib import Path

from tta.cli.paper import commands, report_is_current, run_presets
from tta.cli.report import report

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="on the small sets, shortened")
    parser.add_argument("--out", type=Path, help="outputs/paper or outputs/paper-small by default")
    parser.add_argument("overrides", nargs="*", help="for every job, such as launcher=slurm")
    arguments = parser.parse_args()
    folder = arguments.out or Path("outputs/paper-small" if arguments.small else "outputs/paper")
    succeeded = run_presets(list(commands(arguments.small, arguments.overrides)), folder)
    if report_is_current(folder):
        print(f"Nothing has changed since {folder / 'report/index.html'} was built.")
    else:
        report(folder, folder / "report")
    sys.exit(0 if succeeded else 1)
