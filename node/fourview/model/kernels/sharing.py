"""What a kernel runs on: a share of the cores, and scratch memory of its thread's own."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor

from fourview.model.kernels.jit import LINE
from fourview.workers import cores

T = TypeVar("T")

_HELPERS = ThreadPoolExecutor(2 * cores(), "kernel")
_own = threading.local()


def shares(count: int, unit: int = 1) -> list[range]:
    """`range(count)` cut at multiples of `unit`, for as many threads as torch would use here."""
    units = -(-count // unit)
    threads = max(1, min(torch.get_num_threads(), units))
    cuts = [min(count, units * index // threads * unit) for index in range(threads + 1)]
    return [range(*ends) for ends in pairwise(cuts)]


def together(work: Callable[[T], None], parts: Sequence[T]) -> None:
    others = [_HELPERS.submit(work, part) for part in parts[1:]]
    work(parts[0])
    for other in others:
        other.result()


def scratch(**floats: int) -> dict[str, Tensor]:
    """Valid until this thread's next call. Kept, since fresh memory must first be faulted in."""
    sizes = [-(-count // LINE) * LINE for count in floats.values()]
    if len(getattr(_own, "memory", ())) < sum(sizes):
        _own.memory = torch.zeros(sum(sizes))
    return dict(zip(floats, _own.memory[: sum(sizes)].split(sizes), strict=True))
