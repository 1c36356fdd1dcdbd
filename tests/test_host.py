"""The library leaves the program that calls it alone."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torchvision.transforms import v2

import tta
from tests.helpers import REPOSITORY, changed, random_images, weights
from tests.networks import PREPROCESS, plain_classifier
from tta.utils.randomness import RandomState

BATCHES = [random_images(count) for count in (4, 5, 6, 7)]


def draws():
    image = random_images(1)[0]
    return [
        *(torch.rand(3), torch.randperm(5), torch.randn_like(torch.ones(2))),
        *(nn.Linear(2, 2).weight, nn.Dropout()(torch.ones(9)), v2.RandAugment()(image)),
        torch.distributions.Beta(1.0, 2.0).sample(),
    ]


def test_an_own_random_state_draws_what_the_seeded_global_one_would():
    torch.manual_seed(7)
    expected = draws()
    before = torch.get_rng_state()
    with RandomState(7):
        with RandomState(0):
            torch.rand(1)
        torch.testing.assert_close(draws(), expected, atol=0, rtol=0)
    assert torch.get_rng_state().equal(before)


def streamed(model, method):
    online = tta.Online(model, method, preprocess=PREPROCESS, batch_size=4)
    return torch.cat([online(batch) for batch in BATCHES])


@pytest.mark.parametrize("method", ["pstarc", "roid"])
def test_streams_in_threads_disturb_neither_each_other_nor_the_caller(method):
    model = plain_classifier()
    expected = streamed(model, method)
    torch.manual_seed(1)
    drawn = []
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(streamed, model, method) for _ in range(3)]
        while not all(future.done() for future in futures):
            drawn.append(torch.rand(1))
    assert all(future.result().equal(expected) for future in futures)
    torch.manual_seed(1)
    assert all(value.equal(torch.rand(1)) for value in drawn)


def test_threads_that_share_a_stream_take_turns():
    model, barrier = plain_classifier(), threading.Barrier(4)
    alone, shared = (tta.Online(model, "tent", preprocess=PREPROCESS, guard="off") for _ in "ab")

    def feed(online):
        for _ in range(5):
            online(BATCHES[0])

    with ThreadPoolExecutor(4, initializer=barrier.wait) as pool:
        list(pool.map(feed, [shared] * 4))
    for _ in range(4):
        feed(alone)
    assert not changed(weights(alone.model()), weights(shared.model()))


ALLOCATOR_CHECK = """
import resource, torch, tta
from tests.helpers import random_images
from tests.networks import PREPROCESS, plain_classifier

def resident_pages():
    return int(open("/proc/self/statm").read().split()[1])

tta.adapt(plain_classifier(), random_images(4), "norm", preprocess=PREPROCESS)
before = resident_pages()
torch.ones(2**26).sum()
assert (resident_pages() - before) * resource.getpagesize() < 2**26
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_freed_memory_still_goes_back_to_the_system():
    subprocess.run([sys.executable, "-c", ALLOCATOR_CHECK], cwd=REPOSITORY, check=True)


def test_the_public_names_are_listed():
    assert {"adapt", "Online", "report_of", "InputError"} <= set(dir(tta))


def repeats_a_draw():
    state = torch.get_rng_state()
    first = torch.rand(3)
    torch.set_rng_state(state)
    return first.equal(torch.rand(3))


def test_a_user_s_dataset_and_method_may_control_the_global_generator():
    class Paired(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            repeats.append(repeats_a_draw())
            return BATCHES[0][index]

    class Mine(tta.OnlineMethod):
        def step(self, images):
            repeats.append(repeats_a_draw())
            return self.model(images).detach()

    repeats, model = [], plain_classifier()
    before = torch.get_rng_state()
    tta.adapt(model, Paired(), "norm", preprocess=PREPROCESS)
    tta.adapt(model, BATCHES[0], Mine, preprocess=PREPROCESS)
    tta.Online(model, Mine, preprocess=PREPROCESS)(BATCHES[0])
    assert repeats == [True] * 6 and torch.get_rng_state().equal(before)
