"""Time another library, in its own environment: `python peers.py JOB INPUT.npz`. Prints seconds and its answer."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np


def as_frame(inputs: Any) -> Any:
    import pandas as pd

    columns = zip(inputs["codes"].T, inputs["arity"], strict=True)
    return pd.DataFrame(
        {
            str(name): pd.Categorical.from_codes(codes, pd.Index(map(str, range(states)), dtype=object))
            for name, (codes, states) in enumerate(columns)
        }
    )


def pybnesian_families(inputs: Any) -> Callable[[], Any]:
    import pybnesian

    frame = as_frame(inputs)
    score, model = pybnesian.BIC(frame), pybnesian.DiscreteBN(list(frame))
    families = [(str(row[0]), [str(parent) for parent in row[1:] if parent >= 0]) for row in inputs["families"]]
    return lambda: sum(score.local_score(model, child, parents) for child, parents in families)


def pybnesian_climb(inputs: Any) -> Callable[[], Any]:
    import pybnesian

    frame = as_frame(inputs)

    def job() -> list[list[int]]:
        model = pybnesian.hc(frame, bn_type=pybnesian.DiscreteBNType(), score="bic", operators=["arcs"])
        return [[int(parent), int(child)] for parent, child in model.arcs()]

    return job


def pybnesian_tests(inputs: Any) -> Callable[[], float]:
    import pybnesian

    test = pybnesian.MutualInformation(as_frame(inputs))
    tests = [(str(x), str(y), [*map(str, given)]) for x, y, *given in inputs["tests"]]
    return lambda: sum(test.pvalue(*each) for each in tests)


def pybnesian_pc(inputs: Any) -> Callable[[], Any]:
    import pybnesian

    test = pybnesian.MutualInformation(as_frame(inputs))  # its chi-square overflows at these sizes

    def job() -> list[list[int]]:
        pdag = pybnesian.PC().estimate(test, alpha=0.01)
        return [
            [int(tail), int(head)] for tail, head in [*pdag.arcs(), *pdag.edges(), *(e[::-1] for e in pdag.edges())]
        ]

    return job


def pomegranate_exact(inputs: Any) -> Callable[[], float]:
    from pomegranate import BayesianNetwork

    codes, arity = inputs["codes"], inputs["arity"]

    def job() -> float:
        model = BayesianNetwork.from_samples(codes, algorithm="exact", n_jobs=1)
        parameters = sum((arity[child] - 1) * arity[list(p)].prod() for child, p in enumerate(model.structure))
        return model.log_probability(codes).sum() - parameters * np.log(len(codes)) / 2

    return job


if __name__ == "__main__":
    jobs = {
        "families": pybnesian_families,
        "climb": pybnesian_climb,
        "pomegranate": pomegranate_exact,
        "tests": pybnesian_tests,
        "pc": pybnesian_pc,
    }
    job = jobs[sys.argv[1]](np.load(sys.argv[2]))
    start = time.perf_counter()
    answer = job()
    print(json.dumps({"seconds": time.perf_counter() - start, "answer": answer}))
