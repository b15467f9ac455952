"""Markov equivalence classes."""

from collections.abc import Hashable
from heapq import heappop, heappush
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from gpubn.core.errors import InputError, listed
from gpubn.core.schema import label_key
from gpubn.graph.constraints import Constraints, Rules, as_rules
from gpubn.graph.dags import as_dag, as_digraph, digraph


def cpdag(dag: Any, constraints: Constraints | None = None) -> nx.DiGraph:
    """The equivalence class of a DAG: an edge keeps its direction only if every equivalent DAG agrees.

    With constraints, only the equivalent DAGs that comply with them count.
    """
    graph = as_dag(dag)
    return equivalence_class(graph, as_rules(constraints, list(graph)))


def equivalence_class(dag: nx.DiGraph, rules: Rules | None) -> nx.DiGraph:
    """`rules` number the nodes in the DAG's own order."""
    graph = _essential(dag)
    if rules is not None:
        edges = nx.to_numpy_array(dag, dtype=bool, weight=None)
        if (edges & ~rules.allowed).any() or (rules.required & ~edges).any():
            raise InputError("the graph does not comply with the constraints")
        nodes = list(dag)
        graph.remove_edges_from(
            (nodes[child], nodes[parent]) for parent, child in np.argwhere(edges & ~rules.allowed.T)
        )
        apply_meek_rules(graph)
    return graph


def apply_meek_rules(pdag: nx.DiGraph) -> None:
    """Direct, in place, each undirected edge whose other direction would force a cycle or a new v-structure."""
    into, out = pdag.pred, pdag.succ

    def parents(node: Hashable) -> set[Hashable]:
        return into[node].keys() - out[node].keys()

    def apart(first: Hashable, second: Hashable) -> bool:
        return first != second and second not in into[first] and second not in out[first]

    def forced(tail: Hashable, head: Hashable) -> bool:
        neighbours, above = into[tail].keys() & out[tail].keys(), parents(head)
        return (
            any(apart(other, head) for other in parents(tail))
            or any(tail in parents(other) for other in above)
            or any(apart(*pair) for pair in combinations(neighbours & above, 2))
            or any(apart(far, head) for near in above if not apart(near, tail) for far in parents(near) & neighbours)
        )

    waiting = dict.fromkeys(pdag)
    while waiting:
        tail, _ = waiting.popitem()
        for head in [other for other in out[tail] if other in into[tail]]:
            if forced(tail, head):
                pdag.remove_edge(head, tail)
                waiting |= dict.fromkeys([head, *into[head], *out[head], *into[tail], *out[tail], tail])


def _essential(graph: nx.DiGraph) -> nx.DiGraph:
    """Chickering's labelling of edges, which settles all the edges into a node from its latest parent."""
    place = {node: at for at, node in enumerate(nx.topological_sort(graph))}
    parents = {node: set(graph.pred[node]) for node in place}
    compelled: dict[Hashable, set[Hashable]] = {}
    for node, own in parents.items():
        compelled[node] = own
        if own:
            latest = max(own, key=place.__getitem__)
            if compelled[latest] <= own and own - {latest} <= parents[latest]:
                compelled[node] = compelled[latest]
    reversible = [(child, parent) for parent, child in graph.edges if parent not in compelled[child]]
    return digraph(graph, [*graph.edges, *reversible])


def pdag_to_dag(pdag: Any) -> nx.DiGraph:
    """Direct the undirected edges with no cycle and no new v-structure, by the method of Dor and Tarsi.

    Where there is a choice, the node whose name sorts last becomes a sink first.
    """
    graph = as_digraph(pdag)
    nodes = sorted(graph, key=label_key, reverse=True)
    place = {node: at for at, node in enumerate(nodes)}
    into = [{place[other] for other in graph.pred[node]} for node in nodes]
    out = [{place[other] for other in graph.succ[node]} for node in nodes]
    parents: dict[Hashable, list[Hashable]] = {}
    waiting = list(range(len(nodes)))
    while waiting:
        sink = heappop(waiting)
        if nodes[sink] in parents or sink in out[sink] or not out[sink] <= into[sink]:
            continue
        if all(a == b or b in into[a] or b in out[a] for a in out[sink] for b in into[sink]):
            parents[nodes[sink]] = [nodes[parent] for parent in sorted(into[sink], reverse=True)]
            for parent in into[sink]:
                out[parent].discard(sink)
                into[parent].discard(sink)
                heappush(waiting, parent)
    if stuck := [node for node in graph if node not in parents]:
        raise InputError(f"no DAG agrees with the edges among {listed(stuck)}")
    return digraph(graph, [(parent, child) for child in graph for parent in parents[child]])


def shd(first: Any, second: Any) -> int:
    """The structural Hamming distance: how many pairs of nodes are joined differently.

    It compares the graphs as given. Pass each through `cpdag` to compare equivalence classes.
    """
    return len({frozenset(edge) for edge in set(as_digraph(first).edges) ^ set(as_digraph(second).edges)})
