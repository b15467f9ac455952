"""A device may have less room than it reported, as when another process takes some."""

from collections.abc import Callable, Iterator
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

from gpubn import backends
from gpubn.core.budget import Budget
from gpubn.core.errors import DeviceFull
from gpubn.data.dataset import Dataset

F = TypeVar("F", bound=Callable[..., Any])
SHARES = 4, 32  # of the room that is left, by which later tries divide it


def with_smaller_slabs(call: F) -> F:
    """If the device runs out of memory, make the call again with less of it at a time."""

    @wraps(call)
    def retrying(*arguments: Any, **options: Any) -> Any:
        if (options.get("backend") or backends.current()) == "cpu":
            return call(*arguments, **options)
        bound = signature(call).bind(*arguments, **options)
        budget = Budget.of(options.get("threads"), options.get("memory_limit"))
        for name, value in bound.arguments.items():
            if isinstance(value, Iterator):  # which could not be read twice
                bound.arguments[name] = Dataset.of(value, budget) if name == "data" else list(value)
        for share in SHARES:
            try:
                return call(*bound.args, **bound.kwargs)
            except DeviceFull:
                pass  # its traceback holds arrays, which must go before the room is measured
            bound.arguments["memory_limit"] = max(backends.get(options.get("backend")).memory(budget) // share, 1)
        return call(*bound.args, **bound.kwargs)

    return cast(F, retrying)
