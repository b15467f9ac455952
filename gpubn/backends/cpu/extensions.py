"""A family's table extended by every other variable, in one pass whose cost does not grow with the table.

Rows are dealt into a bucket for each cell. A full bucket adds up its rows' items, 64 at a time in a vector of bytes.
The commonest cell is skipped, and follows from the items' supports.
"""

import numpy as np

from gpubn.backends.base import Cell
from gpubn.backends.cpu.cells import Memo, sum_table
from gpubn.core.arrays import Floats, Ints
from gpubn.core.jit import helper, kernel
from gpubn.core.simd import LANES, add_bits, peek, poke, repeat, store

BUCKET = 128  # rows, so that a byte can count them
STRETCH = 1024


@helper
def _empty(item_sets: Ints, buckets: Ints, at: int, count: int, tallies: Ints, vector: Ints, octets: Ints) -> None:
    words, rows = item_sets.shape
    for word in range(words):
        even = odd = repeat(0)
        for place in range(at * BUCKET, at * BUCKET + count - 1, 2):
            even = add_bits(even, peek(item_sets, word * rows + peek(buckets, place)))
            odd = add_bits(odd, peek(item_sets, word * rows + peek(buckets, place + 1)))
        if count & 1:
            even = add_bits(even, peek(item_sets, word * rows + peek(buckets, at * BUCKET + count - 1)))
        store(vector, 0, even + odd)
        for bit in range(64):
            poke(
                tallies,
                (at * words + word) * 64 + bit,
                peek(tallies, (at * words + word) * 64 + bit) + peek(octets, bit),
            )


@kernel
def sum_extensions(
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
    """`keys` are each row's cell, with the child's `states` moving fastest. `first` and `arity` are of the others.

    The two rows of `sums` get each extended table's sum, and that of it pooled over the child.
    """
    pitch, vector = 64 * len(item_sets), np.empty(LANES, np.int64)
    buckets, filled = np.empty(cells * BUCKET, np.int64), np.zeros(cells, np.int64)
    tallies, table, octets = (
        np.zeros(cells * pitch, np.int64),
        np.empty(cells * arity.max(), np.int64),
        vector.view(np.uint8),
    )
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
            poke(buckets, at * BUCKET + (count & BUCKET - 1), peek(rare, place))
            poke(filled, at, count + 1)
            if count & BUCKET - 1 == BUCKET - 1:
                _empty(item_sets, buckets, at, BUCKET, tallies, vector, octets)
    for item in range(len(supports)):
        tallies[common * pitch + item] = supports[item]
    filled[common] = len(keys)
    for at in range(cells):
        if at != common:
            _empty(item_sets, buckets, at, filled[at] & BUCKET - 1, tallies, vector, octets)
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
