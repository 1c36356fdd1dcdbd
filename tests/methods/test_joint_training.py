"""TTT, Strong-Weak and HTCN: the methods that attach modules to a model."""

import json
from copy import deepcopy

import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import build_method, changed, label_for, random_images, save_image, tiny_model
from tta.methods.ttt import rotation_loss
from tta.models.adapters.drn import drn
from tta.models.attachments import attach, reverse_gradient
from tta.models.stages import read_stage
from tta.utils.errors import InputError

DETECTORS = ["faster_rcnn", "deformable_detr", "two_stage"]


def test_reversal_keeps_values_and_turns_their_gradient_round():
    values = torch.tensor([2.0, -3.0], requires_grad=True)
    reversed_ = reverse_gradient(values, 0.5)
    reversed_.square().sum().backward()
    assert (reversed_.tolist(), values.grad.tolist()) == ([2, -3], [-2, 3])


@pytest.mark.parametrize("critic", ["local", "global"])
def test_a_step_helps_the_discriminator_and_makes_the_backbone_fool_it(critic):
    def losses_around_a_step_of(part):
        model = tiny_model("faster_rcnn")
        critics, method = attach(model, "strong_weak"), build_method("strong_weak", model)
        critics.reversal = 1

        def loss():
            critics.logits = {}
            method.see_target(random_images(1))
            return method.domain_losses(critics.logits, is_target=True)[critic]

        parameters = list(getattr(model, part).parameters())
        (before := loss()).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 0.1)
        torch.optim.SGD(parameters, 0.1).step()
        return before, loss()

    (before, helped), (_, fooled) = map(losses_around_a_step_of, ["attached", "network"])
    assert helped < before < fooled


@pytest.mark.parametrize("name", ["strong_weak", "htcn"])
def test_unopposed_discriminators_learn_to_tell_the_domains_apart(name):
    model, images = tiny_model("faster_rcnn"), random_images(8)
    dark = [image // 4 for image in images]
    options = "method.reversal=0", "method.lr=1e-9", "method.gamma=0", "method.critic_lr=1e-3"
    method = build_method(name, model, *options, batch_size=1)
    method.epochs = 10
    labels = [label_for(model, image) for image in images]
    list(method.fit(dark[:6], source_data=images[:6], source_labels=labels.__getitem__))
    critics = model.attached[name]
    for is_target, unseen in enumerate([images[7], dark[7]]):
        critics.logits = {}
        model([unseen])
        verdicts = {key: bool(logits.mean() > 0) for key, logits in critics.logits.items()}
        assert verdicts == dict.fromkeys(verdicts, bool(is_target))
        assert len(verdicts) == (4 if name == "htcn" else 2)


@pytest.mark.parametrize("architecture", DETECTORS)
@torch.no_grad()
def test_new_discriminators_leave_the_detector_as_it_was(architecture):
    model, images = tiny_model(architecture), random_images(2)
    before = model(images)
    attach(model, "htcn")
    after = deepcopy(model)(images, like=before)
    torch.testing.assert_close(after.probs(), before.probs(), atol=0.01, rtol=0)


def test_the_rotation_head_learns():
    model = tiny_model("resnet")
    head = attach(model, "rotation")
    skies = [
        (image // 8 + torch.linspace(200, 0, 64)[:, None]).byte() for image in random_images(24)
    ]
    optimizer = torch.optim.Adam(head.parameters(), 1e-3)
    assert rotation_loss(model, skies[16:]) > 1.2
    for _ in range(40):
        optimizer.zero_grad()
        rotation_loss(model, skies[:16]).backward()
        optimizer.step()
    assert rotation_loss(model, skies[16:]) < 0.3


@pytest.mark.parametrize("variant", ["c_26", "d_22"])
def test_drns_stages_are_its_levels_three_to_five(variant):
    model = drn("ab", False, (0,) * 3, (1,) * 3, variant)
    assert [read_stage(model, random_images(1), n)[0].shape[1] for n in range(3)] == [64, 128, 256]


@pytest.mark.parametrize("architecture", ["faster_rcnn", "drn", "resnet"])
def test_ttt_has_a_source_model_of_its_own(run, architecture):
    plain, _ = run("method=source", architecture=architecture)
    result, folder = run("method=ttt", architecture=architecture)
    assert result["source_model"] != plain["source_model"]
    assert "attached.rotation.classifier.weight" in load_file(result["source_model"])
    again, _ = run("method=ttt", f"checkpoint={folder}", architecture=architecture)
    assert again["source"] == result["adapted"]
    with pytest.raises(InputError, match="trained with its rotation task"):
        run("method=ttt", f"checkpoint={plain['source_model']}", architecture=architecture)


@pytest.mark.parametrize("architecture", DETECTORS[:2])
@pytest.mark.parametrize("name", ["strong_weak", "htcn"])
def test_they_take_the_whole_pool_and_their_weights_reload(run, name, architecture):
    result, folder = run(f"method={name}", "budget=2", architecture=architecture)
    assert result["budget"] is None and result.get("translated_images", []) == []
    assert len(json.loads((folder / "split.json").read_text())["adapt"]) == 6
    assert any("without translated" in text for text in result["warnings"]) == (name == "htcn")
    _, again = run("method=source", f"checkpoint={folder}", architecture=architecture)
    predictions = (folder / "predictions.json").read_text()
    assert predictions == (again / "predictions.json").read_text() and len(predictions) > 200


def test_htcn_trains_on_translations_and_names_a_missing_one(run, tmp_path):
    _, plain = run("method=htcn")
    for name in json.loads((plain / "split.json").read_text())["adapt"]:
        last = save_image(tmp_path / "fake" / name.rpartition("/")[2].replace(".png", ".jpg"))
    option = f"method.translated_target={tmp_path / 'fake'}"
    result, folder = run("method=htcn", option)
    assert (result["translated_images"], result["warnings"]) == (["target"], [])
    assert changed(*(load_file(f / "adapted.safetensors") for f in (plain, folder)))
    last.unlink()
    with pytest.raises(InputError, match=last.stem):
        run("method=htcn", option)
