import itertools
import os
from pathlib import Path

import pytest
import torch

from tests.helpers import QUICK, TINY, class_tree, compose, guide_options, one_epoch
from tta.cli.process import collect_garbage_rarely, keep_freed_memory
from tta.data.benchmarks.domains import PACS
from tta.data.generated.streets import generate
from tta.runs import experiment


def pytest_configure():
    """The command line's two settings for speed."""
    collect_garbage_rarely()
    keep_freed_memory()


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keep caches out of the user's folders, and W&B off the network."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("TTA_CACHE", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("OMP_NUM_THREADS", "1")  # The tests themselves run side by side.
        torch.set_num_threads(1)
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


@pytest.fixture(scope="session")
def pacs_root(tmp_path_factory):
    """Noise in PACS's layout: each domain has a pool of six, and nine scored images."""
    root = tmp_path_factory.mktemp("data")
    class_tree(root / "pacs", ["photo", "art_painting", "cartoon", "sketch"], PACS.split(), 15)
    return root


@pytest.fixture
def run(tmp_path, pacs_root):
    """Run a tiny experiment in this process, giving its result and its folder."""
    folders = (tmp_path / f"run{number}" for number in itertools.count())

    def run(*overrides, architecture="faster_rcnn", quick=QUICK):
        if architecture == "resnet" and quick is QUICK:
            quick = [option for option in QUICK if "scored_size" not in option]
            quick += [f"data_root={pacs_root}", "dataset.target=sketch", "batch_size=4"]
        overrides = [*overrides, *guide_options(*overrides)]
        config, folder = compose(*TINY[architecture], *quick, *overrides), next(folders)
        config["method"] = one_epoch(config["method"])
        return experiment.run(config, folder), folder

    return run
