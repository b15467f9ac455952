"""Tables so small that counting every set and trying every order is quicker than deciding what to skip."""

from collections.abc import Hashable
from functools import lru_cache
from math import log2

import numpy as np

from gpubn.backends.costs import CPU
from gpubn.backends.table import Table
from gpubn.core.arrays import Flags, Ints
from gpubn.core.schema import name_ranks
from gpubn.counting.stacked import Request, stackable
from gpubn.data.dataset import Dataset
from gpubn.graph.constraints import Rules
from gpubn.scoring.parent_sets import ParentSets
from gpubn.scoring.scorer import formula_for
from gpubn.scoring.scores import Score
from gpubn.searching.tiny import best_families, best_graph

MOST_VARIABLES = 14
MOST_SECONDS = 0.01  # of counting on a reference core


@lru_cache(64)
def _sets(n: int, size: int) -> tuple[Ints, Ints]:
    """Every set of up to `size`, as bits and as members padded in front. Those that start alike are neighbours."""
    bits = np.flatnonzero(np.bitwise_count(np.arange(1 << n)) <= size)
    members = np.sort(np.where(bits[:, None] >> np.arange(n) & 1, np.arange(n), -1))[:, -size:]
    order = np.lexsort(members.T[::-1])
    return bits[order], members[order]


class Tiny:
    """Variables are numbered by their sorted names."""

    def __init__(self, data: Dataset, score: Score, cap: int | None, rules: Rules | None) -> None:
        n, arity = len(data.schema.names), data.schema.arity
        self._columns = np.argsort(name_ranks(data.schema.names)).astype(np.int32)
        self._cap, self._rules = n - 1 if cap is None else min(cap, n - 1), rules
        self._bits, members = _sets(n, self._cap + 1)
        sets = np.append(self._columns, np.int32(-1))[members]
        self._cells = np.append(arity, 1.0)[sets].prod(axis=1)
        self._formula, cell = formula_for(score, data.weights, arity, data.n_rows)
        self.request = Request(data, sets, self._formula.priors(self._cells), cell)

    @classmethod
    def of(cls, data: Dataset, score: Score, cap: int | None, rules: Rules | None) -> "Tiny | None":
        if len(data.schema.names) > MOST_VARIABLES or not score.equivalent or not stackable(data):
            return None
        tiny, part = cls(data, score, cap, rules), data.parts[0]  # type: ignore[index]
        seconds = CPU.histograms(Table(part.codes, part.counts, data.schema.arity, tiny._columns), tiny._cells)
        largest = (
            float(tiny._formula.size_costs(np, tiny._cells.max(keepdims=True))[0])
            + tiny._formula.edge_cost * MOST_VARIABLES
        )
        return tiny if seconds.sum() < MOST_SECONDS and log2(largest / tiny._formula.grid + 1) < 56 else None

    def _families(self, sums: Ints) -> tuple[Ints, Ints, Flags]:
        formula, n = self._formula, len(self._columns)
        potentials = np.zeros(1 << n, np.int64)
        potentials[self._bits] = formula.potentials(np, sums, self._cells) / formula.grid
        allowed, required = np.full(n, -1), np.zeros(n, np.int64)
        if self._rules:
            by_name = np.ix_(self._columns, self._columns)
            allowed, required = (
                (1 << np.arange(n)) @ flags[by_name] for flags in (self._rules.allowed, self._rules.required)
            )
        return best_families(
            potentials,
            allowed,
            required,
            self._cap,
            round(formula.edge_cost / formula.grid),
            int(formula.tolerance / formula.grid),
        )

    def solve(self, sums: Ints) -> tuple[list[tuple[Hashable, Hashable]], float]:
        """The edges and the score of the best graph."""
        graph, total = best_graph(*self._families(sums)[:2])
        names = [self.request.data.schema.names[column] for column in self._columns.tolist()]
        edges = [
            (parent, child)
            for child, bits in zip(names, graph.tolist(), strict=True)
            for at, parent in enumerate(names)
            if bits >> at & 1
        ]
        return edges, total * self._formula.grid

    def parent_sets(self, sums: Ints) -> ParentSets:
        scores, _, kept = self._families(sums)
        owner, bits = np.nonzero(kept)
        parents = -np.sort(-np.where(bits[:, None] >> np.arange(len(self._columns)) & 1, self._columns, -1))
        parents = parents[:, : np.bitwise_count(bits).max()]
        child = self._columns[owner]
        score = scores[kept] * self._formula.grid
        order = np.lexsort((-score, child))
        return ParentSets.of_sorted(self.request.data.names, child[order], parents[order], score[order])
