"""Shares work on long arrays among the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from release_audit.engine.compiled import Ids, Keys

T = TypeVar("T")
N = TypeVar("N", bound=np.generic)

SLICE = 1 << 18  # rows, whose temporary arrays stay in the cache


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_slices(count: int, do: Callable[[slice], T], size: int | None = None) -> list[T]:
    """The results for each slice of so many rows, in order."""
    if count <= (size := size or SLICE):
        return [do(slice(0, count))]
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(do, (slice(first, min(first + size, count)) for first in range(0, count, size))))


def filled(count: int, dtype: type[N], values_of: Callable[[slice], Any]) -> NDArray[N]:
    """An array that is worked out a slice at a time."""
    array = np.empty(count, dtype)
    in_slices(count, lambda rows: array.__setitem__(rows, values_of(rows)))
    return array


def sort(values: NDArray[Any]) -> None:
    """In place."""
    size = max(SLICE, -(-len(values) // core_count()))
    if len(values) > size:
        values.partition(range(size, len(values), size) if len(values) > 2 * size else size)
    in_slices(len(values), lambda rows: values[rows].sort(), size)


def in_groups(start: Ids, do: Callable[[slice], T]) -> list[T]:
    """As `in_slices`, for slices of consecutive groups, given where their rows start."""
    groups = len(start) - 1
    return in_slices(groups, do, groups * SLICE // int(start[-1] or 1) + 1)


def in_parts(work_so_far: Ids | Keys, do: Callable[[int, int], T]) -> list[T]:
    """Share a range among the cores, so that each has as much work."""
    cuts = np.searchsorted(
        work_so_far, np.linspace(0, work_so_far[-1], core_count() + 1)[1:-1].astype(work_so_far.dtype)
    )
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(lambda span: do(*span), pairwise([0, *cuts.tolist(), len(work_so_far)])))
