"""Drawing a user's graph."""

from typing import TYPE_CHECKING, Any

import networkx as nx

from gpubn.core.errors import InputError
from gpubn.core.result import Result, check_drawable
from gpubn.graph.dags import as_digraph

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def drawable(graph: Any) -> nx.DiGraph:
    found = (
        graph.cpdag
        if isinstance(graph, Result)
        else as_digraph(graph.to_directed() if isinstance(graph, nx.Graph) else graph)
    )
    if not found:
        raise InputError("the graph has no nodes to draw")
    check_drawable(found)
    return found


def plot(graph: Any, ax: "Axes | None" = None, *, compare: Any = None) -> "Axes":
    """Draw a graph in layers, on `ax` or a new figure. An edge that goes both ways is undirected.

    Args:
        graph: A networkx graph, a list of edges, or a Result, which stands for its equivalence class.
        compare: Another such graph. The edges in which the two differ are coloured.
    """
    from gpubn.plotting.graphs import plot_graph

    return plot_graph(drawable(graph), ax, None if compare is None else drawable(compare))
