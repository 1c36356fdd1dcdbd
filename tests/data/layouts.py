"""Small trees in the layouts and encodings of the real downloads."""

import json
import struct
import zlib

import numpy as np
from PIL import Image

from tests.helpers import save_image

SIZE = (128, 64)
COUNT = 4


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8", newline="")
    return path


def voc(*objects, size=SIZE):
    """From `(name, xmin, ymin, xmax, ymax)`."""
    items = "".join(
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
        "<ymax>{}</ymax></bndbox></object>\n".format(*item)
        for item in objects
    )
    frame = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{frame}\n{items}</annotation>"


def stripes(values, dtype=np.uint8):
    """A mask with an equal vertical stripe for each value."""
    return np.array(values, dtype)[np.arange(SIZE[0]) * len(values) // SIZE[0]][None].repeat(
        SIZE[1], 0
    )


def cityscapes(root):
    instances = stripes([7, 26001, 23, 33002, 26, 31000, 12, 22], np.uint16)
    for part in ("train", "val"):
        for number in range(COUNT):
            stem = f"{part}/aachen/aachen_{number:06d}_000019"
            save_image(root / f"cityscapes/leftImg8bit/{stem}_leftImg8bit.png", size=SIZE)
            for fog in (0.005, 0.01, 0.02):
                name = f"leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_{fog}.png"
                save_image(root / "cityscapes" / name, size=SIZE)
            ids = np.where(instances < 1000, instances, instances // 1000).astype(np.uint8)
            save_image(root / f"cityscapes/gtFine/{stem}_gtFine_instanceIds.png", instances)
            save_image(root / f"cityscapes/gtFine/{stem}_gtFine_labelIds.png", ids)


def bdd(root):
    def label(category, left, **attributes):
        box = {"x1": left, "y1": 100, "x2": left + 99, "y2": 299}
        return {"category": category, "attributes": {"occluded": False} | attributes, "box2d": box}

    common = [label("car", 0), label("traffic light", 200), label("train", 300)]
    lane = {"category": "lane", "attributes": {"laneStyle": "solid"}, "poly2d": [{"types": "L"}]}
    releases = {
        "bdd100k_labels_images_{}.json": [label("bike", 400), lane],
        "det_20/det_{}.json": [
            label("bicycle", 400),
            label("trailer", 600),
            label("car", 800, crowd=True),
        ],
    }
    times = ["daytime"] * COUNT + ["night"]
    for part in ("train", "val"):
        for number in range(len(times) + 1):  # The last has no entry.
            pixels = np.full((720, 1280, 3), 40 * number, np.uint8)
            save_image(root / f"bdd100k/images/100k/{part}/{number}.jpg", pixels)
        for name, own in releases.items():
            frames = [
                {"name": f"{n}.jpg", "attributes": {"timeofday": time}, "labels": common + own}
                for n, time in enumerate(times)
            ]
            del frames[1]["labels"]
            write(root / "bdd100k/labels" / name.format(part), json.dumps(frames))


def kitti(root):
    lines = [
        f"{kind} 0.00 0 -1.5 {left}.50 10.00 {left + 20}.00 40.00 1 1 1 1 1 1 1\n"
        for kind, left in [("Car", 0), ("Van", 30), ("DontCare", 60), ("Cyclist", 90)]
    ]
    for number in range(COUNT):
        save_image(root / f"kitti/training/image_2/{number:06d}.png", size=(124 + number, 64))
        write(root / f"kitti/training/label_2/{number:06d}.txt", "".join(lines))


def sim10k(root):
    for number in range(COUNT):
        save_image(root / f"sim10k/VOC2012/JPEGImages/{number}.jpg", size=SIZE)
        objects = [("car", 0, 11, 50, 40), ("motorbike", 60, 11, 90, 40)][:number]
        write(root / f"sim10k/VOC2012/Annotations/{number}.xml", voc(*objects))


def gta5(root):
    for number in range(COUNT):
        save_image(root / f"gta5/images/{number:05d}.png", size=SIZE)
        mask = Image.fromarray(stripes([7, 26, 34, 33]))
        mask.putpalette(np.random.default_rng(0).bytes(768))
        (root / "gta5/labels").mkdir(exist_ok=True)
        mask.resize((100, 50) if number == 0 else SIZE, 0).save(
            root / f"gta5/labels/{number:05d}.png"
        )


def deep_png(path, pixels):
    """Three channels of 16 bits, which Pillow cannot write."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in pixels))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def synthia(root):
    channels = [stripes(values, np.uint16) for values in ([3, 8, 22, 21], [0, 4000], [0])]
    for number in range(COUNT):
        save_image(root / f"RAND_CITYSCAPES/RGB/{number:07d}.png", size=SIZE)
        deep_png(root / f"RAND_CITYSCAPES/GT/LABELS/{number:07d}.png", np.stack(channels, -1))


def acdc(root):
    for weather in ("fog", "night", "rain", "snow"):
        for part in ("train", "val"):
            stem = f"GOPR0351/GOPR0351_frame_{len(part):06d}"
            save_image(root / f"acdc/rgb_anon/{weather}/{part}/{stem}_rgb_anon.png", size=SIZE)
            save_image(root / f"acdc/rgb_anon/{weather}/{part}_ref/{stem}_rgb_ref_anon.png")
            save_image(
                root / f"acdc/gt/{weather}/{part}/{stem}_gt_labelIds.png", stripes([7, 0, 26])
            )


def coco(root):
    """Four dark images with a car, and six bright ones with a bus."""
    for part in ("train2017", "val2017"):
        images, annotations = [], []
        for number in range(10):
            pixels = np.full((*SIZE[::-1], 3), number + 200 * (number > 3), np.uint8)
            save_image(root / f"coco/{part}/{number}.jpg", pixels)
            images.append(
                {"id": 7 * number, "file_name": f"{number}.jpg", "width": 128, "height": 64}
            )
            box = {"bbox": [5, 5, 40, 30], "category_id": 6 if number > 3 else 3, "iscrowd": 0}
            annotations.append(box | {"id": number, "image_id": 7 * number})
        categories = [{"id": 3, "name": "car"}, {"id": 6, "name": "bus"}]
        content = {"images": images, "annotations": annotations, "categories": categories}
        write(root / f"coco/annotations/instances_{part}.json", json.dumps(content))


LAYOUTS = cityscapes, bdd, kitti, sim10k, gta5, synthia, acdc, coco
