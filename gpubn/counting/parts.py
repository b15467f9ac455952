"""Rows in several parts. Each part is counted where it lies, and the counts add up before any term is taken."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpubn import backends
from gpubn.backends.base import Backend, Cell, Rows, Supports
from gpubn.backends.cpu.rows import CpuRows
from gpubn.backends.table import Table, sampling_step
from gpubn.core.arrays import Array, Floats, Ints, to_host
from gpubn.core.budget import Budget
from gpubn.core.schema import name_ranks
from gpubn.counting.plan import MOST_CELLS
from gpubn.data.dataset import Dataset
from gpubn.data.encoding import Part
from gpubn.data.parts import LocalParts, Parts

PART_BYTES = 1 << 27  # that counting one part may take


@dataclass(frozen=True, eq=False)
class Outline(Table):
    """What plans need of a table that is not at hand. `codes` is the sample that it would take of itself, so that the
    plans are the same, and `counts` holds only the largest."""

    size: tuple[int, int] = (0, 0)

    @property
    def n_rows(self) -> int:
        return self.size[0]

    @property
    def total(self) -> int:
        return self.size[1]

    @property
    def _sample(self) -> Ints:
        return self.codes


def table_of(data: Dataset, budget: Budget) -> Table:
    arity, ranks = data.schema.arity, name_ranks(data.schema.names)
    if isinstance(data.parts, LocalParts) and len(data.parts) == 1:
        codes, counts = data.parts[0].counted()
        return Table(codes, counts, arity, ranks)

    def measure(part: Part, _: int) -> tuple[Any, Any, Any]:
        rows, counts = part.codes.shape[1], part.counts
        return (rows, rows, 1) if counts is None else (np.count_nonzero(counts), counts.sum(), counts.max(initial=1))

    rows, totals, largest = np.array(data.parts.map(measure, budget)).T
    starts, step = np.cumsum(rows) - rows, sampling_step(int(rows.sum()))
    sample = data.parts.map(
        lambda part, at: np.array(to_host(part.counted()[0][:, int(-starts[at] % step) :: step])), budget
    )
    counts = largest.max(keepdims=True) if largest.max() > 1 else None
    return Outline(np.concatenate(sample, axis=1), counts, arity, ranks, size=(int(rows.sum()), int(totals.sum())))


def _count(name: str, outline: Table, columns: Ints | None, job: Callable[[Rows], Array], part: Part, _: int) -> Array:
    backend = backends.get(name)
    with backend.scope():
        if columns is not None or (rows := part.loaded.get(place := (name, backend.device))) is None:
            codes, counts = part.counted()
            if not codes.shape[1]:
                return None
            rows = backend.load(
                Table(codes if columns is None else codes[columns], counts, outline.arity, outline.name_rank, outline)
            )
            if columns is None:
                part.loaded[place] = rows
        return job(rows)


def _add(one: Array, other: Array) -> Array:
    return other if one is None else one if other is None else one + other


def _merged(codes: Ints, counts: Ints | None, arity: Ints) -> Table:
    table = Table(np.ascontiguousarray(codes), counts, arity, np.arange(len(arity)))
    merged = CpuRows(table).merged() or table
    return Table(merged.codes, merged.counts, arity, table.name_rank)


class PartRows(Rows):
    def __init__(self, outline: Table, parts: Parts[Part], backend: Backend) -> None:
        super().__init__(outline)
        self._parts, self._backend = parts, backend
        self._columns: Ints | None = None
        self._summer, self._host = backend.load(outline), CpuRows(outline)  # they are never asked to count

    def of_columns(self, outline: Table, columns: Ints) -> "PartRows":
        rows = PartRows(outline, self._parts, self._backend)
        rows._columns = columns if self._columns is None else self._columns[columns]
        return rows

    def _total(self, count: Callable[[Rows, Budget], Array], budget: Budget) -> Array:
        remote, name = self._parts.remote, self._backend.name
        own = Budget(1, budget.memory) if remote else budget
        job = (lambda rows: to_host(count(rows, own))) if remote else (lambda rows: count(rows, own))
        threads = replace(budget, threads=max(min(self._backend.workers(budget), budget.memory // PART_BYTES), 1))
        total = self._parts.fold(partial(_count, name, self.table, self._columns, job), _add, threads)
        return self._backend.upload(total) if remote else total

    def tables(self, sets: Ints, starts: Ints, budget: Budget) -> Array:
        return self._total(lambda rows, budget: rows.tables(sets, starts, budget), budget)

    def supports(self, size: int, first: int, stop: int, budget: Budget) -> Array:
        return self._total(lambda rows, budget: rows.supports(size, first, stop, budget), budget)

    def sum_supports(self, members: Array, priors: Array, supports: Supports, cell: Cell, budget: Budget) -> Array:
        return self._summer.sum_supports(members, priors, supports, cell, budget)

    def rebuild_tables(self, members: Ints, starts: Ints, supports: Supports) -> Array:
        return self._summer.rebuild_tables(members, starts, supports)

    def sum_rows(self, sets: Ints, priors: Floats, cell: Cell, budget: Budget, pooled: bool = False) -> Ints:
        """In as few passes as memory allows."""
        pools = self.table.pools(sets, pooled)
        cells = self.table.cells(sets)
        sums = np.empty_like(pools)
        room = min(budget.memory // (64 * budget.threads), 4 * MOST_CELLS)
        whole = cells <= min(room, MOST_CELLS)
        chosen, rest = np.flatnonzero(whole), np.flatnonzero(~whole)
        for part in (
            np.split(chosen, np.flatnonzero(np.diff(np.cumsum(cells[chosen]) // room)) + 1) if len(chosen) else ()
        ):
            starts = np.append(0, np.cumsum(cells[part].astype(np.int64)))
            flat = np.require(
                self._backend.download(self.tables(sets[part], starts, budget), starts[-1]), requirements="W"
            )
            sums[:, part] = [
                self._host.sum_tables(flat, starts, pool[part], priors[part], cell, budget) for pool in pools
            ]
        for rows, own, which in self.occurring(sets[rest], budget):
            sums[:, rest[which]] = rows.sum_rows(own, priors[rest[which]], cell, budget, pooled)
        return sums

    def occurring(self, sets: Ints, budget: Budget) -> Iterator[tuple[Rows, Ints, slice]]:
        """A pass for each set, in which only its occupied cells travel."""
        for at, row in enumerate(sets):
            own = row[row >= 0]
            columns = own if self._columns is None else self._columns[own]
            arity = self.table.arity[own]
            limit = Budget(1, budget.memory)

            def cells(part: Part, _: int, columns: Ints = columns, arity: Ints = arity) -> Table:
                codes, counts = part.counted()
                return _merged(to_host(codes[columns]), counts, arity)

            def join(one: Table, other: Table, limit: Budget = limit) -> Table:
                limit.require(100 * (one.n_rows + other.n_rows), "a table's occupied cells", "ask for fewer variables")
                return _merged(np.c_[one.codes, other.codes], np.r_[one.counts, other.counts], one.arity)

            local = np.where(row < 0, -1, np.cumsum(row >= 0) - 1).astype(np.int32)
            yield self._backend.load(self._parts.fold(cells, join, budget)), local[None], slice(at, at + 1)

    def cell_numbers(self, sets: Ints, budget: Budget) -> Array:
        raise TypeError("cells are numbered only within the rows that `occurring` gives")
