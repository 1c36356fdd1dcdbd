"""Classification sets with several domains: PACS, VisDA-C, Office-Home and DomainNet-126."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from tta.data.formats.class_folders import read_class_folders
from tta.data.formats.image_list import read_image_list
from tta.data.formats.pairing import require_folders
from tta.data.names import ClassIndex
from tta.data.samples import Benchmark, Sample
from tta.data.splits import fixed_split
from tta.utils.errors import InputError
from tta.utils.options import Folder, PoolSize, Several

# In the order of the released checkpoints' outputs.
PACS = "dog elephant giraffe guitar horse house person"
VISDA = "aeroplane bicycle bus car horse knife motorcycle person plant skateboard train truck"
OFFICE_HOME = """
    Drill Exit_Sign Bottle Glasses Computer File_Cabinet Shelf Toys Sink Laptop Kettle Folder
    Keyboard Flipflops Pencil Bed Hammer ToothBrush Couch Bike Postit_Notes Mug Webcam Desk_Lamp
    Telephone Helmet Mouse Pen Monitor Mop Sneakers Notebook Backpack Alarm_Clock Push_Pin
    Paper_Clip Batteries Radio Fan Ruler Pan Screwdriver Trash_Can Printer Speaker Eraser Bucket
    Chair Calendar Calculator Flowers Lamp_Shade Spoon Candles Clipboards Scissors TV Curtains
    Fork Soda Table Knives Oven Refrigerator Marker
"""
DOMAINNET = """
    aircraft_carrier alarm_clock ant anvil asparagus axe banana basket bathtub bear bee bird
    blackberry blueberry bottlecap broccoli bus butterfly cactus cake calculator camel camera
    candle cannon canoe carrot castle cat ceiling_fan cello cell_phone chair chandelier
    coffee_cup compass computer cow crab crocodile cruise_ship dog dolphin dragon drums duck
    dumbbell elephant eyeglasses feather fence fish flamingo flower foot fork frog giraffe
    goatee grapes guitar hammer helicopter helmet horse kangaroo lantern laptop leaf lion
    lipstick lobster microphone monkey mosquito mouse mug mushroom onion panda peanut pear peas
    pencil penguin pig pillow pineapple potato power_outlet purse rabbit raccoon rhinoceros
    rifle saxophone screwdriver sea_turtle see_saw sheep shoe skateboard snake speedboat spider
    squirrel strawberry streetlight string_bean submarine swan table teapot teddy-bear
    television The_Eiffel_Tower The_Great_Wall_of_China tiger toe train truck umbrella vase
    watermelon whale zebra
"""

Pacs = Literal["photo", "art_painting", "cartoon", "sketch"]
OfficeHome = Literal["art", "clipart", "product", "real_world"]
DomainNet = Literal["real", "clipart", "painting", "sketch"]
# The usual order of a continual stream, for each source.
DOMAINNET_ORDERS: dict[str, list[DomainNet]] = {
    "real": ["clipart", "painting", "sketch"],
    "clipart": ["sketch", "real", "painting"],
    "painting": ["real", "sketch", "clipart"],
    "sketch": ["painting", "clipart", "real"],
}


def _benchmark(
    classes: ClassIndex,
    read: Callable[[str], list[Sample]],
    source: str | None,
    targets: Sequence[str],
    pool_size: int,
) -> Benchmark:
    samples = [sample for domain in dict.fromkeys(targets) for sample in read(domain)]
    pool, scored = fixed_split(samples, pool_size)
    return Benchmark("classification", classes.names, read(source) if source else [], pool, scored)


def _in_folders(
    root: Path, names: str, source: str | None, targets: Sequence[str], pool_size: int, origin: str
) -> Benchmark:
    """Folders match a domain in any letter case, with or without spaces and underscores."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    present = {letters(path.name): path.name for path in root.glob("*/")}
    folders = {name: present.get(letters(name), name) for name in filter(None, [source, *targets])}
    require_folders([root / folder for folder in folders.values()], origin)
    classes = ClassIndex(names.split())

    def read(domain: str) -> list[Sample]:
        return read_class_folders(root, folders[domain], classes, domain)

    return _benchmark(classes, read, source, targets, pool_size)


def pacs(
    root: Folder, with_source: bool, source: Pacs, target: Several[Pacs] | None, pool_size: PoolSize
) -> Benchmark:
    origin = "Unpack PACS (https://sketchx.eecs.qmul.ac.uk/downloads/) as pacs/<domain>/<class>/."
    targets = target or [name for name in get_args(Pacs) if name != source]
    root = root / "kfold" if (root / "kfold").is_dir() else root
    return _in_folders(root, PACS, source if with_source else None, targets, pool_size, origin)


def visda(root: Folder, with_source: bool, pool_size: PoolSize) -> Benchmark:
    origin = "Unpack train.tar and validation.tar of https://ai.bu.edu/visda-2017/ into visda/."
    source = "train" if with_source else None
    benchmark = _in_folders(root, VISDA, source, ["validation"], pool_size, origin)
    return replace(benchmark, metric="mean_class_accuracy")


def officehome(
    root: Folder,
    with_source: bool,
    source: OfficeHome,
    target: Several[OfficeHome] | None,
    pool_size: PoolSize,
) -> Benchmark:
    origin = "Unpack https://www.hemanthdv.org/officeHomeDataset.html into the data folder."
    targets = target or [name for name in get_args(OfficeHome) if name != source]
    trained_on = source if with_source else None
    return _in_folders(root, OFFICE_HOME, trained_on, targets, pool_size, origin)


def domainnet126(
    root: Folder,
    with_source: bool,
    source: DomainNet,
    target: Several[DomainNet] | None,
    pool_size: PoolSize,
) -> Benchmark:
    """The subset is defined by lists of files, which lie beside the domains' folders."""
    targets = target or DOMAINNET_ORDERS[source]
    origin = "Unpack the cleaned version from https://ai.bu.edu/M3SDA/ into domainnet126/."
    require_folders([root / name for name in [source] * with_source + list(targets)], origin)
    classes = ClassIndex(DOMAINNET.split())

    def read(domain: str) -> list[Sample]:
        if not (path := root / f"{domain}_list.txt").is_file():
            raise InputError(
                f"{path} is missing. Copy the four lists from datasets/domainnet-126/ of "
                "https://github.com/DianCh/AdaContrast."
            )
        return read_image_list(root, path, classes, dict(enumerate(classes.names)), domain)

    return _benchmark(classes, read, source if with_source else None, targets, pool_size)
