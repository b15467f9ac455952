"""Counting row by row, for many states, deep sets and weights. Time and memory follow the cells that occur."""

import numpy as np
from numba import uint32, uint64

from gpubn.backends.base import Cell
from gpubn.backends.cpu.cells import Memo, recall, sum_table, term
from gpubn.core.arrays import Floats, Ints
from gpubn.core.jit import helper, kernel
from gpubn.core.simd import peek, poke, raised

BLOCK = 2048  # rows whose keys stay in the first cache while one column after another is added
COPIES = 4  # small tables are kept several times over, so that a run of equal keys does not wait on one counter
SMALL = 1024
KEYS = 2**32


@helper
def _append(keys: Ints, factor: int, codes: Ints, column: int, first: int, stop: int, out: Ints) -> None:
    times, values = uint32(factor), codes[column]
    for row in range(uint64(first), uint64(stop)):
        out[row] = keys[row] * times + values[row]


@helper
def _extend(keys: Ints, factor: int, codes: Ints, column: int, first: int, stop: int) -> None:
    """`_append` in place. Given one array twice, that loop would fear an overlap and stay scalar."""
    times, values = uint32(factor), codes[column]
    for row in range(uint64(first), uint64(stop)):
        keys[row] = keys[row] * times + values[row]


@helper
def _renumber(keys: Ints, factor: int, codes: Ints, column: int, slots: Ints, out: Ints) -> int:
    """Number from 0 the distinct values of key * factor + code, and return how many there are.

    `slots` is an open hash table of (value + 1, number). It starts and ends as zeros.
    """
    bits = 4
    while 1 << bits < 3 * len(keys) // 2:
        bits += 1
    found, mask = 0, (1 << bits) - 1
    for row in range(len(keys)):
        value = peek(keys, row) * factor + (peek(codes, column * len(keys) + row) if column >= 0 else 0) + 1
        slot = (value * -7046029254386353131 >> 64 - bits) & mask
        while peek(slots, 2 * slot) != value:
            if peek(slots, 2 * slot) == 0:
                poke(slots, 2 * slot, value)
                poke(slots, 2 * slot + 1, found)
                found += 1
                break
            slot = (slot + 1) & mask
        out[uint64(row)] = peek(slots, 2 * slot + 1)
    for at in range(2 << bits):
        poke(slots, at, 0)
    return found


@helper
def key_rows(codes: Ints, arity: Ints, columns: Ints, most: int, slots: Ints, keys: Ints) -> int:
    """Give rows equal keys if they agree on `columns`. Returns a bound on the keys, of at most `most` or the rows."""
    rows, done, bound = len(keys), 0, 1
    for row in range(rows):
        keys[row] = 0
    while done < len(columns) and columns[done] < 0:
        done += 1
    while done < len(columns):
        stop = done
        while stop < len(columns) and bound * arity[columns[stop]] <= KEYS:
            bound *= arity[columns[stop]]
            stop += 1
        for first in range(0, rows, BLOCK):
            for i in range(done, stop):
                _extend(keys, arity[columns[i]], codes, columns[i], first, min(first + BLOCK, rows))
        if stop < len(columns):
            bound = _renumber(keys, arity[columns[stop]], codes, columns[stop], slots, keys)
            if bound == rows:  # more columns cannot split single rows
                break
        done = stop + 1
    return _renumber(keys, 1, codes, -1, slots, keys) if bound > max(most, rows) else bound


@helper
def _tally(keys: Ints, weights: Ints, bound: int, counts: Ints) -> None:
    """Add each row to counts[key]. `weights` is empty if every row counts once."""
    rows = len(keys)
    gap = bound if bound <= SMALL and rows >= 8 * COPIES * bound else 0
    whole, weighted = rows - rows % COPIES, len(weights) > 0
    for row in range(0, whole, COPIES):
        for copy in range(COPIES):
            at = peek(keys, row + copy) + copy * gap
            poke(counts, at, peek(counts, at) + (peek(weights, row + copy) if weighted else 1))
    for row in range(whole, rows):
        counts[keys[row]] += weights[row] if weighted else 1
    for source in range(gap, COPIES * gap):
        counts[source % gap] += counts[source]
        counts[source] = 0


@helper
def _sum_keys(keys: Ints, weights: Ints, bound: int, prior: float, cell: Cell, memo: Memo, counts: Ints) -> int:
    """The sum over a table that is mostly empty: its cells are found, and cleared, through the rows."""
    _tally(keys, weights, bound, counts)
    start, room = recall(memo, prior)
    total = 0
    for row in range(len(keys)):
        at = peek(keys, row)
        total += term(peek(counts, at), prior, cell, memo[1], start, room)
        poke(counts, at, 0)
    return total


def counters(rows: int) -> int:
    """The length of the zeroed array that serves as a histogram and as the hash table."""
    return max(2 << (3 * rows // 2).bit_length(), 1 << 15)


@kernel
def sum_rows(
    codes: Ints,
    weights: Ints,
    arity: Ints,
    sets: Ints,
    priors: Floats,
    cell: Cell,
    memo: Memo,
    counts: Ints,
    sums: Ints,
    cancel: Ints,
) -> None:
    """Sets that differ only in their last column share the keys of the rest.

    No set is empty. A second row of `sums` gets the sums of the tables pooled over their last column.
    """
    rows, width = codes.shape[1], sets.shape[1]
    shared, keys, bound = np.empty(rows, np.uint32), np.empty(rows, np.uint32), 0
    for s in range(len(sets)):
        last = sets[s, width - 1]
        states, same = arity[last], s > 0
        for i in range(width - 1):
            same = same and sets[s, i] == sets[s - 1, i]
        if not same:
            bound = key_rows(codes, arity, sets[s, : width - 1], len(counts) // states, counts, shared)
        cells = bound * states
        regular = cells <= len(counts)
        if regular:
            _append(shared, states, codes, last, 0, rows, keys)
        else:
            cells = _renumber(shared, states, codes, last, counts, keys)
        if regular and cells <= 2 * rows:
            _tally(keys, weights, cells, counts)
            for pooled in range(len(sums)):
                group = states if pooled else 1
                sums[pooled, s] = sum_table(counts, cells, group, priors[s] * group, cell, memo)
            for at in range(cells):
                counts[at] = 0
        else:
            sums[0, s] = _sum_keys(keys, weights, cells, priors[s], cell, memo, counts)
            if len(sums) > 1:
                sums[1, s] = _sum_keys(shared, weights, bound, priors[s] * states, cell, memo, counts)
        if raised(cancel):
            return


@kernel
def count_rows(codes: Ints, weights: Ints, arity: Ints, sets: Ints, spans: Ints, out: Ints, cancel: Ints) -> None:
    """Add each set's table to its span of `out`. Sets that start alike share the keys of those columns."""
    rows, width, counts = codes.shape[1], sets.shape[1], np.zeros(COPIES * SMALL, np.int64)
    shared, keys, split = np.empty(rows, np.uint32), np.empty(rows, np.uint32), max(width - 3, 0)
    for s in range(len(sets)):
        table, same = out[spans[s, 0] : spans[s, 1]], s > 0
        for i in range(split):
            same = same and sets[s, i] == sets[s - 1, i]
        if not same:
            key_rows(codes, arity, sets[s, :split], len(table), counts, shared)
        for first in range(0, rows, BLOCK):
            fresh = True
            for column in sets[s, split:]:
                if column >= 0 and fresh:
                    _append(shared, arity[column], codes, column, first, min(first + BLOCK, rows), keys)
                elif column >= 0:
                    _extend(keys, arity[column], codes, column, first, min(first + BLOCK, rows))
                fresh = fresh and column < 0
        own = keys if sets[s, width - 1] >= 0 else shared
        if len(table) > SMALL:
            _tally(own, weights, len(table), table)
        else:
            _tally(own, weights, len(table), counts)
            for at in range(len(table)):
                table[at], counts[at] = counts[at], 0
        if raised(cancel):
            return


@kernel
def number_rows(codes: Ints, arity: Ints, sets: Ints, slots: Ints, out: Ints) -> None:
    for s in range(len(sets)):
        key_rows(codes, arity, sets[s], 0, slots, out[s])
