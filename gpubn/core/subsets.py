"""Subsets in colex order: ascending members c1 < c2 < ... have rank C(c1, 1) + C(c2, 2) + ...

The order does not depend on how many things there are to choose from, and the subsets that share their largest
members are consecutive. That is what lets work be cut into slabs.
"""

from functools import lru_cache
from math import comb

import numpy as np

from gpubn.core.arrays import Ints

_HUGE = 2**62


@lru_cache(maxsize=64)
def binomials(things: int, size: int) -> Ints:
    """C(i, k) at [k, i], for k up to `size` and i up to `things`. Values that no rank can reach are capped."""
    return np.array([[min(comb(i, k), _HUGE) for i in range(things + 1)] for k in range(size + 1)], np.int64)


def subsets(size: int, first: int, stop: int) -> Ints:
    """The subsets whose largest member is in first..stop, one a row. For size 0, the empty set."""
    choose = binomials(stop, size)
    return unranked(np.arange(choose[size, first], choose[size, stop]) if size else np.zeros(1, np.int64), size, stop)


def unranked(ranks: Ints, size: int, things: int) -> Ints:
    """The subsets with some ranks, one a row."""
    choose, members = binomials(things, size), np.empty((len(ranks), size), np.int32)
    for k in range(size, 0, -1):
        members[:, k - 1] = member = np.searchsorted(choose[k], ranks, side="right") - 1
        ranks = ranks - choose[k, member]
    return members


def offsets(high: Ints, below: int) -> Ints:
    """For each row of `high`, the rank of the first subset that has `below` more members, all smaller."""
    choose = binomials(int(high.max(initial=0)), below + high.shape[1])
    return choose[np.arange(below + 1, below + 1 + high.shape[1]), high].sum(axis=1)
