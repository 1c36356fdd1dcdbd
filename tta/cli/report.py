"""The command line of `tta-report`."""

import argparse
import sys
from pathlib import Path

from tta.cli.process import collect_garbage_rarely
from tta.utils.errors import InputError


def report(folder: Path, out: Path) -> None:
    from tta.report.build import build_report  # Slow to import, and --help does not need it.

    try:
        print(build_report(folder, out))
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Build tables and figures from run folders.")
    parser.add_argument("folder", type=Path, help="a sweep, or any folder with runs below it")
    parser.add_argument("--out", type=Path, help="where to write; FOLDER/report by default")
    arguments = parser.parse_args()
    collect_garbage_rarely()
    report(arguments.folder, arguments.out or arguments.folder / "report")
