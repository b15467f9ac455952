"""How far each test's table is from independence: `Backend.dependences` on the CPU.

In a full table, strata are gathered side by side, so that every loop over them runs on vectors whatever its shape.
A table that is mostly empty goes by its list of occupied cells.
"""

import math

import numpy as np
from numba import uint64

from gpubn.core.arrays import Floats, Ints
from gpubn.core.jit import helper, inlined, kernel
from gpubn.core.simd import lowest_bit, matches, peek, poke

STRATA = 256  # at once
GATHERED = 1 << 14  # cells, or more where that would be too few strata to fill vectors
SIFTED = 64  # strata, of which enough are likely to be empty
FEW_STRATA = 16  # that do not fill vectors
LOGS = np.log(np.arange(2048).clip(1))


@inlined
def _log(count: float) -> float:
    return LOGS[uint64(int(count))]


@inlined
def _g(cell: float, row: float, column: float, total: float) -> float:
    if total < len(LOGS):
        return 2 * cell * (_log(cell) + _log(total) - _log(row) - _log(column))
    return 2 * cell * math.log(cell * total / (row * column)) if cell else 0.0


@inlined
def _any(line: Floats, count: int) -> bool:
    found = False
    for s in range(count):
        found |= line[s] > 0
    return found


@helper
def _repeat(marks: Ints, length: int, period: int, end: int) -> None:
    """Pad marks[:length] with zeros to `period`, and repeat that up to `end`."""
    for at in range(length, period):
        marks[uint64(at)] = 0
    while period < end:
        source, target = marks[:period], marks[period : min(2 * period, end)]
        for at in range(len(target)):
            target[at] = source[at]
        period *= 2


@helper
def _mark_corners(layout: Ints, corners: Ints) -> None:
    """The first cell of each stratum."""
    cells, outer_stride, outer, inner_stride, inner = layout[1], layout[2], layout[3], layout[4], layout[5]
    for at in range(inner_stride):
        corners[at] = 1
    _repeat(corners, inner_stride, inner_stride * inner, outer_stride)
    _repeat(corners, outer_stride, outer_stride * outer, cells)


@helper
def _sift(occupied: Ints, layout: Ints, any_column: Ints, rows: Ints, corners: Ints) -> None:
    """Unmark the strata with under two occupied rows. Working on every cell lets the loops take 64 at once."""
    cells, outer_stride, outer, inner_stride, inner = layout[1], layout[2], layout[3], layout[4], layout[5]
    for at in range(cells):
        any_column[at] = rows[at] = 0
    for y in range(inner):
        shifted = occupied[y * inner_stride : cells]
        for at in range(len(shifted)):
            any_column[at] |= shifted[at]
    for x in range(outer):
        shifted = any_column[x * outer_stride : cells]
        for at in range(len(shifted)):
            rows[at] += shifted[at]
    for at in range(cells):
        corners[at] &= rows[at] > 1


@helper
def _list_marked(marks: Ints, cells: int, out: Ints) -> int:
    found = 0
    for first in range(0, cells, 64):
        bits = matches(marks, first, 1) & (-1 if cells - first >= 64 else (1 << cells - first) - 1)
        while bits:
            out[uint64(found)] = first + lowest_bit(bits)
            found, bits = found + 1, bits & bits - 1
    return found


@helper
def _add_cells(
    table: Ints, occupied: Ints, layout: Ints, pearson: bool, places: Ints, margins: Ints
) -> tuple[float, float]:
    """The two sums over the occupied cells. `margins` starts and ends as zeros."""
    cells, outer_stride, outer, inner_stride, inner = layout[1], layout[2], layout[3], layout[4], layout[5]
    rows, columns, strata = places[0], places[1], places[2]
    inverses = 1 / inner_stride, 1 / (inner_stride * inner), 1 / outer_stride, 1 / (outer_stride * outer)
    first_column, first_stratum, narrowed = cells // inner, cells // inner + cells // outer, outer_stride // inner
    for at in range(len(occupied)):  # each place is the cell's with an axis taken out; floats divide on vectors
        cell = occupied[at] + 0.5
        below = np.floor(cell * inverses[0]) - np.floor(cell * inverses[1])
        above = np.floor(cell * inverses[2]) - np.floor(cell * inverses[3])
        rows[at], columns[at] = cell - below * inner_stride, first_column + cell - above * outer_stride
        strata[at] = first_stratum + 3 * (cell - 0.5 - below * inner_stride - above * narrowed)
    for at in range(len(occupied)):
        count, row, column, stratum = peek(table, peek(occupied, at)), peek(rows, at), peek(columns, at), strata[at]
        poke(margins, stratum, peek(margins, stratum) + count)
        poke(margins, stratum + 1, peek(margins, stratum + 1) + (peek(margins, row) == 0))
        poke(margins, stratum + 2, peek(margins, stratum + 2) + (peek(margins, column) == 0))
        poke(margins, row, peek(margins, row) + count)
        poke(margins, column, peek(margins, column) + count)
    statistic, freedom = 0.0, 0
    for at in range(len(occupied)):
        count, total = float(peek(table, peek(occupied, at))), float(peek(margins, peek(strata, at)))
        row, column = float(peek(margins, peek(rows, at))), float(peek(margins, peek(columns, at)))
        statistic += count * (count * total / (row * column) - 1) if pearson else _g(count, row, column, total)
    for at in range(len(occupied)):
        stratum = peek(strata, at)
        freedom += max(peek(margins, stratum + 1) - 1, 0) * (peek(margins, stratum + 2) - 1)
        for place in (peek(rows, at), peek(columns, at), stratum, stratum + 1, stratum + 2):
            poke(margins, place, 0)
    return statistic, float(freedom)


@helper
def _add_strata(
    tables: Ints, corners: Ints, count: int, layout: Ints, pearson: bool, lines: Floats
) -> tuple[float, float]:
    """The two sums over the strata that start at corners[:count]."""
    outer_stride, outer, inner_stride, inner = layout[2], layout[3], layout[4], layout[5]
    total, inverse, sums, full_rows, full_columns = lines[0], lines[1], lines[2], lines[3], lines[4]
    first_row, first_column, first_cell = 5, 5 + outer, 5 + outer + inner
    for line in range(first_cell):
        for s in range(count):
            lines[line, s] = 0.0
    for x in range(outer):
        row = lines[first_row + x]
        for y in range(inner):
            column, cell = lines[first_column + y], lines[first_cell + x * inner + y]
            offset = x * outer_stride + y * inner_stride
            for s in range(count):
                cell[s] = peek(tables, peek(corners, s) + offset)
            for s in range(count):
                row[s] += cell[s]
                column[s] += cell[s]
        for s in range(count):
            total[s] += row[s]
            full_rows[s] += row[s] > 0
    for s in range(count):
        inverse[s] = 1 / max(total[s], 1.0)
    for y in range(inner):
        column = lines[first_column + y]
        for s in range(count):
            full_columns[s] += column[s] > 0
        for x in range(outer if _any(column, count) else 0):
            row, cell = lines[first_row + x], lines[first_cell + x * inner + y]
            if pearson:
                for s in range(count):
                    expected = row[s] * column[s] * inverse[s]
                    sums[s] += (cell[s] - expected) ** 2 / (expected + 1e-300)
                continue
            for s in range(count):
                sums[s] += _g(cell[s], row[s], column[s], total[s])
    statistic, freedom = 0.0, 0.0
    for s in range(count):
        statistic += sums[s]
        freedom += (full_rows[s] - 1) * (full_columns[s] - 1) * (total[s] > 0)
    return statistic, freedom


@kernel
def dependences(tables: Ints, layouts: Ints, pearson: bool) -> Floats:
    """`layouts` has a row for each test."""
    sums, tallest, largest, widest = np.zeros((2, len(layouts))), GATHERED, 0, 0
    for layout in layouts:
        height = (layout[3] + 1) * (layout[5] + 1) + 4
        tallest, largest = max(tallest, height, min(32 * height, 2 * layout[1], 1 << 18)), max(largest, layout[1])
        widest = max(widest, layout[1] // (layout[3] * layout[5]) * (layout[3] + layout[5] + 3))
    scratch, margins, marks = np.empty(tallest), np.zeros(widest, np.int64), np.empty((4, largest + 64), np.uint8)
    places, is_corner, is_occupied = np.empty((5, largest), np.int32), marks[0], marks[1]
    corners, occupied, latest, count, unlisted = places[3], places[4], -1, 0, True
    for test in range(len(layouts)):
        layout = layouts[test]
        begin, cells, _, outer, _, inner = layout
        table = tables[begin : begin + cells]
        if latest != begin:
            latest, count, unlisted = begin, 0, True
            for at in range(cells):
                is_occupied[at] = table[at] != 0
                count += table[at] != 0
        if count * (2 + 80 / (outer * inner)) <= cells or cells < FEW_STRATA * outer * inner:
            if unlisted:
                _list_marked(is_occupied, cells, occupied)
                unlisted = False
            sums[0, test], sums[1, test] = _add_cells(table, occupied[:count], layout, pearson, places, margins)
            continue
        _mark_corners(layout, is_corner)
        if cells >= SIFTED * outer * inner and outer < 256:
            _sift(is_occupied, layout, marks[2], marks[3], is_corner)
        found = _list_marked(is_corner, cells, corners)
        height = (outer + 1) * (inner + 1) + 4
        room = min(len(scratch) // height, max(GATHERED // height, 32), STRATA, found + 8 & ~7)
        lines = scratch[: height * room].reshape(height, room)
        for first in range(0, found, room):
            statistic, freedom = _add_strata(table, corners[first:], min(room, found - first), layout, pearson, lines)
            sums[0, test] += statistic
            sums[1, test] += freedom
    return sums
