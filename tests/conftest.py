import itertools
import os
from pathlib import Path

import pytest

from tests.helpers import QUICK, TINY, compose, one_epoch
from tta import experiment
from tta.data.streets import generate


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keep caches out of the user's folders, and W&B off the network."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("TTA_CACHE", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TTA_DATA"):
        pytest.skip("needs real images: set TTA_DATA to a folder with camvid/ and dawn/")
    return Path(os.environ["TTA_DATA"]).resolve()


@pytest.fixture
def streets_root(tmp_path):
    generate(tmp_path / "streets", pool_size=6, scored_size=3)
    return tmp_path / "streets"


@pytest.fixture
def run(tmp_path):
    """Run a tiny experiment in this process, giving its result and its folder."""
    folders = (tmp_path / f"run{number}" for number in itertools.count())

    def run(*overrides, architecture="faster_rcnn", quick=QUICK):
        config, folder = compose(*TINY[architecture], *quick, *overrides), next(folders)
        config["method"] = one_epoch(config["method"])
        return experiment.run(config, folder), folder

    return run
