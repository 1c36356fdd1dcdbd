"""Sharing source training between the processes that `torchrun` starts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch import distributed as dist


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


@contextmanager
def group(device: torch.device) -> Iterator[None]:
    """Join the other processes, if `torchrun` started any."""
    if not dist.is_torchelastic_launched() or int(os.environ["WORLD_SIZE"]) == 1:
        yield
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def first_says(answer: bool) -> bool:
    answers = [answer]
    if size() > 1:
        dist.broadcast_object_list(answers)
    return answers[0]


def add_up(parameters: Sequence[Tensor], loss: float) -> float:
    """Sum the gradients over all processes, and return the sum of their losses."""
    if size() == 1:
        return loss
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    total = torch.cat([*(g.flatten() for g in gradients), gradients[0].new_tensor([loss])])
    dist.all_reduce(total)
    sums = total[:-1].split([gradient.numel() for gradient in gradients])
    for parameter, gradient, values in zip(parameters, gradients, sums, strict=True):
        parameter.grad = gradient.copy_(values.view(gradient.shape))
    return float(total[-1])
