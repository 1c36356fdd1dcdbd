"""Random labels, written as each labelling tool exports them."""

import base64
import io
import json
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from tests.data.layouts import write
from tests.helpers import save_image

CLASSES = ["car", "traffic light", "vélo & co"]
COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0), (7, 7, 200)], np.uint8)


@dataclass
class Thing:
    """An L: its box, without what lies right of and below `notch`."""

    label: int
    box: list[int]
    notch: list[int]

    @property
    def name(self):
        return CLASSES[self.label]

    @property
    def points(self):
        (left, top, right, bottom), (x, y) = self.box, self.notch
        return np.array(
            [(left, top), (right, top), (right, y), (x, y), (x, bottom), (left, bottom)]
        )

    def pixels(self, size):
        (left, top, right, bottom), (x, y) = self.box, self.notch
        mask = np.zeros(size[::-1], np.uint8)
        mask[top:bottom, left:right] = 1
        mask[y:, x:] = 0
        return mask

    def cropped(self, size):
        left, top, right, bottom = self.box
        return self.pixels(size)[top:bottom, left:right]


@dataclass
class Scene:
    stem: str
    size: tuple[int, int]
    things: list[Thing]
    tag: str

    def save(self, folder):
        return save_image(folder / f"{self.stem}.jpg", size=self.size)

    def ids(self):
        mask = np.zeros(self.size[::-1], np.uint8)
        for thing in self.things:
            mask[thing.pixels(self.size) > 0] = thing.label + 1
        return mask

    def expected(self, task):
        if task == "classification":
            return self.tag
        if task == "detection":
            return sorted((thing.name, thing.box) for thing in self.things)
        return np.array(["background", *CLASSES])[self.ids()].tolist()


def random_scenes(seed, count=4):
    """The first has objects, and the last has none."""
    random = np.random.default_rng(seed)
    scenes = []
    for number in range(count):
        size = tuple(random.integers(20, 60, 2).tolist())
        things = []
        for _ in range(random.integers(1, 5) if number < count - 1 else 0):
            xs, ys = (sorted(random.choice(side + 1, 3, replace=False).tolist()) for side in size)
            box = [xs[0], ys[0], xs[2], ys[2]]
            things.append(Thing(int(random.integers(len(CLASSES))), box, [xs[1], ys[1]]))
        things.sort(
            key=lambda thing: -int(thing.pixels(size).sum())
        )  # As COCO and YOLO are layered.
        scenes.append(Scene(f"shot {number}", size, things, str(random.choice(CLASSES))))
    return scenes


def runs_of(flat):
    runs = [len(list(run)) for _, run in groupby(flat)]
    return [0, *runs] if flat[0] else runs


def png_text(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def brush(alpha):
    """Label Studio's bit stream, with both kinds of run."""
    values = alpha.repeat(4).tolist()
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, run in groupby(values):
        length = len(list(run))
        if length <= 8:
            bits += f"000{length - 1:03b}" + f"{value:08b}" * length
        else:
            bits += f"111{length - 1:016b}{value:08b}"
    bits += "0" * (-len(bits) % 8)
    return [int(bits[start : start + 8], 2) for start in range(0, len(bits), 8)]


def coco_content(scenes, outline):
    images, annotations = [], []
    for number, scene in enumerate(scenes):
        width, height = scene.size
        name = f"{scene.stem}.jpg"
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for thing in scene.things:
            left, top, right, bottom = thing.box
            pixels = np.asfortranarray(thing.pixels(scene.size))
            outlines = {
                "polygon": [thing.points.ravel().tolist()],
                "runs": {"size": [height, width], "counts": runs_of(pixels.T.ravel())},
                "text": {"size": [height, width], "counts": coco_mask.encode(pixels)["counts"]},
            }
            item = {"image_id": number, "category_id": thing.label + 1, "iscrowd": 0}
            box = [left, top, right - left, bottom - top] if outline == "polygon" else [0] * 4
            annotations.append(item | {"bbox": box, "segmentation": outlines[outline]})
    categories = [{"id": n, "name": c, "supercategory": "all"} for n, c in enumerate(CLASSES, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps(content, default=bytes.decode)


def halves(scenes):
    return {"train": scenes[::2], "valid": scenes[1::2]}.items()


def roboflow_coco(root, scenes, outline):
    for split, part in halves(scenes):
        content = json.loads(coco_content(part, outline))
        content["categories"].insert(0, {"id": 0, "name": "all", "supercategory": "none"})
        write(root / split / "_annotations.coco.json", json.dumps(content))
        for scene in part:
            scene.save(root / split)


def cvat_coco(root, scenes, outline):
    for split, part in halves(scenes):
        write(root / f"annotations/instances_{split}.json", coco_content(part, outline))
        for scene in part:
            scene.save(root / "images" / split)


def yolo_lines(scene, kind):
    lines = []
    for thing in scene.things:
        corners = np.reshape(thing.box, (2, 2)) / scene.size
        box = [*corners.mean(0), *(corners[1] - corners[0])]
        values = {
            "box": box,
            "polygon": (thing.points / scene.size).ravel(),
            "pose": [*box, 0.5, 0.5, 2, 0, 0, 0],
        }
        lines.append(" ".join([str(thing.label), *(f"{value:.7g}" for value in values[kind])]))
    return "\n".join(lines)


def yolo(root, scenes, kind, images, labels, names):
    for split, part in halves(scenes):
        for scene in part:
            scene.save(root / images.format(split))
            write(root / labels.format(split) / f"{scene.stem}.txt", yolo_lines(scene, kind))
        text = f"names: {CLASSES}" if names.endswith("yaml") else "\n".join(CLASSES)
        write(root / names.format(split), text)
        write(root / f"{split}.txt", f"{images.format(split)}/{part[0].stem}.jpg")
    write(root / "README.roboflow.txt", "Exported with care")


def voc(root, scenes, signature, offsets):
    for scene in scenes:
        scene.save(root / "JPEGImages")
        save_image(root / f"SegmentationClass/{scene.stem}.png", scene.ids())
        text = "<size><width>{}</width><height>{}</height></size>".format(*scene.size)
        for thing in scene.things:
            sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
            box = sides.format(*np.add(thing.box, offsets))
            text += f"<object><name>{escape(thing.name)}</name><bndbox>{box}</bndbox></object>"
        write(root / f"Annotations/{scene.stem}.xml", f"<annotation>{signature}{text}</annotation>")


def labelme(root, scenes, kind):
    for scene in scenes:
        shapes = []
        for thing in scene.things:
            left, top, right, bottom = thing.box
            points = {
                "rectangle": [[right, top], [left, bottom]],
                "polygon": thing.points.tolist(),
                "mask": [[left, top], [right - 1, bottom - 1]],
            }
            mask = png_text(thing.cropped(scene.size)) if kind == "mask" else None
            shape = {"label": thing.name, "points": points[kind], "shape_type": kind}
            shapes.append(shape | {"group_id": None, "flags": {}, "mask": mask})
        flags = {name: name == scene.tag for name in ["__ignore__", *CLASSES]}
        content = {"flags": flags, "shapes": shapes, "imagePath": scene.save(root).name}
        content |= {"imageData": None, "imageWidth": scene.size[0], "imageHeight": scene.size[1]}
        write(root / f"{scene.stem}.json", json.dumps(content))


def cvat(root, scenes, kind):
    """Shapes are written from front to back, so that only `z_order` layers them rightly."""
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in CLASSES)
    text = f"<version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
    for number, scene in enumerate(scenes):
        name = scene.save(root / "images").name
        text += '<image id="{}" name="{}" width="{}" height="{}">'.format(number, name, *scene.size)
        for layer, thing in reversed(list(enumerate(scene.things))):
            left, top, right, bottom = thing.box
            runs = ", ".join(map(str, runs_of(thing.cropped(scene.size).ravel())))
            extent = f'left="{left}" top="{top}" width="{right - left}" height="{bottom - top}"'
            geometry = {
                "box": f'xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}"',
                "polygon": 'points="{}"'.format(";".join(f"{x},{y}" for x, y in thing.points)),
                "mask": f'rle="{runs}" {extent}',
            }
            text += f'<{kind} label="{escape(thing.name)}" {geometry[kind]} z_order="{layer}"/>'
        text += f'<tag label="{escape(scene.tag)}"/></image>'
    write(root / "annotations.xml", f"<annotations>{text}</annotations>")


def label_studio(root, scenes, kind):
    tasks = []
    for number, scene in enumerate(scenes):
        results = [{"id": "tag", "type": "choices", "value": {"choices": [scene.tag]}}]
        for position, thing in enumerate(scene.things):
            (x, y), (right, bottom) = 100 * np.reshape(thing.box, (2, 2)) / scene.size
            values = {
                "rectangle": {"x": x, "y": y, "width": right - x, "height": bottom - y},
                "polygon": {"points": (100 * thing.points / scene.size).tolist()},
                "brush": {"format": "rle", "rle": brush(255 * thing.pixels(scene.size))},
            }
            result = {"id": f"r{position}", "type": f"{kind}labels", "image_rotation": 0}
            result |= {"original_width": scene.size[0], "original_height": scene.size[1]}
            results.append(result | {"value": values[kind] | {f"{kind}labels": [thing.name]}})
        upload = f"/data/upload/3/0a1b2c3d-{scene.save(root).name.replace(' ', '_')}"
        annotation = {"completed_by": 1, "was_cancelled": False, "result": results}
        tasks.append({"id": number, "data": {"image": upload}, "annotations": [annotation]})
    write(root / "project-3-at-2026.json", json.dumps(tasks))


def roboflow_masks(root, scenes):
    rows = "".join(f"{n}, {name}\n" for n, name in enumerate(["background", *CLASSES]))
    for split, part in halves(scenes):
        write(root / split / "_classes.csv", f"Pixel Value, Class\n{rows}")
        for scene in part:
            scene.save(root / split)
            save_image(root / split / f"{scene.stem}_mask.png", scene.ids())


def cvat_masks(root, scenes, mode):
    """The palette's order differs from mask to mask."""
    pairs = zip(["background", *CLASSES], COLOURS, strict=True)
    rows = "".join("{}:{},{},{}::\n".format(name, *colour) for name, colour in pairs)
    write(root / "labelmap.txt", f"# label:color_rgb:parts:actions\n{rows}")
    for scene in scenes:
        scene.save(root / "JPEGImages")
        save_image(root / f"SegmentationObject/{scene.stem}.png", size=scene.size)
        pixels = scene.ids() if mode == "L" else COLOURS[scene.ids()]
        path = save_image(root / f"SegmentationClass/{scene.stem}.png", pixels)
        if mode == "P":
            Image.fromarray(pixels).quantize(4, Image.Quantize.MAXCOVERAGE).save(path)


def ultralytics_masks(root, scenes):
    mapping = {-1: "ignore_label", 7: 0, 8: 1, 9: 2, 10: 3}
    write(root / "streets.yaml", f"names: {['background', *CLASSES]}\nlabel_mapping: {mapping}")
    for split, part in halves(scenes):
        for scene in part:
            scene.save(root / "images" / split)
            save_image(root / f"masks/{split}/{scene.stem}.png", scene.ids() + 7)


def class_folders(root, scenes):
    for split, part in halves(scenes):
        for scene in part:
            scene.save(root / split / scene.tag)


def one_hot_lists(root, scenes):
    for split, part in halves(scenes):
        rows = [["filename", *CLASSES]]
        for scene in part:
            rows.append(
                [scene.save(root / split).name, *(str(int(c == scene.tag)) for c in CLASSES)]
            )
        write(root / split / "_classes.csv", "\n".join(map(", ".join, rows)))


def label_studio_csv(root, scenes):
    rows = ['"annotation_id","annotator","weather","created_at","id","image","lead_time"']
    for number, scene in enumerate(scenes):
        url = f"/data/local-files/?d=photos/{scene.save(root).name.replace(' ', '%20')}"
        rows.append(f'{number},1,"{scene.tag}","2026-01-01",{number},"{url}",3.{number}')
    write(root / "project-3-at-2026.csv", "\n".join(rows))


def _yolo(kind, images, labels, names):
    return partial(yolo, kind=kind, images=images, labels=labels, names=names)


BOXES, MASKS, TAGS = ("detection",), ("segmentation",), ("classification",)
UNKNOWN = "<source><annotation>Unknown</annotation><image>Unknown</image></source>"
VOC_TOOLS = {
    "pascal": ("<source><database>Unknown</database></source>", (1, 1, 0, 0)),
    "roboflow": ("<source><database>roboflow.com</database></source>", (1, 1, 1, 1)),
    "cvat": (UNKNOWN, (0, 0, 0, 0)),
    "label-studio": ("<owner><name>Label Studio</name></owner>", (0, 0, 0, 0)),
    "labelme": ("<database/><annotation/><image/>", (0, 0, 0, 0)),
}
EXPORTS = {  # The format, the writer, and the tasks that it has labels for.
    "roboflow-coco": ("coco_json", partial(roboflow_coco, outline="polygon"), BOXES + MASKS),
    "cvat-coco-runs": ("coco_json", partial(cvat_coco, outline="runs"), BOXES + MASKS),
    "coco-compressed": ("coco_json", partial(cvat_coco, outline="text"), BOXES + MASKS),
    "roboflow-yolo": (
        "yolo",
        _yolo("polygon", "{}/images", "{}/labels", "data.yaml"),
        BOXES + MASKS,
    ),
    "roboflow-darknet": ("yolo", _yolo("box", "{}", "{}", "{}/_darknet.labels"), BOXES),
    "ultralytics": ("yolo", _yolo("box", "images/{}", "labels/{}", "streets.yaml"), BOXES),
    "cvat-yolo": ("yolo", _yolo("box", "obj_{}_data", "obj_{}_data", "obj.names"), BOXES),
    "label-studio-pose": ("yolo", _yolo("pose", "images", "labels", "classes.txt"), BOXES),
    **{
        f"{tool}-voc": ("voc", partial(voc, signature=signature, offsets=offsets), BOXES)
        for tool, (signature, offsets) in VOC_TOOLS.items()
    },
    "labelme-rectangle": ("labelme", partial(labelme, kind="rectangle"), BOXES + TAGS),
    "labelme-polygon": ("labelme", partial(labelme, kind="polygon"), BOXES + MASKS),
    "labelme-mask": ("labelme", partial(labelme, kind="mask"), BOXES + MASKS),
    "cvat-box": ("cvat_xml", partial(cvat, kind="box"), BOXES + TAGS),
    "cvat-polygon": ("cvat_xml", partial(cvat, kind="polygon"), BOXES + MASKS),
    "cvat-mask": ("cvat_xml", partial(cvat, kind="mask"), BOXES + MASKS),
    "label-studio-box": ("label_studio", partial(label_studio, kind="rectangle"), BOXES + TAGS),
    "label-studio-polygon": ("label_studio", partial(label_studio, kind="polygon"), BOXES + MASKS),
    "label-studio-brush": ("label_studio", partial(label_studio, kind="brush"), BOXES + MASKS),
    "roboflow-masks": ("masks", roboflow_masks, MASKS),
    **{f"cvat-masks-{m}": ("masks", partial(cvat_masks, mode=m), MASKS) for m in ("RGB", "P", "L")},
    "ultralytics-masks": ("masks", ultralytics_masks, MASKS),
    "roboflow-folders": ("class_folders", class_folders, TAGS),
    "roboflow-one-hot": ("image_list", one_hot_lists, TAGS),
    "label-studio-csv": ("image_list", label_studio_csv, TAGS),
}
