"""Listing and checking data in each format, and saving weights."""

import json
import shutil
from functools import partial
from itertools import count as counter
from pathlib import Path

from PIL import Image

from bench.inputs import CLASSES, config_of, placed, write_pictures
from bench.timing import Groups, Work
from tta.config.instantiate import checked
from tta.config.schema import Settings
from tta.models.io.checkpoints import save_checkpoint
from tta.runs.plan import Plan

SIZE = 640, 480
BOX = "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>90</xmax><ymax>90</ymax></bndbox>"
LABELS = {"folder": "", "class_folders": "", "image_list": "list.txt", "coco_json": "coco.json"}
LABELS |= {"voc": "voc", "yolo": "yolo", "masks": "masks"}
PUBLIC = {"camvid_boxes": "camvid", "pacs": "pacs", "coco": "coco", "coco2dawn": "dawn"}


def write_data(root: Path, count: int) -> None:
    """The same images, labelled in every format."""
    originals = write_pictures(root / "originals", 16, SIZE)
    Image.new("L", SIZE, 1).save(root / "mask.png")
    for name in ("images/class0", "voc", "yolo", "masks"):
        (root / name).mkdir(parents=True)
    for n in range(count):
        (root / f"images/class0/{n}.jpg").write_bytes(originals[n % 16].read_bytes() + bytes(n))
        shutil.copy(root / "mask.png", root / f"masks/{n}.png")
        objects = f"<object><name>class0</name>{BOX}</object>" * 8
        (root / f"voc/{n}.xml").write_text(f"<annotation>{objects}</annotation>")
        (root / f"yolo/{n}.txt").write_text("0 0.5 0.5 0.2 0.2\n" * 8)
    (root / "list.txt").write_text("".join(f"class0/{n}.jpg 0\n" for n in range(count)))
    size, box = {"width": SIZE[0], "height": SIZE[1]}, {"category_id": 0, "bbox": [9, 9, 80, 80]}
    coco = {
        "images": [{"id": n, "file_name": f"class0/{n}.jpg"} | size for n in range(count)],
        "annotations": [{"id": n, "image_id": n // 8} | box for n in range(8 * count)],
        "categories": [{"id": 0, "name": "class0"}],
    }
    (root / "coco.json").write_text(json.dumps(coco))


def reading(scratch: Path, *options: str) -> Work:
    """With an empty cache, so that every file is opened."""
    config = config_of(*options, "checkpoint=none/none", f"cache_dir={scratch / 'cache'}")
    shutil.rmtree(scratch / "cache", ignore_errors=True)
    settings = checked(Settings, config, "")
    return Work(lambda: Plan(settings).check_files(), warm_up=False)


def custom_data(scratch: Path, name: str, count: int) -> Work:
    if not (root := scratch / f"data{count}").exists():
        write_data(root, count)
    options = [f"dataset={name}", f"dataset.images={root / 'images'}"]
    options += [f"dataset.labels={root / LABELS[name]}"] if LABELS[name] else []
    options += [f"dataset.classes=[{','.join(CLASSES[:2])}]"] if LABELS[name] else []
    return Work(reading(scratch, *options).run, count, warm_up=False)


def exporting(scratch: Path, architecture: str) -> Work:
    model, folders = placed(architecture), (scratch / f"export{n}" for n in counter())

    def save() -> None:
        shutil.rmtree(folder := next(folders), ignore_errors=True)
        save_checkpoint(folder / "adapted.safetensors", model, {})
        model.export(folder, model.resolution(224, None))

    return Work(save)


def groups(scratch: Path, large: bool) -> Groups:
    for count in (200, 20_000) if large else (200,):
        cases = {name: partial(custom_data, scratch, name, count) for name in LABELS}
        yield f"readers, {count} images", cases
    root = Path(config_of()["data_root"])
    present = [name for name, folder in PUBLIC.items() if (root / folder).is_dir()]
    if present:
        yield "readers, public", {n: partial(reading, scratch, f"dataset={n}") for n in present}
    yield "export", {name: partial(exporting, scratch, name) for name in ("timm", "detr")}
