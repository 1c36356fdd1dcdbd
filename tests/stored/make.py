"""Make an archive of the files that a release writes. It runs on that release's code only:

    ARCHIVE          COMMIT     NEEDS
    0.1.0            c3ea62f
    0.3.0            7f179af
    0.3.0-streams    7f179af
    0.3.0-backends   7f179af    detectron2 and mmsegmentation

    git archive COMMIT | tar -x -C RELEASE
    PYTHONPATH=RELEASE:. python tests/stored/make.py ARCHIVE

An archive stands for what users hold. Add one for a new format, and never renew one to pass a test.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import chdir
from pathlib import Path

import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from tta.data.streets import generate

import tta
from tests.helpers import compose
from tests.stored import streams
from tests.stored.custom_methods import CUSTOM
from tests.stored.locations import FOLDER, LOCAL
from tta import experiment

RELEASE = Path(tta.__file__).parents[1]
WORK = Path("/tmp/tta-lab")  # Some stored files name it.
LARGE, PERIOD = 5000, 251

NARROW = "++architecture.model.backbone={name:test_resnet,imagenet:false,widths:[8,8,8,8]}"
# Images keep their size, because CPUs round differently when they resize.
BOXES = ["dataset=city2foggy", "image_size=32"]
MASKS = [*BOXES, "dataset.task=segmentation"]
PICTURES = ["dataset=class_folders", "dataset.images=data/target", "dataset.pool_size=6"]
PICTURES += ["dataset.source_images=data/source", "batch_size=4"]
DRN = [*MASKS, "architecture=drn_tiny", NARROW, "architecture.training.crop=[64,32]"]
FASTER_RCNN = [*BOXES, "architecture=faster_rcnn_tiny", NARROW]
FASTER_RCNN += ["architecture.model.channels=8", "architecture.model.head_width=16"]
DETR = [
    *BOXES,
    "architecture=detr",
    "architecture.model.backbone={name:test_resnet,imagenet:false}",
    "+architecture.model.transformer={d_model:32,encoder_layers:1,decoder_layers:1,"
    "encoder_ffn_dim:16,decoder_ffn_dim:16,num_queries:6,init_std:0.2}",
]
RESNET = [*PICTURES, "architecture=resnet_small", NARROW, "architecture.model.bottleneck=8"]
RESNET += ["image_size=32", "architecture.training.crop=[32,32]"]
SHORT_TRAINING = ["architecture.training.epochs=20"]

# Settings under which a few small batches move each method's whole state.
EAGER = {
    "adacontrast": {"bank_size": 64, "warmup_rows": 1, "momentum": 0.5},
    "cotta": {"momentum": 0.5, "confidence": 1, "views": 2, "restore": 0.1},
    "csfda": {"momentum": 0.5},
    "deyo": {"margin": 1, "min_drop": 0},
    "eta": {"margin": 1, "redundancy": 0.7},
    "guided": {"guide.name": "guide", "guide.size": 112, "stream.lr": 1e-3, "stream.full_batch": 8},
    "roid": {"source_momentum": 0.9},
    "rotta": {"momentum": 0.5, "memory_size": 12},
    "sar": {"margin": 1, "reset_below": 0},
}


def write_streets():
    generate(Path("data"), pool_size=4, scored_size=2)
    for path in list(Path("data").rglob("*.png")):
        if path.stem.endswith(("0.005", "0.01")):
            path.unlink()
        else:
            Image.open(path).resize((64, 32), Image.Resampling.NEAREST).save(path)


def run(folder, *overrides):
    return experiment.run(compose(*overrides, *LOCAL), Path(folder))


def squares(count, fog=0.0):
    """Images of a red, green or blue square on blotches, with their classes and boxes."""
    labels = torch.arange(count) % streams.CLASSES
    corners = torch.randint(3, (count, 2)) * 4
    boxes = torch.cat([corners, corners + 24], 1)
    images = F.interpolate(0.4 * torch.rand(count, 3, 8, 8), streams.SIDE)
    for image, label, (left, top, right, bottom) in zip(images, labels, boxes, strict=True):
        image[label, top:bottom, left:right] += 0.35 + 0.25 * torch.rand(())
    return (255 * images.lerp(torch.tensor(0.8), fog)).byte(), labels, boxes


def write_pictures():
    for domain, fog in (("source", 0), ("target", 0.6)):
        images, labels, _ = squares(18, fog)
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            path = Path("data", domain, ("red", "green", "blue")[label], f"{number}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.permute(1, 2, 0).numpy()).save(path)


def repeat_weights(path):
    """Let each large tensor repeat its first values, so that the file packs into little."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    for name, tensor in tensors.items():
        if tensor.numel() > LARGE and tensor.ndim > 1 and not name.endswith("up.weight"):
            period = tensor.flatten()[:PERIOD]
            period = period - period.mean()
            tensors[name] = period[torch.arange(tensor.numel()) % PERIOD].view(tensor.shape)
    save_file(tensors, path, metadata)


def write_checkpoint(name, overrides, *first_run):
    """The first run gives weights. The second fits their statistics, saves them and predicts."""
    first, folder = Path("cache", name), Path("checkpoints", name)
    run(first, *overrides, "method=source", *first_run)
    repeat_weights(first / "adapted.safetensors")
    alignment = "method.alignment={strength:1,frozen_strength:1,depth:1,ramp:null}"
    run(folder, *overrides, f"checkpoint={first}/adapted.safetensors", "method=norm", alignment)
    (folder / "overrides.json").write_text(json.dumps(overrides))
    (folder / "before_after.png").unlink()
    (folder / "details.json").unlink(missing_ok=True)


def write_dense_checkpoints():
    write_streets()
    write_checkpoint("drn", DRN, *SHORT_TRAINING)
    write_checkpoint("faster_rcnn", FASTER_RCNN, *SHORT_TRAINING)
    write_checkpoint("detr", DETR, "architecture.training.epochs=1")


def write_library_checkpoints():
    import transformers

    from tests import networks

    timm = ["architecture.model.name=test_resnet", "architecture.model.imagenet=false"]
    timm += ["architecture=timm", "image_size=32"]
    write_checkpoint("timm", [*PICTURES, *timm], "architecture.training.lr=0.003", *SHORT_TRAINING)
    networks.segformer(Path("cache/hub"))
    folder = ["dataset=folder", "dataset.images=data/target/red"]
    segformer = [*folder, "architecture=transformers_segmenter", "image_size=32"]
    write_checkpoint("transformers", segformer, "checkpoint=cache/hub")
    config = transformers.Dinov2Config(hidden_size=12, num_hidden_layers=1, patch_size=16)
    transformers.Dinov2Model(config).save_pretrained("guide")
    transformers.BitImageProcessor().save_pretrained("guide")
    repeat_weights(Path("guide/model.safetensors"))


def command(script, *arguments):
    return subprocess.run([sys.executable, RELEASE / script, *arguments], check=False).returncode


def write_runs():
    """strong_weak takes no classifier, so its job fails."""
    options = [*RESNET, "checkpoint=cache/resnet/adapted.safetensors", "seed=1", *LOCAL]
    stream = "method=tent", "protocol=online", "features=true", "hydra.run.dir=outputs/run"
    assert command("run.py", *options, *stream) == 0
    jobs = "method=source,norm,strong_weak", "hydra.sweep.dir=outputs/sweep"
    assert command("run.py", "-m", *options, *jobs) == 1
    record = Path("outputs/sweep/multirun.yaml")
    record.write_text(record.read_text().replace(str(RELEASE), "/opt/tta-lab"))
    for name in ("run", "sweep"):
        assert command("scripts/report.py", f"outputs/{name}", "--out", f"reports/{name}") == 0
    for path in Path("reports").glob("*/*"):
        if path.suffix != ".csv":
            path.write_bytes(b"")  # Only the names of figures are compared.


def write_clusters():
    from tests.data.layouts import coco

    coco(Path("data"))
    shutil.rmtree("data/coco/val2017")
    overrides = ["dataset=coco_clusters", "dataset.clusters=2", "dataset.encoder=resnet18.a1_in1k"]
    overrides += [option for option in FASTER_RCNN if not option.startswith("dataset")]
    overrides += ["architecture.training.epochs=1", "method=source"]
    run("cache/clusters", *overrides)
    Path("clusters").mkdir()
    for name in ("clusters.json", "split.json"):
        shutil.copy(Path("cache/clusters", name), "clusters")
    Path("clusters/overrides.json").write_text(json.dumps(overrides))


def trained(kind):
    network = (streams.NETWORKS | streams.MORE_NETWORKS)[kind]()
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(150 if kind == "detector" else 40):
        images, labels, boxes = squares(12)
        if kind == "detector":
            pairs = zip(boxes.float(), labels + 1, strict=True)
            targets = [{"boxes": box[None], "labels": label[None]} for box, label in pairs]
            loss = sum(network(images / 255, targets).values())
        elif kind == "segmenter":
            loss = F.cross_entropy(network(images / 255), images[..., ::4, ::4].argmax(1))
        else:
            loss = F.cross_entropy(network(images / 255), labels, label_smoothing=0.2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return dict(network.state_dict())


def stream_options(kind, method):
    """A state holds no options. All are given, so that a later default changes nothing."""
    from tta.defaults import defaults, overridden

    if method in CUSTOM:
        return {"lr": 0.01}
    family, task = {
        "segmenter": ("drn", "segmentation"),
        "detector": ("faster_rcnn", "detection"),
    }.get(kind, ("timm", "classification"))
    options = defaults(method, family, task)["method"]
    del options["name"], options["_target_"]
    if "lr" in options:
        options["lr"] = 0.01 if task == "classification" else 0.002
    return overridden(options, EAGER.get(method, {}))


def write_streams(names=streams.STREAMS, kinds=streams.NETWORKS):
    Path("streams").mkdir()
    torch.manual_seed(1)
    sources = {kind: trained(kind) for kind in kinds}
    images, _, _ = squares(5 * streams.BATCH_SIZE, fog=0.2)
    earlier, later = images.tensor_split([3 * streams.BATCH_SIZE])
    torch.save(later.clone(), "streams/images.pt")
    for name in names:
        kind, method = name.split("-")[:2]
        is_near_limits = method == "adacontrast" or kind not in streams.NETWORKS  # The guard's.
        guard = "watch" if is_near_limits and not name.endswith("rollback") else "enforce"
        arguments = {"options": stream_options(kind, method), "guard": guard}
        stream = streams.start(name, sources[kind], arguments)
        for batch in earlier.split(streams.BATCH_SIZE):
            stream(batch)
        arguments["seed"] = 1  # What a method draws at its start must come from the state.
        if name.endswith("rollback"):
            arguments["options"]["lr"] = 1e3  # The guard must return to the stored healthy state.
        stored = {"source": sources[kind], "arguments": arguments, "state": stream.state_dict()}
        stored["expected"] = streams.resume(name, stored, later)
        # A rollback that is not meant would hide what the state held.
        assert bool(stored["expected"]["rollbacks"]) == name.endswith("rollback"), name
        torch.save(stored, f"streams/{name}.pt")


def write_0_3_0():
    write_dense_checkpoints()
    write_pictures()
    write_checkpoint("resnet", RESNET, "architecture.training.epochs=100")
    write_checkpoint("ttt", RESNET, "method=ttt", *SHORT_TRAINING)
    for method in ("strong_weak", "htcn"):
        write_checkpoint(method, FASTER_RCNN, f"method={method}", *SHORT_TRAINING)
    write_library_checkpoints()
    write_runs()
    write_clusters()
    write_streams()


def write_backends():
    write_streets()
    drn = (
        "+architecture.model.overrides={model:{backbone:{_delete_:true,type:DRN},"
        "decode_head:{in_index:0,channels:8},auxiliary_head:null}}"
    )
    mmseg = ["architecture=mmseg", "architecture.model.imagenet=null", drn]
    mmseg += ["architecture.model.config=fcn_r18b-d8_4xb2-80k_cityscapes-512x1024"]
    training = "architecture.training.epochs=1", "architecture.training.crop=[64,32]"
    write_checkpoint("mmseg", [*MASKS, *mmseg], *training)
    detectron2 = ["architecture=detectron2_small", "architecture.model.imagenet=null"]
    write_checkpoint("detectron2", [*BOXES, *detectron2], *training)
    shutil.rmtree("checkpoints/detectron2/detectron2")  # It names nothing of tta-lab.


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main(name):
    writers = {
        "0.1.0": write_dense_checkpoints,
        "0.3.0": write_0_3_0,
        "0.3.0-streams": lambda: write_streams(streams.MORE_STREAMS, streams.MORE_NETWORKS),
        "0.3.0-backends": write_backends,
    }
    os.environ["WANDB_MODE"] = "offline"
    torch.manual_seed(0)
    WORK.mkdir()
    try:
        with chdir(WORK):
            writers[name]()
            shutil.rmtree("cache", ignore_errors=True)
            with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
                for path in sorted(Path().iterdir()):
                    archive.add(path, filter=anonymous)
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main(sys.argv[1])
