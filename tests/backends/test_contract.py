"""The contract of every adapter and method, with the real detectron2 and mmsegmentation."""

import pytest

from tests.backends.models import DETECTORS, SEGMENTERS, backend_model
from tests.helpers import (
    ARCHITECTURES,
    BACKENDS,
    METHODS,
    build_method,
    changed,
    method_class,
    random_images,
    weights,
)
from tests.methods.test_contract import EAGER, fit
from tests.models.test_adapters import (  # noqa: F401 (they run here with this file's models)
    test_an_image_without_objects_or_labelled_pixels_has_a_finite_loss,
    test_bf16_leaves_scores_and_boxes_in_fp32,
    test_class_weights_turn_features_into_logits_in_paired_rows_too,
    test_pairing_follows_the_order_of_the_given_rows,
    test_rows_do_not_depend_on_the_batch,
)
from tests.test_experiment import test_every_architecture_builds as check_architecture
from tta.models.norms import batch_norms
from tta.tasks import task_named


@pytest.fixture(params=[name for name in DETECTORS | SEGMENTERS if name != "binary"])
def model(request):
    return backend_model(request.param)


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name.startswith(BACKENDS)])
def test_the_presets_build(name):
    check_architecture(name)


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        (name, architecture)
        for name in METHODS
        for architecture, task in (("fpn", "detection"), ("fcn", "segmentation"))
        if task_named(task) not in method_class(name).refuses
    ]
    + [(name, other) for name in ("test", "pstarc", "finetune") for other in ("c4", "cascade")]
    + [("htcn", "c4"), ("ttt", "drn"), ("pstarc", "binary"), ("test", "binary")],
)
def test_every_method_runs(name, architecture):
    model = backend_model(architecture)
    before, method = weights(model), build_method(name, model, *EAGER.get(name, []))
    fit(method, random_images(8 if name == "auto" else 3))
    assert not any("Skipped" in warning for warning in method.warnings)
    if method.choice:
        assert method.choice.candidates
    else:
        assert bool(changed(before, weights(model))) == (name not in ("source", "lame"))


@pytest.mark.parametrize("name", ["fpn", "mask_rcnn", "fcn"])
def test_frozen_and_synchronised_layers_adapt_without_a_process_group(name):
    model = backend_model(name)
    kinds = {
        type(layer).__name__ for layer in model.modules() if "BatchNorm" in type(layer).__name__
    }
    assert kinds == {"BatchNorm2d"}
    before, method = weights(model), build_method("tent", model, "method.lr=0.01")
    method.step(random_images(2))
    assert f"{next(iter(batch_norms(model)))}.weight" in changed(before, weights(model))
