"""What a network really outputs counts, whatever its config says and however its head is made."""

import csv
import json
from copy import deepcopy

import pytest
import timm
import torch
import transformers
from timm.layers.ml_decoder import add_ml_decoder_head
from torch import nn
from torch.nn import functional as F

import tta
from tests import networks
from tests.helpers import changed, class_tree, random_images, weights
from tests.networks import PREPROCESS, constant_classifier, run_checkpoint, tiny_timm
from tests.test_interface import SHORT, online
from tta.data.samples import Category
from tta.models.adapters import timm_classifier, transformers_models
from tta.models.load import from_hub, wrap
from tta.tasks import CLASSIFICATION

IMAGES = random_images(8, 32, 32)
PLAIN = {"batch_size": 4, "guard": "off", "precision": "fp32"}
MULTI_LABEL = {"problem_type": "multi_label_classification"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def letters(count):
    return list("abcdefg"[:count])


@pytest.mark.parametrize("method", ["sar", "roid", "t3a"])
def test_a_replaced_timm_head_adapts_as_if_timm_had_been_told(method):
    stale = tiny_timm("test_resnet")
    stale.fc = nn.Linear(stale.fc.in_features, 4)
    told = deepcopy(stale)
    told.num_classes = 4
    expected, got = (tta.adapt(model, IMAGES, method, **PLAIN) for model in (told, stale))
    assert not changed(weights(expected), weights(got)) and got.num_classes == 1000


def test_a_timm_head_may_be_replaced_whole_but_not_removed():
    model = tiny_timm("test_convnext")
    model.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 4))
    model.forward_head = model.head.forward
    assert wrap(model, None, None).classes == ("0", "1", "2", "3")
    headless = tiny_timm("test_vit", num_classes=0, img_size=32)
    for preprocess in (None, PREPROCESS):
        with pytest.raises(tta.InputError, match="no class layer"):
            wrap(headless, preprocess, None)
    with pytest.raises(tta.InputError, match="No layer is seen"):
        wrap(nn.Sequential(headless), PREPROCESS, None)


def test_a_timm_folder_with_a_stale_config_has_the_classes_of_its_weights(tmp_path):
    model = tiny_timm("test_resnet")
    model.fc = nn.Linear(model.fc.in_features, 4)
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    loaded = from_hub(str(tmp_path), "classification", "timm", letters)
    assert loaded.classes == tuple("abcd") and loaded.class_layer().weight.equal(model.fc.weight)


def test_timm_s_label_names_may_be_a_map_with_gaps_and_have_descriptions(tmp_path):
    labels = {"label_names": {2: "m02", 0: "m00"}, "label_descriptions": {"m00": "Bee"}}
    timm.models.save_for_hf(tiny_timm("test_resnet", num_classes=3), tmp_path, labels)
    model = from_hub(str(tmp_path), "classification", "timm", letters)
    assert model.classes == ("m00", "1", "m02")
    again = timm_classifier.from_config(json.loads(json.dumps(model.network_config())), "")
    again.export(tmp_path, again.resolution(None, None))
    exported = json.loads((tmp_path / "timm/config.json").read_text())
    assert exported["label_descriptions"] == {"m00": "Bee"}


def test_a_replaced_transformers_head_has_its_own_classes(tmp_path):
    model = networks.vit(tmp_path)
    model.classifier = nn.Linear(16, 5)
    assert tta.Online(model, "roid", **PLAIN)(IMAGES).shape == (8, 5)
    model.save_pretrained(tmp_path)
    loaded = from_hub(str(tmp_path), "classification", "transformers", letters)
    assert loaded.classes == tuple("abcde")
    assert loaded.class_layer().weight.equal(model.classifier.weight)
    loaded.export(tmp_path, loaded.resolution(None, None))
    exported = transformers.AutoModelForImageClassification.from_pretrained(
        tmp_path / "transformers"
    )
    assert exported.config.id2label == dict(enumerate("abcde"))


def test_a_replaced_detr_head_has_its_own_classes(tmp_path):
    model = networks.detr(tmp_path)
    model.class_labels_classifier = nn.Linear(32, 6)
    adapted = tta.adapt(model, IMAGES[:2], method="test", options=SHORT, image_size=64, **PLAIN)
    assert "class_labels_classifier.weight" in changed(weights(model), weights(adapted))
    model.save_pretrained(tmp_path)
    assert from_hub(str(tmp_path), "detection", "detr", letters).classes == tuple("abcde")


def test_weights_of_another_width_are_not_taken_for_a_new_head(tmp_path):
    model = networks.vit(tmp_path)
    model.config.intermediate_size = 15
    model.config.save_pretrained(tmp_path)
    with pytest.raises(tta.InputError, match=r"do not fit its config\.json"):
        from_hub(str(tmp_path), "classification", "transformers", letters)


def test_t3a_s_frozen_model_predicts_as_its_stream_did_with_two_heads():
    model = tiny_timm("deit_tiny_distilled_patch16_224", num_classes=3, img_size=32, depth=1)
    stream = tta.Online(model, "t3a", **PLAIN)
    logits = stream(IMAGES)
    torch.testing.assert_close(tta.Online(stream.model(), "source", **PLAIN)(IMAGES), logits)


def test_t3a_s_frozen_model_predicts_as_its_stream_did_with_a_binary_mask():
    stream = tta.Online(networks.binary_segmenter(), "t3a", preprocess=PREPROCESS, **PLAIN)
    masks = torch.stack(stream(IMAGES))
    frozen = tta.Online(stream.model(), "source", preprocess=PREPROCESS, **PLAIN)
    assert len(masks.unique()) == 2 and (torch.stack(frozen(IMAGES)) == masks).float().mean() > 0.99


def test_t3a_refuses_a_model_whose_class_layer_does_not_decide_alone():
    model = tiny_timm("test_resnet")
    model.fc = nn.Sequential(nn.Linear(96, 4), nn.BatchNorm1d(4))
    nn.init.normal_(model.fc[1].bias)
    with pytest.raises(tta.InputError, match=r"more than fc\.0 decides"):
        tta.Online(model, "t3a")


class OneLayer(nn.Sequential):
    """In place of torch's TransformerDecoder, which no longer runs the ML-Decoder's layer."""

    def forward(self, queries, memory):
        return self[0](queries, memory)


class Cosine(nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(3, 96))

    def forward(self, features):
        return 10 * F.normalize(features) @ F.normalize(self.centres).T


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("head", ["ml_decoder", "cosine"])
def test_a_head_that_is_not_linear_adapts_unless_the_method_reads_its_weights(head):
    model = tiny_timm("test_resnet", num_classes=3)
    if head == "cosine":
        model.fc = Cosine()
    else:
        model = add_ml_decoder_head(model).eval()
        model.fc.decoder = OneLayer(model.fc.decoder.layers[0])
    adapter = wrap(model, None, None)
    expected = model((torch.stack(IMAGES) - adapter.mean) / adapter.std)
    torch.testing.assert_close(adapter(IMAGES).logits, expected, atol=1e-4, rtol=1e-4)
    assert changed(weights(model), weights(tta.adapt(model, IMAGES, "tent", **PLAIN)))
    with pytest.raises(tta.InputError, match="linear class layer"):
        tta.Online(model, "t3a")


@pytest.mark.parametrize(
    ("last", "outputs"), [(nn.Softmax(1), 3), (nn.Sigmoid(), 3), (nn.Sigmoid(), 1)]
)
def test_a_classifier_that_returns_probabilities_keeps_them(last, outputs):
    model = tiny_timm("test_resnet")
    model.fc = nn.Sequential(nn.Linear(96, outputs), last)
    adapter = wrap(model, None, None)
    expected = model((torch.stack(IMAGES) - adapter.mean) / adapter.std)
    torch.testing.assert_close(adapter(IMAGES).probs(), expected)


def test_a_regression_model_is_refused(tmp_path):
    for names, settings in ((["age"], {}), (["x", "y"], {"problem_type": "regression"})):
        model = constant_classifier(tmp_path, names, [0.0] * len(names), **settings)
        with pytest.raises(tta.InputError, match="regression model"):
            tta.adapt(model, IMAGES)
    with pytest.raises(tta.InputError, match="one output"):
        tta.adapt(tiny_timm("test_resnet", num_classes=1), IMAGES)


@pytest.mark.parametrize(
    ("logits", "expected"),
    [([3.0, 5.0, -5.0], [("river", "0.993307"), ("road", "0.952574")]), ([-1.0] * 3, [("", "")])],
)
def test_a_multi_label_model_predicts_each_class_above_a_half(logits, expected, tmp_path):
    constant_classifier(tmp_path / "model", ["road", "river", "field"], logits, **MULTI_LABEL)
    class_tree(tmp_path, ["images"], ["any"], 1)
    run_checkpoint(tmp_path, "dataset=folder")
    with (tmp_path / "run/predictions.csv").open() as file:
        assert [(r["prediction"], r["confidence"]) for r in csv.DictReader(file)] == expected


def test_a_multi_label_model_stays_one_in_its_checkpoint_and_trains_on_a_sigmoid_loss(tmp_path):
    model = constant_classifier(tmp_path, "abc", [2.0, 2.0, -2.0], **MULTI_LABEL)
    adapter = wrap(model, None, None)
    assert transformers_models.from_config(adapter.network_config(), "classification").multi_label
    expected = (2 * F.softplus(torch.tensor(-2.0)) + F.softplus(torch.tensor(2.0))) / 3
    torch.testing.assert_close(adapter.loss(IMAGES[:1], [Category(0)]), expected)


@pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning")
def test_only_methods_that_choose_one_class_refuse_a_multi_label_model():
    model = networks.plain_classifier().append(nn.Sigmoid())
    for name in ("tent", "norm", "cotta"):
        stream = online(name, model, guard="watch")
        stream(IMAGES)
        assert changed(weights(model), weights(stream.model()))
    adapted = tta.adapt(
        model, IMAGES, preprocess=PREPROCESS, method="test", options=SHORT, guard="watch"
    )
    assert changed(weights(model), weights(adapted))
    for name in ("eta", "sar", "pstarc", "t3a", "shot", "lame"):
        with pytest.raises(tta.InputError, match="this model is multi-label"):
            online(name, model)


def test_the_guard_compares_sets_of_classes_and_not_the_likeliest():
    def found(*lines):
        return [Category(p.index(max(p)), max(p), probabilities=p) for p in lines]

    plain = found((0.9, 0.8, 0.1), (0.1, 0.2, 0.9))
    look = CLASSIFICATION.agreement(plain, found((0.8, 0.9, 0.1), (0.1, 0.2, 0.9)))
    assert (look.consistency(), look.diversity()) == pytest.approx((1, 3))
    forgetful = CLASSIFICATION.agreement(plain, found((0.9, 0.1, 0.1), (0.1, 0.2, 0.9)))
    assert look.kept_by(forgetful) == pytest.approx(2 / 3)
