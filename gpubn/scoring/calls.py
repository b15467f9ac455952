"""The public calls that count and score."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from math import fsum
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn import backends
from gpubn.core.arrays import Floats, Ints
from gpubn.core.budget import Budget, Progress
from gpubn.core.errors import InputError, LimitError, listed, whole_number
from gpubn.core.schema import Schema, as_list, repeated
from gpubn.counting.counter import Counter
from gpubn.data.dataset import Dataset
from gpubn.graph import as_dag
from gpubn.graph.constraints import Constraints, as_rules
from gpubn.scoring.deepening import Lattices
from gpubn.scoring.parent_sets import ParentSets
from gpubn.scoring.scorer import Scorer
from gpubn.scoring.scores import Score, as_score

MOST_TABLE_CELLS = 2**30
MOST_AXES = 64  # NumPy's limit


@contextmanager
def counting(data: Any, backend: str | None, budget: Budget) -> Iterator[Counter]:
    chosen = backends.get(backend)
    dataset = Dataset.of(data, budget)
    with chosen.scope():
        yield Counter(dataset, chosen, budget)


def as_cap(max_parents: int | None) -> int | None:
    return None if max_parents is None else whole_number(max_parents, "max_parents", 0)


def counts(
    data: Any,
    variables: Sequence[Hashable],
    *,
    backend: str | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
) -> NDArray[Any]:
    """The contingency table of some variables: an axis for each, in the order of its states.

    Counts are integers, or floats if any weight is fractional.
    """
    with counting(data, backend, Budget.of(threads, memory_limit)) as counter:
        names, weights = as_list(variables, "variables"), counter.data.weights
        columns = np.array(counter.data.schema.columns(names), np.int32)
        if twice := repeated(names):
            raise InputError(f"variables repeats {listed(twice)}")
        cells, what = float(counter.table.cells(columns[None])[0]), f"the table of {listed(names, 5)}"
        if cells > MOST_TABLE_CELLS or len(names) > MOST_AXES:
            raise LimitError(
                f"{what} has {cells:.3g} cells on {len(names)} axes and the limits are {MOST_TABLE_CELLS:,} and "
                f"{MOST_AXES}; ask for fewer variables"
            )
        counter.budget.require(16 * cells, what, "ask for fewer variables")
        return np.asarray(counter.cell_counts(columns) * (int(weights.unit) if weights.whole else weights.unit))


def local_scores(
    data: Any,
    families: Iterable[tuple[Hashable, Iterable[Hashable]]],
    *,
    score: str | Score = "bic",
    backend: str | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
) -> Floats:
    """The score of each `(child, parents)`."""
    score = as_score(score)
    with counting(data, backend, Budget.of(threads, memory_limit)) as counter:
        return Scorer(counter, score).families(_family_sets(counter.data.schema, families))


def score_graph(
    dag: Any,
    data: Any,
    *,
    score: str | Score = "bic",
    backend: str | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
) -> float:
    """The score of a networkx graph, a list of edges or a Result. Columns that it leaves out have no parents."""
    score, graph = as_score(score), as_dag(dag)
    with counting(data, backend, Budget.of(threads, memory_limit)) as counter:
        schema = counter.data.schema
        schema.columns(graph)
        families = [(name, list(graph.pred.get(name, ()))) for name in schema.names]
        return fsum(Scorer(counter, score).families(_family_sets(schema, families)))


def parent_sets(
    data: Any,
    *,
    score: str | Score = "bic",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    prune: bool = True,
    backend: str | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    progress: Progress | None = None,
) -> ParentSets:
    """Score every parent set of at most `max_parents` that the constraints allow, for every variable.

    Pruning keeps only the sets that beat all of their allowed subsets, which loses no best graph. Work beyond the
    limits raises LimitError, with a cap that would do.
    """
    score, cap = as_score(score), as_cap(max_parents)
    with counting(data, backend, Budget.of(threads, memory_limit, progress=progress)) as counter:
        lattices = Lattices(counter, score, as_rules(constraints, counter.data.names, cap), cap, prune)
        lattices.score_all()
        return lattices.parent_sets()[0]


def _family_sets(schema: Schema, families: Iterable[Any]) -> Ints:
    """A row for each family: -1 to pad, the parents' columns in ascending order, and then the child's."""
    pairs = as_list(families, "families")
    if not {tuple, list}.issuperset(map(type, pairs)) or not {2}.issuperset(map(len, pairs)):  # quicker than a loop
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"a family is a pair (child, parents), not {pair!r}")
    children, parents = list(map(itemgetter(0), pairs)), list(map(itemgetter(1), pairs))
    if not {tuple, list}.issuperset(map(type, parents)):
        parents = [as_list(names, "a family's parents") for names in parents]
    sizes = np.fromiter(map(len, parents), np.int64, len(parents))
    sets = np.full((len(sizes), sizes.max(initial=0) + 1), -1, np.int32)
    sets[np.arange(sets.shape[1]) < sizes[:, None]] = np.fromiter(
        schema.columns(chain.from_iterable(parents)), np.int32
    )
    sets[:, :-1].sort(axis=1)
    sets[:, -1] = schema.columns(children)
    twice = sets[:, :-1] == sets[:, -1:]
    twice[:, 1:] |= (sets[:, 1:-1] == sets[:, :-2]) & (sets[:, :-2] >= 0)
    if twice.any():
        at = int(twice.any(axis=1).argmax())
        raise InputError(f"the parents of {children[at]!r} repeat a variable or include it: {listed(parents[at])}")
    return sets
