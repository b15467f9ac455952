"""Many small tables counted in the same launches, by standing them side by side as one wide table."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubn.backends.base import Backend, Cell
from gpubn.backends.cpu.cells import single_cells
from gpubn.backends.table import Table
from gpubn.core.arrays import Floats, Ints, power_of_two
from gpubn.core.budget import Budget
from gpubn.data.dataset import Dataset
from gpubn.data.parts import LocalParts

MOST_CELLS = 1 << 21  # of a table's rows, past which it fills launches by itself
MOST_COPIES = 4  # of its rows on average, that whole weights may come to


class Request(NamedTuple):
    """As for `Counter.sums`."""

    data: Dataset
    sets: Ints
    priors: Floats
    cell: Cell


def stackable(data: Dataset) -> bool:
    """Whether it is small, whole, on the host, and can be written out with rows that count once."""
    rows = data.weights.total / data.weights.unit
    if not isinstance(data.parts, LocalParts) or len(data.parts) > 1 or rows > MOST_COPIES * data.n_rows:
        return False
    plain = (
        isinstance(data.parts[0].codes, np.ndarray) and data.schema.arity.max() < 255 and not data.blank_shares.any()
    )
    return bool(plain) and rows * len(data.schema.names) <= MOST_CELLS


def stacked_sums(requests: Sequence[Request], backend: Backend, budget: Budget) -> list[Ints]:
    """On a device, shorter tables are padded with rows of one more state, whose single cell is then taken away."""
    codes, groups = [], defaultdict(list)
    for at, request in enumerate(requests):
        part = request.data.parts[0]  # type: ignore[index]
        codes.append(part.codes if part.counts is None else np.repeat(part.codes, part.counts, axis=1))
        groups[request.cell, power_of_two(codes[-1].shape[1]) if backend.launches else codes[-1].shape[1]].append(at)
    found: dict[int, Ints] = {}
    for (cell, _), group in groups.items():
        rows, width = max(codes[at].shape[1] for at in group), max(requests[at].sets.shape[1] for at in group)
        spare = np.array([rows - codes[at].shape[1] for at in group])
        arities = [requests[at].data.schema.arity + (extra > 0) for at, extra in zip(group, spare, strict=True)]
        columns, lengths = np.cumsum([0, *map(len, arities)]), [len(requests[at].sets) for at in group]
        arity, ends = np.concatenate(arities), np.cumsum(lengths)
        wide, sets = np.empty((len(arity), rows), np.uint8), np.full((ends[-1], width), -1, np.int32)
        for at, first, stop, end in zip(group, columns, columns[1:], ends, strict=False):
            own, length = requests[at].sets, codes[at].shape[1]
            wide[first:stop, :length], wide[first:stop, length:] = codes[at], arity[first:stop, None] - 1
            sets[end - len(own) : end, width - own.shape[1] :] = np.where(own < 0, -1, own + first)
        priors, filled = np.concatenate([requests[at].priors for at in group]), sets[:, -1] >= 0
        sums = np.empty(len(sets), np.int64)
        sums[filled] = backend.load(Table(wide, None, arity, np.arange(len(arity)))).sum_rows(
            sets[filled], priors[filled], cell, budget
        )[0]
        padding = np.repeat(spare, lengths)
        sums[~filled] = single_cells(rows - padding[~filled], priors[~filled], cell)
        sums[filled] -= single_cells(padding[filled], priors[filled], cell)
        found |= zip(group, np.split(sums, ends[:-1]), strict=True)
    return [found[at] for at in range(len(requests))]
