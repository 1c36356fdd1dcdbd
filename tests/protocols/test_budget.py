import json
from collections import Counter

import pytest
from safetensors.torch import load_file

from tests.helpers import METHODS, changed
from tta.protocols.budget import collapse_warnings


@pytest.mark.parametrize("method", [name for name in METHODS if name != "source"])
def test_only_the_oracle_depends_on_target_labels(run, streets_root, method):
    checkpoint = run("method=source")[0]["source_model"]
    settings = ["dataset=city2foggy", f"data_root={streets_root}", "image_size=64", "logger=none"]

    def adapt():
        result, folder = run(f"method={method}", f"checkpoint={checkpoint}", quick=settings)
        return result, load_file(folder / "adapted.safetensors")

    result, before = adapt()
    labels = sorted(streets_root.glob("gtFine/*/*/*instanceIds.png"))
    contents = [path.read_bytes() for path in labels]
    for path, content in zip(labels, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)
    assert bool(changed(before, adapt()[1])) == (method == "finetune")
    assert result["uses"] == (["target_labels"] if method == "finetune" else [])


def test_collapse_is_reported_beside_the_source_score(run):
    """F8"""
    student = "method.student={entropy_weight:100,lr:0.3,unshifted_lr:1}"
    source = ["architecture.training.epochs=60", "dataset.fog=0"]
    _, folder = run("method=test", student, "batch_size=1", *source, architecture="drn")
    result = json.loads((folder / "result.json").read_text())
    assert result["adapted"]["miou"] < result["source"]["miou"]
    assert "collapsed" in result["warnings"][0]


def test_only_a_change_counts_as_collapse():
    assert not collapse_warnings(Counter({0: 99, 1: 1}), Counter({0: 99, 1: 1}))
    assert not collapse_warnings(Counter({0: 50}), Counter({0: 60}))
    assert "finds nothing" in collapse_warnings(Counter({0: 50}), Counter())[0]
