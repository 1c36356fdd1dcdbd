from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from tests.data.layouts import sim10k
from tests.helpers import METHODS, changed, pixel_model
from tta.config.schema import SessionSettings
from tta.data.benchmarks.driving import city2foggy
from tta.data.pixels.decoding import read_image
from tta.data.samples import Benchmark
from tta.data.splits import Split
from tta.engine.session import Session, seeded_globally
from tta.evaluation.shared_scores import SharedWork
from tta.methods.tent import Tent
from tta.protocols.base import Trial
from tta.protocols.budget import BudgetProtocol


@pytest.mark.parametrize(
    "method", [name for name in METHODS if name not in ("source", "deyo", "t3a", "prode")]
)
def test_only_the_oracle_depends_on_target_labels(run, streets_root, method):
    checkpoint = run(f"method={'ttt' if method == 'ttt' else 'source'}")[0]["source_model"]
    settings = ["dataset=city2foggy", f"data_root={streets_root}", "image_size=64", "logger=none"]
    settings.append("guard=off")

    if method in ("strong_weak", "htcn"):  # Foggy Cityscapes shares its labels with its source.
        sim10k(streets_root)
        settings[0] = "dataset=sim10k2city"

    def adapt():
        result, folder = run(
            f"method={method}", "protocol=budget", f"checkpoint={checkpoint}", quick=settings
        )
        return result, load_file(folder / "adapted.safetensors")

    result, before = adapt()
    labels = sorted(streets_root.glob("gtFine/*/*/*instanceIds.png"))
    contents = [path.read_bytes() for path in labels]
    for path, content in zip(labels, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)
    assert bool(changed(before, adapt()[1])) == (method == "finetune")
    uses = {"finetune": ["target_labels"], "ttt": ["own_checkpoint"]}
    uses |= {name: ["source_data"] for name in ("eata", "strong_weak", "htcn")}
    uses |= {name: ["guide"] for name in ("guided", "auto", "autodistill")}
    assert result["uses"] == uses.get(method, [])


def test_collapse_is_reported_beside_the_source_score(streets_root, tmp_path):
    """A model that tells dark from bright, so faintly that shifting beats sharpening."""
    model = pixel_model(torch.nn.BatchNorm2d(3))
    model.network.body.running_mean.fill_(160.5)
    model.network.body.running_var.fill_(1e8)
    model.network.head.weight.data = torch.tensor([[-1.0, 0, 0], [1, 0, 0]]).view(2, 3, 1, 1)
    model.network.head.bias.data.zero_()
    frames = city2foggy(streets_root, False, streets_root, "segmentation", 0).pool
    frames = [
        replace(frame, label=lambda _, path=frame.path: (read_image(path)[0] > 160).byte())
        for frame in frames
    ]
    benchmark = Benchmark("segmentation", "ab", [], frames[:4], frames[4:])
    tent = {"name": "tent", "_target_": Tent, "alignment": {"strength": 0}}
    tent |= {"optimizer": "adam", "lr": 0.5, "epochs": 3}
    options = {"batch_size": 1, "seed": 0, "image_size": 128, "guard": "watch", "tuned_for": "auto"}
    settings = SessionSettings(method=tent, device="cpu", precision="fp32", **options)
    session = Session(settings, "segmentation", seeded_globally)
    session.load(model, None)
    split = Split([], frames[:4], frames[4:])
    trial = Trial(session, benchmark, split, tmp_path, print, SharedWork(session.task))
    outcome = BudgetProtocol().run(trial)
    assert outcome.source.scores["miou"] > 99
    assert outcome.adapted.scores["miou"] < 50
    assert "would have rolled back: it finds 1.0 classes" in outcome.warnings[0]
