"""The CuPy backend: it launches the kernels in `kernels/`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from math import comb
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

from gpubn.backends.base import Backend, Cell, Choices, Layouts, Rows, Supports, Sweep
from gpubn.backends.costs import Costs
from gpubn.backends.staircase import Staircase, staircase
from gpubn.backends.table import Table
from gpubn.core.arrays import Array, Floats, Ints, power_of_two, spans
from gpubn.core.budget import Budget
from gpubn.core.errors import DeviceFull
from gpubn.core.subsets import binomials

SHARED_BYTES = 48 << 10  # what a block may have on any GPU without asking
FULL_GRID = 4096  # blocks that keep the largest GPU busy
LAUNCH_SECONDS = 0.2  # the host sees Ctrl-C and the clock only between launches
NULL = np.uint64(0)
i32, i64, f64 = np.int32, np.int64, np.float64


def source(name: str) -> str:
    package = Path(__file__).parents[1]
    folder = package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"  # in a checkout
    return "".join(folder.joinpath(file).read_text("utf-8") for file in ("common.cuh", f"{name}.cu"))


@cache
def _module(file: str, name: str) -> Any:
    return cp.RawModule(code=source(file), options=("-std=c++17",), name_expressions=[name])


def _launch(file: str, name: str, grid: tuple[int, ...], threads: int, *arguments: Any, shared: int = 0) -> None:
    _module(file, f"gpubn_{name}").get_function(f"gpubn_{name}")(grid, (threads,), arguments, shared_mem=shared)


def _cell_arguments(cell: Cell) -> tuple[Any, ...]:
    return i32(cell.term), f64(cell.unit), f64(cell.scale)


def _lanes(most_cells: int) -> int:
    """For rebuilding one table."""
    return 4 if most_cells <= 32 else 8 if most_cells <= 128 else 32


@lru_cache(maxsize=16)
def _staircase(device: int, size: int, first: int, stop: int, width: int) -> Staircase:
    return Staircase(*map(cp.asarray, staircase(size, first, stop, 64, width)))


class CupyBackend(Backend):
    name = "cupy"
    xp = ragged = cp
    slab_sets = 1 << 23
    slab_cells = 1 << 26
    block_supports = 1 << 27

    def __init__(self) -> None:
        # One-bit tensor cores are absent before sm_80, and emulated from sm_100 on.
        self.tensor_cores = 80 <= int(cp.cuda.Device().compute_capability) < 100
        per_row = 1e-15 if self.tensor_cores else 1e-14
        self.costs = Costs(
            per_row,
            itemset=2e-11,
            cell=3e-11,
            set_row=2e-12,
            family=2e-10,
            subset=2e-10,
            largest_itemset=12,
            dense_cells=SHARED_BYTES // 8,
            sparse_factor=50,
        )

    @property
    def device(self) -> int:
        return int(cp.cuda.Device().id)

    def describe(self) -> str:
        name = cp.cuda.runtime.getDeviceProperties(self.device)["name"].decode()
        return f"{name}, {'tensor-core' if self.tensor_cores else 'popcount'} kernel"

    def load(self, table: Table) -> Rows:
        return CupyRows(table, self)

    def sweep(self, choices: Choices, low: int, slot: Ints, slots: int) -> Sweep:
        return CupySweep(choices, slot, slots, self)

    def dependences(self, tables: Array, layouts: Layouts, pearson: bool) -> Floats:
        n_tests, room = len(layouts.cells), int((layouts.cells // layouts.outer_states).max())
        blocks = max(min(-(-n_tests // 4), FULL_GRID, int(layouts.cells.sum()) // (4 * room)), 1)
        margins, sums = cp.empty(4 * blocks * room, i64), cp.empty((2, n_tests), f64)
        arguments = tables, cp.asarray(np.stack(layouts)), i64(n_tests), i32(pearson), i64(room), margins, sums
        _launch("dependences", "dependences", (blocks,), 128, *arguments)
        return sums.get()

    def memory(self, budget: Budget) -> int:
        free = cp.cuda.runtime.memGetInfo()[0] + cp.get_default_memory_pool().free_bytes()
        return min(budget.memory, int(free) * 3 // 4)

    @contextmanager
    def scope(self, device: int | None = None) -> Iterator[None]:
        if device is not None:
            cp.cuda.Device(device).use()
        try:
            yield
        except cp.cuda.memory.OutOfMemoryError as error:
            raise DeviceFull(f"the GPU's memory ran out ({error}); lower memory_limit or use backend='cpu'") from None


class CupySweep(Sweep):
    def __init__(self, choices: Choices, slot: Ints, slots: int, backend: CupyBackend) -> None:
        low = backend.sweep_bits
        self.total = cp.empty((slots, 1 << low), i64)
        block_seconds = backend.costs.subset * (len(choices.cost) / 30 + 2**low)
        self._step = max(int(LAUNCH_SECONDS / block_seconds), 256)
        halves = np.stack([choices.parents & (1 << low) - 1, choices.parents >> low], axis=1)
        arrays = slot.astype(i32), choices.start.astype(i32), halves.astype(i32), choices.cost
        self._arguments = *map(cp.asarray, arrays), i32(len(choices.start) - 1), i32(choices.flip), self.total

    def fill(self, highs: Ints, budget: Budget) -> None:
        for begin, end in spans(0, len(highs), self._step):
            budget.check()
            part = cp.asarray(highs[begin:end].astype(i32))
            _launch("sweep", "sweep", (len(part),), self.total.shape[1], part, *self._arguments)
            cp.cuda.get_current_stream().synchronize()


class CupyRows(Rows):
    def __init__(self, table: Table, backend: CupyBackend) -> None:
        super().__init__(table)
        self._backend = backend
        counts = NULL if table.counts is None else cp.asarray(table.counts)
        self._rows = cp.ascontiguousarray(cp.asarray(table.codes)), counts, i64(table.n_rows)
        self._arity = cp.asarray(table.arity.astype(i32))
        self._code = "unsigned char" if table.codes.dtype == np.uint8 else "unsigned short"
        self._count, self._count_bytes = ("unsigned", 4) if table.total < 2**32 else ("unsigned long long", 8)

    @cached_property
    def _planes(self) -> Array:
        items = self.table.items
        planes = cp.empty((-(-self.table.n_rows // 512), items.count + self.table.count_bits, 16), np.uint32)
        chunks, n_planes, _ = planes.shape
        which = cp.asarray(items.column.astype(i32)), cp.asarray(items.state.astype(i32))
        grid = chunks, min(n_planes, -(-FULL_GRID // chunks))
        _launch(
            "supports", f"pack<{self._code}>", grid, 512, *self._rows, *which, i32(items.count), i32(n_planes), planes
        )
        return planes

    def _grid(self, n_sets: int) -> tuple[int, int]:
        """Few sets have their rows shared among blocks."""
        return n_sets, max(min(FULL_GRID // n_sets, self.table.n_rows // (16 * self._threads)), 1)

    def tables(self, sets: Ints, starts: Ints, budget: Budget) -> Array:
        out, cells = cp.zeros(int(starts[-1]), i64), np.diff(starts)
        room = int(cells.max(initial=0, where=cells * self._count_bytes <= SHARED_BYTES))
        step = max(int(LAUNCH_SECONDS / self._backend.costs.histograms(self.table, cells).mean()), 16)
        for begin, end in spans(0, len(sets), step):
            budget.check()
            batch = cp.asarray(sets[begin:end]), i32(sets.shape[1]), cp.asarray(starts[begin : end + 1])
            arguments, name = (*self._rows, self._arity, *batch, i32(room), out), f"tables<{self._code},{self._count}>"
            _launch(
                "histograms", name, self._grid(end - begin), self._threads, *arguments, shared=self._count_bytes * room
            )
            if end < len(sets):
                cp.cuda.get_current_stream().synchronize()
        return out

    def cell_numbers(self, sets: Ints, budget: Budget) -> Array:
        slots, out = power_of_two(self.table.n_rows * 3 // 2 + 1), cp.empty((len(sets), self.table.n_rows), np.uint32)
        hashed, (codes, _, rows) = (i64(slots), cp.zeros(len(sets) * slots, np.uint32)), self._rows
        arguments = codes, rows, cp.asarray(sets), i32(sets.shape[1]), *hashed, out
        _launch("histograms", f"cell_numbers<{self._code}>", self._grid(len(sets)), self._threads, *arguments)
        return out

    def supports(self, size: int, first: int, stop: int, budget: Budget) -> Array:
        out = cp.zeros(comb(stop, size) - comb(first, size), i64)
        if not len(out):
            return out
        table, backend = self.table, self._backend
        kernel, width, tiles_per_block, threads = ("mma", 32, 4, 128) if backend.tensor_cores else ("popc", 64, 1, 256)
        low, high, limit, offset, tiles = _staircase(backend.device, size, first, stop, width)
        chunks, n_planes, _ = self._planes.shape
        step = max(int(LAUNCH_SECONDS / (64 * width * table.n_rows * backend.costs.itemset_row)), 1)
        for bit in range(table.count_bits):
            masked = high
            if table.counts is not None or size == 1:  # only the rows whose count has this binary digit
                masked = cp.concatenate([high, cp.full((len(high), 1), table.items.count + bit, i32)], axis=1)
            name = f"supports_{kernel}<{low.shape[1]},{masked.shape[1]}>"
            parts = self._planes, i32(n_planes), i32(chunks), low, i32(len(low)), masked, i32(len(high)), limit, offset
            for begin, end in spans(0, len(tiles), step):
                blocks = -(-(end - begin) // tiles_per_block)
                grid = blocks, max(min(chunks // 32, FULL_GRID // blocks), 1)
                _launch("supports", name, grid, threads, *parts, tiles[begin:end], i32(end - begin), i32(bit), out)
                if len(tiles) * table.count_bits > step:
                    cp.cuda.get_current_stream().synchronize()
                    budget.check()
        return out

    def sum_supports(self, members: Array, priors: Array, supports: Supports, cell: Cell, budget: Budget) -> Array:
        size, n_sets = members.shape
        lanes = _lanes(most_cells := self.table.most_cells(size))
        groups = min(128 // lanes, SHARED_BYTES // (8 * most_cells))
        spilled = groups < 2  # one warp for each block would leave the GPU idle
        groups = 4 if spilled else groups
        blocks = min(-(-n_sets // groups), 16 * FULL_GRID)
        if spilled:
            blocks = max(min(blocks, FULL_GRID, self._backend.memory(budget) // (64 * groups * most_cells)), 1)
        sums = cp.empty(n_sets, i64)
        _launch(
            "tables",
            f"sum_supports<{size},{lanes}>",
            (blocks,),
            groups * lanes,
            *self._rebuilding(members, supports),
            *(i32(most_cells), cp.empty(blocks * groups * most_cells, i64) if spilled else NULL),
            *(priors, *_cell_arguments(cell), sums),
            shared=0 if spilled else 8 * groups * most_cells,
        )
        return sums

    def rebuild_tables(self, members: Ints, starts: Ints, supports: Supports) -> Array:
        size, n_sets = members.shape
        out, lanes = cp.empty(int(starts[-1]), i64), _lanes(self.table.most_cells(size))
        arguments = *self._rebuilding(cp.asarray(members), supports), cp.asarray(starts), out
        _launch("tables", f"rebuild_tables<{size},{lanes}>", (-(-n_sets * lanes // 128),), 128, *arguments)
        return out

    def _rebuilding(self, members: Array, supports: Supports) -> tuple[Any, ...]:
        """The arguments that both kernels over supports start with."""
        items = self.table.items
        choose = binomials(items.count, len(members))
        return (
            *(cp.ascontiguousarray(members), i32(members.shape[1]), cp.asarray(items.first.astype(i32))),
            *(cp.asarray(choose), i32(choose.shape[1])),
            *(supports.smaller, cp.asarray(supports.starts), supports.block, i64(supports.first_rank)),
        )

    def sum_rows(self, sets: Ints, priors: Floats, cell: Cell, budget: Budget, pooled: bool = False) -> Ints:
        batches = [(sets, priors), self.table.pooled(sets, priors)] if pooled else [(sets, priors)]
        return np.stack([self._sum(*batch, cell, budget) for batch in batches])

    def _sum(self, sets: Ints, priors: Floats, cell: Cell, budget: Budget) -> Ints:
        table, cells = self.table, self.table.cells(sets)
        dense, sums = cells * self._count_bytes <= SHARED_BYTES, np.empty(len(sets), i64)
        seconds = self._backend.costs.histograms(table, cells)
        for chosen in (np.flatnonzero(dense), np.flatnonzero(~dense)):
            step = max(int(LAUNCH_SECONDS / seconds[chosen].max(initial=1e-9)), 256)
            for begin, end in spans(0, len(chosen), step):
                budget.check()
                part = chosen[begin:end]
                batch, out = (cp.asarray(sets[part]), cp.asarray(priors[part])), cp.zeros(len(part), i64)
                if dense[part[0]]:
                    self._sum_dense(*batch, cell, int(cells[part].max()), out)
                else:
                    self._sum_sparse(*batch, cell, budget, int(min(cells[part].max(), table.n_rows)), out)
                sums[part] = out.get()
        return sums

    @property
    def _threads(self) -> int:
        return min(max(power_of_two(self.table.n_rows // 8), 32), 512)

    def _sum_dense(self, sets: Array, priors: Array, cell: Cell, cells: int, out: Array) -> None:
        name = f"sum_dense<{self._code},{self._count}>"
        arguments = *self._rows, self._arity, sets, i32(sets.shape[1]), priors, *_cell_arguments(cell), out
        _launch("histograms", name, (len(sets),), self._threads, *arguments, shared=self._count_bytes * cells)

    def _sum_sparse(self, sets: Array, priors: Array, cell: Cell, budget: Budget, occupied: int, out: Array) -> None:
        slots = power_of_two(occupied * 3 // 2 + 1)
        budget.require(12 * slots, f"counting {self.table.n_rows:,} rows", "raise memory_limit")
        blocks = max(min(len(sets), FULL_GRID // 4, self._backend.memory(budget) // (48 * slots)), 1)
        hashed = i64(slots), cp.zeros(blocks * slots, np.uint32), cp.zeros(blocks * slots, np.uint64)
        arguments = *self._rows, sets, i32(len(sets)), i32(sets.shape[1]), priors, *hashed, *_cell_arguments(cell), out
        _launch("histograms", f"sum_sparse<{self._code}>", (blocks,), self._threads, *arguments)
