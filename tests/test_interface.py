import random
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from torch import nn

import tta
from tests import networks
from tests.helpers import (
    QUICK,
    changed,
    guide_options,
    method_class,
    random_images,
    save_image,
    shell,
    weights,
)
from tests.methods.test_contract import EAGER, ONLINE
from tests.networks import MODELS, PREPROCESS, example, plain_classifier
from tta.models.load import wrap
from tta.models.norms import convert_norms

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning")
SHORT = {"teacher.epochs": 1, "student.epochs": 1, "alignment.ramp": None, "relighting.ramp": None}
SHORT["judged"] = False
IMAGES = random_images(6)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def adapt(images, **arguments):
    torch.manual_seed(0)
    arguments = {"preprocess": PREPROCESS, "guard": "off", "method": "tent"} | arguments
    return weights(tta.adapt(plain_classifier(), images, **arguments))


@pytest.mark.parametrize("make", MODELS)
def test_a_copy_of_the_same_make_comes_back_and_nothing_else_changes(make, tmp_path):
    model = make(tmp_path).train()
    before, flags = weights(model), [p.requires_grad for p in model.parameters()]
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].copy()
    with torch.inference_mode():
        adapted = tta.adapt(
            model, IMAGES[:3], method="test", options=SHORT, guard="watch", **MODELS[make]
        )

    assert list(map(type, adapted.modules())) == list(map(type, model.modules()))
    assert adapted.training and [p.requires_grad for p in adapted.parameters()] == flags
    assert len(changed(before, weights(adapted))) > 2 and not changed(before, weights(model))
    assert states[0].equal(torch.get_rng_state()) and states[1] == random.getstate()
    assert (states[2] == np.random.get_state()[1]).all()
    report = tta.report_of(adapted)
    assert report.images == 3 and "student/kl" in report.history[-1]


def test_predictions_equal_each_library_s_own(tmp_path):
    pictures = [Image.fromarray(image.permute(1, 2, 0).numpy()) for image in IMAGES[:2]]

    def ours(model, **arguments):
        return tta.Online(model, "source", precision="fp32", **arguments)(pictures)

    vit = networks.vit(tmp_path / "vit")
    inputs = transformers.AutoImageProcessor.from_pretrained(tmp_path / "vit")(
        pictures, return_tensors="pt"
    )
    torch.testing.assert_close(ours(vit), vit(**inputs).logits)

    plain = plain_classifier().eval()
    expected = plain(torch.stack([PREPROCESS(picture) for picture in pictures]))
    torch.testing.assert_close(ours(plain, preprocess=PREPROCESS), expected)

    segformer = networks.segformer(tmp_path / "seg")
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path / "seg")
    output = segformer(**processor(pictures, return_tensors="pt"))
    masks = processor.post_process_semantic_segmentation(output, [(64, 96)] * 2)
    assert len(masks[0].unique()) > 1
    assert (torch.stack(ours(segformer)) == torch.stack(masks)).float().mean() > 0.999

    detector = networks.faster_rcnn(None).eval()
    (own,), found = detector([IMAGES[0] / 255]), ours(detector)[0]
    assert len(own["boxes"]) and own["labels"].equal(found["labels"])
    torch.testing.assert_close(found["boxes"], own["boxes"], atol=0.01, rtol=0)


def test_every_form_of_the_images_gives_the_same_weights(tmp_path):
    arrays = [image.permute(1, 2, 0).numpy() for image in IMAGES]
    paths = [save_image(tmp_path / f"a/{n}.png", array) for n, array in enumerate(arrays)]
    forms = [
        *(tmp_path, str(tmp_path), paths, arrays, torch.stack(IMAGES), torch.stack(IMAGES) / 255),
        [Image.open(path).convert("RGBA") for path in paths],
        [{"image": array, "label": 0} for array in arrays],
        torchvision.datasets.ImageFolder(tmp_path),
    ]
    expected = adapt(IMAGES, budget=4)
    assert not any(changed(expected, adapt(form, budget=4)) for form in forms)
    assert changed(expected, adapt(IMAGES, budget=4, seed=1))


def test_only_the_budget_is_read():
    class Huge(torch.utils.data.Dataset):
        read = 0

        def __len__(self):
            return 50_000

        def __getitem__(self, index):
            self.read += 1
            return IMAGES[index % 6]

    adapt(images := Huge(), budget=5)
    assert images.read == 5


@pytest.mark.parametrize(
    ("images", "arguments", "message"),
    [
        ([], {}, "no images"),
        ("nowhere", {}, "is not a folder"),
        (IMAGES[0], {}, "4 dimensions"),
        (iter(IMAGES), {}, "a folder, a list or a Dataset"),
        ([torch.randn(3, 8, 8)], {}, "before they are normalised"),
        ([torch.rand(3, 8, 8) * torch.nan], {}, "floats from 0 to 1"),
        ([torch.rand(8, 8, 3)], {}, "channels"),
        (IMAGES, {"method": "tentt"}, "Did you mean tent"),
        (IMAGES, {"method": "finetune"}, "needs target_labels"),
        (IMAGES, {"options": {"rl": 1}}, "no option options.rl"),
        (IMAGES, {"method": "test", "options": {"student.lr": -1}}, "student.lr=-1"),
        (IMAGES, {"budget": 0}, "budget=0"),
        (IMAGES, {"preprocess": None}, "Pass preprocess="),
        (IMAGES, {"preprocess": lambda picture: picture}, "must take a PIL image"),
        (
            IMAGES,
            {"preprocess": lambda p: PREPROCESS(p) - PREPROCESS(p).mean()},
            "all images alike",
        ),
        (IMAGES, {"head": "4"}, "does not give the model's 3 outputs"),
        (IMAGES, {"head": "fc"}, "no linear or convolution layer"),
    ],
)
def test_bad_input_is_named(images, arguments, message):
    with pytest.raises(tta.InputError, match=message):
        adapt(images, **arguments)


def test_unsupported_models_are_refused_by_name():
    detection, small = torchvision.models.detection, {"num_hidden_layers": 1, "hidden_size": 12}
    backbone = networks.faster_rcnn(None).backbone
    yolos = transformers.YolosForObjectDetection(transformers.YolosConfig(**small))
    for model in (detection.FCOS(backbone, 3), detection.MaskRCNN(backbone, 3), yolos):
        with pytest.raises(tta.InputError, match=f"{type(model).__name__} is a detector that"):
            tta.adapt(model, IMAGES)
    with pytest.raises(tta.InputError, match="returns probabilities"):
        tta.adapt(networks.binary_segmenter().append(nn.Sigmoid()), IMAGES, preprocess=PREPROCESS)


def test_a_half_precision_model_in_a_wrapper_keeps_both():
    model = nn.DataParallel(plain_classifier().to(torch.bfloat16))
    adapted = tta.adapt(model, IMAGES, "norm", preprocess=PREPROCESS, guard="off")
    assert adapted.module[0].weight.dtype == torch.bfloat16
    assert changed(weights(model), weights(adapted)) >= {
        f"module.1.running_{s}" for s in ("mean", "var")
    }


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.fc = nn.Conv2d(3, 4, 8, 8), nn.Linear(64, 3)

    def forward(self, pixels):
        return self.fc(self.body(pixels).view(len(pixels), -1))


def test_a_network_that_takes_one_layout_and_one_size():
    assert (
        type(tta.adapt(Viewing(), IMAGES, preprocess=PREPROCESS, method="test", options=SHORT))
        is Viewing
    )
    with pytest.raises(tta.InputError, match=r"as Resize\(\(h, w\)\) does"):
        tta.adapt(Viewing(), IMAGES, preprocess=torchvision.transforms.ToTensor())


def test_a_streamed_mask_has_every_pixel_in_its_place():
    layers = nn.Conv2d(3, 3, 1, bias=False), nn.Conv2d(3, 2, 3, padding=1, bias=False)
    model, image = nn.Sequential(*layers), IMAGES[0] * 0
    nn.init.ones_(model[0].weight)
    nn.init.zeros_(model[1].weight).data[1, 0, 1, 1], image[:, :, 41:43] = 1, 255
    steps = [torchvision.transforms.ToTensor()]
    (mask,) = tta.Online(model, preprocess=steps[0], guard="off")([image])
    assert mask.equal(image[0] // 255)
    cropping = torchvision.transforms.Compose([torchvision.transforms.CenterCrop(256), *steps])
    with pytest.raises(tta.InputError, match="crops or pads"):
        tta.Online(model, preprocess=cropping)


def test_synchronised_layers_of_any_kind_keep_their_outputs():
    nets = timm.create_model("test_efficientnet"), plain_classifier()[:5].append(nn.BatchNorm1d(8))
    for net in (timm.layers.convert_sync_batchnorm(net).eval() for net in nets):
        pixels = torch.rand(2, 3, 32, 32)
        torch.testing.assert_close(convert_norms(deepcopy(net))(pixels), net(pixels))


def test_a_broken_file_in_a_folder_is_skipped(tmp_path):
    for number in range(4):
        save_image(tmp_path / f"{number}.png")
    (tmp_path / "empty.jpg").touch()
    report = tta.report_of(tta.adapt(plain_classifier(), tmp_path, "norm", preprocess=PREPROCESS))
    assert report.images == 4 and "empty.jpg" in report.warnings[-1]


def test_the_auxiliary_head_is_not_taken_for_the_class_layer():
    adapter = wrap(networks.deeplab(None), PREPROCESS, None)
    assert adapter.class_layer() is adapter.network.classifier[-1]


def test_a_segmenter_without_batch_norm_trains_at_the_full_rate():
    adapted = tta.adapt(networks.binary_segmenter(), IMAGES, "test", preprocess=PREPROCESS)
    assert tta.report_of(adapted).history[0]["alignment/severity"] == 1


def test_hydra_is_not_imported():
    code = "import sys, tta; assert 'torch' not in sys.modules\n"
    code += "tta.adapt; assert 'hydra' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def online(name, model, **arguments):
    overrides = [*EAGER.get(name, []), *guide_options(name)]
    options = {key[7:]: value for key, value in (text.split("=") for text in overrides)}
    options = {key: None if value == "null" else value for key, value in options.items()}
    return tta.Online(
        model, name, options=options, preprocess=PREPROCESS, batch_size=4, **arguments
    )


@pytest.mark.parametrize("name", [n for n in ONLINE if set(method_class(n).uses) <= {"guide"}])
@pytest.mark.parametrize("guard", ["off", "enforce"])
def test_a_stream_goes_on_from_its_saved_state_and_resets(name, guard, tmp_path):
    model, batches = plain_classifier(), torch.stack(random_images(16)).split(4)
    first, second = (online(name, model, guard=guard) for _ in range(2))
    logits = [first(batch) for batch in batches[:2]]
    torch.save(first.state_dict(), tmp_path / "state.pt")
    first.model()  # Looking at the weights disturbs nothing.
    torch.manual_seed(5)
    logits += [first(batch) for batch in batches[2:]]

    second.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    assert all(second(batch).equal(own) for batch, own in zip(batches[2:], logits[2:], strict=True))
    assert not changed(weights(first.model()), weights(second.model()))
    first.reset()
    assert all(first(batch).equal(own) for batch, own in zip(batches, logits, strict=True))


def test_a_state_of_another_method_or_version_is_refused():
    state = online("tent", plain_classifier()).state_dict()
    with pytest.raises(tta.InputError, match="no state of method=eta"):
        online("eta", plain_classifier()).load_state_dict(state)
    with pytest.raises(tta.InputError, match="newer"):
        online("tent", plain_classifier()).load_state_dict(state | {"format": 3})
    with pytest.raises(tta.InputError, match="needs a whole pool"):
        online("test", plain_classifier())


def test_the_manual_s_stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"tta": tta, "torch": torch, "classifier": networks.vit(tmp_path), "batches": [IMAGES]}
    exec(example("docs/python.md", "tta.Online"), names)
    assert names["logits"].shape == (6, 3) and type(names["frozen"]) is type(names["classifier"])


def test_the_manual_s_own_method(tmp_path, monkeypatch):
    (tmp_path / "my_method.py").write_text(example("docs/extending.md", "class Confident"))
    (tmp_path / "my_conf/method").mkdir(parents=True)
    (tmp_path / "my_conf/method/confident.yaml").write_text(
        example("docs/extending.md", "_target_")
    )
    monkeypatch.syspath_prepend(tmp_path)
    from my_method import Confident

    assert changed(
        adapt(IMAGES, method="source"), adapt(IMAGES, method=Confident, options={"threshold": 0})
    )
    options = "--config-dir", "my_conf", "method=confident", *QUICK
    assert "confident on streets_boxes" in shell(tmp_path, *options, PYTHONPATH=".").stdout


def test_the_manual_s_own_adapter():
    exec(example("docs/extending.md", "class Tagger"), names := {})
    body = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.ReLU())
    network = nn.ModuleDict({"body": body, "tags": nn.Linear(8, 3)})
    tagger = names["Tagger"](network, "abc", [0.5] * 3, [0.5] * 3)
    adapted = tta.adapt(
        tagger, IMAGES, image_size=32, method="test", options=SHORT, guard="watch"
    ).network
    assert {"body.0.weight", "tags.weight"} <= changed(weights(network), weights(adapted))
