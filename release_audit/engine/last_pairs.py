"""The last two items of a pattern with gaps, counted in one table.

Growing a pattern writes down its matches, and reads them back from all over memory. Where the matches are many
and the items few, it is quicker to count every next two items of each match while it is at hand.
"""

from typing import NamedTuple

import numpy as np

from release_audit.engine.compiled import AHEAD, Ids, prefetch, signed, step
from release_audit.engine.sequences import FOLLOWING, FROM, ITEM, OWNER, PREVIOUS, RECORD, TO, Sequences, write_match

MOST_ITEMS = 2_048
CELLS_PER_MATCH = 512  # that take about as long to clear as the table saves on a match


class Pairs(NamedTuple):
    crowd: Ids  # by the two items; in the last column, of the first alone
    last_person: Ids


def new_pairs(items: int) -> Pairs:
    items *= items <= MOST_ITEMS
    crowd, last_person = np.empty((2, items, items + 1), np.uint32)
    return Pairs(crowd, last_person)


@step
def pairs_pay(sequences: Sequences, pairs: Pairs, matches: int) -> bool:
    """Not beside a long profile, which must not be scanned."""
    return 0 < pairs.crowd.size <= CELLS_PER_MATCH * matches and not len(sequences.item_record)


@step
def finish_by_pairs(sequences: Sequences, pairs: Pairs, here: Ids, nexts: Ids, crowds: Ids) -> int:
    """Lower the askers' crowds by every pattern with one or two more items. Returns the steps taken.

    `nexts` is room for each item that a match has next: a match, but with that item in place of its record.
    """
    crowd, latest, alone = pairs.crowd, sequences.latest, np.uint64(len(pairs.crowd))
    for item in range(len(crowd)):
        for other in range(len(crowd) + 1):
            crowd[item, other] = 0
        for other in range((len(crowd) + 1) * sequences.rotating):
            pairs.last_person[item, other] = 0
    nexts, steps = nexts[: _list_nexts(sequences, here, nexts)], crowd.size // 16
    for i in range(len(nexts)):
        prefetch(latest, nexts[min(i + 4 * AHEAD, len(nexts) - 1), FROM])
        item, first, last = nexts[i, RECORD], np.uint64(nexts[i, FROM]), np.uint64(nexts[i, TO])
        steps += 8 + signed(last - first)
        if sequences.rotating:
            who = sequences.person[nexts[i, OWNER]] + 1
            for at in range(first, last + np.uint64(1)):
                then = np.uint64(latest[at]) if at < last else alone
                crowd[item, then] += pairs.last_person[item, then] != who
                pairs.last_person[item, then] = who
        else:
            crowd[item, alone] += 1
            for at in range(first, last):
                crowd[item, latest[at]] += 1
    for i in range(len(nexts)):
        prefetch(latest, nexts[min(i + 4 * AHEAD, len(nexts) - 1), FROM])
        item, best = nexts[i, RECORD], crowds[nexts[i, OWNER]]
        if best > 1:
            best = min(best, crowd[item, alone])
            for at in range(np.uint64(nexts[i, FROM]), np.uint64(nexts[i, TO])):
                if crowd[item, latest[at]] < best:
                    best = crowd[item, latest[at]]
                    crowds[nexts[i, OWNER]] = best
            crowds[nexts[i, OWNER]] = best
    return signed(steps)


@step
def _list_nexts(sequences: Sequences, here: Ids, nexts: Ids) -> int:
    records, count = sequences.records, np.uint64(0)
    for i in range(len(here)):
        later = min(i + AHEAD, len(here) - 1)
        prefetch(sequences.start, here[later, OWNER] + 1)
        for line in range(3):
            prefetch(records, 4 * signed(here[later, RECORD]) + 4 + 16 * line)
        after, owner, first = np.uint64(here[i, RECORD] + 1), here[i, OWNER], here[i, FROM]
        for record in range(after, np.uint64(sequences.start[owner + 1])):
            item, previous, last = records[record, ITEM], records[record, PREVIOUS], records[record, FOLLOWING]
            write_match(nexts, count, item, owner, first, last)
            count += np.uint64(previous <= after)
    return signed(count)
