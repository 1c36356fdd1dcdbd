"""The contract that every adapter keeps, and agreement with each library's own inference."""

import pytest
import torch
import transformers
from torchvision.ops import box_area

from tests.helpers import CLASSES, TINY, changed, label_for, random_images, tiny_model, weights
from tta.data.samples import IGNORE, Boxes, Category
from tta.models.load import wrap
from tta.models.rows import Rows
from tta.models.runtime.placement import place


@pytest.fixture(params=TINY)
def model(request):
    return tiny_model(request.param)


@torch.no_grad()
def test_rows_do_not_depend_on_the_batch(model):
    images = [*random_images(2), *random_images(1, 72, 56), *random_images(1)]
    before = weights(model)
    together, alone = model(images), Rows.join([model([image]) for image in images])
    assert torch.equal(together.image, alone.image)
    assert together.probs().shape == (len(together), len(CLASSES))
    torch.testing.assert_close(together.logits, alone.logits, atol=1e-3, rtol=1e-3)
    assert not changed(before, weights(model))


@torch.no_grad()
def test_pairing_follows_the_order_of_the_given_rows(model):
    images = random_images(2)
    shuffled = Rows.join([part[torch.randperm(len(part))] for part in model(images).split()])
    paired = model(images, like=shuffled)
    torch.testing.assert_close(paired.logits, shuffled.logits, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(paired.boxes, shuffled.boxes, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_class_weights_turn_features_into_logits_in_paired_rows_too(model):
    if model.family == "retinanet":
        pytest.skip("each anchor shape has weights of its own, and the head gives their mean")
    images = random_images(2)
    rows = model(images)
    for some in (rows, model(images, like=rows[rows.sample(3)])):
        logits = torch.nn.functional.linear(some.features, *model.head().weights())
        torch.testing.assert_close(logits, some.classes().logits, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_mirrored_cells_pair_with_the_flipped_map():
    model, images = tiny_model("drn"), random_images(1)
    rows = model(images)
    expected = rows.logits.view(8, 12, -1).flip(1).flatten(0, 1)
    torch.testing.assert_close(model(images, like=rows.mirror()).logits, expected)


def test_an_image_without_objects_or_labelled_pixels_has_a_finite_loss(model):
    images = random_images(2)
    empty = Boxes.labelled([], (96, 64))
    if model.task == "segmentation":
        empty = torch.full((64, 96), IGNORE, dtype=torch.uint8)
    if model.task == "classification":
        empty = Category(0)
    assert model.loss(images, [empty, empty]).isfinite()
    assert model.loss(images, [empty, label_for(model, images[1])]) > 0


@torch.no_grad()
def test_bf16_leaves_scores_and_boxes_in_fp32(model):
    images = random_images(1)
    exact = model.encode(images)[0]
    rows = place(model, torch.device("cpu"), torch.bfloat16)(images)
    assert rows.logits.dtype == rows.regions.dtype == torch.float32
    assert 0 < (model.encode(images)[0] - exact).norm() < 0.1 * exact.norm()
    assert not torch.is_autocast_enabled("cpu")


@torch.no_grad()
def test_faster_rcnn_equals_torchvision():
    model, images = tiny_model("faster_rcnn"), random_images(1, 70, 100)
    model.network.transform.min_size, model.network.transform.max_size = (70,), 100
    expected = model.network([images[0] / 255])[0]
    found = model.decode(model(images), (100, 70))
    assert len(found) > 10
    assert torch.equal(found.labels + 1, expected["labels"])
    torch.testing.assert_close(found.pixels((100, 70)), expected["boxes"], atol=0.01, rtol=0)


@torch.no_grad()
def test_retinanet_equals_torchvision():
    network, images = tiny_model("retinanet").network, random_images(1, 70, 100)
    network.transform.min_size, network.transform.max_size = (70,), 100
    model = wrap(network, None, None)
    network.score_thresh = model.min_score = 0.022
    expected = network([images[0] / 255])[0]
    has_area = box_area(expected["boxes"]) > 0  # torchvision keeps boxes outside of the image.
    found = model.decode(next(model.predict(images)), (100, 70))
    assert len(found) > 10 and torch.equal(found.labels, expected["labels"][has_area])
    boxes = found.pixels((100, 70))
    torch.testing.assert_close(boxes, expected["boxes"][has_area], atol=0.01, rtol=0)


@pytest.mark.parametrize("name", ["detr", "deformable_detr"])
@torch.no_grad()
def test_detr_equals_transformers(name):
    model, images = tiny_model(name), random_images(1)
    kind = (
        transformers.DeformableDetrImageProcessor
        if model.deformable
        else transformers.DetrImageProcessor
    )
    processor = kind(do_resize=False)
    output = model.network(**processor(images, return_tensors="pt"))
    expected = processor.post_process_object_detection(output, 0, [(64, 96)])[0]
    found = model.decode(model(images), (96, 64))
    torch.testing.assert_close(found.scores, expected["scores"], atol=1e-4, rtol=0)
    assert torch.equal(found.labels, expected["labels"])
    inside = expected["boxes"].clamp(min=0).minimum(torch.tensor([96, 64] * 2))
    torch.testing.assert_close(found.pixels((96, 64)), inside, atol=0.01, rtol=0)


@torch.no_grad()
def test_drn_decodes_as_its_transposed_convolution():
    model, images = tiny_model("drn"), random_images(1)
    model.network.seg.bias -= model(images).logits.mean(0)  # So that every class wins somewhere.
    native = model.network((images[0][None] - model.mean) / model.std)[0].argmax(0)
    assert len(native.unique()) > 1
    assert (model.decode(model(images), (96, 64)) == native).float().mean() > 0.999


@pytest.mark.parametrize("paired", [False, True])
def test_recomputing_activations_keeps_the_gradients(paired):
    model, images = tiny_model("deformable_detr"), random_images(3)
    like = model(images).detach() if paired else None

    def gradient(max_pixels):
        model.max_pixels, passes = max_pixels, []
        with model.network.register_forward_pre_hook(lambda *_: passes.append(1)):
            loss = model(images, like).entropy().sum()
            (slope,) = torch.autograd.grad(loss, next(model.encoder().parameters()))
        return slope, len(passes)

    (kept, once), (recomputed, often) = gradient(1e9), gradient(1)
    torch.testing.assert_close(recomputed, kept, atol=1e-3 * float(kept.abs().max()), rtol=0)
    assert once <= 3 and often == 6
