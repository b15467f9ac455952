"""Time the exact searches through the public interface, warm.

python benchmarks/exact.py --scores FOLDER [--elsa PROGRAM] [SUITE ...]

The scores' folder holds .jkl.gz files and an optima.json, which gives each file's "optimum" and other solvers'
"seconds".
"""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from timing import ONE_CORE, duration, heading, once, options_for, sample, show, timed

import gpubn

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from constraint_graph import layered

PEERS = {"gobnilp": "GOBNILP", "elsa_without_setup": "ELSA", "astar": "URLearning"}
TIME_OUT, FLOOR = 60.0, 0.04  # seconds that count for a peer that did not finish, and the least that count for anyone


def gap(result: gpubn.Result) -> str:
    return "proven" if result.optimal else "no bound" if result.bound is None else f"{result.bound - result.score:,.1f}"


def elsa(program: str, scores: Path, optimum: float) -> float:
    """Seconds by its own clock, which leaves out its set-up."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(gzip.decompress(scores.read_bytes()))
        output = subprocess.check_output([program, file.name, "60", "20", "20", "15", "30", "-nodtrees"], text=True)
    assert abs(float(re.findall(r"OPTIMUM.*cost = (\S+)", output)[-1]) + optimum) < 1e-3
    return float(re.findall(r"total time = (\S+)", output)[-1])


def files(options: Any) -> None:
    heading("File", "Variables", "Parent sets", '`"exact"`', "Best other solver", "Times as fast")
    ratios = []
    for name, facts in json.loads((options.scores / "optima.json").read_text()).items():
        sets = gpubn.ParentSets.load(options.scores / name)
        seconds, result = timed(partial(gpubn.search, sets, **ONE_CORE), 3)
        assert result.optimal and abs(result.score - facts["optimum"]) < 1e-3
        if options.elsa and isinstance(facts["seconds"]["elsa_without_setup"], float):
            facts["seconds"]["elsa_without_setup"] = elsa(options.elsa, options.scores / name, facts["optimum"])
        finished = [(took, PEERS[peer]) for peer in PEERS if isinstance(took := facts["seconds"][peer], int | float)]
        theirs, peer = min(finished, default=(TIME_OUT, ""))
        ratios.append(max(theirs, FLOOR) / max(seconds, FLOOR))
        beside = f"{theirs:g} s ({peer})" if peer else f"over {TIME_OUT:g} s"
        size = str(len(sets.names)), f"{len(sets):,}"
        show(name.partition(".")[0], *size, duration(seconds), beside, f"{ratios[-1]:.1f}")
    show("Geometric mean", "", "", "", "", f"{geometric_mean(ratios):.1f}")


def wide(options: Any) -> None:
    rows = (5_000, 20_000, 50_000)
    heading("Network", "Variables", *(f"{count:,} rows" for count in rows))
    for name in ("hailfinder", "barley", "hepar2"):
        frames = [sample(name, count) for count in rows]
        runs = [once(partial(gpubn.learn, frame, algorithm="exact", max_parents=3, **ONE_CORE)) for frame in frames]
        assert all(result.optimal for _, result in runs)
        show(name, str(frames[0].shape[1]), *(duration(seconds) for seconds, _ in runs))


def large(options: Any) -> None:
    """With 1 M rows and 4 parents, on all cores of the default backend."""
    heading("Work", "Time", "Gap in nats", "Distance from the true class")
    for name, columns in (("insurance", 27), ("alarm", 33), ("alarm", 37)):
        frame, truth = sample(name, 1_000_000).iloc[:, :columns], gpubn.graph.cpdag(gpubn.load(name).dag)
        job = partial(gpubn.learn, frame, algorithm="exact", max_parents=4)
        job(time_limit=3)
        seconds, result = once(partial(job, time_limit=60))
        distance = str(gpubn.graph.shd(result.cpdag, truth)) if columns == len(truth) else ""
        show(f"{name}, {columns} columns, on {result.backend}", duration(seconds), gap(result), distance)


def layers(options: Any) -> None:
    heading("Three layers of 30, 100,000 rows, 3 parents", "Time")
    for states in (2, 3, 4):
        frame, graph = layered(30, 100_000, states)
        constraints = gpubn.Constraints(graph=graph)
        job = partial(gpubn.learn, frame, algorithm="exact", max_parents=3, constraints=constraints, **ONE_CORE)
        seconds, result = timed(job, 3)
        assert result.optimal
        show(f"{states} states", duration(seconds))


def searches(options: Any) -> None:
    """Each search under each bound, for at most 10 seconds. Memory is the peak of its arrays, which slows a run."""
    names, bounds = ("autos_bic_k7", "alarm_10000_bdeu_k3"), ("simple", "dynamic", "static", "lp")
    kinds = gpubn.AStar, gpubn.BFBnB, gpubn.DFBnB, gpubn.WeightedAStar
    problems = [gpubn.ParentSets.load(options.scores / f"{name}.jkl.gz") for name in names]
    heading("Search", "Bound", *[f"{what} ({name[:5]})" for name in names for what in ("Time", "Nodes", "MiB", "Gap")])
    for algorithm in [kind(bound=bound) for kind in kinds for bound in bounds]:
        gpubn.search(gpubn.parent_sets(sample("child", 5_000), max_parents=2), algorithm=algorithm, **ONE_CORE)
        cells = []
        for sets in problems:
            job = partial(gpubn.search, sets, algorithm=algorithm, time_limit=10, **ONE_CORE)
            tracemalloc.start()
            seconds, result = once(job)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            seconds = seconds if seconds >= 10 else once(job)[0]
            cells += duration(seconds), f"{result.nodes:,}", f"{peak / 2**20:,.0f}", gap(result)
        show(algorithm.name, algorithm.bound, *cells)


if __name__ == "__main__":
    arguments, chosen = options_for(__doc__, (files, wide, layers, large, searches), files="scores", searches="scores")
    gpubn.learn(sample("hepar2", 5_000), algorithm="exact", max_parents=3, backend="cpu")  # which loads every kernel
    for suite in chosen:
        suite(arguments)
