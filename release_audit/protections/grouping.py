"""Trims profiles until each is identical to enough others.

Identical profiles fit each other's every instance, so a group of them is a crowd against any
attacker. This is greedy: it founds groups on the longest *patterns* of shared items that random
splits can find, lets everyone who holds such a pattern join, and then turns to shorter ones.
"""

from collections.abc import Iterator
from threading import Event
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from release_audit.engine.arrays import counts, gather, group, offsets, pair, ranges, where
from release_audit.engine.compiled import Ids, Mask, Words, kernel, prefetch, signed, step
from release_audit.engine.profiles import Profiles

# Splits for each length of pattern. Three times as many keep about 1% more, so a small table gets more.
_FEWEST_TRIES, _MOST_TRIES, _ITEMS_TO_TRY = 12, 48, 10_000_000
_NOISE = 1.5
_SEED = 0
_ONE = np.uint64(1)


class _State(NamedTuple):
    start: Ids
    item: Ids
    kept: Mask  # by item of a profile
    ungrouped: Mask  # by profile
    holders: Ids  # room for a profile for each of those items
    placed_by: Ids  # by profile: the last turn of a split that had a place for it


def group_identical(profiles: Profiles, size: int, tries: int = 0, stop: Event | None = None) -> Mask:
    """Which items to keep, so that each profile that keeps any is identical to at least `size` - 1 others.

    Items must be distinct within a profile, and no two profiles of one person may share any.
    """
    # Only an item with enough holders can stay, and of those who then are a group already, a few stand for all.
    common = counts(profiles.item, profiles.item_count) >= size
    kept = common[profiles.item]
    if not kept.any():
        return kept
    left = profiles.keep(kept)
    left = left.with_items(gather(offsets(common), left.item), int(common.sum()))
    twin = left.first_twins(np.ones(len(left), np.bool_))
    start, members = group(twin, np.arange(len(twin), dtype=np.uint32), len(twin))
    settled, chosen = (twins := np.diff(start)) >= size, members[ranges(start[:-1], twins.clip(max=size + 1))]
    chosen.sort()
    # Short profiles have the fewest options, so they are the first to found a group. They are copied
    # in that order, since every split reads them so, and with those that start alike side by side.
    chosen = chosen[np.argsort(pair(left.sizes[chosen], left.item[left.start[chosen]]), kind="stable")]
    tries = tries or int(np.clip(_ITEMS_TO_TRY // len(kept), _FEWEST_TRIES, _MOST_TRIES))
    staying = np.ones(len(left.item), np.bool_)
    staying[ranges(left.start[chosen], left.sizes[chosen])] = _group(
        left.take(chosen), settled[chosen], size, tries, stop
    )
    kept[kept.copy()] = staying
    return kept


def _group(profiles: Profiles, settled: Mask, size: int, tries: int, stop: Event | None) -> Mask:
    """Each `settled` profile stands for a group that others may join."""
    rng, sizes = np.random.default_rng(_SEED), profiles.sizes
    holders, placed_by = np.empty_like(profiles.item), np.empty_like(sizes)

    def new_state() -> _State:
        return _State(profiles.start, profiles.item, np.repeat(settled, sizes), ~settled, holders, placed_by)

    def found_groups(state: _State, length: int, tries: int) -> Iterator[Ids]:
        pool = np.arange(np.searchsorted(sizes, np.uint32(length)), len(sizes), dtype=np.uint32)
        for _ in range(tries):
            if len(pool := pool[state.ungrouped[pool]]) >= size:
                yield _found_groups(state, pool.copy(), rng.lognormal(0, _NOISE, profiles.item_count), size, length)

    trial, state, waiting = new_state(), new_state(), where(settled)
    list(found_groups(trial, 1, 1))
    length = int(np.add.reduceat(trial.kept, profiles.start[:-1], dtype=np.uint32).max())
    while length and not (stop and stop.is_set()):
        waiting, due, skipped = np.split(waiting, np.searchsorted(sizes[waiting], [length, length + 1]))
        _join(state, profiles, skipped)  # First, or their own members could be trimmed to found a shorter group.
        _join(state, profiles, np.concatenate([due, *found_groups(state, length, tries)]))
        length = min(length - 1, length * (9 if tries >= _FEWEST_TRIES else 7) // 10 + 1)  # An estimate may skip more.
    return state.kept


@kernel
def _found_groups(state: _State, members: Ids, favour: NDArray[np.float64], size: int, length: int) -> Ids:
    """Split the members again and again by favoured items that `size` of them share.

    A part that cannot be split founds a group if it shares `length` items. Returns one profile of each group.
    """
    start, item = state.start, state.item
    count, end = np.zeros(len(favour), np.uint32), np.zeros(len(favour), np.uint32)
    touched, options = np.empty(len(favour) + 1, np.uint32), np.empty(len(favour), np.uint32)
    holders, placed_by = state.holders, state.placed_by
    for p in members:
        placed_by[p] = 0
    moved, founders = np.empty(len(members), np.uint32), np.empty(len(members), np.uint32)
    parts = np.empty((len(members), 2), np.int64)
    parts[0, 0], parts[0, 1] = 0, len(members)
    waiting, turn, founded = 1, 0, 0
    while waiting:
        waiting, turn = waiting - 1, turn + 1
        first, last = parts[waiting, 0], parts[waiting, 1]
        items = shared = choices = listed = 0
        for at in range(first, last):
            if at + 12 < last:
                prefetch(start, members[at + 12])
                prefetch(item, start[members[at + 6]])
            for i in item[start[members[at]] : start[members[at] + 1]]:
                touched[items] = i
                items += count[i] == 0
                count[i] += 1
        for i in touched[:items]:
            shared += count[i] == last - first
            if size <= count[i] < last - first:
                options[choices], end[i] = i, listed + 1
                choices, listed = choices + 1, listed + count[i]
        if choices and shared + choices >= length:
            _list_holders(state, members[first:last], end, holders, placed_by, turn, length - shared)
            cut, appeal = first, np.empty(choices)
            for choice in range(choices):
                appeal[choice] = -favour[options[choice]] * count[options[choice]]
            for choice in np.argsort(appeal):
                i, free = options[choice], 0
                for p in holders[end[i] - 1 - count[i] : end[i] - 1]:
                    if placed_by[p] != turn:
                        moved[cut + free] = p
                        free += 1
                if free >= size:
                    for p in moved[cut : cut + free]:
                        placed_by[p] = turn
                    parts[waiting, 0], parts[waiting, 1] = cut, cut + free
                    waiting, cut = waiting + 1, cut + free
            for at in range(first, cut):
                members[at] = moved[at]
        elif not choices and shared >= length:
            founders[founded] = members[first]
            founded += 1
            for p in members[first : first + size]:
                state.ungrouped[p] = False
                for j in range(start[p], start[p + 1]):
                    state.kept[j] = count[item[j]] == last - first
        for i in touched[:items]:
            count[i] = end[i] = 0
    return founders[:founded].copy()


@step
def _list_holders(state: _State, members: Ids, end: Ids, holders: Ids, placed_by: Ids, turn: int, needed: int) -> None:
    """Append each member to the list of each of its items; `end` is 1 past a list's end, or 0 for no list.

    A member on fewer lists than are `needed` can be in no group here, and is marked as placed.
    """
    for p in members:
        lists = 0
        for i in state.item[state.start[p] : state.start[p + 1]]:
            if end[i]:
                holders[end[i] - 1] = p
                end[i] += 1
                lists += 1
        if lists < needed:
            placed_by[p] = turn


def _join(state: _State, profiles: Profiles, founders: Ids) -> None:
    """Put each ungrouped profile in the group with the longest of the founders' patterns that it holds."""
    if not len(founders):
        return
    kept = state.kept[ranges(profiles.start[founders], profiles.sizes[founders])]
    patterns = profiles.take(founders).keep(kept)
    # Each is filed under its first item, the longest first.
    order = np.lexsort((-patterns.sizes.astype(np.int64), patterns.item[patterns.start[:-1]]))
    patterns = patterns.take(order)
    filed = offsets(counts(patterns.item[patterns.start[:-1]], profiles.item_count))
    marks = np.bitwise_or.reduceat(_ONE << (patterns.item % 64).astype(np.uint64), patterns.start[:-1])
    _join_each(state, patterns.start, patterns.item, filed, marks)


@kernel
def _join_each(state: _State, pattern_start: Ids, pattern: Ids, filed: Ids, marks: Words) -> None:
    """A pattern's `marks` has one of 64 bits for each of its items, and rules out most profiles at a glance."""
    start, item, shortest = state.start, state.item, np.diff(pattern_start).min()
    after = np.zeros(len(filed), np.uint32)  # 1 past where the latest profile to hold an item has it
    for p in range(len(state.ungrouped)):
        if not state.ungrouped[p] or start[p + 1] - start[p] < shortest:
            continue
        held, best, longest = np.uint64(0), 0, 0
        for j in range(start[p], start[p + 1]):
            after[item[j]] = j + 1
            held |= _ONE << np.uint64(item[j] % 64)
        for i in item[start[p] : start[p + 1]]:
            for number in range(filed[i], filed[i + 1]):
                if marks[number] & ~held:
                    continue
                own = pattern[pattern_start[number] : pattern_start[number + 1]]
                if len(own) <= longest:
                    break
                found = 0
                for each in own:
                    found += after[each] > start[p]
                if found == len(own):
                    best, longest = signed(number), len(own)
        state.ungrouped[p] = not longest
        for each in pattern[pattern_start[best] :][:longest]:
            state.kept[after[each] - 1] = True
