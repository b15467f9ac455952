"""Encoded rows as a backend receives them, and the numbering of their items."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from gpubn.core.arrays import Array, Floats, Ints, to_host

SAMPLED_ROWS = 1024


def sampling_step(n_rows: int) -> int:
    return n_rows // SAMPLED_ROWS | 1


@dataclass(frozen=True)
class Items:
    """Every state but each variable's commonest. Items are numbered variable by variable.

    Variables take positions by how common their items are, rarest last, because the CPU counts an itemset on the rows
    that hold its last items. Constant variables, which have no items, come at the very end.
    """

    columns: Ints  # by position
    first: Ints  # by position, and one more: the variable's first item
    column: Ints  # by item
    state: Ints  # by item
    share: Floats  # by item: about how many of the rows hold it
    commonest: Ints  # by column: the state left out

    @cached_property
    def count(self) -> int:
        return len(self.state)

    @cached_property
    def positions(self) -> Ints:
        """By column."""
        return self.columns.argsort().astype(np.int32)

    @cached_property
    def first_by_column(self) -> Ints:
        return self.first[self.positions]


@dataclass(frozen=True, eq=False)
class Table:
    codes: Array  # [column, row], unsigned, on the host or a device
    counts: Ints | None  # each row's positive count, or None if all are 1
    arity: Ints
    name_rank: Ints
    original: "Table | None" = None  # the table that this one rearranges, whose items it keeps

    @cached_property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])

    @cached_property
    def total(self) -> int:
        return self.n_rows if self.counts is None else int(self.counts.sum())

    @cached_property
    def count_bits(self) -> int:
        """Binary digits of the largest count. Bit planes need a pass for each."""
        return 1 if self.counts is None else int(self.counts.max()).bit_length()

    @cached_property
    def _sample(self) -> Ints:
        return to_host(self.codes[:, :: sampling_step(self.n_rows)])

    @cached_property
    def unseen_share(self) -> float:
        """The share of sampled rows that occur once, which estimates that of all rows unlike any sampled."""
        hashes = np.random.default_rng(0).integers(2**40, size=len(self.arity)) @ self._sample
        return float(np.count_nonzero(np.unique(hashes, return_counts=True)[1] == 1) / len(hashes))

    @cached_property
    def items_per_row(self) -> Floats:
        """About what share of the rows hold 0, 1, 2, ... items."""
        return np.bincount((self._sample != self.items.commonest[:, None]).sum(axis=0)) / self._sample.shape[1]

    @cached_property
    def items(self) -> Items:
        """Only speed depends on the choice of items, so a sample of the rows decides it."""
        if self.original:
            return self.original.items
        start = np.cumsum(self.arity) - self.arity
        column = np.repeat(np.arange(len(start)), self.arity)
        tally = np.bincount((self._sample + start[:, None]).ravel(), minlength=len(column))
        commonest = np.lexsort((-tally, column))[start] - start
        share = (self._sample.shape[1] - tally[start + commonest]) / np.maximum(self.arity - 1, 1)
        columns = np.lexsort((self.name_rank, -share, self.arity == 1))
        first = np.append(0, np.cumsum(self.arity[columns] - 1))
        position = np.repeat(np.arange(len(columns)), np.diff(first))
        state = np.arange(first[-1]) - first[position]
        state += state >= commonest[columns[position]]
        share = tally[start[columns[position]] + state] / self._sample.shape[1]
        return Items(columns, first, columns[position], state, share, commonest)

    @cached_property
    def _padded_arity(self) -> Floats:
        return np.append(self.arity, 1.0)

    @cached_property
    def _descending_arity(self) -> list[int]:
        return sorted(self.arity.tolist(), reverse=True)

    def of_columns(self, columns: Ints) -> "Table":
        return replace(self, codes=self.codes[columns], arity=self.arity[columns], name_rank=self.name_rank[columns])

    def most_cells(self, size: int) -> int:
        """In the largest table of `size` variables."""
        return prod(self._descending_arity[:size])

    def pooled(self, sets: Ints, priors: Floats) -> tuple[Ints, Floats]:
        """The same tables summed over their last column: the sets without it, and the priors of their cells."""
        return np.pad(sets[:, :-1], ((0, 0), (1, 0)), constant_values=-1), priors * self.arity[sets[:, -1]]

    def pools(self, sets: Ints, pooled: bool) -> Ints:
        """For each row of sums that `Rows.sum_rows` gives, how many cells of each table are added up first."""
        return np.stack([np.ones(len(sets), np.int64), self.arity[sets[:, -1]]][: 1 + pooled])

    def cells(self, sets: Ints) -> Floats:
        """The size of each set's table, as a float since it may be vast. Sets are rows, padded with -1."""
        with np.errstate(over="ignore"):
            return self._padded_arity.take(sets.T).prod(axis=0)
