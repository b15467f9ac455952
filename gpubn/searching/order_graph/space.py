"""What the searches of the order graph share: the successors of a node, under a bound."""

from typing import NamedTuple

from gpubn.core.arrays import Ints
from gpubn.core.jit import helper, inlined, kernel
from gpubn.core.simd import peek, poke, raised
from gpubn.searching.order_graph.bound import Bound, Scratch, raise_by_conflicts, raise_by_view
from gpubn.searching.order_graph.nodes import COST, KEY, STEP, TOTAL
from gpubn.searching.order_graph.parent_graph import ParentGraph, cheapest


class Space(NamedTuple):
    graph: ParentGraph
    bound: Bound
    reverse: bool  # whether the order is built from its end, so that parents come from the unplaced

    @property
    def n(self) -> int:
        return len(self.graph.awaited)

    @property
    def bytes(self) -> int:
        return self.graph.vectors.nbytes + self.bound.tables.nbytes + self.bound.falls.nbytes

    @property
    def node_seconds(self) -> float:
        """Roughly, on a reference core."""
        looks = (
            self.n * len(self.graph.vectors) / 8 + len(self.bound.price) / 2 + self.n * len(self.bound.conflicts) / 8
        )
        return 1e-8 * self.n + 2e-9 * looks


@inlined
def _keep_hopeful(at: Scratch, moves: int, room: int) -> int:
    kept = 0
    for move in range(moves):
        step, rest = peek(at.step, move), peek(at.rest, move)
        poke(at.moves, kept, peek(at.moves, move))
        poke(at.step, kept, step)
        poke(at.rest, kept, rest)
        kept += step + rest < room
    return kept


@helper
def expand(space: Space, nodes: Ints, node: int, number: int, limit: int, at: Scratch, out: Ints, count: int) -> int:
    """Add to out[:count] the successors whose total is below `limit`, as steps from `number`. Returns the new count."""
    graph, bound, size = space.graph, space.bound, nodes.shape[1]
    n, row, placed = len(graph.awaited), node * size, 0
    for v in range(n):
        poke(at.placed, placed, v)
        poke(at.unplaced, v - placed, v)
        placed += peek(nodes, row + KEY + (v >> 6)) >> (v & 63) & 1
    moves, room = 0, limit - peek(nodes, row + COST)
    for i in range(n - placed):
        v, lacking = peek(at.unplaced, i), 0
        for word in range(size - KEY):
            lacking |= peek(graph.awaited, v * (size - KEY) + word) & ~peek(nodes, row + KEY + word)
        moves = moves if lacking else 0
        poke(at.moves, moves, v)
        poke(at.rest, moves, 0)
        moves += 1
        if not lacking:
            break

    barred, n_barred = (at.placed, placed) if space.reverse else (at.unplaced, n - placed)
    for view in range(len(bound.own)):
        raise_by_view(bound, view, nodes, node, placed, moves, at)
        for move in range(0 if view else moves):
            most = room - peek(at.rest, move)
            poke(at.step, move, cheapest(graph, peek(at.moves, move), barred, n_barred, most, at.vector))
        moves = _keep_hopeful(at, moves, room)
        if not moves:
            return count
    if len(bound.conflicts):
        raise_by_conflicts(bound, nodes, node, moves, at)
        moves = _keep_hopeful(at, moves, room)

    for move in range(moves):
        v, new, cost = peek(at.moves, move), (count + move) * size, peek(nodes, row + COST) + peek(at.step, move)
        poke(out, new + COST, cost)
        poke(out, new + TOTAL, max(cost + peek(at.rest, move), peek(nodes, row + TOTAL)))
        poke(out, new + STEP, number * n + v)
        for word in range(size - KEY):
            poke(out, new + KEY + word, peek(nodes, row + KEY + word) | (word == v >> 6) << (v & 63))
    return count + moves


@kernel
def expand_all(space: Space, nodes: Ints, number: int, limit: int, at: Scratch, out: Ints, cancel: Ints) -> int:
    """The successors of some nodes that are numbered from `number`. Returns how many."""
    count = 0
    for node in range(len(nodes)):
        if nodes[node, TOTAL] < limit and not raised(cancel):
            count = expand(space, nodes, node, number + node, limit, at, out, count)
    return count
