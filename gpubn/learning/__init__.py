"""The main job: from data or parent sets to a Result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpubn import backends
from gpubn.backends.base import Backend
from gpubn.core.budget import Budget, Progress
from gpubn.core.errors import InputError, whole_number
from gpubn.core.result import Moment, Result
from gpubn.graph.constraints import Constraints, Rules, as_rules
from gpubn.graph.dags import digraph
from gpubn.graph.equivalence import equivalence_class, pdag_to_dag
from gpubn.scoring.calls import as_cap, counting
from gpubn.scoring.deepening import Lattices
from gpubn.scoring.parent_sets import ParentSets
from gpubn.scoring.scores import Score, as_score
from gpubn.searching.algorithms import DP, Algorithm, as_algorithm
from gpubn.searching.solver import Solver, check_fits, family_bytes

# What "auto" and "greedy" allow themselves, without and with max_parents: estimated seconds of scoring on a reference
# core, and parent sets of one size to search.
OWN_CAP_WORK, OWN_CAP_FAMILIES = 8.0, 1e6
GIVEN_CAP_WORK, GIVEN_CAP_FAMILIES = 300.0, 3e7
SCORING_SHARE = 0.7  # of a time limit
HASTY_FAMILIES = 200_000  # that a search can take in, and answer at once
FAMILIES_A_SECOND = 1e6


def learn(
    data: Any,
    *,
    algorithm: str | Algorithm = "auto",
    score: str | Score = "bic",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    backend: str | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Learn the graph of a Bayesian network.

    Args:
        data: A Dataset, or anything that one accepts.
        algorithm: "auto" proves the best graph where that is cheap, and otherwise returns the best that it finds.
            The exact algorithms are "exact", "dp", "astar", "bfbnb", "dfbnb" and "weighted-astar", or such as
            `AStar(bound="static")`. They consider every allowed parent set or raise LimitError; under a time limit
            they go as deep as they can instead. "greedy" is quickest.
        score: "bic" (or "mdl"), "bdeu", "k2", "aic", "loglik", or such as `BDeu(ess=10)`.
        max_parents: The most parents that a variable may have.
        constraints: Edges that the graph must or must not have.
        time_limit: Seconds after which to return the best graph so far.
        seed: For the random moves of the search.
        backend: "cupy", "jax" or "cpu". By default, `gpubn.backend`.
        threads: By default, one for each core.
        memory_limit: Working memory, in bytes or as "4GiB". By default, three quarters of what is free.
        progress: Called, perhaps from other threads, with a stage's name and the share of it that is done.

    Raises:
        KeyboardInterrupt: On Ctrl-C, with the best graph so far as `.result`, or None if nothing was scored yet.
    """
    algorithm, score, cap = as_algorithm(algorithm), as_score(score), as_cap(max_parents)
    budget, seed = Budget.of(threads, memory_limit, time_limit, progress), whole_number(seed, "seed", 0)
    job = _Job(algorithm, seed, backends.get(backend), budget, score.equivalent, cap)

    strict = not algorithm.budgeted and time_limit is None  # all parent sets, or an error

    def work() -> None:
        scoring = budget.untimed()  # until each variable is scored alone, so that there is always a graph
        with counting(data, backend, scoring) as counter:
            job.rules = as_rules(constraints, counter.data.names, cap)
            allowed = job.rules.allowed if job.rules else None
            check_fits(job.algorithm, counter.table.arity > 1, allowed, job.backend, budget)
            job.lattices = lattices = Lattices(counter, score, job.rules, cap)
            if strict:
                lattices.score_all()
            else:
                scoring.deadline = budget.part(SCORING_SHARE).deadline
                limits = (OWN_CAP_WORK, OWN_CAP_FAMILIES) if cap is None else (GIVEN_CAP_WORK, GIVEN_CAP_FAMILIES)
                lattices.score_within(*limits if job.algorithm.budgeted else ())
        most = max(HASTY_FAMILIES, budget.seconds_left * FAMILIES_A_SECOND)
        sets, job.depth = lattices.parent_sets(
            most if strict else min(most, budget.memory / family_bytes(lattices.depth))
        )
        job.complete = lattices.done and job.depth == lattices.depth
        job.solve(sets)

    return job.finish(work)


def search(
    parent_sets: ParentSets,
    *,
    algorithm: str | Algorithm = "exact",
    time_limit: float | None = None,
    seed: int = 0,
    backend: str | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    progress: Progress | None = None,
) -> Result:
    """The best graph made of the given parent sets. The options are those of `learn`."""
    if not isinstance(parent_sets, ParentSets):
        raise InputError(
            f"search takes ParentSets, from parent_sets() or ParentSets.load(), not {type(parent_sets).__name__}"
        )
    budget = Budget.of(threads, memory_limit, time_limit, progress)
    job = _Job(as_algorithm(algorithm), whole_number(seed, "seed", 0), backends.get(backend), budget, complete=True)
    if isinstance(job.algorithm, DP):
        child, parents, n = parent_sets.child, parent_sets.parents, len(parent_sets.names)
        allowed = np.zeros((n + 1, n), bool)
        allowed[parents, child[:, None]] = True
        check_fits(job.algorithm, np.ones(n, bool), allowed[:n], job.backend, budget)
    return job.finish(lambda: job.solve(parent_sets))


@dataclass
class _Job:
    """What is known so far, from which a Result can be made at any moment."""

    algorithm: Algorithm
    seed: int
    backend: Backend
    budget: Budget
    equivalent: bool = False  # whether the score is known to tie equivalent graphs
    cap: int | None = None  # the caller's
    complete: bool = False  # whether the search has every parent set that the caller allowed
    depth: int = 0  # up to which it has them all
    rules: Rules | None = None
    lattices: Lattices | None = None
    solver: Solver | None = None

    def solve(self, sets: ParentSets) -> None:
        size = len(sets) * family_bytes(sets.parents.shape[1])
        self.budget.require(
            size, f"searching {len(sets):,} parent sets", "prune them, lower max_parents or raise memory_limit"
        )
        self.solver = Solver(sets, self.seed, self.backend, self.budget)
        self.solver.run(self.algorithm)

    def finish(self, work: Callable[[], None]) -> Result:
        try:
            work()
            assert self.solver
            return self._result(self.solver)
        except KeyboardInterrupt as interrupt:
            if not self.solver and self.lattices:
                sets, self.depth = self.lattices.parent_sets(HASTY_FAMILIES)
                self.complete, self.solver = False, Solver(sets, self.seed, self.backend, self.budget)
            interrupt.result = self.solver and self._result(self.solver)  # type: ignore[attr-defined]
            raise

    def _result(self, solver: Solver) -> Result:
        edges, score, gap = solver.outcome()
        dag = digraph(solver.sets.names, edges)
        equivalents = equivalence_class(dag, self.rules)
        if self.equivalent:  # rounding must not decide which member of the class is returned
            dag = pdag_to_dag(equivalents)
        counter = self.lattices.counter if self.lattices else None
        result = Result(
            dag=dag,
            cpdag=equivalents,
            score=score,
            bound=score + gap,
            proven_up_to=None,
            algorithm=self.algorithm.name,
            backend=self.backend.name,
            max_parents=self.cap,
            states=counter.data.states if counter else None,
            constrained=self.rules is not None,
            trace=(*solver.trace, Moment(time.monotonic() - self.budget.began, score, score + gap)),
            nodes=solver.nodes,
        )
        if self.complete:
            return result
        required = 0 if self.rules is None else self.rules.required.sum(axis=0).max()
        proven, trace = result.optimal and self.depth >= required, tuple(at._replace(bound=None) for at in result.trace)
        return replace(result, bound=None, proven_up_to=self.depth if proven else None, own_cap=self.depth, trace=trace)
