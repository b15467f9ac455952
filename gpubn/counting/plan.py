"""How to count: from the supports of itemsets, or set by set from the rows."""

from dataclasses import dataclass
from math import inf

import numpy as np

from gpubn.backends.costs import Costs, ways
from gpubn.backends.table import Table
from gpubn.core.arrays import Floats, Ints

MOST_CELLS = 1 << 22  # in a table that is built from supports
ALONE = 6  # times the cost of a cell, for a table with no neighbour to share the work


@dataclass(frozen=True)
class Plan:
    from_supports: bool
    seconds: float  # for one worker, scoring included


def _fits(table: Table, costs: Costs, memory: float, size: int) -> bool:
    """Whether sets of a size can be counted from supports."""
    if size > costs.largest_itemset or table.most_cells(size) > MOST_CELLS:
        return False
    smaller = sum(ways(table.items.count, k) for k in range(size))
    one_variable = ways(table.items.count, size - 1) * table.most_cells(1)
    return costs.packed_bytes(table) + 8 * (2 * smaller + one_variable) + 128 * table.most_cells(size) <= memory * 0.6


def plan(
    table: Table,
    costs: Costs,
    memory: float,
    size: int,
    sets: float,
    cells: Floats,
    wanted: float,
    sharers: int,
    known: int,
) -> Plan:
    """The quicker way to count the share `wanted` of some `sets`, of which `cells` is a sample of table sizes.

    With no `sharers` the sets run through all the table's, and take their supports a block at a time. Otherwise they
    are scattered, and so many batches share supports that are held whole. `known` is the largest size of itemset whose
    supports are at hand.
    """
    scoring = sets * size * costs.family + 5e-4
    by_rows = sets * wanted * (float(costs.histograms(table, cells).mean()) + 5e-8 * size)
    by_supports = inf
    if _fits(table, costs, memory - 32 * ways(table.items.count, size) * bool(sharers), size):
        by_supports = sets * float(cells.mean()) * costs.cell * (ALONE * wanted if sharers else 1 + size / 8)
        by_supports += sum(costs.supports(table, k) for k in range(known + 1, size + 1)) / max(sharers, 1)
    return Plan(by_supports < by_rows, scoring + min(by_rows, by_supports))


def shared_size(table: Table, costs: Costs, memory: float, sizes: Ints, cells: Floats, known: int) -> int:
    """Up to what size a batch has so many of all the sets that counting every support is quicker, or 0."""
    alone = ALONE * costs.cell * np.minimum(cells, MOST_CELLS)
    savings = np.bincount(sizes, costs.histograms(table, cells) - alone)
    best, most, saved = 0, costs.setup, 0.0
    for size in range(1, len(savings)):
        if saved + savings[size:].clip(0).sum() <= most or not _fits(table, costs, memory, size):
            break
        saved += savings[size] - costs.supports(table, size) * (size > known)
        if saved > most:
            best, most = size, saved
    return best
