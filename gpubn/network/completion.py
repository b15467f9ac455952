"""Blanks filled in at random under a network, by Gibbs sampling, whose cost does not grow with the network's width."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import networkx as nx
import numpy as np
from numba import uint64

from gpubn.backends.base import Backend
from gpubn.core.arrays import Flags, Floats, Ints, to_host
from gpubn.core.budget import Budget
from gpubn.core.chance import random_keys, uniform
from gpubn.core.jit import kernel
from gpubn.core.schema import name_ranks
from gpubn.counting.counter import Counter
from gpubn.data.dataset import Dataset
from gpubn.data.encoding import Part
from gpubn.data.weights import Weights
from gpubn.network.fitting import Prior, family_counts
from gpubn.network.net import Net, structure_of

MOST_COPIES = 10  # of a row of weight 1
WANTED_CELLS = 2_000_000  # in the copies, which fewer than that number make up
HEAVY_CELLS = 50_000_000  # that the copies of heavy rows may come to


class _Filling(NamedTuple):
    codes: Ints
    counts: Ints | None
    blank_start: Ints  # by column
    blank_rows: Ints
    first_row: int  # in the whole table, so that the draws do not depend on its parts

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.blank_rows.nbytes


def _incomplete(part: Part, unit: float) -> tuple[Ints, Floats, Flags]:
    """The codes and weights of the rows that count, and which of them have blanks."""
    codes, counts = part.counted()
    codes = to_host(codes)
    weights = np.full(codes.shape[1], unit) if counts is None else counts * unit
    return codes, weights, codes.max(axis=0, initial=0) == part.blank


class Completion:
    """Each whole row is there once. Each other row is there several times, which share its weight.

    Attributes:
        data: As it is filled in now.
    """

    def __init__(self, data: Dataset, seed: int, backend: Backend, budget: Budget) -> None:
        self._seed, self._backend, self._budget, self._sweeps = seed, backend, budget, 0
        self._schema, unit, n = data.schema, data.weights.unit, len(data.names)

        def measure(part: Part, _: int) -> tuple[int, float]:
            weights, blank = _incomplete(part, unit)[1:]
            return int(blank.sum()), weights[blank].sum()

        rows, weight = np.sum(data.parts.map(measure, budget), axis=0)
        each = int(np.clip(WANTED_CELLS / n / weight, 1, MOST_COPIES))
        most = max(int(HEAVY_CELLS / n / rows), each)

        def copies(part: Part) -> tuple[Ints, Ints, Floats]:
            """The codes, how many copies each row gets, and their weights in units of 1 / each."""
            codes, weights, blank = _incomplete(part, unit)
            count = np.where(blank, np.ceil(each * weights).clip(1, most), 1).astype(np.int64)
            return codes, count, np.repeat(each * weights / count, count)

        scale = Weights.of(lambda job: data.parts.map(lambda part, _: job(copies(part)[2]), budget))
        starts = np.cumsum([0, *data.parts.map(lambda part, _: copies(part)[1].sum(), budget)])
        self._weights = replace(
            scale, total=data.weights.total, whole=scale.whole and each == 1, step=scale.step / each
        )
        self._plain = Net.uniform(self._schema, [()] * n)

        def spread(part: Part, number: int) -> _Filling:
            codes, count, weights = copies(part)
            codes = np.repeat(codes, count, axis=1) if count.max(initial=1) > 1 else np.array(codes, order="C")
            blanks = [np.flatnonzero(column == part.blank).astype(np.uint32) for column in codes]
            codes[codes == part.blank] = 0
            return _Filling(
                codes, scale.counts(weights), np.cumsum([0, *map(len, blanks)]), np.concatenate(blanks), starts[number]
            )

        self._parts = data.parts.replaced(spread, budget)
        self._sweep(self._plain.estimated(family_counts(self._plain, Counter(data, backend, budget))))

    def settle(self, dag: nx.DiGraph, rounds: int) -> None:
        """Fit the graph's tables to the table as it is filled in, fill it in again under them, and so on."""
        net = Net.uniform(self._schema, structure_of(dag, self._schema))
        smoothing = Prior(spread=1.0).counts(net)  # so that no filling is ever ruled out
        for _ in range(rounds):
            self._budget.check()
            self._sweep(net.estimated(family_counts(net, Counter(self.data, self._backend, self._budget)) + smoothing))

    def _sweep(self, net: Net) -> None:
        ranks, self._sweeps = name_ranks(self._schema.names), self._sweeps + 1
        owner = np.repeat(np.arange(len(ranks)), np.diff(net.family_start))
        by_member = np.lexsort((ranks[owner], net.family))
        blankets = np.searchsorted(net.family[by_member], np.arange(len(ranks) + 1)), owner[by_member]
        job = partial(
            _refilled, net, *blankets, np.argsort(ranks), random_keys(self._seed, len(ranks), self._sweeps)[ranks]
        )
        budget = self._budget.untimed()
        self._parts = self._parts.replaced(job, budget)
        self.data = Dataset.of_parts(
            self._schema,
            self._weights,
            self._parts.replaced(lambda own, _: Part(own.codes, own.counts), budget),
            budget,
        )


def _refilled(net: Net, starts: Ints, families: Ints, order: Ints, keys: Ints, filling: _Filling, _: int) -> _Filling:
    codes = filling.codes.copy()
    for variable in order.tolist():
        if len(rows := filling.blank_rows[filling.blank_start[variable] : filling.blank_start[variable + 1]]):
            _redraw(
                net,
                variable,
                families[starts[variable] : starts[variable + 1]],
                rows,
                keys[variable],
                int(filling.first_row),
                codes,
            )
    return filling._replace(codes=codes)


@kernel
def _redraw(net: Net, variable: int, families: Ints, rows: Ints, key: int, first_row: int, codes: Ints) -> None:
    """Draw one variable in some rows, given all else in them. `families` are those that it belongs to."""
    states, block = net.arity[variable], max(4096 // net.arity[variable], 1)
    chances, places, totals = np.empty((states, block)), np.empty(block, np.int64), np.empty(block)
    for first in range(0, len(rows), block):
        own = rows[first : first + block]
        chances[:], totals[:] = 1.0, 1.0
        for child in families:
            places[:], stride, step = net.table_start[child], 1, 0
            for at in range(net.family_start[child + 1] - 1, net.family_start[child] - 1, -1):
                column = codes[net.family[at]]
                if net.family[at] == variable:
                    step = stride
                else:
                    for row in range(len(own)):
                        places[row] += column[own[row]] * stride
                stride *= net.arity[net.family[at]]
            for row in range(len(own)):
                scale, total = 1 / totals[row], 0.0  # which keeps a long product from underflowing
                for state in range(states):
                    chances[state, row] *= scale * net.tables[uint64(places[row] + state * step)]
                    total += chances[state, row]
                totals[row] = total
        for row in range(len(own)):
            left, drawn = uniform(key, first_row + own[row]) * totals[row], 0
            for state in range(states - 1):
                left -= chances[state, row]
                drawn += left >= 0
            codes[variable, own[row]] = drawn
