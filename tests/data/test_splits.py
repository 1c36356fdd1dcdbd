from pathlib import Path

import pytest

from tta.data.samples import Benchmark, Sample
from tta.data.splits import draw_split, fixed_split
from tta.utils.errors import InputError

FRAMES = [Sample(Path(), str(n), print) for n in range(310)]
BENCHMARK = Benchmark("detection", [], FRAMES[:300], FRAMES[:300], FRAMES[300:])


def test_smaller_budgets_are_subsets_and_the_scored_set_is_fixed():
    small, large = (draw_split(BENCHMARK, "test", budget, seed=1) for budget in (8, 64))
    other = draw_split(BENCHMARK, "test", 8, seed=2)
    assert set(small.adapt) < set(large.adapt)
    assert set(small.adapt) != set(other.adapt)
    assert small.scored == other.scored == FRAMES[300:]
    assert small.source == FRAMES[:300]


def test_dev_halves_the_pool_and_leaves_the_test_images_alone():
    split = draw_split(BENCHMARK, "dev", None, seed=3)
    assert set(split.adapt) == set(split.source) == set(FRAMES[:150])
    assert split.scored == FRAMES[150:300]


def test_the_budget_defaults_to_256_and_cannot_exceed_the_pool():
    assert len(draw_split(BENCHMARK, "test", None, 0).adapt) == 256
    with pytest.raises(InputError, match="budget=150 or less"):
        draw_split(BENCHMARK, "dev", 151, 0)


def test_a_fixed_split_keeps_copies_together_whatever_their_names_and_order(tmp_path):
    for number in range(40):
        (tmp_path / str(number)).write_text(f"image {number // 2}")
    samples = [Sample(tmp_path, str(number), print) for number in range(40)]
    pool, scored = fixed_split(samples, 11)
    assert (len(pool), len(scored)) == (10, 30)
    assert not {s.path.read_text() for s in pool} & {s.path.read_text() for s in scored}
    assert set(fixed_split(samples[::-1], 11)[0]) == set(pool)
