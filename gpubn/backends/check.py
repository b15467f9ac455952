"""Does a backend give the right answers? Each primitive runs on a small table, beside plain NumPy on the CPU."""

from math import comb

import numpy as np

from gpubn.backends.base import Backend, Cell, Layouts, Supports, Term
from gpubn.backends.table import Table
from gpubn.core.budget import Budget
from gpubn.core.subsets import subsets


def check(backend: Backend) -> None:
    """Raise if the backend fails or is wrong."""
    arity = np.array([2, 3, 4, 2, 3])
    codes = np.random.default_rng(0).integers(arity[:, None], size=(5, 700), dtype=np.uint8)
    table = Table(codes, None, arity, np.arange(5))
    budget = Budget(1, 1 << 28)
    cell = Cell(int(Term.ENTROPY), 1.0, 2.0**40)
    members = subsets(2, 0, 5)
    sets, priors, items = table.items.columns[members].astype(np.int32), np.ones(len(members)), table.items.count
    tables = [np.bincount(codes[x] * arity[y] + codes[y]) for x, y in sets]
    starts = np.cumsum([0, *map(len, tables)])
    expected = [(counts * np.log(counts)).sum() for counts in tables]

    with backend.scope():
        rows = backend.load(table)
        smaller = backend.join([backend.upload(np.array([700])), rows.supports(1, 0, items, budget)], [1, items])
        supports = Supports(smaller, np.array([0, 1]), rows.supports(2, 0, items, budget), 0)
        sums = rows.sum_supports(backend.upload(members.T.copy()), backend.upload(priors), supports, cell, budget)
        found = [backend.download(sums, comb(5, 2)), rows.sum_rows(sets, priors, cell, budget)[0]]
        flat, ends = rows.tables(sets, starts, budget), arity[sets].T
        same_counts = np.array_equal(backend.download(flat, starts[-1]), np.concatenate(tables))
        layouts = Layouts(starts[:-1], np.diff(starts), ends[1], ends[0], np.ones_like(ends[1]), ends[1])
        g = backend.dependences(flat, layouts, pearson=False)[0]
    singles = np.array([(counts * np.log(counts)).sum() for counts in map(np.bincount, codes)])
    same_counts &= np.allclose(g, 2 * (expected - singles[sets].sum(axis=1) + 700 * np.log(700)), rtol=0, atol=1e-8)
    if not same_counts or not np.allclose(np.array(found) / cell.scale, expected, rtol=1e-12, atol=0):
        raise ArithmeticError("its counts differ from the CPU's")
