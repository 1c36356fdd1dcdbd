from typing import get_args

import numpy as np
import pytest

from tests.helpers import random_images
from tta.data.corruptions import Condition, Corruption, conditions, corrupt

FIXED = {
    *("defocus_blur", "zoom_blur", "brightness", "contrast"),
    *("pixelate", "jpeg_compression", "gaussian_blur", "saturate"),
}


@pytest.mark.parametrize("name", get_args(Corruption))
def test_a_corruption_repeats_by_seed_and_leaves_numpys_generator_alone(name):
    image, state = random_images(1, 40, 48)[0], np.random.get_state()[1].copy()
    first, other, again = (corrupt(image, Condition(name, name, 3), seed) for seed in (0, 1, 0))
    assert (first.shape, first.dtype) == (image.shape, image.dtype)
    assert first.equal(again) and not first.equal(image)
    assert first.equal(other) == (name in FIXED)
    assert (np.random.get_state()[1] == state).all()


def test_all_is_the_fifteen_in_their_usual_order():
    names = [condition.name for condition in conditions("all", None, gradual=False)]
    assert (len(names), names[0], names[-1]) == (15, "gaussian_noise-5", "jpeg_compression-5")
    assert [c.severity for c in conditions(["fog"], None, True)] == [1, 2, 3, 4, 5, 4, 3, 2, 1]
