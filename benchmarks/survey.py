"""Time every public call and subcommand on many kinds of input, beside the fastest peer for the same job.

python benchmarks/survey.py --pybnesian PYTHON --pyagrum PYTHON --rscript RSCRIPT --networks FOLDER --real FOLDER

Name suites to run only those; a whole run writes docs/survey.md and docs/survey.png. The networks' folder holds cancer,
survey, water, barley, mildew, pathfinder, diabetes, link and munin, and the other holds letter and spectf.
"""

import copy
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from network import single_queries, whole_table
from timing import blanked, duration, numbered_edges, once, options_for, run_peer, run_r, timed

import gpubn

DOCS = Path(__file__).parents[1] / "docs"
PATIENCE = 12  # seconds for a peer, its start included
BRIEF = 2e-3  # seconds under which a ratio says little
LONG = 20  # seconds of a run that is not repeated
AIM = 2  # times as fast as a peer
BACKENDS = gpubn.backends.choice.present()[::-1]
SAMPLES = {"survey": 100, "cancer": 10_000_000, "water": 10_000, "barley": 100_000, "mildew": 20_000}
SAMPLES |= {"pathfinder": 20_000, "diabetes": 10_000, "link": 5000, "munin": 2000}


class Row(NamedTuple):
    call: str
    data: str
    ours: list[float]  # on each backend, or just one
    peer: str = ""
    theirs: float | None = None  # infinite if it ran out of patience

    @property
    def ratio(self) -> float:
        return (
            min(self.theirs, PATIENCE - 2) / self.ours[0]
            if self.theirs == np.inf
            else (self.theirs or np.nan) / self.ours[0]
        )

    def __str__(self) -> str:
        over = "over " * (self.theirs == np.inf)
        ratio = f"{self.ratio:,.{1 if self.ratio > 0.1 else 3}f}"
        theirs = f"{over}{duration(self.ratio * self.ours[0])} ({self.peer}) | {over}{ratio}" if self.theirs else " | "
        return f"| {self.call} | {self.data} | {' / '.join(map(duration, self.ours))} | {theirs} |"


class Table(NamedTuple):
    label: str
    frame: pd.DataFrame
    model: gpubn.BayesianNetwork  # that it was sampled from, or a tree that was fitted to it


def network(options: Any, name: str) -> gpubn.BayesianNetwork:
    return gpubn.load(options.networks / f"{name}.bif.gz")


def tables(options: Any) -> Iterator[Table]:
    frames = {
        name: (network(options, name).sample(rows, seed=0), network(options, name)) for name, rows in SAMPLES.items()
    }
    others = {name: pd.read_csv(options.real / f"{name}.csv.gz", dtype="category") for name in ("letter", "spectf")}
    walk = np.cumsum(np.random.default_rng(0).random((1000, 5000)) < 0.2, axis=1) % 2
    for name, frame in (others | {"a chain": pd.DataFrame(walk).astype("category")}).items():
        edges = (
            [(at - 1, at) for at in range(1, 5000)]
            if name == "a chain"
            else gpubn.learn(frame, algorithm="chow-liu").dag
        )
        frames[name] = frame, gpubn.fit(edges, frame)
    for name, (frame, model) in frames.items():
        yield Table(f"{name}, {len(frame):,} × {frame.shape[1]:,}", frame, model)  # noqa: RUF001


def seconds(job: Callable[[], Any]) -> float:
    """Much as peers.py times a peer: the median of up to nine runs after a first, unless that one is long."""
    first, runs = once(job)[0], []
    while first < LONG and sum(runs) < 1 and len(runs) < 9:
        runs.append(once(job)[0])
    return median(runs or [first])


def on_each(job: Callable[..., Any], *arguments: Any, **options: Any) -> list[float]:
    return [seconds(partial(job, *arguments, backend=backend, threads=1, **options)) for backend in BACKENDS]


def patiently(job: Callable[[], float | None]) -> float | None:
    try:
        return job()
    except subprocess.TimeoutExpired:
        return np.inf
    except subprocess.CalledProcessError:  # the peer failed, as for want of memory
        return None


def pybnesian(options: Any, job: str, table: Table, **inputs: Any) -> tuple[str, float | None]:
    run = partial(run_peer, options.pybnesian, f"pybnesian_{job}", table.frame, PATIENCE, **inputs)
    return "PyBNesian", options.pybnesian and patiently(lambda: run()["seconds"])


def scores(options: Any) -> Iterator[Row]:
    for table in tables(options):
        label, frame, model = table
        count, names = min(2000, 2 * 10**8 // len(frame)), np.array(frame.columns, object)
        chosen = np.array([np.random.default_rng(at).choice(len(names), 3, replace=False) for at in range(count)])
        families = [(x, rest) for x, *rest in names[chosen].tolist()]
        tests = [(x, y, [z]) for x, y, z in names[chosen].tolist()]
        peer = pybnesian(options, "families", table, families=chosen)
        weighted = gpubn.Dataset(frame, weights=np.arange(len(frame)) % 7 / 3)
        yield Row("`local_scores`", label, on_each(gpubn.local_scores, frame, families), *peer)
        yield Row("`local_scores`, weighted", label, on_each(gpubn.local_scores, weighted, families), *peer)
        peer = pybnesian(options, "families", table, families=chosen, bdeu=True)
        yield Row("`local_scores`, BDeu", label, on_each(gpubn.local_scores, frame, families, score="bdeu"), *peer)
        yield Row(
            "`ci_tests`",
            label,
            on_each(gpubn.ci_tests, frame, tests, test="g"),
            *pybnesian(options, "tests", table, tests=chosen),
        )
        width = max(map(len, model.structure))
        graph = [[child, *parents, *[-1] * (width - len(parents))] for child, parents in enumerate(model.structure)]
        yield Row(
            "`score_graph`",
            label,
            on_each(gpubn.score_graph, model.dag, frame),
            *pybnesian(options, "families", table, families=graph),
        )


def learning(options: Any) -> Iterator[Row]:
    for table in tables(options):
        label, frame, _ = table
        wide = frame.shape[1] > 400  # where the peers take minutes at the least
        peer = ("", None) if wide else pybnesian(options, "climb", table)
        yield Row('`"hill-climbing"`', label, on_each(gpubn.learn, frame, algorithm="hill-climbing"), *peer)
        if not wide:
            yield Row('`"auto"`', label, on_each(gpubn.learn, frame))
            yield pc(options, table)


def pc(options: Any, table: Table) -> Row:
    """The two do different tests, so the row also says how near each comes to the truth, where that is known."""
    (label, frame, model), name = table, table.label.partition(",")[0]
    if name == "pathfinder":  # one variable has over 100 neighbours
        return Row("`PC(max_given=2)`", label, on_each(gpubn.learn, frame, algorithm=gpubn.PC(max_given=2)))
    ours, found = on_each(gpubn.learn, frame, algorithm="pc"), {}

    def peer() -> float:
        found.update(run_peer(options.pybnesian, "pybnesian_pc", frame, PATIENCE))
        return found["seconds"]

    theirs = options.pybnesian and patiently(peer)
    if found and name in SAMPLES:
        edges = [(frame.columns[tail], frame.columns[head]) for tail, head in found["answer"]]
        graphs = gpubn.learn(frame, algorithm="pc").cpdag, edges
        label += "; distance {} against {}".format(
            *(gpubn.graph.shd(gpubn.graph.cpdag(model), each) for each in graphs)
        )
    return Row('`"pc"`', label, ours, "PyBNesian", theirs)


def fitting(options: Any) -> Iterator[Row]:
    for table in tables(options):
        (label, frame, model), edges = table, numbered_edges(table.model)
        yield Row("`fit`", label, on_each(gpubn.fit, model.dag, frame), *pybnesian(options, "fit", table, edges=edges))
        yield Row(
            "`sample`",
            label,
            [seconds(partial(model.sample, len(frame), threads=1))],
            *pybnesian(options, "sample", table, edges=edges),
        )
        ours = [seconds(partial(model.log_probability, frame, threads=1))]
        yield Row("`log_probability`", label, ours, *pybnesian(options, "likelihoods", table, edges=edges))


def inference(options: Any) -> Iterator[Row]:
    for name in ("survey", "water", "barley", "mildew", "pathfinder", "diabetes", "link", "munin"):
        model = network(options, name)

        def pyagrum(job: str, model: gpubn.BayesianNetwork = model) -> tuple[str, float | None]:
            run = partial(run_peer, options.pyagrum, f"pyagrum_{job}", None, PATIENCE, network=model)
            return "pyAgrum", options.pyagrum and patiently(lambda: run()["seconds"])

        ours, theirs = single_queries(options, model, 20)
        yield Row("`query`, mean of 20", name, [ours / 20], "pyAgrum", theirs and theirs / 20)
        yield Row(
            "`marginals`", name, [seconds(lambda model=model: copy.copy(model).marginals())], *pyagrum("marginals")
        )
        yield Row(
            "`most_probable`",
            name,
            [seconds(lambda model=model: copy.copy(model).most_probable())],
            *pyagrum("explanation"),
        )
        if len(model.names) < 400:
            ours, theirs = whole_table(options, model, 200, 20)
            yield Row("`predict_proba`, 200 rows with blanks", name, [ours], "pyAgrum", theirs)
        with tempfile.TemporaryDirectory() as folder:
            yield Row("`save`", name, [seconds(partial(model.save, f"{folder}/net.bif"))], *pyagrum("save"))
            yield Row("`load`", name, [seconds(partial(gpubn.load, f"{folder}/net.bif"))], *pyagrum("load"))


def others(options: Any) -> Iterator[Row]:
    """The remaining calls, on one middling input."""
    model = network(options, "water")
    frame, label = model.sample(10_000, seed=0), "water, 10,000 × 32"  # noqa: RUF001
    varying, holed, names = frame.loc[:, frame.nunique() > 1], blanked(frame, 0.05), model.names
    fitted, sets = gpubn.fit(model.dag, frame), gpubn.parent_sets(frame, max_parents=3)
    small = [network(options, "survey").sample(500, seed=seed) for seed in range(200)]

    def bnlearn(call: str, rows: pd.DataFrame = varying) -> tuple[str, float | None]:
        words = options.rscript and run_r(options.rscript, f"cat(seconds(suppressWarnings({call})))", rows, PATIENCE)
        return "R bnlearn", options.rscript and (float(words[0]) if words else np.inf)

    for algorithm, call in {"tabu": "tabu(data)", "chow-liu": "chow.liu(data)", "hybrid": "mmhc(data)"}.items():
        yield Row(f'`"{algorithm}"`', label, on_each(gpubn.learn, frame, algorithm=algorithm), *bnlearn(call))
    for algorithm in ("ges", "greedy", "order-search"):
        yield Row(f'`"{algorithm}"`', label, on_each(gpubn.learn, frame, algorithm=algorithm))
    yield Row(
        '`"auto"`, with blanks',
        label,
        on_each(gpubn.learn, holed),
        *bnlearn("structural.em(data)", holed[varying.columns]),
    )
    yield Row(
        '`"pc"`, with blanks',
        label,
        on_each(gpubn.learn, holed, algorithm="pc"),
        *bnlearn("pc.stable(data)", holed[varying.columns]),
    )
    yield Row("`fit`, with blanks", label, on_each(gpubn.fit, model.dag, holed))
    ours = on_each(gpubn.bootstrap, frame, replicates=10, algorithm="hill-climbing")
    yield Row("`bootstrap`, 10 climbs", label, ours, *bnlearn('boot.strength(data, R = 10, algorithm = "hc")'))
    peer = pybnesian(options, "climbs", Table("", pd.concat(small), model), rows=500)
    yield Row("`learn_many`", "200 tables of survey", on_each(gpubn.learn_many, small), *peer)
    yield Row("`parent_sets_many`", "200 tables of survey", on_each(gpubn.parent_sets_many, small))
    yield Row(
        "`local_scores_many`", "200 tables of survey", on_each(gpubn.local_scores_many, small, [("T", ["O", "R"])])
    )
    yield Row("`counts`", label, on_each(gpubn.counts, frame, names[:3]))
    yield Row("`parent_sets`, 3 parents", label, on_each(gpubn.parent_sets, frame, max_parents=3))
    yield Row("`search`", label, on_each(gpubn.search, sets))
    yield Row("`update`", label, on_each(fitted.update, frame))
    evidence = frame.iloc[0, -3:].to_dict()
    for call, job in {
        "`Dataset`": partial(gpubn.Dataset, frame),
        "`predict`": partial(model.predict, holed[:1000], threads=1),
        "`sample`, given evidence": partial(model.sample, 10_000, evidence=evidence, threads=1),
        "`probability`": partial(model.probability, evidence),
        "`do`": partial(model.do, evidence),
        "`graph.cpdag`": partial(gpubn.graph.cpdag, model.dag),
        "`plot`": lambda: model.plot(Figure()),
    }.items():
        yield Row(call, label, [seconds(job)])


def jax(options: Any) -> Iterator[Row]:
    """With no accelerator, JAX is used only if it is asked for, and runs on every core."""
    if "jax" in BACKENDS or not find_spec("jax"):
        return
    model = network(options, "water")
    frame, label = model.sample(10_000, seed=0), "water, 10,000 × 32"  # noqa: RUF001
    for call, job in {
        "`parent_sets`, 3 parents": partial(gpubn.parent_sets, frame, max_parents=3),
        '`"hill-climbing"`': partial(gpubn.learn, frame, algorithm="hill-climbing"),
        '`"pc"`': partial(gpubn.learn, frame, algorithm="pc"),
        "`fit`": partial(gpubn.fit, model.dag, frame),
    }.items():
        ours, cpu = (seconds(partial(job, backend=backend)) for backend in ("jax", "cpu"))
        yield Row(f"{call}, by JAX on the CPU", label, [ours], "the cpu backend", cpu)


def growth(options: Any) -> Iterator[Row]:
    model = network(options, "mildew")
    frame, small = model.sample(1_000_000, seed=0), network(options, "survey").sample(500, seed=0)
    jobs: dict[str, Callable[[int], Any]] = {
        '`"hill-climbing"`, rows': lambda n: gpubn.learn(frame[: 100_000 * n], algorithm="hill-climbing", threads=1),
        "`fit`, rows": lambda n: gpubn.fit(model.dag, frame[: 100_000 * n], threads=1),
        "`sample`, rows": lambda n: model.sample(100_000 * n, threads=1),
        "`learn_many`, tables": lambda n: gpubn.learn_many([small] * 1000 * n, threads=1),
        "`query`, queries": lambda n: [model.query(model.names[at % 35]) for at in range(35 * n)],
    }

    def peak(job: Callable[[], Any]) -> int:
        tracemalloc.start()
        job()
        return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    for call, job in jobs.items():
        turns = [[once(partial(job, n))[0] for n in (1, 10)] for _ in range(4)]  # so that both sizes meet the same host
        times, sizes = np.median(turns[1:], axis=0).tolist(), [peak(partial(job, n)) for n in (1, 10)]
        yield Row(
            call,
            f"tenfold: {times[1] / times[0]:.1f} times the time, {sizes[1] / sizes[0]:.1f} times the memory",
            times[1:],
        )


def commands(options: Any) -> Iterator[Row]:
    def process(*arguments: Any, **variables: str) -> Callable[[], Any]:
        return partial(
            subprocess.run,
            [sys.executable, *map(str, arguments)],
            check=True,
            capture_output=True,
            env=os.environ | variables,
        )

    def warm(*arguments: Any) -> float:
        return timed(process(*arguments), 3)[0]

    yield Row(
        "`import gpubn`", "", [warm("-c", "import gpubn")], "pandas and Numba", warm("-c", "import pandas, numba")
    )
    with tempfile.TemporaryDirectory() as folder:
        gpubn.load("asia").sample(1000, seed=0).to_csv(small := f"{folder}/asia.csv", index=False)
        gpubn.load("alarm").sample(10_000, seed=0).to_csv(wider := f"{folder}/alarm.csv", index=False)
        pgmpy = warm("-c", "import pgmpy.causal_discovery")
        yield Row("`gpubn learn`", "asia, 1,000 rows", [warm("-m", "gpubn", "learn", small)], "importing pgmpy", pgmpy)
        for name, arguments in {
            "score": [small, "-o", f"{folder}/asia.jkl"],
            "search": [f"{folder}/asia.jkl"],
            "sample": ["asia"],
            "query": ["asia", "lung"],
            "info": [],
        }.items():
            yield Row(f"`gpubn {name}`", "asia" * bool(arguments), [warm("-m", "gpubn", name, *arguments)])
        for label, file in {"asia, 1,000 rows": small, "alarm, 10,000 rows": wider}.items():
            yield Row(
                "`gpubn learn`, first run",
                label,
                [once(process("-m", "gpubn", "learn", file, NUMBA_CACHE_DIR=f"{file}.cache"))[0]],
            )


def lines(rows: list[Row]) -> str:
    return "".join(f"{row}\n" for row in rows)


def write(rows: list[Row]) -> None:
    compared = [
        row for row in rows if row.theirs and row.ours[0] >= BRIEF and row.peer in ("PyBNesian", "pyAgrum", "R bnlearn")
    ]
    calls = list(dict.fromkeys(row.call for row in compared))
    ax = (figure := Figure((7.5, 1 + 0.25 * len(calls)), layout="constrained")).subplots()
    ax.semilogx([row.ratio for row in compared], [row.call.replace("`", "") for row in compared], "o", alpha=0.6)
    ax.axvline(1, color="gray")
    ax.set(xlabel="Times as fast as the peer; a dot for each input", ylim=(len(calls) - 0.5, -0.5))
    figure.savefig(DOCS / "survey.png", dpi=90)
    columns = "| Call | Input | gpubn | Peer | Times as fast |\n|---|---|---|---|---|\n"
    order = list(dict.fromkeys(row.call for row in rows))
    gaps = sorted((row for row in compared if row.ratio < AIM), key=lambda row: row.ratio)
    page = f"""# Survey of every call

`benchmarks/survey.py` wrote this page, on {gpubn.backends.get("cpu").describe()}.
[Performance](performance.md#the-survey) has the method. Times are for the backends {" / ".join(BACKENDS)}.

## Beside the peers

Of the {len(compared)} rows that have a peer and take 2 ms or more, the median is \
{median([row.ratio for row in compared]):.1f} times as fast. These are under {AIM} times:

{columns}{lines(gaps)}
![Each call's speed beside its peer's](survey.png)

## All rows

{columns}{lines(sorted(rows, key=lambda row: order.index(row.call)))}"""
    (DOCS / "survey.md").write_text(page, "utf-8")


if __name__ == "__main__":
    suites: Any = scores, learning, fitting, inference, others, jax, growth, commands
    needs = dict.fromkeys(["scores", "learning", "fitting"], "real") | dict.fromkeys(
        ["inference", "others", "jax", "growth"], "networks"
    )
    arguments, chosen = options_for(__doc__, suites, **needs)
    found = []
    for row in (row for suite in chosen for row in suite(arguments)):
        print(row, flush=True)
        found.append(row)
    if not arguments.suites:
        write(found)
