"""What the benchmarks share."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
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
def sample(network: str | Path, rows: int, seed: int = 0) -> pd.DataFrame:
    return gpubn.load(network).sample(rows, seed=seed)


def heading(*cells: str) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))


def run_peer(python: str, job: str, frame: pd.DataFrame, **inputs: Any) -> dict[str, Any]:
    codes = np.stack([frame[name].cat.codes for name in frame], axis=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "inputs.npz"
        np.savez(path, codes=codes, arity=[len(frame[name].cat.categories) for name in frame], **inputs)
        return json.loads(subprocess.check_output([python, Path(__file__).parent / "peers.py", job, path]))


def run_r(rscript: str, code: str, frame: pd.DataFrame, patience: float | None = None) -> list[str] | None:
    """The words that some R prints, given bnlearn and the frame as `data`. None if it takes over `patience` seconds."""
    start = 'data <- read.csv(commandArgs(TRUE), colClasses = "factor", na.strings = "", check.names = FALSE)'
    script = (
        f'{start}; suppressMessages(library(bnlearn)); seconds <- function(job) system.time(job)[["elapsed"]]; {code}'
    )
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        try:
            return subprocess.check_output([rscript, "-e", script, file.name], text=True, timeout=patience).split()
        except subprocess.TimeoutExpired:
            return None


def once(job: Any) -> tuple[float, gpubn.Result]:
    start, result = time.perf_counter(), job()
    return time.perf_counter() - start, result


def chosen_suites(parser: Any, arguments: Any, suites: dict[str, Any], folders: dict[str, str]) -> list[Any]:
    """Those named, or all. `folders` gives the option that a suite needs."""
    for name in arguments.suites or suites:
        if name not in suites:
            parser.error(f"there is no suite {name}")
        if name in folders and not getattr(arguments, folders[name]):
            parser.error(f"{name} needs --{folders[name]}")
    print(gpubn.backends.get("cpu").describe())
    return [suites[name] for name in arguments.suites or suites]
