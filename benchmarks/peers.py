"""Time another library, in its own environment: `python peers.py JOB INPUT.npz`. Prints seconds and its answer.

A job prepares what is not timed, and returns what is, which starts from a DataFrame as gpubn does.
Columns and states are named by their numbers.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import starmap
from statistics import median
from typing import Any

import numpy as np

Job = Callable[[], Any]


def as_frame(inputs: Any) -> Any:
    import pandas as pd

    columns = zip(inputs["codes"].T, inputs["arity"], strict=True)
    return pd.DataFrame(
        {
            str(name): pd.Categorical.from_codes(codes, pd.Index(map(str, range(states)), dtype=object))
            for name, (codes, states) in enumerate(columns)
        }
    )


def _pybnesian_model(frame: Any, inputs: Any) -> Any:
    import pybnesian

    return pybnesian.DiscreteBN(list(frame), [(str(parent), str(child)) for parent, child in inputs["edges"]])


def _pybnesian_climb(frame: Any) -> list[list[int]]:
    import pybnesian

    model = pybnesian.hc(frame, bn_type=pybnesian.DiscreteBNType(), score="bic", operators=["arcs"])
    return [[int(parent), int(child)] for parent, child in model.arcs()]


def pybnesian_families(inputs: Any) -> Job:
    import pybnesian

    frame = as_frame(inputs)
    families = [(str(row[0]), [str(parent) for parent in row[1:] if parent >= 0]) for row in inputs["families"]]

    def job() -> float:
        score, model = (pybnesian.BDe if "bdeu" in inputs else pybnesian.BIC)(frame), pybnesian.DiscreteBN(list(frame))
        return sum(score.local_score(model, child, parents) for child, parents in families)

    return job


def pybnesian_climb(inputs: Any) -> Job:
    frame = as_frame(inputs)
    return lambda: _pybnesian_climb(frame)


def pybnesian_climbs(inputs: Any) -> Job:
    """The rows are those of several tables of one length."""
    step, whole = int(inputs["rows"]), as_frame(inputs)
    frames = [whole[first : first + step].copy() for first in range(0, len(whole), step)]
    return lambda: len([*map(_pybnesian_climb, frames)])


def pybnesian_tests(inputs: Any) -> Job:
    import pybnesian

    frame, tests = as_frame(inputs), [(str(x), str(y), [*map(str, given)]) for x, y, *given in inputs["tests"]]
    return lambda: sum(starmap(pybnesian.MutualInformation(frame).pvalue, tests))


def pybnesian_pc(inputs: Any) -> Job:
    import pybnesian

    frame = as_frame(inputs)

    def job() -> list[list[int]]:
        pdag = pybnesian.PC().estimate(pybnesian.MutualInformation(frame), alpha=0.01)  # its chi-square overflows
        return [
            [int(tail), int(head)] for tail, head in [*pdag.arcs(), *pdag.edges(), *(e[::-1] for e in pdag.edges())]
        ]

    return job


def pybnesian_fit(inputs: Any) -> Job:
    frame = as_frame(inputs)
    return lambda: _pybnesian_model(frame, inputs).fit(frame)


def pybnesian_sample(inputs: Any) -> Job:
    (model := _pybnesian_model(frame := as_frame(inputs), inputs)).fit(frame)
    return lambda: model.sample(len(frame), 0).num_rows


def pybnesian_likelihoods(inputs: Any) -> Job:
    (model := _pybnesian_model(frame := as_frame(inputs), inputs)).fit(frame)
    return lambda: model.logl(frame).sum()


def pyagrum_load(inputs: Any) -> Job:
    import pyagrum

    return lambda: pyagrum.loadBN(str(inputs["network"])).size()


def pyagrum_save(inputs: Any) -> Job:
    import pyagrum

    network = pyagrum.loadBN(path := str(inputs["network"]))
    return lambda: pyagrum.saveBN(network, path)


def _propagation(network: Any) -> Any:
    import pyagrum

    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(1)
    return engine


def pyagrum_queries(inputs: Any) -> Job:
    """Each row is evidence for its own target, in one engine. Returns the sum of the first states' posteriors."""
    import pyagrum

    network, targets = pyagrum.loadBN(str(inputs["network"])), inputs["targets"].tolist()
    rows = [{at: code for at, code in enumerate(row) if code >= 0} for row in inputs["codes"].tolist()]

    def job() -> float:
        engine, total = _propagation(network), 0.0
        for target, evidence in zip(targets, rows, strict=True):
            engine.setEvidence(evidence)
            engine.setTargets({target})
            total += engine.posterior(target)[0]
        return total

    return job


def pyagrum_marginals(inputs: Any) -> Job:
    import pyagrum

    network = pyagrum.loadBN(str(inputs["network"]))

    def job() -> float:
        (engine := _propagation(network)).makeInference()
        return sum(engine.posterior(node)[0] for node in network.nodes())

    return job


def pyagrum_explanation(inputs: Any) -> Job:
    import pyagrum

    network = pyagrum.loadBN(str(inputs["network"]))
    return lambda: _propagation(network).mpeLog2Posterior()[1]


def pomegranate_exact(inputs: Any) -> Job:
    from pomegranate import BayesianNetwork

    codes, arity = inputs["codes"], inputs["arity"]

    def job() -> float:
        model = BayesianNetwork.from_samples(codes, algorithm="exact", n_jobs=1)
        parameters = sum((arity[child] - 1) * arity[list(p)].prod() for child, p in enumerate(model.structure))
        return model.log_probability(codes).sum() - parameters * np.log(len(codes)) / 2

    return job


if __name__ == "__main__":
    job, seconds = globals()[sys.argv[1]](np.load(sys.argv[2])), []
    while sum(seconds) < 1 and len(seconds) < 7:  # so that a brief job is timed warm
        start = time.perf_counter()
        answer = job()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": median(seconds[1:] or seconds), "answer": answer}))
