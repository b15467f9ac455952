"""How far each test's table is from independence: `Backend.dependences` on the CPU.

Strata are gathered side by side, so that every loop over them runs on vectors whatever the shape of the table.
"""

import math

import numpy as np

from gpubn.core.arrays import Floats, Ints
from gpubn.core.jit import helper, kernel
from gpubn.core.simd import peek, poke

STRATA = 256  # at once
MOST_GATHERED = 1 << 14  # cells


@helper
def _add_strata(
    tables: Ints, corners: Ints, count: int, layout: Ints, pearson: bool, lines: Floats
) -> tuple[float, float]:
    """The two sums over the strata that start at corners[:count]."""
    outer_stride, outer, inner_stride, inner = layout[2], layout[3], layout[4], layout[5]
    total, sums = lines[0], lines[1]
    full_rows, full_columns = lines[2], lines[3]
    first_row, first_column, first_cell = 4, 4 + outer, 4 + outer + inner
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
    for y in range(inner):
        share = lines[first_column + y]
        for s in range(count):
            full_columns[s] += share[s] > 0
            share[s] /= max(total[s], 1.0)
        for x in range(outer):
            row, cell = lines[first_row + x], lines[first_cell + x * inner + y]
            if pearson:
                for s in range(count):
                    expected = row[s] * share[s]
                    sums[s] += (cell[s] - expected) ** 2 / (expected + 1e-300)
            else:
                for s in range(count):
                    if cell[s]:
                        sums[s] += 2 * cell[s] * math.log(cell[s] / (row[s] * share[s]))
    statistic, freedom = 0.0, 0.0
    for s in range(count):
        statistic += sums[s]
        freedom += (full_rows[s] - 1) * (full_columns[s] - 1) * (total[s] > 0)
    return statistic, freedom


@kernel
def dependences(tables: Ints, layouts: Ints, pearson: bool) -> Floats:
    """`layouts` has a row for each test."""
    sums, widest = np.zeros((2, len(layouts))), 0
    for layout in layouts:
        widest = max(widest, (layout[3] + 1) * (layout[5] + 1) + 3)
    corners, scratch = np.empty(STRATA, np.int64), np.empty(max(widest, MOST_GATHERED))
    for test in range(len(layouts)):
        layout = layouts[test]
        begin, cells, outer_stride, outer, inner_stride, inner = layout
        height, left = (outer + 1) * (inner + 1) + 3, cells // (outer * inner)
        room = min(len(scratch) // height, STRATA, left + 7 & ~7)
        lines = scratch[: height * room].reshape(height, room)
        corner, low, middle = begin, 0, 0
        while left:
            count = min(room, left)
            for s in range(count):
                poke(corners, s, corner)
                low = low + 1 if low + 1 < inner_stride else 0
                step = 1 if low else 1 + inner_stride * (inner - 1)
                middle = middle + step if middle + step < outer_stride else 0
                corner += step if middle else step + outer_stride * (outer - 1)
            statistic, freedom = _add_strata(tables, corners, count, layout, pearson, lines)
            sums[0, test] += statistic
            sums[1, test] += freedom
            left -= count
    return sums
