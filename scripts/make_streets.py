"""Write generated streets into a folder, in the layouts of Cityscapes and Foggy Cityscapes."""

import argparse
import sys
from pathlib import Path

from tta.data.generated.streets import generate
from tta.utils.errors import InputError

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder, to be used as data_root")
    try:
        generate(parser.parse_args().folder)
    except InputError as error:
        sys.exit(f"Error: {error}")
