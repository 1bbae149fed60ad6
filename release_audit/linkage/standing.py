"""Where each released record's true candidate stands among its scores, with near ties snapped together."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from release_audit.engine.compiled import Floats, Keys, kernel, signed, step
from release_audit.engine.threads import core_count
from release_audit.linkage.components import Component, Computed, chunks

TOLERANCE = 2.0**-26


class Standing(NamedTuple):
    """One entry for each released record. *Leaders* are the candidates that tie for the lowest score."""

    lowest: Floats
    leaders_top: Floats  # the highest score of a leader
    runner_up: Floats  # the lowest score beyond the leaders
    leaders: Floats
    sd: Floats
    better: Floats  # than the true candidate
    tied: Floats  # with the true candidate, itself included; 0 if there is none
    tied_before: Floats  # those of them that come before it
    first_leader: Floats
    times_leading: Keys  # for each raw record, instead

    def hit(self, k: int) -> Floats:
        """The chance that the true candidate is among the first k, if ties are broken at random."""
        return hit(self.better, self.tied, k)


def hit(better: Floats, tied: Floats, k: int) -> Floats:
    chance: Floats = np.where(tied > 0, np.clip((k - better) / np.maximum(tied, 1), 0, 1), 0)
    return chance


def stand(scores: Component, truth: Keys, tolerance: float = TOLERANCE) -> Standing:
    """`truth` is each released record's raw one, or -1."""
    table = np.zeros((scores.shape[0], len(Standing._fields) - 1))

    def work(part: Keys) -> Keys:
        leading = np.zeros(scores.shape[1], np.int64)
        for rows in chunks(part, scores.shape[1]):
            summarise(scores.block(rows), rows, truth, float(tolerance), table, leading)
        return leading

    parts = np.array_split(np.arange(scores.shape[0]), np.clip(scores.shape[0] * scores.shape[1] // 2_000_000, 1, 256))
    with ThreadPoolExecutor(core_count()) as pool:
        leading = sum(pool.map(work, parts))
    return Standing._make([*table.T, leading])


def hit_any(scores: Component, released: Keys, raw: Keys) -> Floats:
    """As `Standing.hit(1)`, where a record may have several true candidates: these pairs, with `released` ascending."""
    true = np.empty(len(released))

    def noting(rows: Keys) -> Floats:
        block, pairs = scores.block(rows), slice(*np.searchsorted(released, [rows[0], rows[-1] + 1]))
        true[pairs] = block[released[pairs] - rows[0], raw[pairs]]
        return block

    standing = stand(Computed(scores.shape, noting), np.full(scores.shape[0], -1))
    return np.bincount(released, true <= standing.leaders_top[released], scores.shape[0]) / standing.leaders


@kernel
def summarise(block: Floats, rows: Keys, truth: Keys, tolerance: float, table: Floats, leading: Keys) -> None:
    """Fill the rows of `table` with the fields of `Standing`."""
    for r, row in enumerate(rows):
        scores, true = block[r], truth[row]
        lowest, sd = _lowest_and_sd(scores)
        _, top, _, leaders, runner_up = _chain(scores, lowest, tolerance)
        first = len(scores)
        for tile in range(0, len(scores), 256):
            some, found = scores[tile : tile + 256], 0
            for j in range(len(some)):
                found += some[j] <= top
            for j in range(len(some) if found else 0):
                leading[tile + j] += some[j] <= top
                first = min(first, tile + j) if some[j] <= top else first
        better = tied = before = 0
        if true >= 0 and scores[true] <= top:
            tied = leaders
            for j in range(true if leaders > 1 else 0):
                before += scores[j] <= top
        elif true >= 0:
            _, _, better, tied, _ = _chain(scores, scores[true], tolerance)
        table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4] = lowest, top, runner_up, leaders, sd
        table[row, 5], table[row, 6], table[row, 7], table[row, 8] = better, tied, before, first


_LARGEST = np.iinfo(np.int64).max


@step
def _key(score: float) -> int:
    """An integer that sorts as the score does. The compiler vectorises a minimum of those, but not of floats."""
    bits = np.float64(score + 0.0).view(np.int64)  # the sum turns -0.0 into 0.0
    return signed(bits ^ ((bits >> 63) & _LARGEST))


@step
def _score(key: int) -> float:
    return float(np.int64(key ^ ((key >> 63) & _LARGEST)).view(np.float64))


@numba.njit(fastmath={"reassoc"})
def _lowest_and_sd(scores: Floats) -> tuple[float, float]:
    lowest, total, squares, first = _LARGEST, 0.0, 0.0, scores[0]
    for j in range(len(scores)):
        lowest = min(lowest, _key(scores[j]))
        total += scores[j] - first
        squares += (scores[j] - first) * (scores[j] - first)
    return _score(lowest), np.sqrt(max(squares - total * total / len(scores), 0.0) / max(len(scores) - 1, 1))


@kernel
def _around(scores: Floats, low_key: int, high_key: int) -> tuple[int, int, int, int]:
    """How many scores' keys lie below and above two keys, and the nearest of each."""
    below = above = 0
    before, after = -_LARGEST, _LARGEST
    for j in range(len(scores)):
        # Masks in place of conditions keep this loop vectorised.
        key = _key(scores[j])
        under, over = signed(key < low_key), signed(key > high_key)
        below += under
        above += over
        before = max(before, (key & -under) | (-_LARGEST & (under - 1)))
        after = min(after, (key & -over) | (_LARGEST & (over - 1)))
    return below, above, before, after


@kernel
def _chain(scores: Floats, score: float, tolerance: float) -> tuple[float, float, int, int, float]:
    """The ends of the chain of near ties around a score, the counts below and in it, and the next score up."""
    low = high = score
    while True:
        below, above, before_key, after_key = _around(scores, _key(low), _key(high))
        before, after = _score(before_key), _score(after_key)
        down = below > 0 and low - before <= tolerance * max(1.0, abs(low), abs(before))
        up = above > 0 and after - high <= tolerance * max(1.0, abs(high), abs(after))
        if not (down or up):
            return low, high, below, len(scores) - below - above, after if above else np.inf
        low, high = before if down else low, after if up else high


def near(lower: Floats, upper: Floats, tolerance: float) -> NDArray[np.bool_]:
    """Whether neighbouring scores chain."""
    with np.errstate(invalid="ignore"):
        scale = np.maximum(1, np.maximum(np.abs(lower), np.abs(upper)))
        chained: NDArray[np.bool_] = np.isfinite(scale) & (upper - lower <= tolerance * scale) | (lower == upper)
    return chained


def snap(scores: Floats, tolerance: float) -> Floats:
    """Give each chain of near ties, along the last axis, its lowest score."""
    order = np.argsort(scores, axis=-1)
    ordered = np.take_along_axis(scores, order, -1)
    ordered[..., 1:][near(ordered[..., :-1], ordered[..., 1:], tolerance)] = -np.inf
    snapped = np.empty_like(scores)
    np.put_along_axis(snapped, order, np.maximum.accumulate(ordered, axis=-1), -1)
    return snapped
