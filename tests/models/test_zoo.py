"""Every family of timm and transformers. TTA_ZOO=all runs them all, and otherwise a sample runs."""

import json
import os

import pytest
import torch
import transformers
from PIL import Image
from torch.nn import functional as F

import tta
from tests import zoo
from tests.helpers import changed, random_images, weights
from tta.data.images import resize
from tta.data.transforms import rescale
from tta.methods.online import Learner
from tta.models.adapters import transformers_models
from tta.models.load import wrap
from tta.models.runtime.placement import place

EVERY = [*zoo.FAMILIES, *zoo.TRANSFORMERS]
SAMPLE = [  # Those with an unusual head, norm layer, cache or processor.
    *("convnext", "deit", "efficientvit_msra", "mambaout", "nfnet", "vision_transformer"),
    *("DeiTForImageClassificationWithTeacher", "LevitForImageClassification"),
    *("MobileViTForSemanticSegmentation", "TimmWrapperForImageClassification"),
    *("Tipsv2DptForSemanticSegmentation", "ImageGPTForImageClassification"),
    "Siglip2ForImageClassification",
]
REFUSED = {
    "ImageGPTForImageClassification": "colour clusters",
    "ShieldGemma2ForImageClassification": "text prompt",
}
WITHOUT_NORMS = {"nfnet", "vgg"}
IMAGES = [resize(image, (96, 72)) for image in random_images(2, 9, 12)]
PICTURE = Image.fromarray(IMAGES[0].permute(1, 2, 0).numpy())


class Everything(Learner):
    def trained(self):
        return list(self.model.parameters())

    def losses(self, images):
        rows = self.model(images)
        return rows, {"first_class": -rows.log_outcomes()[:, 0, 0].mean()}


def assert_alike(ours, theirs):
    """Relative to the outputs' size, which is anything in an untrained network."""
    assert ours.shape == theirs.shape
    assert (ours - theirs).abs().max() <= 1e-3 * theirs.abs().max()


@torch.no_grad()
def check_outputs(model, adapter, preprocess):
    """The network gets the library's own input, and the adapter gives the library's own output."""
    if isinstance(preprocess, transformers.Siglip2ImageProcessor):  # Its input is patches.
        logits = adapter([adapter.resolution(None, None).apply(IMAGES[0])]).logits
        return assert_alike(logits, model(**preprocess(PICTURE, return_tensors="pt")).logits)
    inputs = []
    with adapter.network.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
        (rows,) = adapter.predict([adapter.resolution(None, None).apply(IMAGES[0])])
    is_dense = adapter.task == "segmentation"
    expected = preprocess(PICTURE, do_center_crop=False) if is_dense else preprocess(PICTURE)
    expected = expected if torch.is_tensor(expected) else expected["pixel_values"][0]
    assert (inputs[0][0] - expected).abs().max() * adapter.std.abs().min() < 2.01  # Grey levels.
    logits = model(inputs[0].contiguous())
    logits = logits if torch.is_tensor(logits) else logits[0]
    if is_dense:
        mask = F.interpolate(logits, PICTURE.size[::-1], mode="bilinear")[0].argmax(0)
        assert (adapter.decode(rows, PICTURE.size) == mask).float().mean() > 0.98
    else:
        assert_alike(rows.logits, logits)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EVERY if os.environ.get("TTA_ZOO") == "all" else SAMPLE)
def test_a_model_gives_its_library_s_outputs_and_learns_or_is_refused(name):
    torch.manual_seed(0)
    if name.startswith("Dinat"):
        pytest.importorskip("natten")
    is_timm = name in zoo.FAMILIES
    model, preprocess = zoo.timm_model(name) if is_timm else zoo.transformers_model(name)
    given = None if is_timm else preprocess
    if name in REFUSED:
        with pytest.raises(tta.InputError, match=REFUSED[name]):
            tta.Online(model, preprocess=given)
        return
    adapter = place(wrap(model, given, None), torch.device("cpu"), torch.float32)
    check_outputs(model, adapter, preprocess)
    with torch.no_grad():  # Methods also show it views of other sizes.
        assert len(adapter([rescale(adapter.resolution(None, None).apply(IMAGES[0]), 1.13)]))
    if not is_timm:  # As a checkpoint rebuilds it.
        again = transformers_models.from_config(
            json.loads(json.dumps(adapter.network_config())), adapter.task
        )
        assert (
            type(again.network) is type(model)
            and again.preprocessing.digest == adapter.preprocessing.digest
        )

    before, arguments = weights(model), {"preprocess": given, "guard": "off", "precision": "fp32"}
    stream = tta.Online(model, Everything, options={"lr": 1e-5, "optimizer": "adam"}, **arguments)
    for image in IMAGES:  # Only a second step meets what the first has cached.
        stream([image])
    adapted = stream.model()
    assert type(adapted) is type(model) and not stream.report.warnings
    assert changed(before, weights(adapted)) and not changed(before, weights(model))

    if name in WITHOUT_NORMS:
        with pytest.raises(tta.InputError, match="norm layers, and this model has none"):
            tta.Online(model, "tent", **arguments)
    else:
        stream = tta.Online(model, "tent", **arguments)
        stream(IMAGES)
        assert not stream.report.warnings
