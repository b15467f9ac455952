"""What the benchmarks share."""

import time
from collections.abc import Callable
from functools import cache
from statistics import median
from typing import Any

import pandas as pd

import gpubn

ONE_CORE: dict[str, Any] = {"backend": "cpu", "threads": 1}


def timed(job: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The median after one warm-up. Results arrive on the host, so devices have finished."""
    result, seconds = job(), []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return median(seconds), result


def show(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


@cache
def sample(network: str, rows: int) -> pd.DataFrame:
    return gpubn.load(network).sample(rows, seed=0)


def heading(*cells: str) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))
