"""The one form that every bound takes: the most that any of some views, or some conflicts, say that the rest must cost.

A view adds three things over the unplaced variables: each one's own least cost, a table for each group of them, and a
price for each member that a cluster still owes.
"""

from typing import NamedTuple

import numpy as np

from gpubn.core.arrays import Ints
from gpubn.core.jit import inlined
from gpubn.core.simd import LANES, load, peek, poke, popcount, prefetch, store
from gpubn.searching.order_graph.nodes import KEY


class Bound(NamedTuple):
    root: int  # with nothing placed
    own: Ints  # [view, variable], padded to whole vectors
    group: Ints  # [view, variable]
    bit: Ints  # [view, variable]: within its group
    table_at: Ints  # [view, group]
    tables: Ints
    first_cluster: Ints  # of each view
    members: Ints  # [cluster, word]
    reach: Ints  # a cluster owes this less its members placed, from 0 up to its depth
    depth: Ints
    price: Ints
    falls: Ints  # [cluster, variable]: its price if that is a member, padded like `own`
    conflicts: Ints  # [pattern, word], dearest first
    conflict_cost: Ints


class Scratch(NamedTuple):
    """For one node at a time."""

    placed: Ints
    unplaced: Ints
    moves: Ints  # the variables that may go next
    step: Ints  # by move: its cost
    rest: Ints  # by move: the bound after it
    entry: Ints  # by group
    fall: Ints  # by variable
    taken: Ints  # by word
    patterns: Ints
    vector: Ints


def scratch_for(bound: Bound) -> Scratch:
    size = bound.own.shape[1]
    return Scratch(*(np.zeros(length, np.int64) for length in (*[size] * 8, len(bound.conflicts) + 1, LANES)))


@inlined
def raise_by_view(bound: Bound, view: int, nodes: Ints, node: int, placed: int, moves: int, at: Scratch) -> None:
    """Raise the bound after each move to what one view says."""
    n, size, groups, words = bound.group.shape[1], bound.own.shape[1], bound.table_at.shape[1], nodes.shape[1] - KEY
    for group in range(groups):
        poke(at.entry, group, peek(bound.table_at, view * groups + group))
    for i in range(placed):
        v = view * n + peek(at.placed, i)
        poke(at.entry, peek(bound.group, v), peek(at.entry, peek(bound.group, v)) + peek(bound.bit, v))
    for move in range(moves):
        v = view * n + peek(at.moves, move)
        prefetch(bound.tables, peek(at.entry, peek(bound.group, v)) + peek(bound.bit, v))

    here = 0
    for i in range(n - placed):
        here += peek(bound.own, view * size + peek(at.unplaced, i))
    for lane in range(0, size, LANES):
        store(at.fall, lane, load(bound.own, view * size + lane))
    for cluster in range(peek(bound.first_cluster, view), peek(bound.first_cluster, view + 1)):
        owed = peek(bound.reach, cluster)
        for word in range(words):
            owed -= popcount(
                peek(bound.members, cluster * words + word) & peek(nodes, node * (KEY + words) + KEY + word)
            )
        if owed > 0:
            here += min(owed, peek(bound.depth, cluster)) * peek(bound.price, cluster)
            for lane in range(0, size if owed <= peek(bound.depth, cluster) else 0, LANES):
                store(at.fall, lane, load(at.fall, lane) + load(bound.falls, cluster * size + lane))
    for group in range(groups):
        here += peek(bound.tables, peek(at.entry, group))
    for move in range(moves):
        v = peek(at.moves, move)
        entry = peek(at.entry, peek(bound.group, view * n + v))
        change = peek(bound.tables, entry + peek(bound.bit, view * n + v)) - peek(bound.tables, entry)
        poke(at.rest, move, max(peek(at.rest, move), here + change - peek(at.fall, v)))


@inlined
def _overlaps(patterns: Ints, pattern: int, taken: Ints) -> bool:
    shared = 0
    for word in range(patterns.shape[1]):
        shared |= patterns[pattern, word] & taken[word]
    return shared != 0


@inlined
def raise_by_conflicts(bound: Bound, nodes: Ints, node: int, moves: int, at: Scratch) -> None:
    """Raise the bound after each move to the cost of disjoint patterns of unplaced variables, taken greedily."""
    count, words = 0, nodes.shape[1] - KEY
    for pattern in range(len(bound.conflicts)):
        at.patterns[count] = pattern
        count += not _overlaps(bound.conflicts, pattern, nodes[node, KEY:])
    for move in range(moves):
        for word in range(words):
            at.taken[word] = 0
        at.taken[at.moves[move] // 64], total = 1 << at.moves[move] % 64, 0
        for pattern in at.patterns[:count]:
            if not _overlaps(bound.conflicts, pattern, at.taken):
                total += bound.conflict_cost[pattern]
                for word in range(words):
                    at.taken[word] |= bound.conflicts[pattern, word]
        at.rest[move] = max(at.rest[move], total)
