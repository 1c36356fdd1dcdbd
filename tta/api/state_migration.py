"""Reading the states that `tta.Online` saved in format 1, up to release 0.3.0.

Format 1 held every attribute of the method under its name of the time, with class paths.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from tta.methods.adacontrast import AdaContrast
from tta.methods.eta import ETA
from tta.methods.guided import Guided
from tta.methods.online import Learner, OnlineMethod
from tta.methods.roid import ROID
from tta.methods.sar import SAR
from tta.models.adapter import Adapter
from tta.models.norms import batch_norms

RENAMED: dict[type[OnlineMethod], dict[str, str]] = {
    OnlineMethod: {"overruled": "has_frozen_bn"},
    Learner: {"descent": "trainer"},
    Guided: {"descent": "trainer"},
    AdaContrast: {"average": "momentum_model"},
    ETA: {"recent": "mean_probs"},
    ROID: {"recent": "mean_probs"},
    SAR: {"recent": "mean_entropy"},
}
TRAINED_NORMS = (_BatchNorm, nn.GroupNorm, nn.LayerNorm)  # It knew no other norm layers.


def source_model_for(state: Mapping[str, Any], model: Adapter) -> Adapter:
    """The model as the stream had it, which may differ from today's in its frozen BatchNorm.

    timm's frozen layers were not converted, so they neither trained nor used batch statistics.
    A stream that began so stays so in format 2. Its weights lack those layers' counters.
    """
    saved = state["stream"]["method"]["model"]
    weights = saved["value" if state["format"] == 1 else "state_dict"]
    frozen = [
        name
        for name, layer in batch_norms(model).items()
        if type(layer).__name__ == "BatchNormAct2d" and f"{name}.num_batches_tracked" not in weights
    ]
    if not frozen:
        return model
    from timm.layers import freeze_batch_norm_2d

    model = deepcopy(model)
    for name in frozen:
        model.set_submodule(name, freeze_batch_norm_2d(model.get_submodule(name)).eval())
    return model


def migrate_stream(stream: Mapping[str, Any], method: OnlineMethod) -> dict[str, Any]:
    """The format 2 of a state's `stream`. `method` has been started, and is left as it is."""
    return {
        "method": _method_state(stream["method"], method),
        "healthy": _method_state(stream["healthy"], method) if stream["healthy"] else {},
        "images_seen": stream["seen"],
        "next_check": stream["due"],
        "latest_images": stream["recent"],
        "verdict": stream["verdict"],
    }


def _method_state(saved: Mapping[str, Any], method: OnlineMethod) -> dict[str, Any]:
    names: dict[str, str] = {}
    for kind, renamed in RENAMED.items():
        if isinstance(method, kind):
            names |= renamed
    state = {names.get(name, name): _converted(value, method) for name, value in saved.items()}
    if isinstance(method, Guided) and state["bank"] is None:  # It was made by the first step.
        state["bank"] = {"state_dict": method.bank.state_dict()}
    return state


def _converted(value: Any, method: OnlineMethod) -> Any:
    if isinstance(value, list):
        return [_converted(item, method) for item in value]
    if not isinstance(value, dict):
        return value
    if value["kind"] == "kept":
        return {}
    if value["kind"] == "weights":
        return {"state_dict": value["value"]}
    if value["kind"] == "dict":
        return {"items": {key: _converted(item, method) for key, item in value["value"].items()}}

    attributes = _attributes(value)
    if value["class"] == "tta.methods.descent:Descent":
        return {"state_dict": _trainer_state(attributes, method)}
    if value["class"] == "tta.methods.banks:Bank":
        return {"state_dict": attributes}
    if value["class"] == "tta.methods.rotta:Memory":
        items = [_attributes(item) for item in attributes["items"]]
        return {"state_dict": attributes | {"items": items}}
    return {"attributes": {name: _converted(item, method) for name, item in attributes.items()}}


def _attributes(saved_object: Mapping[str, Any]) -> dict[str, Any]:
    return saved_object["value"]["value"]


def _trainer_state(saved: Mapping[str, Any], method: OnlineMethod) -> dict[str, Any]:
    return {
        "parameters": _trained_names(len(saved["parameters"]), method),
        "optimizer": saved["optimizer"]["value"],
        "steps": saved["steps"],
        "skipped": saved["skipped"],
        "steps_before_skip": saved["before_skipping"],
        "loss_sums": saved["history"]["value"],
    }


def _trained_names(count: int, method: OnlineMethod) -> list[str]:
    """Format 1 only counted its parameters. If it has fewer, more kinds of norm train today."""
    if not isinstance(method, Learner | Guided):
        raise ValueError("it holds an optimiser, and this method has none")
    trainer = method.trainer
    names = trainer.names
    if count < len(names) and isinstance(method, Learner):
        layers = [layer for layer in method.student.modules() if isinstance(layer, TRAINED_NORMS)]
        trained = set(nn.ModuleList(layers).parameters())
        pairs = zip(names, trainer.parameters, strict=True)
        names = [name for name, parameter in pairs if parameter in trained]
    if count != len(names):
        raise ValueError(f"it trains {count} parameters, and this method {len(trainer.names)}")
    return names
