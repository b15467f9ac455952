"""Time and score the heuristics and "auto" through the public interface, warm, beside the peers that are given.

python benchmarks/heuristics.py --pybnesian PYTHON --rscript RSCRIPT --real FOLDER [SUITE ...]

PYTHON and RSCRIPT belong to environments with PyBNesian and bnlearn. The folder holds
plants, baudio, accidents and bbc as .csv.gz.
"""

import resource
from functools import cache, partial
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
from timing import ONE_CORE, duration, heading, once, options_for, run_peer, run_r, sample, show, timed

import gpubn

# The best BIC known from PyBNesian's hill climbing, WINASOBS, and Scanagatta and others (2018).
BEST_KNOWN = {"plants": -231_307, "baudio": -614_078, "accidents": -349_744, "bbc": -417_200}


@cache
def peer_climb(python: str, network: str, rows: int, seed: int) -> tuple[float, Any]:
    frame = sample(network, rows, seed)
    peer = run_peer(python, "pybnesian_climb", frame)
    return peer["seconds"], [(frame.columns[parent], frame.columns[child]) for parent, child in peer["answer"]]


def fit(network: str, rows: int, dags: list[Any]) -> str:
    """The mean BIC above the true graph's, and in brackets the mean distance between classes. There is a DAG a seed."""
    truth, frames = gpubn.load(network).dag, [sample(network, rows, seed) for seed in range(len(dags))]
    above = [
        gpubn.score_graph(dag, frame) - gpubn.score_graph(truth, frame) for dag, frame in zip(dags, frames, strict=True)
    ]
    distance = mean(gpubn.graph.shd(gpubn.graph.cpdag(dag), gpubn.graph.cpdag(truth)) for dag in dags)
    return f"{round(mean(above)):+,} ({distance:.0f})"


def climbing(options: Any) -> None:
    heading(
        "Data", "PyBNesian", "Its fit", '`"hill-climbing"`', "Times as fast", "Fit", '`"ges"`', "Fit", '`"tabu"`', "Fit"
    )
    for network, rows in (("alarm", 100_000), ("alarm", 1_000_000), ("hepar2", 100_000), ("andes", 100_000)):
        seeds, cells, theirs = range(options.seeds), ["not run", ""], np.nan
        if options.pybnesian:
            seconds, dags = zip(*(peer_climb(options.pybnesian, network, rows, seed) for seed in seeds), strict=True)
            cells = [duration(theirs := mean(seconds)), fit(network, rows, list(dags))]
        for algorithm in ("hill-climbing", "ges", "tabu"):
            jobs = [
                partial(gpubn.learn, sample(network, rows, seed), algorithm=algorithm, **ONE_CORE) for seed in seeds
            ]
            seconds, dags = zip(*(timed(job, 3 if algorithm == "hill-climbing" else 1) for job in jobs), strict=True)
            ratio = [f"{theirs / mean(seconds):.0f}"] if algorithm == "hill-climbing" else []
            cells += duration(mean(seconds)), *ratio, fit(network, rows, list(dags))
        show(f"{network}, {rows:,} rows", *cells)


def trees(options: Any) -> None:
    heading("Work", "gpubn", "R bnlearn", "Times as fast")
    frame, beside = sample("andes", 100_000), ("not run", "")
    seconds, _ = timed(partial(gpubn.learn, frame, algorithm="chow-liu", **ONE_CORE))
    varying = frame.loc[:, frame.nunique() > 1]  # it refuses constants
    if options.rscript and (words := run_r(options.rscript, "cat(seconds(chow.liu(data)))", varying)):
        theirs = float(words[0])
        beside = duration(theirs), f"{theirs / seconds:.0f}"
    show('`"chow-liu"`, andes, 100,000 rows', duration(seconds), *beside)


def auto(options: Any) -> None:
    heading("Data", '`"auto"`', "Fit", "Its worst seed", "PyBNesian's climb, first seed")
    networks = ["child", "insurance", "alarm", "hailfinder", "hepar2", "win95pts", "andes", "pigs"]
    for network, rows in [*((name, 100_000) for name in networks), ("alarm", 1_000_000)]:
        frames = [sample(network, rows, seed) for seed in range(options.seeds)]
        seconds, results = zip(*(once(partial(gpubn.learn, frame, **ONE_CORE)) for frame in frames), strict=True)
        truth = gpubn.load(network).dag
        worst = min(
            result.score - gpubn.score_graph(truth, frame) for result, frame in zip(results, frames, strict=True)
        )
        theirs = (
            "not run"
            if network == "pigs" or not options.pybnesian
            else duration(peer_climb(options.pybnesian, network, rows, 0)[0])
        )
        show(
            f"{network}, {rows:,} rows",
            duration(mean(seconds)),
            fit(network, rows, list(results)),
            f"{round(worst):+,}",
            theirs,
        )


def real(options: Any) -> None:
    heading("Data", "Best known", '`"auto"`', "Its BIC", "With `time_limit=60`")
    for name, known in BEST_KNOWN.items():
        job = partial(gpubn.learn, pd.read_csv(options.real / f"{name}.csv.gz", dtype="category"), **ONE_CORE)
        (seconds, result), patient = once(job), job(time_limit=60)
        gains = [f"{each.score:,.0f} ({1 - each.score / known:+.2%})" for each in (result, patient)]
        show(name, f"{known:,}", duration(seconds), *gains)


def wide(options: Any) -> None:
    """Each binary column leans on up to three earlier ones. Run it alone for a true peak of memory."""
    random, columns, edges = np.random.default_rng(0), [], []
    for child in range(5000):
        parents = random.choice(child, min(child, random.integers(1, 4)), replace=False) if child else []
        pull = sum(
            random.choice([-1, 1]) * random.uniform(0.5, 1.5) * (2.0 * columns[parent] - 1) for parent in parents
        )
        columns.append((random.logistic(size=10_000) < pull).astype(np.int8))
        edges += [(int(parent), child) for parent in parents]
    rows = np.transpose(columns)
    seconds, result = once(partial(gpubn.learn, rows, backend="cpu"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    above = result.score - gpubn.score_graph(edges, rows)
    distance = gpubn.graph.shd(result.cpdag, gpubn.graph.cpdag(edges))
    heading("Data", '`"auto"`, all cores', "Peak memory", "Fit")
    show(
        f"5,000 columns, 10,000 rows, {len(edges):,} edges",
        duration(seconds),
        f"{peak:.1f} GiB",
        f"{above:+,.0f} ({distance})",
    )


if __name__ == "__main__":
    arguments, chosen = options_for(__doc__, (wide, climbing, trees, auto, real), real="real")
    for network in ("insurance", "hepar2"):  # which loads every kernel
        gpubn.learn(sample(network, 20_000), backend="cpu")
    for suite in chosen:
        suite(arguments)
