"""Every method in conf/method runs on every tiny architecture."""

import pytest
import torch
from torch import nn

from tests.helpers import (
    METHODS,
    REPOSITORY,
    TINY,
    build_method,
    changed,
    compose,
    label_for,
    method_class,
    pixel_model,
    random_images,
    tiny_model,
    weights,
)
from tta.methods.online import OnlineMethod
from tta.models.norms import norm_parameters
from tta.models.stages import read_stage
from tta.tasks import task_named
from tta.utils.errors import InputError

ONLINE = [name for name in METHODS if issubclass(method_class(name), OnlineMethod)]
NORM_LAYERS_ONLY = {"tent", "eta", "eata", "sar", "deyo", "roid", "rotta"}
HEAD_FROZEN = {"pstarc", "pstarc_paper", "shot"}
# An untrained model is sure of nothing, and a slow teacher would hardly move in three steps.
EAGER = {
    "test": ["method.relighting.ramp=null", "method.judged=false"],
    "guided": ["method.relighting.ramp=null", "method.judged=false"],
    "eta": ["method.margin=1", "method.redundancy=1"],
    "eata": ["method.margin=1", "method.redundancy=1"],
    "sar": ["method.margin=1", "method.reset_below=0", "method.frozen_layers=null"],
    "deyo": ["method.margin=1", "method.min_drop=0", "method.frozen_layers=null"],
    "cotta": ["method.momentum=0.5", "method.confidence=1", "method.views=2"],
    "rotta": ["method.momentum=0.5", "method.memory_size=2"],
    "csfda": ["method.momentum=0.5"],
    "adacontrast": ["method.bank_size=64", "method.warmup_rows=1"],
}


def pairings(methods):
    models = {name: tiny_model(name) for name in TINY}

    def fits(method, model):
        has_capabilities = all(isinstance(model, capability) for capability in method.requires)
        return has_capabilities and task_named(model.task) not in method.refuses

    return [(m, a) for m in methods for a in TINY if fits(method_class(m), models[a])]


def resources_of(method, images):
    labels = [label_for(method.model, image) for image in images]
    resources = {
        "source_data": images,
        "source_labels": labels.__getitem__,
        "target_labels": labels,
    }
    return {
        key: value
        for key, value in resources.items()
        if key.replace("source_labels", "source_data") in method.uses
    }


def fit(method, images):
    return list(method.fit(images, **resources_of(method, images)))


def names(model, parameters):
    wanted = set(map(id, parameters))
    return {name for name, p in model.named_parameters(remove_duplicate=False) if id(p) in wanted}


def trunk_of(model):
    """The weights that the backbone's last stage depends on."""
    model.requires_grad_(True).zero_grad()
    read_stage(model, random_images(1), 2)[0].sum().backward()
    return {name for name, p in model.named_parameters() if p.grad is not None}


def allowed_to_move(name, method):
    model = method.model
    if name in ("source", "norm", "lame"):
        return set()
    if name == "t3a":
        return names(model, model.class_layer().parameters())
    if name == "ttt":
        return names(model, model.attached.parameters()) | trunk_of(model)
    if name in NORM_LAYERS_ONLY:
        return names(model, norm_parameters(model))
    encoder = list(model.encoder().parameters())
    early = encoder[: round(getattr(method, "frozen", 0) * len(encoder))]
    return names(model, encoder if name in HEAD_FROZEN else model.parameters()) - names(
        model, early
    )


@pytest.mark.parametrize(("name", "architecture"), pairings([m for m in METHODS if m != "auto"]))
def test_only_the_declared_weights_move(name, architecture):
    """Five images of two sizes at batch size two end in a batch of one.

    `auto` moves nothing unless that is better, so it has a test of its own.
    """
    model = tiny_model(architecture)
    method = build_method(name, model, *EAGER.get(name, []))
    before = weights(model)
    epochs = fit(method, [*random_images(4), *random_images(1, 96, 64)])
    assert bool(method.warnings) == (name in ("lame", "htcn"))
    assert all(torch.tensor(list(epoch.values())).isfinite().all() for epoch in epochs)

    moved, allowed = changed(before, weights(method.model)), allowed_to_move(name, method)
    everything = names(model, model.parameters())
    encoder = names(model, model.encoder().parameters())
    assert moved & everything <= allowed
    assert bool(moved & encoder & allowed) == bool(allowed & encoder)
    assert bool(moved & allowed - encoder) == bool(allowed - encoder)
    assert all("running_" in key or "num_batches" in key for key in moved - everything)
    assert bool(moved) == (name not in ("source", "lame"))


@pytest.mark.parametrize(("name", "architecture"), pairings(ONLINE))
def test_a_step_predicts_every_image_and_keeps_no_graph(name, architecture):
    method = build_method(name, tiny_model(architecture), *EAGER.get(name, []))
    method.start(**resources_of(method, random_images(2)))
    for batch in (random_images(2), random_images(1)):
        rows = method.step(batch)
        assert rows.image.unique().tolist() == list(range(len(batch)))
        assert rows.logits.isfinite().all() and not rows.logits.requires_grad
        method.model.decode(rows.split()[0], (96, 64))
    assert not method.warnings


@pytest.mark.parametrize("count", [1, 1000])
@pytest.mark.parametrize(
    ("name", "architecture"), [p for p in pairings(METHODS) if p[1] not in ("detr", "two_stage")]
)
def test_one_class_and_a_thousand(name, architecture, count):
    """One architecture for each task and kind of scores. A mask holds 255 classes at most."""
    count = min(count, 255) if architecture == "drn" else count
    model = tiny_model(architecture, [f"thing {number}" for number in range(count)])
    if count == 1 and method_class(name).compares_classes:
        with pytest.raises(InputError, match="this model has one"):
            build_method(name, model)
        return
    if count == 1 and model.task == "detection":  # Confident, so that some rows show an object.
        model.class_layer().bias.data[model.first_label] = 2
    small_bank = ["method.bank_per_class=1"] if "pstarc" in name else []
    method = build_method(name, model, *EAGER.get(name, []), *small_bank)
    images = random_images(8 if name == "auto" and architecture == "resnet" else 2)
    fit(method, images)
    if name in ONLINE:
        method.start(**resources_of(method, images))
        assert method.step(images).probs().shape[1] == count
    assert method.model(images).logits.isfinite().all()
    assert not any("not finite" in warning for warning in method.warnings)


@pytest.mark.parametrize("name", ["eta", "eata", "sar", "deyo"])
def test_no_sure_row_means_no_update(name):
    method = build_method(name, tiny_model("resnet"), "method.margin=0")
    before = weights(method.model)
    method.start(**resources_of(method, random_images(2)))
    assert len(method.step(random_images(4))) == 4
    assert not changed(before, weights(method.model)) and not method.warnings


@pytest.mark.parametrize("name", ["pstarc", "shot", "aad", "adacontrast", "csfda", "roid", "lame"])
def test_a_batch_of_equal_images_stays_finite(name):
    method = build_method(name, tiny_model("resnet"))
    method.start()
    for _ in range(2):
        assert method.step(random_images(1) * 3).logits.isfinite().all()
    assert not method.warnings


def test_the_manual_says_which_method_runs_on_which_task():
    text = (REPOSITORY / "docs/methods.md").read_text("utf-8")
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| `")]
    table = {cells[0].strip(" `"): [cell.strip() for cell in cells[2:]] for cells in lines}
    expected = {}
    for name in METHODS:
        kind, default = method_class(name), compose(f"method={name}")["protocol"]["name"]
        protocols = ["budget", "online"] if name in ONLINE else ["budget"]
        tasks = ("classification", "detection", "segmentation")
        expected[name] = [
            ", ".join(f"**{p}**" if p == default else p for p in protocols),
            *("no" if task_named(task) in kind.refuses else "yes" for task in tasks),
        ]
    assert table == expected


@pytest.mark.parametrize("name", ["norm", "tent"])
def test_a_model_with_nothing_to_adapt_is_refused(name):
    with pytest.raises(InputError, match="this model has none"):
        build_method(name, pixel_model(nn.Conv2d(3, 3, 1)))


@pytest.mark.parametrize(
    "name", [m for m, a in pairings(METHODS) if a == "faster_rcnn" and m not in ("lame", "htcn")]
)
def test_a_detector_that_proposes_nothing_stays_finite(name):
    model = tiny_model("faster_rcnn")
    model.network.rpn.score_thresh = 2
    assert len(model(random_images(2))) == 0
    method = build_method(name, model, *EAGER.get(name, []))
    fit(method, random_images(8 if name == "auto" else 2))
    if name in ONLINE:
        method.start(**resources_of(method, random_images(2)))
        assert len(method.step(random_images(2))) == 0
    assert all("No shift showed" in warning for warning in method.warnings)
    assert all(value.isfinite().all() for value in model.state_dict().values())
    assert len(model.decode(model(random_images(1)), (96, 64))) == 0
