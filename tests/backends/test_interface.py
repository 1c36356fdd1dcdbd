"""detectron2's and mmsegmentation's own model objects, through the Python interface."""

import pytest
import torch
from detectron2.modeling import build_model

import tta
from tests.backends.models import backend_model
from tests.helpers import changed, random_images, weights
from tests.test_interface import SHORT
from tta.models.io.export import original_state_dict


def native(name):
    adapter = backend_model(name)
    if adapter.task == "segmentation":
        return adapter, adapter.network
    model = build_model(adapter.config)  # With detectron2's own frozen norm layers.
    model.load_state_dict(original_state_dict(adapter))
    return adapter, model


@pytest.mark.parametrize("name", ["fpn", "c4", "fcn"])
def test_a_model_adapts_and_keeps_its_layers(name):
    adapter, model = native(name)
    before, images = weights(model), random_images(2)
    adapted = tta.adapt(model, images, "test", options=SHORT, image_size=64, guard="watch")
    assert list(map(type, adapted.modules())) == list(map(type, model.modules()))
    assert changed(before, weights(adapted)) and not changed(before, weights(model))

    (found,) = tta.Online(model, "source", image_size=64, precision="fp32")(images[:1])
    expected = adapter.decode(adapter(images[:1]), (96, 64))
    torch.testing.assert_close(
        *((found, expected) if name == "fcn" else (found["scores"], expected.scores))
    )


def test_a_cascade_is_refused_by_name():
    config = backend_model("fpn").config.clone()
    config.merge_from_list(["MODEL.ROI_HEADS.NAME", "CascadeROIHeads"])
    config.MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG = True
    with pytest.raises(tta.InputError, match="CascadeROIHeads"):
        tta.adapt(build_model(config), random_images(1))
