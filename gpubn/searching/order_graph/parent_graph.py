"""The sparse parent graph: each child's costs in order, and a bit vector over them for each possible parent.

A child's best family is then the first bit that no barred parent sets.
"""

from typing import NamedTuple

import numpy as np

from gpubn.core.arrays import Ints
from gpubn.core.jit import inlined
from gpubn.core.simd import LANES, aligned_zeros, lanes_below, load, lowest_bit, peek, repeat, store
from gpubn.searching.problem import Problem

BLOCK = 64 * LANES  # families in a vector


class ParentGraph(NamedTuple):
    start: Ints
    cost: Ints
    first_block: Ints  # of each child
    vectors: Ints  # [block, parent, lane]
    # [variable, word]: once these are placed it loses nothing by going next. They are the parents of its best family
    # or, when the order is built from its end, all that might have it as a parent.
    awaited: Ints


def bitsets(members: Ints, n: int) -> Ints:
    """Rows of variables, padded with -1, as rows of 64-bit words."""
    words, (row, slot) = np.zeros((len(members), (n + 63) // 64), np.int64), np.nonzero(members >= 0)
    variable = members[row, slot].astype(np.int64)
    np.bitwise_or.at(words, (row, variable // 64), 1 << variable % 64)
    return words


def parent_graph_bytes(problem: Problem) -> int:
    return (len(problem.cost) // BLOCK + problem.n) * problem.n * BLOCK // 8


def parent_graph(problem: Problem, reverse: bool) -> ParentGraph:
    n, (family, slot) = problem.n, np.nonzero(problem.parents >= 0)
    first_block, child = np.append(0, np.cumsum(-(-np.diff(problem.start) // BLOCK))), problem.child[family]
    vectors, rank = aligned_zeros(first_block[-1], n, LANES), family - problem.start[child]
    place = first_block[child] + rank // BLOCK, problem.parents[family, slot], rank % BLOCK // 64
    np.bitwise_or.at(vectors, place, 1 << rank % 64)
    awaited = problem.parents[problem.start[:-1]]
    if reverse:
        awaited = np.where(np.logical_or.reduceat(vectors.any(axis=2), first_block[:-1]).T, np.arange(n), -1)
    return ParentGraph(problem.start, problem.cost, first_block, vectors, bitsets(awaited, n))


@inlined
def cheapest(graph: ParentGraph, child: int, barred: Ints, count: int, limit: int, scratch: Ints) -> int:
    """The cost of a child's best family with none of barred[:count] as a parent, or any cost from `limit` up if
    that is too. The last family has no parents, so there is one."""
    pitch, family = graph.vectors.shape[1] * LANES, peek(graph.start, child)
    at = peek(graph.first_block, child) * pitch
    while peek(graph.cost, family) < limit:
        blocked = repeat(0)
        for i in range(count):
            blocked |= load(graph.vectors, at + LANES * peek(barred, i))
        free = lanes_below(blocked, repeat(-1))
        if free:
            store(scratch, 0, blocked)
            return peek(graph.cost, family + 64 * lowest_bit(free) + lowest_bit(~peek(scratch, lowest_bit(free))))
        at, family = at + pitch, family + BLOCK
    return limit
