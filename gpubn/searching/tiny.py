"""The best graph on a dozen or so variables, from the potentials of all their sets, in one call."""

import numpy as np

from gpubn.core.arrays import Flags, Ints
from gpubn.core.jit import kernel
from gpubn.core.simd import lowest_bit, popcount

UNREACHED = -(2**61)


@kernel
def best_families(
    potentials: Ints, allowed: Ints, required: Ints, cap: int, edge_cost: int, tolerance: int
) -> tuple[Ints, Ints, Flags]:
    """For each child and set of candidates, the best score and parents within them; and which sets are their own best.

    Sets are bits. A set must beat all of its subsets by more than `tolerance`.
    """
    n, sets = len(allowed), len(potentials)
    scores, parents, kept = np.full((n, sets), UNREACHED), np.zeros((n, sets), np.int64), np.zeros((n, sets), np.bool_)
    for child in range(n):
        for within in range(sets):
            if within >> child & 1 or required[child] & ~within:
                continue
            best, choice, rest = UNREACHED, 0, within
            while rest:
                smaller, rest = within ^ 1 << lowest_bit(rest), rest & rest - 1
                if scores[child, smaller] > best:
                    best, choice = scores[child, smaller], parents[child, smaller]
            if popcount(within) <= cap and not within & ~allowed[child]:
                own = potentials[within | 1 << child] - potentials[within] - edge_cost * popcount(within)
                if own > best + tolerance:
                    best, choice, kept[child, within] = own, within, True
            scores[child, within], parents[child, within] = best, choice
    return scores, parents, kept


@kernel
def best_graph(scores: Ints, parents: Ints) -> tuple[Ints, int]:
    """Each variable's parents, and their total score."""
    n, sets = scores.shape
    total, last = np.full(sets, UNREACHED), np.zeros(sets, np.int64)
    total[0] = 0
    for placed in range(1, sets):
        rest = placed
        while rest:
            child, rest = lowest_bit(rest), rest & rest - 1
            before = placed ^ 1 << child
            if (
                min(total[before], scores[child, before]) > UNREACHED
                and total[before] + scores[child, before] >= total[placed]
            ):
                total[placed], last[placed] = total[before] + scores[child, before], child
    graph, placed = np.empty(n, np.int64), sets - 1
    while placed:
        child = last[placed]
        placed ^= 1 << child
        graph[child] = parents[child, placed]
    return graph, total[-1]
