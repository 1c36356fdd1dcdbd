import csv
import json
import shutil
from itertools import groupby

import numpy as np
import pytest
from safetensors.torch import load_file

from tests.helpers import changed
from tests.methods.test_contract import EAGER, ONLINE
from tta.protocols.orders import correlated
from tta.utils.errors import InputError

BOTH = "dataset.target=[cartoon,sketch]"


@pytest.fixture
def stream(run):
    """Runs on the tiny PACS, giving the result and the lines of predictions.csv."""

    def stream(*overrides):
        result, folder = run("protocol=online", *overrides, architecture="resnet")
        with (folder / "predictions.csv").open(newline="") as file:
            return result | {"folder": folder}, list(csv.DictReader(file))

    return stream


def runs_of(values):
    return [key for key, _ in groupby(values)]


@pytest.mark.parametrize("method", ["pstarc", "pstarc method.form=released", "tent", "norm"])
def test_nine_images_at_batch_size_eight_give_nine_real_predictions(stream, method):
    result, lines = stream(*f"method={method}".split(), "batch_size=8")
    assert len({line["image"] for line in lines}) == len(lines) == result["scored_images"] == 9
    assert all(1 / 7 <= float(line["confidence"]) <= 1 for line in lines)
    hits = sum(line["prediction"] == line["image"].split("/")[1] for line in lines)
    assert result["adapted"]["accuracy"] == pytest.approx(100 * hits / 9)
    assert [point["images"] for point in result["timeline"]] == [8, 9]


@pytest.mark.parametrize("method", ONLINE)
def test_a_domain_after_a_reset_equals_that_domain_alone(stream, method):
    options = f"method={method}", *EAGER.get(method, [])
    both, lines = stream(*options, BOTH)
    alone, expected = stream(*options)
    assert lines[9:] == expected
    assert not changed(*(load_file(r["folder"] / "adapted.safetensors") for r in (both, alone)))


def test_a_continual_stream_carries_its_state_on(stream):
    online, reset = stream("method=pstarc", BOTH)
    continual, carried = stream("method=pstarc", BOTH, "protocol=continual")
    assert carried[:9] == reset[:9] and carried[9:] != reset[9:]
    assert [r["stream"]["reset"] for r in (online, continual)] == ["domain", "never"]
    domains = continual["adapted"]["per_domain"]
    assert list(domains) == continual["domains"] == ["cartoon", "sketch"]
    assert continual["adapted"]["accuracy"] == np.mean([d["accuracy"] for d in domains.values()])


def test_the_result_states_its_protocol(stream):
    result, _ = stream("method=pstarc", "method.form=released", "protocol.length=5")
    expected = {
        **{"protocol": "online", "budget": None, "batch_size": 4, "scored_images": 5},
        **{"metric": "accuracy", "scoring": "after_update", "form": "released"},
    }
    assert {key: result[key] for key in expected} == expected
    assert result["stream"] == {
        **{"reset": "domain", "order": "shuffled", "dirichlet": None, "length": 5, "passes": 1}
    }


def test_episodic_tent_scored_before_its_update_is_plain_normalisation(stream):
    tent = "method=tent", "protocol.reset=batch", "method.lr=0.3"
    before, lines = stream(*tent)
    after, other = stream(*tent, "method.scoring=after_update")
    assert lines == stream("method=norm")[1] != other
    assert (before["scoring"], after["scoring"]) == ("before_update", "after_update")


def test_order_comes_from_the_seed_and_moves_no_fixed_score(stream):
    options = "method=source", "dataset.stream=all"
    runs = [stream(*options, other) for other in ("seed=0", "seed=1", "protocol.order=correlated")]
    first, second, by_class = ([line["image"] for line in lines] for _, lines in runs)
    assert sorted(first) == sorted(second) == sorted(by_class) and len(first) == 15
    assert first not in (second, sorted(first))
    assert runs_of(name.split("/")[1] for name in by_class) == runs[0][0]["classes"]
    assert runs[0][0]["adapted"] == runs[1][0]["adapted"] == runs[2][0]["source"]
    assert json.loads((runs[0][0]["folder"] / "split.json").read_text())["scored"] == first


def test_dev_streams_none_of_the_test_images(stream):
    dev, test = (
        {x["image"] for x in stream("method=source", f"split={s}")[1]} for s in ("dev", "test")
    )
    assert (len(dev), len(test), dev & test) == (6, 9, set())


def test_mixed_and_gradual_streams(stream):
    _, lines = stream("method=norm", BOTH, "protocol.order=mixed")
    assert len(lines) == 18 and len(runs_of(line["domain"] for line in lines)) > 2
    _, lines = stream("method=norm", "corruption=contrast", "severity=2", "protocol.order=gradual")
    domains = runs_of(line["domain"] for line in lines)
    assert domains == ["contrast-1", "contrast-2", "contrast-1-falling"]


def test_a_smaller_dirichlet_parameter_gives_longer_runs():
    classes = np.arange(1000) % 10
    orders = [correlated(classes, delta, np.random.default_rng(0)) for delta in (0.01, 100)]
    assert all(sorted(order) == list(range(1000)) for order in orders)
    few, many = (len(runs_of(classes[order])) for order in orders)
    assert few < 25 and many > 80


def test_labels_reach_no_stream_method(stream, pacs_root, tmp_path):
    """The same files have the same order, whichever class's folder they are in."""
    source = stream("method=source")[0]["source_model"]
    results = []
    for label in ("dog", "horse"):
        shutil.copytree(pacs_root / "pacs/sketch/dog", tmp_path / label / "pacs/sketch" / label)
        options = f"data_root={tmp_path / label}", f"checkpoint={source}", "dataset.stream=all"
        results.append(stream("method=pstarc", *options)[0]["folder"] / "adapted.safetensors")
    assert changed(load_file(source), load_file(results[0]))
    assert not changed(*map(load_file, results))


@pytest.mark.parametrize("architecture", ["faster_rcnn", "drn"])
def test_dense_tasks_stream(run, architecture):
    options = "protocol=continual", "protocol.order=correlated", "corruption=[fog,pixelate]"
    result, folder = run("method=pstarc", "batch_size=2", *options, architecture=architecture)
    assert [point["images"] for point in result["timeline"]] == [2, 3, 5, 6]
    assert result["domains"] == ["fog-5", "pixelate-5"]
    assert len(list(folder.glob("predictions/**/*.png"))) == (6 if architecture == "drn" else 0)
    frozen, _ = run("method=source", options[2], architecture=architecture)
    assert result["source"][result["metric"]] == pytest.approx(
        frozen["source"][result["metric"]], abs=0.1
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("method=test protocol=online", "Use protocol=budget"),
        ("method=pstarc budget=2", "protocol.length=2"),
        ("method=t3a", "cannot do detection: its prototypes"),
        ("method=pstarc protocol.order=gradual", "needs a corruption"),
        ("method=pstarc protocol.dirichlet=0.1", "needs protocol.order=correlated"),
        ("corruption=fogg", "Did you mean fog"),
        ("severity=3", "needs a corruption"),
        ("corruption=fog severity=6", "severity=6 is not valid"),
    ],
)
def test_what_cannot_work_is_refused_before_training(run, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        run(*overrides.split(), f"cache_dir={tmp_path}")
    assert not (tmp_path / "models").exists()
