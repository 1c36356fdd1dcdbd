"""Generated streets, written in the layouts of Cityscapes and Foggy Cityscapes."""

from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image
from pydantic import PositiveInt

from tta.data.benchmarks.cityscapes import FOG_LEVELS, GENERATED_MARKER
from tta.data.benchmarks.driving import city2foggy
from tta.data.generated.scenes import draw_scene
from tta.data.samples import Benchmark, DenseTaskName
from tta.utils.errors import InputError
from tta.utils.files import write_json
from tta.utils.options import Folder
from tta.utils.progress import progress

VERSION = 1  # Raise it with any change to the pictures.
CITY = "generated"
SENSOR_NOISE = 2.5  # Grey levels. It comes after the fog, so that faint detail is really lost.
FINISHED = "FINISHED"


def generate(root: Path, pool_size: int = 512, scored_size: int = 128) -> None:
    """Write `pool_size` train and `scored_size` val scenes. The same sizes give the same files."""
    marker = root / GENERATED_MARKER
    if root.exists() and any(root.iterdir()) and not marker.exists():
        raise InputError(f"{root} holds other files. Generate streets into a new or empty folder.")
    write_json(marker, {"format": VERSION, "train": pool_size, "val": scored_size})
    scenes = [("train", n) for n in range(pool_size)] + [("val", n) for n in range(scored_size)]
    for part, number in progress(scenes, "Generating streets", unit="scene"):
        seed = (VERSION, int(part == "val"), number)
        scene, stem = draw_scene(seed), f"{part}/{CITY}/{CITY}_{seed[1]:06d}_{number:06d}"
        noise = np.random.default_rng((*seed, 1)).normal(0, SENSOR_NOISE, scene.image.shape)
        pictures = {f"leftImg8bit/{stem}_leftImg8bit": scene.image} | {
            f"leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_{fog}": scene.fogged(fog)
            for fog in FOG_LEVELS
        }
        files = {k: (v + noise).round().clip(0, 255).astype(np.uint8) for k, v in pictures.items()}
        ids = np.where(scene.instances >= 1000, scene.instances // 1000, scene.instances)
        files[f"gtFine/{stem}_gtFine_labelIds"] = ids.astype(np.uint8)
        files[f"gtFine/{stem}_gtFine_instanceIds"] = scene.instances.astype(np.uint16)
        for name, pixels in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / f"{name}.png", compress_level=1)


def streets(
    root: Folder,
    with_source: bool,
    task: DenseTaskName,
    fog: float,
    pool_size: PositiveInt,
    scored_size: PositiveInt,
) -> Benchmark:
    """Generate the streets in a folder under `root` on first use, and read them as Cityscapes."""
    folder = root / f"streets-v{VERSION}-{pool_size}-{scored_size}"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f"{folder.name}.lock"):
        if not (folder / FINISHED).exists():
            generate(folder, pool_size, scored_size)
            (folder / FINISHED).touch()
    return city2foggy(folder, with_source, root, task, fog)
