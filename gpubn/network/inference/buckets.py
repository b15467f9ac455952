"""The tree of buckets for one shape of question.

A bucket is the table over a variable and those that it meets when it is eliminated. Summed over that variable, which
moves slowest, it is a message to the bucket of the next.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubn.core.arrays import Flags, Ints
from gpubn.core.budget import Budget, show_bytes
from gpubn.core.errors import LimitError
from gpubn.network.inference.ordering import eliminate
from gpubn.network.net import Net

MOST_ENTRIES = 1 << 31
SMALL = 1 << 22  # entries that any machine has room for
MOST_ATTEMPTS = 60


class Tree(NamedTuple):
    """Buckets in order of elimination. Variables with no bucket are observed in every row, or do not matter."""

    bucket_of: Ints  # by variable, or -1
    smallest: Ints  # by variable: the least bucket that holds it
    scope_start: Ints
    scope: Ints
    start: Ints  # of each bucket's entries. Its message follows them
    size: Ints
    parent: Ints  # or -1
    input_start: Ints  # by bucket, and then for the families with no bucket
    inputs: Ints  # a variable's table, or the message of bucket ~input
    home: Ints  # by variable: the bucket that takes its table, or -1

    @property
    def entries(self) -> int:
        return int(self.start[-1])

    def members(self, bucket: int) -> Ints:
        return self.scope[self.scope_start[bucket] : self.scope_start[bucket + 1]]


def plant(net: Net, relevant: Flags, free: Flags, together: Sequence[int] = (), uses: float = 1) -> Tree:
    """For the tables of the `relevant` variables, of which some are `free`. Those `together` will share a bucket.

    More orders are tried while that may repay itself over so many `uses`.
    """
    n, free = len(net.arity), free & relevant & (net.arity > 1)
    variables, owner = np.flatnonzero(free), np.repeat(np.arange(n), np.diff(net.family_start))
    held, joint = free[net.family] & relevant[owner], [v for v in together if free[v]]
    starts = np.append(0, np.cumsum(np.append(np.bincount(owner[held], minlength=n), len(joint))))
    members = (np.cumsum(free) - 1)[np.append(net.family[held], joint).astype(np.int64)]
    arity, attempt_cost = net.arity[variables], 10_000 + 600 * len(variables) + len(variables) ** 2 // 4  # in entries
    best, attempts = eliminate(arity, starts, members, 0), 1
    while attempts < min(best[2] * uses / (3 * attempt_cost + 1), MOST_ATTEMPTS if best[2] < 1e4 * MOST_ENTRIES else 3):
        best = min(best, eliminate(arity, starts, members, attempts), key=lambda found: found[2])
        attempts = attempts + 1
    _check(best[2])

    scope_start, scope, count = best[0], variables[best[1]], len(variables)
    bucket_of, first = np.full(n, -1), scope[scope_start[:-1]]
    bucket_of[first] = np.arange(count)
    size = np.multiply.reduceat(net.arity[scope], scope_start[:-1])
    parent = np.where(np.diff(scope_start) > 1, bucket_of[scope.take(scope_start[:-1] + 1, mode="clip")], -1)
    home = np.minimum.reduceat(np.where(held, bucket_of[net.family], count), net.family_start[:-1])
    senders, tables = np.flatnonzero(parent >= 0), np.flatnonzero(relevant)
    takers, inputs = np.append(home[tables], parent[senders]), np.append(tables, ~senders)
    order = np.argsort(takers, kind="stable")
    holder = np.repeat(np.arange(count), np.diff(scope_start))
    smallest = np.full(n, -1)
    by_size = np.argsort(-size[holder])
    smallest[scope[by_size]] = holder[by_size]
    start = np.append(0, np.cumsum(size + size // net.arity[first]))
    input_start = np.searchsorted(takers[order], np.arange(count + 2))
    return Tree(
        bucket_of,
        smallest,
        scope_start,
        scope,
        start,
        size,
        parent,
        input_start,
        inputs[order],
        np.where(home < count, home, -1),
    )


def _check(entries: float) -> None:
    if entries > SMALL and (entries > MOST_ENTRIES or 12 * entries > Budget.of().memory):
        room = min(12 * MOST_ENTRIES, Budget.of().memory)
        raise LimitError(
            f"the network is too wide for exact inference, which needs {entries:.3g} entries or more "
            f"({show_bytes(12 * entries)}) where the limit is {show_bytes(room)}; "
            "query() and marginals() can take samples= instead"
        )
