"""Random labels come back from every export's root, and damaged ones never cause a traceback."""

import json
import random
import re
from contextlib import suppress

import pytest

from tests.data.exports import EXPORTS, random_scenes
from tests.data.read_back import labels_of, read
from tta.data.images import read_label
from tta.utils.errors import InputError

DAMAGES = 20  # For each export.
WRONG_VALUES = [None, True, -1, 0, 0.5, 1e308, 10**30, "", "nan", "x", [], [[]], [1], {}, {"a": 1}]
WRONG_WORDS = ["", "-1", "0", "1e308", "9" * 5000, "nan", "inf", "x", "²", "\0", "[", "{a: b}", '"']


@pytest.mark.parametrize("export", EXPORTS)
def test_random_labels_are_read_back(tmp_path, export):
    format, write_export, tasks = EXPORTS[export]
    for seed in range(3):
        scenes = random_scenes(seed)
        write_export(root := tmp_path / f"export {seed}", scenes)
        for task in tasks:
            expected = {scene.stem: scene.expected(task) for scene in scenes}
            assert labels_of(read(format, root, task=task)) == expected


def places(value):
    """Every container and key in a JSON value, but few of a long list's."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(min(len(value), 4)):
            yield value, key
            yield from places(value[key])


def damaged(path, rng):
    content, kind = bytearray(path.read_bytes()), rng.randrange(5)
    if kind == 0 or not content:
        return content[: rng.randrange(len(content) + 1)]
    if kind == 1 or path.suffix == ".png":
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        return content
    if path.suffix == ".json":
        value = json.loads(content)
        container, key = rng.choice(list(places(value)))
        if kind == 2:
            del container[key]
        else:
            container[key] = rng.choice(WRONG_VALUES)
        return json.dumps(value).encode()
    text = content.decode()
    fields = r'\w+="[^"]*"|<(\w+)>[^<]*</\1>|^[^<]+?$' if kind == 2 else r"[\d.]+|(?<![</\w])\w+"
    start, end = rng.choice([m.span() for m in re.finditer(fields, text, re.MULTILINE)] or [(0, 0)])
    return (text[:start] + ("" if kind == 2 else rng.choice(WRONG_WORDS)) + text[end:]).encode()


@pytest.mark.parametrize("export", [name for name in EXPORTS if name != "roboflow-folders"])
def test_a_damaged_export_is_read_or_refused(tmp_path, export):
    format, write_export, tasks = EXPORTS[export]
    write_export(root := tmp_path / "a/export", random_scenes(0, count=3))
    files = sorted(path for path in root.rglob("*.*") if path.suffix != ".jpg")
    rng, refusals = random.Random(export), 0
    for _ in range(DAMAGES):
        path = rng.choice(files)
        sound = path.read_bytes()
        path.write_bytes(damaged(path, rng))
        refusals += 1
        with suppress(InputError):
            for sample in read(format, root, task=rng.choice(tasks)).scored:
                read_label(sample)
            refusals -= 1
        path.write_bytes(sound)
    assert refusals > 0
