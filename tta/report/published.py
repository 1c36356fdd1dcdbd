"""The papers' own figures, to stand beside runs on the same benchmark. None is measured here."""

from collections.abc import Iterator

from tta.report.runs import Setting
from tta.report.tables import Table

PSTARC = "Published by Sreenivas et al. (2024) and Chen et al. (2022), with their checkpoints."
TEST = "Published by Sinha et al. (2023), who do not state how they computed it."
# TTT, Tent and TeST with Faster R-CNN and 64 images.
DECE = {
    "sim10k2city": ("13.2", "15.6", "8.9"),
    "city2foggy": ("10.4", "11.3", "9.0"),
    "city2kitti": ("10.5", "11.8", "8.5"),
    "city2bdd": ("9.6", "10.2", "8.3"),
}
ONLINE = (
    *("source", "adacontrast", "pstarc"),
    *(f"pstarc ({term}=false)" for term in ("dispersion", "attraction", "augmentation")),
)
VISDA = "43.8 78.7 81.9 68.8 78.2 80.0"
DOMAINNET = {
    ("real", "clipart"): "55.5 61.1 60.8 57.1 56.0 60.1",
    ("real", "painting"): "62.7 66.9 67.7 66.6 63.6 67.3",
    ("real", "sketch"): "46.3 54.5 55.8 54.1 49.9 54.6",
    ("painting", "clipart"): "53.0 60.8 60.3 57.1 56.0 59.6",
    ("painting", "real"): "75.0 78.9 80.2 74.0 78.7 79.8",
    ("clipart", "sketch"): "46.9 53.4 55.6 47.8 51.8 55.0",
    ("sketch", "painting"): "50.1 62.7 65.3 54.7 61.7 64.8",
}


def published(setting: Setting) -> Iterator[Table]:
    result, config = setting.first.result, setting.first.config
    dataset, pairing = result["dataset"], (result["architecture"], result["protocol"])
    if result["generated"] or result["split"] != "test" or config.get("corruption"):
        return
    if dataset in DECE and pairing == ("faster_rcnn", "budget"):
        rows = [
            [f"{m} (published)", v]
            for m, v in zip(("ttt", "tent", "test"), DECE[dataset], strict=True)
        ]
        yield Table("published", f"Published D-ECE on {dataset}", ["Method", "n=64"], rows, TEST)
    columns = {}
    if (dataset, *pairing) == ("visda", "resnet_101", "online"):
        columns = {"validation": VISDA}
    if (dataset, *pairing) == ("domainnet126", "resnet", "online"):
        shifts = [(config["dataset"]["source"], target) for target in result["domains"]]
        columns = {shift[1]: DOMAINNET[shift] for shift in shifts if shift in DOMAINNET}
    if columns and result["stream"]["order"] == "shuffled":
        lines = zip(ONLINE, *map(str.split, columns.values()), strict=True)
        rows = [[f"{method} (published)", *values] for method, *values in lines]
        yield Table(
            "published", f"Published accuracy on {dataset}", ["Method", *columns], rows, PSTARC
        )
