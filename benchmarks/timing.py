"""What the benchmarks share."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import gpubn

ONE_CORE: dict[str, Any] = {"backend": "cpu", "threads": 1}
BESIDE = "Work", "gpubn", "Peer", "Times as fast"
R_START = """data <- read.csv(commandArgs(TRUE), colClasses = "factor", na.strings = "", check.names = FALSE)
suppressMessages(library(bnlearn))
seconds <- function(job) system.time(job)[["elapsed"]]
"""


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


def run_peer(
    python: str, job: str, frame: pd.DataFrame | None, patience: float | None = None, **inputs: Any
) -> dict[str, Any]:
    """Its seconds and its answer. A `network` among the inputs goes as a BIF file."""
    with tempfile.TemporaryDirectory() as folder:
        if frame is not None:
            inputs["codes"] = np.stack([frame[name].cat.codes for name in frame], axis=1)
            inputs["arity"] = [len(frame[name].cat.categories) for name in frame]
        if "network" in inputs:
            inputs["network"].save(f"{folder}/network.bif")
            inputs["network"] = f"{folder}/network.bif"
        np.savez(path := Path(folder) / "inputs.npz", **inputs)
        return json.loads(
            subprocess.check_output([python, Path(__file__).parent / "peers.py", job, path], timeout=patience)
        )


def numbered_edges(network: gpubn.BayesianNetwork) -> list[tuple[int, int]]:
    return [(parent, child) for child, parents in enumerate(network.structure) for parent in parents]


def r_model(network: gpubn.BayesianNetwork) -> str:
    """R that makes `graph` of the network's, over the columns of `data`."""
    ends = ", ".join(str(end + 1) for edge in numbered_edges(network) for end in edge)
    return f"graph <- empty.graph(names(data))\narcs(graph) <- matrix(names(data)[c({ends})], ncol = 2, byrow = TRUE)\n"


def blanked(frame: pd.DataFrame, share: float, seed: int = 0) -> pd.DataFrame:
    return frame.mask(np.random.default_rng(seed).random(frame.shape, np.float32) < share)


def beside(work: str, ours: float, peer: str, theirs: float | None) -> None:
    """A row under `heading(*BESIDE)`."""
    cells = ("not run", "") if theirs is None else (f"{duration(theirs)} ({peer})", f"{theirs / ours:,.1f}")
    show(work, duration(ours), *cells)


def run_r(rscript: str, code: str, frame: pd.DataFrame, patience: float | None = None) -> list[str] | None:
    """The words that some R prints, given bnlearn and the frame as `data`. None if it takes over `patience` seconds."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(table := Path(folder) / "data.csv", index=False)
        (script := Path(folder) / "job.R").write_text(R_START + code)
        try:
            return subprocess.check_output([rscript, script, table], text=True, timeout=patience).split()
        except subprocess.TimeoutExpired:
            return None


def once(job: Any) -> tuple[float, gpubn.Result]:
    start, result = time.perf_counter(), job()
    return time.perf_counter() - start, result


def options_for(
    description: str | None, suites: Sequence[Callable[[Any], None]], **needs: str
) -> tuple[Any, list[Any]]:
    """The command line, and the suites that it names, or all. `needs` gives the option that a suite needs."""
    parser, named = argparse.ArgumentParser(description=description), {suite.__name__: suite for suite in suites}
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(named)}; all by default")
    for peer in ("pybnesian", "pyagrum", "pomegranate"):
        parser.add_argument(f"--{peer}", metavar="PYTHON", help="the interpreter of an environment that has it")
    parser.add_argument("--rscript", help="of an R that has bnlearn")
    parser.add_argument("--elsa", metavar="PROGRAM")
    for folder, holds in {"networks": ".bif.gz networks", "real": ".csv.gz tables", "scores": ".jkl.gz scores"}.items():
        parser.add_argument(f"--{folder}", type=Path, help=f"a folder of {holds}")
    parser.add_argument("--seeds", type=int, default=3, help="samples of each network")
    options = parser.parse_args()
    for name in options.suites or named:
        if name not in named:
            parser.error(f"there is no suite {name}")
        if name in needs and not getattr(options, needs[name]):
            parser.error(f"{name} needs --{needs[name]}")
    print(gpubn.backends.get("cpu").describe())
    return options, [named[name] for name in options.suites or named]
