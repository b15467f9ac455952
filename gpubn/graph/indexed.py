"""Equivalence classes on numbered nodes, quickly enough for a search to call at every step.

A DAG is each node's parents. A partly directed graph also has each node's neighbours along undirected edges.
"""

from collections.abc import Callable, Collection, Sequence, Set
from heapq import heappop, heappush
from itertools import combinations
from typing import NamedTuple

from gpubn.core.arrays import Flags

Parents = Sequence[Set[int]]


class Pdag(NamedTuple):
    parents: list[set[int]]
    neighbours: list[set[int]]

    def adjacent(self, first: int, second: int) -> bool:
        return first in self.neighbours[second] or first in self.parents[second] or second in self.parents[first]

    def direct(self, tail: int, head: int) -> None:
        self.neighbours[tail].discard(head)
        self.neighbours[head].discard(tail)
        self.parents[head].add(tail)

    def copy(self) -> "Pdag":
        return Pdag([*map(set.copy, self.parents)], [*map(set.copy, self.neighbours)])


def children_of(dag: Sequence[Collection[int]]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in dag]
    for child, parents in enumerate(dag):
        for parent in parents:
            children[parent].append(child)
    return children


def topological_order(dag: Sequence[Collection[int]]) -> list[int]:
    """As near the nodes' own order as parents allow. It leaves out the nodes on or below a cycle."""
    children, waiting, order = children_of(dag), [*map(len, dag)], []
    ready = [node for node, count in enumerate(waiting) if not count]
    while ready:
        order.append(heappop(ready))
        for child in children[order[-1]]:
            waiting[child] -= 1
            if not waiting[child]:
                heappush(ready, child)
    return order


def essential_graph(dag: Parents, order: list[int], allowed: Flags | None) -> Pdag:
    """Of the equivalent DAGs whose edges are all allowed, as [parent, child]. `order` is topological.

    This is Chickering's labelling of edges, which settles all the edges into a node from its latest parent.
    """
    place, pdag = dict(zip(order, range(len(order)), strict=True)), Pdag([set() for _ in dag], [set() for _ in dag])
    fixed = []
    for node in order:
        if own := dag[node]:
            latest = max(own, key=place.__getitem__)
            follows = pdag.parents[latest] <= own and own - dag[latest] == {latest}
            pdag.parents[node].update(pdag.parents[latest] if follows else own)
            for other in own - pdag.parents[node] if follows else ():
                pdag.neighbours[node].add(other)
                pdag.neighbours[other].add(node)
                if allowed is not None and not allowed[node, other]:
                    fixed.append((other, node))
    for edge in fixed:
        pdag.direct(*edge)
    if fixed:
        apply_meek_rules(pdag)
    return pdag


def apply_meek_rules(pdag: Pdag, direct: Callable[[int, int], object] | None = None) -> None:
    """Direct, in place, each undirected edge whose other direction would force a cycle or a new v-structure.

    `direct` stands in for the graph's own method, and must settle the edge one way or the other.
    """
    parents, neighbours = pdag

    def apart(first: int, second: int) -> bool:
        return first != second and not pdag.adjacent(first, second)

    def forced(tail: int, head: int) -> bool:
        beside, above = neighbours[tail], parents[head]
        return (
            any(apart(other, head) for other in parents[tail])
            or any(tail in parents[other] for other in above)
            or any(apart(*pair) for pair in combinations(beside & above, 2))
            or any(apart(far, head) for near in above if not apart(near, tail) for far in parents[near] & beside)
        )

    waiting = {node for node, beside in enumerate(neighbours) if beside}
    while waiting:
        tail = waiting.pop()
        for head in [*neighbours[tail]]:
            if forced(tail, head):
                (direct or pdag.direct)(tail, head)
                waiting |= {head, tail} | neighbours[head] | neighbours[tail] | parents[head]


def extend(pdag: Pdag) -> list[int]:
    """Direct, in place, the undirected edges with no cycle and no new v-structure, by the method of Dor and Tarsi.

    Where there is a choice, the last node becomes a sink first. Returns the nodes at which that fails, if any.
    """
    parents, neighbours = pdag
    children, done = [*map(len, children_of(parents))], [False] * len(parents)
    waiting = [-node for node in range(len(parents) - 1, -1, -1) if not children[node]]
    while waiting:
        sink = -heappop(waiting)
        if done[sink] or children[sink]:
            continue
        around = parents[sink] | neighbours[sink]
        if all(a == b or pdag.adjacent(a, b) for a in neighbours[sink] for b in around):
            for other in around:
                children[other] -= other in parents[sink]
                neighbours[other].discard(sink)
                if not children[other]:
                    heappush(waiting, -other)
            parents[sink], neighbours[sink], done[sink] = around, set(), True
    return [node for node, settled in enumerate(done) if not settled]
