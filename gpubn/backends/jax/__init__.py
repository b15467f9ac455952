"""The JAX backend, on whatever device JAX has. Padding every array to a standard length keeps compiling rare."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from math import comb
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from gpubn.backends.base import Backend, Cell, Choices, Layouts, Rows, Supports, Sweep
from gpubn.backends.costs import Costs
from gpubn.backends.jax import kernels
from gpubn.backends.jax.sweep import JaxSweep
from gpubn.backends.staircase import Staircase, staircase
from gpubn.backends.table import Table
from gpubn.core.arrays import Array, Floats, Ints, device_namespace, power_of_two, spans, to_host
from gpubn.core.budget import Budget
from gpubn.core.errors import DeviceFull
from gpubn.core.subsets import binomials

R = TypeVar("R")

SHORTEST = 1024
CALL_SECONDS = 0.3  # the host sees Ctrl-C and the clock only between calls
ON_CPU = Costs(
    itemset_row=6e-12,
    itemset=1e-8,
    cell=3e-8,
    set_row=3e-9,
    family=2e-8,
    subset=3e-7,
    largest_itemset=12,
    sparse_factor=20,
    setup=5,
)
ON_ACCELERATOR = Costs(
    itemset_row=8e-15,
    itemset=1e-10,
    cell=3e-10,
    set_row=5e-11,
    family=2e-10,
    subset=2e-9,
    largest_itemset=12,
    sparse_factor=20,
    setup=5,
)


def _standard(length: int) -> int:
    return max(power_of_two(length), SHORTEST)


def _coarse(length: int) -> int:
    """One of fewer standard lengths, for kernels whose shapes have several."""
    size = _standard(length)
    return size << (size.bit_length() - 1) % 2 if size < 1 << 24 else size


def _padded(array: Any, length: int, fill: float | None = None) -> Any:
    """A host array lengthened on its last axis, with `fill` or else with copies of its last entry."""
    widths = [(0, 0)] * (array.ndim - 1) + [(0, length - array.shape[-1])]
    if fill is None and array.size:
        return np.pad(array, widths, mode="edge")
    return np.pad(array, widths, constant_values=fill or 0)


@cache
def _jitted(function: Callable[..., R], static: tuple[str, ...]) -> Callable[..., R]:
    return jax.jit(partial(function, jnp), static_argnames=static)


class JaxBackend(Backend):
    name = "jax"
    xp = jnp
    ragged = np

    def __init__(self) -> None:
        self.accelerated = jax.default_backend() != "cpu"
        self.matrix_units = self.accelerated  # there an int8 product beats popcounts, and arrays live off the host
        self.costs = ON_ACCELERATOR if self.accelerated else ON_CPU
        self.slab_sets = 1 << (22 if self.accelerated else 13)
        self.slab_cells = 1 << (22 if self.accelerated else 18)
        self.block_supports = 1 << (26 if self.accelerated else 20)

    def describe(self) -> str:
        return f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"

    def load(self, table: Table) -> Rows:
        return JaxRows(table, self)

    def sweep(self, choices: Choices, low: int, slot: Ints, slots: int) -> Sweep:
        return JaxSweep(choices, low, slot, slots)

    def dependences(self, tables: Array, layouts: Layouts, pearson: bool) -> Floats:
        n_tests = len(layouts.cells)
        padded = Layouts(*_padded(np.stack(layouts), _coarse(n_tests)))
        padded.cells[n_tests:] = 0
        sums = kernels.dependences(tables, padded, length=_coarse(layouts.cells.sum()), pearson=pearson)
        return self.download(sums, n_tests)

    def memory(self, budget: Budget) -> int:
        stats = jax.devices()[0].memory_stats() or {}
        free = stats.get("bytes_limit", 2**62) - stats.get("bytes_in_use", 0)
        return min(budget.memory, int(free) // 2)  # padding may double an array

    @contextmanager
    def scope(self, device: int | None = None) -> Iterator[None]:
        try:
            with jax.enable_x64(True):
                yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise DeviceFull("the device's memory ran out; lower memory_limit or use backend='cpu'") from None

    def compiled(self, function: Callable[..., R], *static: str) -> Callable[..., R]:
        return _jitted(function, static)

    def upload(self, array: Any) -> Array:
        return jax.device_put(_padded(array, _standard(array.shape[-1])))

    def trim(self, array: Array, length: int) -> Array:
        return np.asarray(array)[..., :length]

    def locate(self, starts: Array, first: int, stop: int) -> tuple[Array, Array]:
        return kernels.locate(starts, first, stop, length=_standard(stop - first))

    def select(self, keep: Array, values: Array, members: Array, length: int) -> tuple[Ints, Floats, Ints]:
        if not self.matrix_units:  # the arrays are the host's already
            return super().select(self.download(keep, length), np.asarray(values), np.asarray(members), length)
        keep, count = kernels.count_kept(keep, length)
        most = SHORTEST
        while most < count:
            most *= 16
        place, chosen, sets = (self.download(a, int(count)) for a in kernels.select(keep, values, members, most=most))
        return place, chosen, sets


class JaxRows(Rows):
    def __init__(self, table: Table, backend: JaxBackend) -> None:
        super().__init__(table)
        self._backend = backend
        n_columns, n_rows = table.codes.shape
        step = max(power_of_two(n_rows) // 8, SHORTEST)
        self._length = -(-n_rows // step) * step  # the rows added have count 0
        widths = (0, -n_columns % 16), (0, self._length - n_rows)
        xp = device_namespace(table.codes)
        readable = xp is jnp or (xp and jax.default_backend() == "gpu")
        codes = jnp.pad(jnp.asarray(table.codes), widths) if readable else np.pad(to_host(table.codes), widths)
        counts = np.ones(n_rows, np.int64) if table.counts is None else table.counts
        arity = _padded(table.arity.astype(np.int32), len(codes) + 1, 1)
        self._rows = jax.device_put((codes, _padded(counts, self._length, 0), arity))

    def _elements(self, budget: Budget) -> int:
        """How many cells or keys one call may work on."""
        return min(1 << (25 if self._backend.accelerated else 17), power_of_two(self._backend.memory(budget) // 512))

    @cached_property
    def _planes(self) -> Array:
        items, bits = self.table.items, self.table.count_bits
        length = -(-(items.count + bits) // 32) * 32
        column, state = _padded(items.column, length, -1), _padded(np.append(items.state, np.arange(bits)), length)
        words = min(self._length & -self._length, 1 << 15) // 32
        return kernels.pack(*self._rows[:2], column, state, words=words)

    def _batch(self, sets: Ints, length: int) -> tuple[Any, ...]:
        columns = np.full((max(power_of_two(sets.shape[1]), 16), length), -1, np.int32)
        columns[: sets.shape[1], : len(sets)] = sets.T
        return *self._rows, columns, sets.shape[1]

    def _per_call(self, budget: Budget) -> int:
        return max(self._elements(budget) // self._length, 1)

    def _histograms(self, sets: Ints, begins: Ints, length: int, budget: Budget) -> Array:
        out, per_call = jnp.zeros(length, jnp.int64), self._per_call(budget)
        for begin, end in spans(0, len(sets), per_call):
            budget.check()
            places = _padded(begins[begin:end], per_call, length)
            out = kernels.histogram(out, *self._batch(sets[begin:end], per_call), places).block_until_ready()
        return out

    def tables(self, sets: Ints, starts: Ints, budget: Budget) -> Array:
        return self._histograms(sets, starts[:-1], _coarse(starts[-1]), budget)

    def cell_numbers(self, sets: Ints, budget: Budget) -> Ints:
        per_call, numbers = self._per_call(budget), np.empty((len(sets), self.table.n_rows), np.int64)
        for begin, end in spans(0, len(sets), per_call):
            found = kernels.cell_numbers(*self._batch(sets[begin:end], per_call))
            numbers[begin:end] = np.asarray(found)[: end - begin, : self.table.n_rows]
        return numbers

    def supports(self, size: int, first: int, stop: int, budget: Budget) -> Array:
        backend, table, count = self._backend, self.table, comb(stop, size) - comb(first, size)
        if not count:
            return backend.upload(np.zeros(1, np.int64))
        tile = 128, 32
        if backend.matrix_units:  # large enough to fill the matrix units, and no larger than the staircase needs
            room = power_of_two(self._elements(budget) // (4 * self._planes.shape[2]))
            height, width = (power_of_two(comb(stop, part) // 4) for part in ((size + 1) // 2, size // 2))
            tile = max(min(height, room), 32), max(min(width, room // 8), 32)
        stairs = staircase(size, first, stop, *tile)
        on_device = Staircase(*(backend.upload(array.T) for array in stairs))
        seconds = tile[0] * tile[1] * self._length * table.count_bits * backend.costs.itemset_row
        out = jnp.zeros(_standard(count), jnp.int64)
        for span in spans(0, len(stairs.tiles), max(int(CALL_SECONDS / seconds), 1)):
            budget.check()
            sizes = len(stairs.high), table.items.count, table.count_bits
            out = kernels.add_supports(
                out, self._planes, on_device, span, sizes, tile=tile, matrix_units=backend.matrix_units
            )
            out.block_until_ready()
        return out

    def sum_supports(self, members: Array, priors: Array, supports: Supports, cell: Cell, budget: Budget) -> Array:
        most_cells = self.table.most_cells(len(members))
        window = power_of_two(max(min(self._elements(budget), most_cells * members.shape[1]), most_cells))
        known = self._rebuilding(len(members), supports)
        return kernels.sum_supports(members, priors, *known, *cell[1:], window=window, term=cell.term)

    def rebuild_tables(self, members: Ints, starts: Ints, supports: Supports) -> Array:
        padded = _padded(members, _coarse(len(starts))), _padded(starts, _coarse(len(starts)))
        return kernels.rebuild_tables(*padded, *self._rebuilding(len(members), supports), length=_coarse(starts[-1]))

    def _rebuilding(self, size: int, supports: Supports) -> tuple[Array, Array, Supports]:
        items, upload = self.table.items, self._backend.upload
        known = supports._replace(starts=upload(supports.starts))
        return upload(items.first.astype(np.int32)), upload(binomials(items.count, size)), known

    def sum_rows(self, sets: Ints, priors: Floats, cell: Cell, budget: Budget, pooled: bool = False) -> Ints:
        """Batches have standard shapes, however many sets are asked for."""
        pools = self.table.pools(sets, pooled)
        per_call = self._per_call(budget)
        cells, sums, waiting = self.table.cells(sets), np.empty_like(pools), np.ones(len(sets), bool)
        for most_cells in (max(self._length // 64, 256), self._length, np.inf):
            chosen = np.flatnonzero(waiting & (cells <= most_cells))
            waiting[chosen] = False
            for begin, end in spans(0, len(chosen), per_call):
                budget.check()
                part = chosen[begin:end]
                batch, prior = self._batch(sets[part], per_call), _padded(priors[part], per_call)
                if most_cells < np.inf:
                    starts = np.append(0, np.cumsum(cells[part])).astype(np.int64)
                    tables = self._histograms(sets[part], starts[:-1], per_call * int(most_cells), budget)
                    ends = _padded(starts[1:], per_call)
                for row, last in enumerate(_padded(pools[:, part], per_call)):
                    if most_cells < np.inf:
                        found = kernels.sum_dense(tables, ends, last, prior, *cell[1:], term=cell.term)
                    else:  # pooling is leaving out the last column
                        found = kernels.sum_sparse(
                            *batch[:-1], batch[-1] - row, prior * last, *cell[1:], term=cell.term
                        )
                    sums[row, part] = np.asarray(found)[: len(part)]
        return sums
