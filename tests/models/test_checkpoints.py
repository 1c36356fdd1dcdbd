import json
import pickle
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.helpers import changed, tiny_model, weights
from tta.models.io.checkpoints import read_checkpoint, save_checkpoint
from tta.utils.errors import InputError


def test_a_bare_state_dict_loads_without_batch_counters(tmp_path):
    model = tiny_model("drn")
    state = {
        k: v.contiguous() + 1 for k, v in model.network.state_dict().items() if "batches" not in k
    }
    save_file(state, tmp_path / "w.safetensors")
    read_checkpoint(tmp_path / "w.safetensors").load_into(model)
    assert not changed(state, weights(model.network))


def test_a_misfit_names_the_weight_and_both_shapes(tmp_path):
    model = tiny_model("drn")
    save_checkpoint(tmp_path / "w.safetensors", model, {})
    model.network.seg = torch.nn.Conv2d(96, 19, 1)
    with pytest.raises(InputError, match=r"seg.bias is \(3,\), not \(19,\)"):
        read_checkpoint(tmp_path / "w.safetensors").load_into(model)


def test_truncated_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "w.safetensors"
    save_file({"a": torch.ones(99)}, path, {"tta": json.dumps({"format": 99})})
    with pytest.raises(InputError, match="newer"):
        read_checkpoint(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        read_checkpoint(path)


def shifted(model, by):
    return {key: value + by for key, value in model.network.state_dict().items()}


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: prefixed("module.", state),
        lambda state: {"state_dict": prefixed("model.", state), "args": Namespace(lr=1)},
        lambda state: {"model": state, "optimizer": {"state": {0: {"step": torch.ones(1)}}}},
        lambda state: {"net": {"ema": state, "plain": prefixed("module._orig_mod.", state)}},
    ],
)
def test_weights_are_found_under_prefixes_and_in_nested_dictionaries(tmp_path, wrap, zipped):
    model = tiny_model("drn")
    state = shifted(model, 1)
    torch.save(wrap(state), tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
    read_checkpoint(tmp_path / "w.pth").load_into(model)
    assert not changed(state, weights(model.network))


def test_a_teacher_and_a_student_need_a_choice_which_the_result_records(run, tmp_path):
    source, _ = run("method=source", architecture="drn")
    teacher = read_checkpoint(Path(source["source_model"])).weights
    student = teacher | {"seg.bias": torch.arange(19.0) * 99}
    both = prefixed("modelTeacher.", teacher) | prefixed("modelStudent.", student)
    torch.save({"model": both}, tmp_path / "w.pth")
    options = "method=source", f"checkpoint={tmp_path / 'w.pth'}"
    with pytest.raises(InputError, match=r"Add checkpoint_key=model\.modelStudent or"):
        run(*options, architecture="drn")
    chosen, other = (
        run(*options, f"checkpoint_key={key}", architecture="drn")[0]
        for key in ("modelTeacher", "model.modelStudent")
    )
    assert chosen["source"] == source["source"] != other["source"]
    assert chosen["checkpoint_key"] == "model.modelTeacher"


@pytest.mark.parametrize("name", ["w.pth", "w.pkl"])
def test_loading_runs_no_code_from_the_file(tmp_path, name):
    class Metadata:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    content = {"meta": Metadata(), "model": {"w": np.ones(2)}}
    with (tmp_path / name).open("wb") as file:
        (torch.save if name == "w.pth" else pickle.dump)(content, file)
    assert read_checkpoint(tmp_path / name).weights["model.w"].tolist() == [1, 1]
    assert not (tmp_path / "ran").exists()


def test_files_without_usable_weights_say_why(tmp_path):
    model, path = tiny_model("drn"), tmp_path / "w.pth"
    torch.save(torch.nn.Linear(1, 1), path)
    with pytest.raises(InputError, match="whole pickled model"):
        read_checkpoint(path)
    torch.save(shifted(model, torch.nan), path)
    with pytest.raises(InputError, match="NaN"):
        read_checkpoint(path).load_into(model)
    for content in (path.read_bytes()[:999], b"", b"<html>Quota exceeded</html>"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="download it again"):
            read_checkpoint(path)


def test_a_file_of_format_1_opens_whole(tmp_path):
    model = tiny_model("drn")
    state = {key: value.contiguous() for key, value in shifted(model, 1).items()}
    statistics = {f"source_statistics.base.1.{name}": torch.ones(2) for name in ("mean", "var")}
    description = {"format": 1, "classes": ["a", "b", "c"], "definition": {}, "blueprint": None}
    save_file(state | statistics, tmp_path / "w.safetensors", {"tta": json.dumps(description)})
    checkpoint = read_checkpoint(tmp_path / "w.safetensors")
    checkpoint.load_into(model)
    assert not changed(state, weights(model.network))
    assert checkpoint.classes == ["a", "b", "c"]


def test_the_official_deformable_detr_layout_loads(tmp_path):
    model = tiny_model("deformable_detr")
    state = {k: v for k, v in shifted(model, 1).items() if "num_batches" not in k}
    official = {}
    for key, value in state.items():
        norms = ["encoder_attn", "self_attn", "final"][".encoder." in key :]
        changes = {f"{name}_layer_norm": f"norm{n}" for n, name in enumerate(norms, 1)}
        changes |= {"model.backbone.model": "backbone.0.body", "model.input_proj": "input_proj"}
        changes |= {"model.query_position_embeddings": "query_embed", "model.": "transformer."}
        changes |= {"mlp.fc": "linear", "encoder_attn": "cross_attn", ".o_proj": ".out_proj"}
        if ".q_proj" in key:
            value = torch.cat([state[key.replace(".q_", f".{letter}_")] for letter in "qkv"])
        if ".k_proj" not in key and ".v_proj" not in key:
            for old, new in (changes | {"q_proj.": "in_proj_"}).items():
                key = key.replace(old, new)
            official[key] = value
    torch.save({"model": official, "args": Namespace(lr=1)}, tmp_path / "w.pth")
    read_checkpoint(tmp_path / "w.pth").load_into(model)
    assert not changed(state, weights(model.network))
