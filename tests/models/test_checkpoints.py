import json

import pytest
import torch
from safetensors.torch import save_file

from tests.helpers import changed, tiny_model, weights
from tta.errors import InputError
from tta.models.checkpoints import read_checkpoint, save_checkpoint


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
    save_checkpoint(tmp_path / "w.safetensors", model, {}, {})
    model.network.seg = torch.nn.Conv2d(96, 19, 1)
    with pytest.raises(InputError, match=r"seg.bias is \(3,\), not \(19,\)"):
        read_checkpoint(tmp_path / "w.safetensors").load_into(model)


def test_truncated_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "w.safetensors"
    save_file({"a": torch.ones(99)}, path, {"tta": json.dumps({"format": 2})})
    with pytest.raises(InputError, match="newer"):
        read_checkpoint(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        read_checkpoint(path)
