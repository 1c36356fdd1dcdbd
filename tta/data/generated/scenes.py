"""Drawing random street scenes with depth and labels, and fogging them.

Positions are in metres: x to the right, y up from the road, z away from the camera.
"""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from tta.data.benchmarks.cityscapes import LABEL_IDS

WIDTH, HEIGHT = 256, 128
OVERSAMPLING = 2  # Drawn larger and reduced, for smooth edges.
SKY_DEPTH = 1000.0
Colour = tuple[int, ...]
Point = tuple[float, float, float]
# Width, height and length; frequency; and how far away it may stand.
OBJECTS = {
    "car": ((1.9, 1.5, 4.2), 0.42, 42),
    "person": ((0.7, 1.8, 0.0), 0.30, 30),
    "truck": ((2.5, 3.2, 7.0), 0.14, 65),
    "bus": ((2.6, 3.0, 11.0), 0.14, 65),
}
LEAST_VISIBLE = 0.5  # No object hides more than this share of another's rectangle.


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # (H, W, 3), from 0 to 255.
    depth: np.ndarray  # (H, W), in metres.
    instances: np.ndarray  # (H, W), coded as in Cityscapes' instanceIds.
    airlight: np.ndarray  # (3,): the colour of this scene's fog.

    def fogged(self, attenuation: float) -> np.ndarray:
        """The scattering model, I = J t + A (1 - t) with t = exp(-attenuation * depth)."""
        transmission = np.exp(-attenuation * self.depth)[..., None]
        return self.image * transmission + self.airlight * (1 - transmission)


class _Painter:
    """Paints colour, depth and label together, far things first."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random, self.uniform = random, random.uniform
        self.size = (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING)
        self.focal = self.uniform(1.15, 1.45) * self.size[0]
        self.centre = self.uniform(0.4, 0.6) * self.size[0], self.uniform(0.4, 0.55) * self.size[1]
        self.eye = self.uniform(1.5, 2.3)
        self.layers = [Image.new(mode, self.size) for mode in ("RGB", "F", "I")]
        self.pens = [ImageDraw.Draw(layer) for layer in self.layers]

    def colour(
        self, hue: Sequence[float], chroma: Sequence[float], value: Sequence[float]
    ) -> Colour:
        rgb = colorsys.hsv_to_rgb(*(self.uniform(low, high) for low, high in (hue, chroma, value)))
        return tuple(round(255 * channel) for channel in rgb)

    def project(self, x: float, y: float, z: float) -> tuple[float, float]:
        return self.centre[0] + self.focal * x / z, self.centre[1] + self.focal * (self.eye - y) / z

    def polygon(self, points: Sequence[Point], colour: Colour, label: int) -> None:
        outline = [self.project(*point) for point in points]
        depth = sum(z for _, _, z in points) / len(points)
        self._fill("polygon", outline, colour, depth, label)

    def _fill(self, shape: str, outline: object, colour: Colour, depth: float, label: int) -> None:
        for pen, fill in zip(self.pens, (colour, depth, label), strict=True):
            getattr(pen, shape)(outline, fill)

    def front(
        self, z: float, label: int, box: Sequence[float], colour: Colour, round_: bool = False
    ) -> None:
        """A rectangle or ellipse `(left, bottom, right, top)` that faces the camera."""
        corners = (self.project(box[0], box[3], z), self.project(box[2], box[1], z))
        self._fill("ellipse" if round_ else "rectangle", corners, colour, z, label)

    def side(self, x: float, label: int, box: Sequence[float], colour: Colour) -> None:
        """A rectangle `(near, bottom, far, top)` that runs along the street."""
        near, low, far, high = box
        self.polygon(
            [(x, low, near), (x, low, far), (x, high, far), (x, high, near)], colour, label
        )

    def ground(self, label: int, box: Sequence[float], colour: Colour) -> None:
        left, near, right, far = box
        corners = [(left, 0.0, near), (right, 0.0, near), (right, 0.0, far), (left, 0.0, far)]
        self.polygon(corners, colour, label)


def _shade(colour: Colour, factor: float) -> Colour:
    return tuple(min(255, round(channel * factor)) for channel in colour)


def _backdrop(paint: _Painter, kerbs: tuple[float, float]) -> None:
    sky = paint.colour((0.53, 0.64), (0.1, 0.6), (0.7, 1))
    paint.front(SKY_DEPTH, LABEL_IDS["sky"], (-2000, -2000, 2000, 2000), sky)
    grass = paint.colour((0.12, 0.33), (0.3, 0.6), (0.3, 0.55))
    paint.ground(LABEL_IDS["terrain"], (-900, 2, 900, 900), grass)
    paving = paint.colour((0.03, 0.15), (0, 0.25), (0.45, 0.7))
    paint.ground(LABEL_IDS["sidewalk"], (kerbs[0] - 3, 2, kerbs[1] + 3, 300), paving)
    asphalt = paint.colour((0.5, 0.7), (0, 0.15), (0.2, 0.42))
    paint.ground(LABEL_IDS["road"], (kerbs[0], 2, kerbs[1], 300), asphalt)
    for x in np.arange(kerbs[0] + 3.4, kerbs[1] - 2, 3.4):
        for z in np.arange(paint.uniform(3, 9), 90, 7):
            paint.ground(LABEL_IDS["road"], (x - 0.08, z, x + 0.08, z + 3), (215, 215, 205))
    for z in np.arange(150.0, 8, -11):
        for direction, kerb in zip((-1, 1), kerbs, strict=True):
            if paint.uniform() < 0.7:
                _building(paint, kerb + direction * paint.uniform(4.5, 9), z, direction)
    for z in np.sort(paint.uniform(14, 100, paint.random.integers(4, 14)))[::-1]:
        x = kerbs[0] - 2.7 if paint.uniform() < 0.5 else kerbs[1] + 2.7
        (_tree if paint.uniform() < 0.55 else _sign)(paint, x, z)


def _building(paint: _Painter, x: float, z: float, direction: int) -> None:
    label, height = LABEL_IDS["building"], paint.uniform(5, 20)
    wall = paint.colour((0, 0.17), (0.05, 0.5), (0.35, 0.85))
    glass = paint.colour((0.5, 0.65), (0.1, 0.5), (0.12, 0.45))
    left, right = sorted((x, x + direction * paint.uniform(8, 18)))
    paint.side(x, label, (z, 0, z + 10, height), _shade(wall, 0.75))
    paint.front(z, label, (left, 0, right, height), wall)
    for y in np.arange(1.2, height - 2, 3):
        for along in np.arange(left + 0.8, right - 1.6, 2.6):
            paint.front(z, label, (along, y, along + 1.4, y + 1.5), glass)
        for along in (z + 1, z + 4, z + 7):
            paint.side(x, label, (along, y, along + 1.6, y + 1.5), glass)


def _tree(paint: _Painter, x: float, z: float) -> None:
    label, top = LABEL_IDS["vegetation"], paint.uniform(3.5, 6)
    paint.front(
        z, label, (x - 0.2, 0, x + 0.2, top), paint.colour((0.05, 0.1), (0.4, 0.6), (0.2, 0.35))
    )
    for u, v in zip(x + paint.uniform(-1.2, 1.2, 7), top + paint.uniform(-1, 1.5, 7), strict=True):
        leaves = paint.colour((0.2, 0.36), (0.45, 0.8), (0.2, 0.5))
        paint.front(z, label, (u - 1, v - 1, u + 1, v + 1), leaves, True)


def _sign(paint: _Painter, x: float, z: float) -> None:
    top, colour = paint.uniform(2.6, 4.5), paint.colour((0, 1), (0.7, 1), (0.6, 0.95))
    paint.front(z, LABEL_IDS["pole"], (x - 0.1, 0, x + 0.1, top), (95, 97, 100))
    plate = (x - 0.5, top - 0.5, x + 0.5, top + 0.5)
    paint.front(z, LABEL_IDS["traffic sign"], plate, colour, paint.uniform() < 0.5)


def _object(paint: _Painter, name: str, label: int, x: float, z: float, size: np.ndarray) -> None:
    width, height, length = size

    def part(box: Sequence[float], colour: Colour, round_: bool = False) -> None:
        """`box` is in fractions of the object's width and height."""
        left, right = (x + (edge - 0.5) * width for edge in box[::2])
        paint.front(z, label, (left, box[1] * height, right, box[3] * height), colour, round_)

    body, dark = paint.colour((0, 1), (0, 0.9), (0.15, 0.95)), (22, 22, 25)
    if name == "person":
        trousers, stride = paint.colour((0, 1), (0, 0.6), (0.08, 0.5)), paint.uniform(0, 0.12)
        part((0.2 - stride, 0, 0.46 - stride, 0.5), trousers)
        part((0.54 + stride, 0, 0.8 + stride, 0.5), trousers)
        part((0, 0.46, 1, 0.8), _shade(body, 0.8))
        part((0.18, 0.45, 0.82, 0.84), body)
        part((0.28, 0.83, 0.72, 1), paint.colour((0.04, 0.09), (0.25, 0.6), (0.35, 0.95)), True)
        return
    glass = paint.colour((0.52, 0.62), (0.2, 0.5), (0.12, 0.4))
    if abs(x) > width / 2:  # The flank that faces the camera.
        flank = x - np.sign(x) * width / 2

        def panel(box: Sequence[float], colour: Colour) -> None:
            extent = np.multiply(box, (length, height) * 2) + (z, 0) * 2
            paint.side(flank, label, extent.tolist(), colour)

        panel((0.1, 0, 0.26, 0.25), dark)
        panel((0.72, 0, 0.88, 0.25), dark)
        panel((0, 0.14, 1, 0.62), _shade(body, 0.72))
        panel((0, 0.6, 0.72 if name == "car" else 1, 1), _shade(body, 0.72))
        for start in np.arange(0.05, {"car": 0.6, "bus": 0.8, "truck": 0}[name], 0.22):
            panel((start, 0.62, start + 0.18, 0.9), glass)
    part((0.05, 0, 0.24, 0.25), dark)
    part((0.76, 0, 0.95, 0.25), dark)
    if name == "car":
        part((0.02, 0.55, 0.98, 1), body)
        part((0.12, 0.64, 0.88, 0.92), glass)
        part((0, 0.15, 1, 0.62), body)
    elif name == "bus":
        part((0, 0.1, 1, 1), body)
        part((0.08, 0.52, 0.92, 0.88), glass)
    else:
        part((0.03, 0.14, 0.97, 0.3), (50, 50, 54))
        part((0, 0.3, 1, 1), body)
        part((0.48, 0.3, 0.52, 1), _shade(body, 0.5))
    lamp, low = (200, 30, 25) if paint.uniform() < 0.6 else (240, 235, 200), 0.6 / height
    for left in (0.04, 0.8):
        part((left, low, left + 0.16, low + 0.2 / height), lamp)


def _traffic(paint: _Painter, kerbs: tuple[float, float]) -> None:
    placed: list[tuple[float, float, str, np.ndarray, np.ndarray]] = []
    frequencies = [frequency for _, frequency, _ in OBJECTS.values()]
    for name in paint.random.choice(list(OBJECTS), paint.random.integers(5, 13), p=frequencies):
        measures, _, furthest = OBJECTS[name]
        size = np.array(measures) * paint.uniform(0.88, 1.12, 3)
        margin = -2 if name == "person" else size[0] / 2
        x, z = paint.uniform(kerbs[0] + margin, kerbs[1] - margin), paint.uniform(0.3, 1) * furthest
        ends = [(x + side * size[0] / 2, z + along) for side in (-1, 1) for along in (0, size[2])]
        corners = np.array([paint.project(u, y, w) for u, w in ends for y in (0, size[1])])
        box = np.array([corners.min(0), corners.max(0)])
        in_view = 0.03 < paint.project(x, 0, z)[0] / paint.size[0] < 0.97
        if in_view and all(_overlap(box, other[-1]) < LEAST_VISIBLE for other in placed):
            placed.append((z, x, name, size, box))
    for number, (z, x, name, size, _) in enumerate(sorted(placed, key=lambda item: -item[0])):
        _object(paint, name, LABEL_IDS[name] * 1000 + number, x, z, size)


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = (np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])).clip(0).prod()
    return shared / min((a[1] - a[0]).prod(), (b[1] - b[0]).prod())


def draw_scene(seed: Sequence[int]) -> Scene:
    paint = _Painter(np.random.default_rng(seed))
    kerbs = -paint.uniform(3, 10), paint.uniform(3, 10)
    _backdrop(paint, kerbs)
    _traffic(paint, kerbs)
    image = np.array(paint.layers[0].reduce(OVERSAMPLING), np.float64)
    depth, instances = (
        np.array(layer)[::OVERSAMPLING, ::OVERSAMPLING] for layer in paint.layers[1:]
    )
    # The ground's depth changes from row to row.
    below = np.arange(HEIGHT)[:, None] * OVERSAMPLING - paint.centre[1]
    is_ground = np.isin(instances, [LABEL_IDS[name] for name in ("road", "sidewalk", "terrain")])
    depth = np.where(is_ground, paint.focal * paint.eye / below.clip(1), depth)
    blotches = Image.fromarray(paint.uniform(0.85, 1.15, (8, 16)).astype(np.float32))
    light = np.array(blotches.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))[..., None]
    image *= light * paint.uniform(0.8, 1.1) * paint.uniform(0.95, 1.05, 3)
    airlight = paint.uniform(185, 235) * paint.uniform(0.98, 1.02, 3)
    return Scene(image.clip(0, 255), depth, instances, airlight)
