"""Jobs on any `concurrent.futures` executor or Dask client, with only a few in flight."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from gpubn.core.budget import usable_cores
from gpubn.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def width(executor: Any) -> int:
    """About how many jobs it runs at once."""
    if executor is None:
        return 1
    if not callable(getattr(executor, "submit", None)):
        raise InputError(f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}")
    return (
        max(sum(executor.nthreads().values()), 1)
        if hasattr(executor, "nthreads")
        else getattr(executor, "_max_workers", usable_cores())
    )


def in_order(job: Callable[[T], R], items: Iterable[T], executor: Any, ahead: int | None = None) -> Iterator[R]:
    """Items are taken only as room comes free, so they may be endless."""
    if executor is None:
        yield from map(job, items)
        return
    pending, room = deque[Any](), 3 * width(executor) if ahead is None else ahead
    options = {"pure": False} if hasattr(executor, "nthreads") else {}  # so that Dask does not hash the data
    try:
        for item in items:
            pending.append(executor.submit(partial(job, item), **options))
            if len(pending) > room:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
