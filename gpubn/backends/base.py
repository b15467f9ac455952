"""The primitives that a backend supplies. Everything else is written once, above them.

An item is one state of one variable, and its support is the count of the rows that hold it. With one state of each
variable left out, any contingency table follows from the supports of sets of items by inclusion and exclusion.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpubn.backends.costs import Costs
from gpubn.backends.table import Table
from gpubn.core.arrays import Array, Flags, Floats, Ints, Namespace, to_host
from gpubn.core.budget import Budget

T = TypeVar("T")
R = TypeVar("R")


class Term(IntEnum):
    """What a cell of weight n adds to its table's sum. An empty cell adds nothing. common.cuh repeats the numbers."""

    ENTROPY = 0  # n ln n
    DIRICHLET = 1  # ln Gamma(n + a) - ln Gamma(a), where a is the table's prior per cell
    OCCUPIED = 2  # min(n, 1)


class Cell(NamedTuple):
    """A cell function. Terms are rounded to integers, so a sum is the same in any order of cells."""

    term: int
    unit: float  # the weight of a count of one
    scale: float  # integer steps per nat


class Supports(NamedTuple):
    """The supports that a slab of sets needs: of all smaller itemsets, and of a block of those of full size."""

    smaller: Array  # sizes 0, 1, ... in turn, each in colex order
    starts: Ints  # where each size starts in `smaller`
    block: Array
    first_rank: int  # of the block's first itemset


class Layouts(NamedTuple):
    """For each of some tests, where its table lies among those laid end to end, and the two axes that it compares.

    A stratum is one configuration of the other axes.
    """

    begin: Ints
    cells: Ints
    outer_stride: Ints
    outer_states: Ints
    inner_stride: Ints  # the smaller stride
    inner_states: Ints


class Rows(ABC):
    """A table's rows as one backend holds them. Counts are 64-bit integers."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def prepared(self, seconds: float, from_supports: bool, budget: Budget) -> "Rows":
        """The same counts and items, rearranged if about `seconds` of counting will repay that."""
        return self

    @abstractmethod
    def tables(self, sets: Ints, starts: Ints, budget: Budget) -> Array:
        """On the device, each set's table from its place in `starts`, which has one more entry for the end.

        A row of `sets` is columns, padded in front with -1. The last moves fastest.
        """

    def occurring(self, sets: Ints, budget: Budget) -> Iterator[tuple["Rows", Ints, slice]]:
        """Rows in one piece that hold the cells of some sets, those sets in its columns, and which they are."""
        yield self, sets, slice(len(sets))

    @abstractmethod
    def cell_numbers(self, sets: Ints, budget: Budget) -> Array:
        """As a ragged array [set, row], a number below the count of rows, shared by those that agree on the set."""

    @abstractmethod
    def supports(self, size: int, first: int, stop: int, budget: Budget) -> Array:
        """On the device, the supports of the itemsets of `size` whose largest item is in first..stop, in colex order.

        Itemsets with two items of one variable may hold anything. Padding may follow.
        """

    @abstractmethod
    def sum_supports(self, members: Array, priors: Array, supports: Supports, cell: Cell, budget: Budget) -> Array:
        """On the device, each set's sum of `cell`. A column of `members` is a set's ascending positions."""

    @abstractmethod
    def rebuild_tables(self, members: Ints, starts: Ints, supports: Supports) -> Array:
        """`tables` from supports, for `members` as in `sum_supports`.

        The first member moves fastest, and each variable's commonest state comes first.
        """

    @abstractmethod
    def sum_rows(self, sets: Ints, priors: Floats, cell: Cell, budget: Budget, pooled: bool = False) -> Ints:
        """A row with each set's sum of `cell`, from the cells that occur. `sets` are as for `tables`.

        If `pooled`, a second row has the same for each table summed over its last column.
        """

    def sum_toggles(
        self, families: Ints, starts: Ints, others: Ints, priors: Floats, cell: Cell, sums: Ints, budget: Budget
    ) -> Flags:
        """Fill in the pooled `sum_rows` of each family with each of its run of `others` added or dropped as a parent.

        The child among them stands for no change. Returns the families that it did, which are those for which there is
        a quicker way than set by set.
        """
        return np.zeros(len(families), bool)


NEVER = 2**61  # above any sum of costs. sweep.cu repeats it


class Choices(NamedTuple):
    """The families of a few variables, by child and then cheapest first. Each child's last has no parents."""

    start: Ints  # of each child
    parents: Ints  # as bits
    cost: Ints
    flip: int  # 0 if parents must come from the placed variables, and all ones if from the others


class Sweep(ABC):
    """For each set of placed variables, the least cost of placing the rest.

    Sets that differ only in their `low` lowest bits form a block. Block `high` is row slot[high] of `total`.
    """

    total: Array

    @abstractmethod
    def fill(self, highs: Ints, budget: Budget) -> None:
        """Solve some blocks, which have equally many bits. Those with one more are solved."""


class Backend(ABC):
    """An array namespace, and ways to hold rows and to sweep. The defaults suit arrays that act like NumPy's."""

    name: str
    xp: Namespace
    ragged: Namespace  # for work whose shapes follow the data: `xp`, unless that compiles for each shape
    costs: Costs
    slab_sets: int  # how many sets to handle at once, memory allowing
    slab_cells: int  # how many cells of whole tables
    block_supports: int  # and how many supports of the largest itemsets, for each worker
    launches = True  # whether it works apart from the host, and so gains by few large calls
    sweep_bits = 10  # `low` of a Sweep, which only the CPU may lower

    @property
    def device(self) -> int:
        """Which of the backend's devices is in use now."""
        return 0

    @abstractmethod
    def describe(self) -> str:
        """The hardware, in words."""

    @abstractmethod
    def load(self, table: Table) -> Rows: ...

    @abstractmethod
    def sweep(self, choices: Choices, low: int, slot: Ints, slots: int) -> Sweep: ...

    @abstractmethod
    def dependences(self, tables: Array, layouts: Layouts, pearson: bool) -> Floats:
        """Two rows, of sums over each test's strata.

        The first is of (O - E)^2 / E or else 2 O ln(O / E) in each cell, where O is its count and E the product of its
        margins over its stratum's total. The second is of (occupied rows - 1)(occupied columns - 1).
        """

    def memory(self, budget: Budget) -> int:
        """Bytes that work on the device may take."""
        return budget.memory

    def workers(self, budget: Budget) -> int:
        """How many slabs `map` handles at once."""
        return 1

    def map(self, job: Callable[[T], R], slabs: Sequence[T], budget: Budget, seconds: float) -> list[R]:
        results = []
        for slab in slabs:
            budget.check()
            results.append(job(slab))
        return results

    @contextmanager
    def scope(self, device: int | None = None) -> Iterator[None]:
        """The context that all work with this backend's arrays needs. Another thread can pass on its `device`."""
        yield

    def compiled(self, function: Callable[..., R], *static: str) -> Callable[..., R]:
        """`function` of an array namespace and arrays, with the namespace filled in. `static` names plain values."""
        return lambda *arrays, **options: function(self.xp, *arrays, **options)

    def upload(self, array: Any) -> Array:
        """A host or ragged array on the device. Copies of its last entry may follow on the last axis."""
        return self.xp.asarray(array)

    def trim(self, array: Array, length: int) -> Array:
        """A device array as a ragged one, without its padding."""
        return array[..., :length]

    def download(self, array: Array, length: int) -> Any:
        return to_host(self.trim(array, length))

    def join(self, arrays: Sequence[Array], lengths: Sequence[int]) -> Array:
        return self.upload(self.ragged.concatenate([self.trim(*pair) for pair in zip(arrays, lengths, strict=True)]))

    def locate(self, starts: Array, first: int, stop: int) -> tuple[Array, Array]:
        """The numbers first..stop, and for each the last place in ascending `starts` that it has reached."""
        numbers = self.xp.arange(first, stop)
        return numbers, self.xp.searchsorted(starts, numbers, side="right") - 1

    def select(self, keep: Array, values: Array, members: Array, length: int) -> tuple[Array, Array, Array]:
        """For each true keep[place, set], as ragged arrays: the place, its value and the members of the set."""
        place, chosen = divmod(keep.ravel().nonzero()[0], length)
        return place, values[place, chosen], self.ragged.take(members, chosen, axis=1)
