"""A family's table extended by every other variable, in one pass whose cost does not grow with the table.

Rows are dealt into a bucket for each cell. A full bucket adds up its rows' items, 64 at a time in a vector of bytes.
The commonest cell is skipped, and follows from the items' supports.
"""

import numpy as np

from gpubn.backends.base import Cell
from gpubn.backends.cpu.cells import Memo, sum_table
from gpubn.backends.cpu.histograms import KEYS, key_rows
from gpubn.backends.cpu.tables import Planes
from gpubn.core.arrays import Floats, Ints
from gpubn.core.jit import helper, kernel
from gpubn.core.simd import LANES, add_bits, load, load_bytes, peek, poke, raised, repeat, store

BUCKET = 128  # rows, so that a byte can count them
PITCH = BUCKET + LANES  # so that buckets do not crowd the same sets of the cache
STRETCH = 1024


@helper
def _empty(words: int, buckets: Ints, at: int, count: int, tallies: Ints, vector: Ints) -> None:
    for word in range(words):
        even = odd = repeat(0)
        first = (at * words + word) * PITCH
        poke(buckets, first + count, 0)
        for place in range(first, first + count, 2):
            even, odd = add_bits(even, peek(buckets, place)), add_bits(odd, peek(buckets, place + 1))
        store(vector, 0, even + odd)
        for lane in range(LANES):
            place = (at * words + word) * 64 + lane * LANES
            store(tallies, place, load(tallies, place) + load_bytes(vector, lane))


@kernel
def sum_extensions(
    codes: Ints,
    planes: Planes,
    item_sets: Ints,
    supports: Ints,
    families: Ints,
    chosen: Ints,
    starts: Ints,
    others: Ints,
    priors: Floats,
    cell: Cell,
    memo: Memo,
    sums: Ints,
    cancel: Ints,
) -> None:
    """The two rows of `sums` get each extended table's sum, and that of it pooled over the child."""
    keys = np.empty(codes.shape[1], np.uint32)
    for at in chosen:
        own, family = slice(starts[at], starts[at + 1]), families[at]
        cells = key_rows(codes, planes.arity, family, KEYS, starts, keys)
        first, arity = planes.first[others[own]], planes.arity[others[own]]
        _extend(
            item_sets,
            supports,
            keys,
            cells,
            planes.arity[family[-1]],
            first,
            arity,
            priors[own],
            cell,
            memo,
            sums[:, own],
        )
        if raised(cancel):
            return


@kernel
def _extend(
    item_sets: Ints,
    supports: Ints,
    keys: Ints,
    cells: int,
    states: int,
    first: Ints,
    arity: Ints,
    priors: Floats,
    cell: Cell,
    memo: Memo,
    sums: Ints,
) -> None:
    """`keys` are each row's cell, with the child's `states` moving fastest. `first` and `arity` are of the others."""
    words, rows = item_sets.shape
    pitch, vector = 64 * words, np.empty(LANES, np.int64)
    buckets, filled = np.empty(cells * words * PITCH, np.int64), np.zeros(cells, np.int64)
    tallies, table = np.zeros(cells * pitch, np.int64), np.empty(cells * arity.max(), np.int64)
    for row in range(0, len(keys), len(keys) // 256 + 1):
        filled[keys[row]] += 1
    common, rare = filled.argmax(), np.empty(STRETCH + 1, np.int64)
    for at in range(cells):
        filled[at] = 0
    for begin in range(0, len(keys), STRETCH):
        found = 0
        for row in range(begin, min(begin + STRETCH, len(keys))):
            poke(rare, found, row)
            found += peek(keys, row) != common
        for place in range(found):
            at = peek(keys, peek(rare, place))
            count = peek(filled, at)
            for word in range(words):
                poke(
                    buckets,
                    (at * words + word) * PITCH + (count & BUCKET - 1),
                    peek(item_sets, word * rows + peek(rare, place)),
                )
            poke(filled, at, count + 1)
            if count & BUCKET - 1 == BUCKET - 1:
                _empty(words, buckets, at, BUCKET, tallies, vector)
    for item in range(len(supports)):
        tallies[common * pitch + item] = supports[item]
    filled[common] = len(keys)
    for at in range(cells):
        if at != common:
            _empty(words, buckets, at, filled[at] & BUCKET - 1, tallies, vector)
            filled[common] -= filled[at]
            for item in range(pitch):
                poke(
                    tallies,
                    common * pitch + item,
                    peek(tallies, common * pitch + item) - peek(tallies, at * pitch + item),
                )
    for other in range(len(first)):
        for at in range(cells):
            rest = peek(filled, at)
            for item in range(arity[other] - 1):
                count = peek(tallies, at * pitch + first[other] + item)
                poke(table, (item + 1) * cells + at, count)
                rest -= count
            poke(table, at, rest)
        sums[0, other] = sum_table(table, cells * arity[other], 1, priors[other], cell, memo)
        sums[1, other] = sum_table(table, cells * arity[other], states, priors[other] * states, cell, memo)
