"""The algorithms and their options. A name stands for an algorithm with its defaults."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

from gpubn.core.errors import InputError, one_of, whole_number
from gpubn.core.files import PathLike, local
from gpubn.core.schema import as_list

BOUNDS = ("lp", "static", "dynamic", "simple")
MOST_WEIGHT = 10


@dataclass(frozen=True)
class Algorithm:
    name: ClassVar[str]
    budgeted: ClassVar[bool] = False  # whether it limits its own work, scoring included


class Auto(Algorithm):
    name, budgeted = "auto", True


class Greedy(Algorithm):
    name, budgeted = "greedy", True


class Exact(Algorithm):
    name = "exact"


class DP(Algorithm):
    name = "dp"


@dataclass(frozen=True, kw_only=True)
class BoundedSearch(Algorithm):
    """A search of the order graph.

    Attributes:
        bound: "lp", "static", "dynamic" or "simple".
        pattern_size: The most variables in a pattern of the bound's databases, memory allowing.
    """

    bound: str = "lp"
    pattern_size: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bound", one_of({name: name for name in BOUNDS}, self.bound, "bound"))
        if self.pattern_size is not None:
            whole_number(self.pattern_size, "pattern_size", 1)
            if self.bound == "simple":
                raise InputError("the simple bound has no patterns, so it takes no pattern_size")


@dataclass(frozen=True, kw_only=True)
class AStar(BoundedSearch):
    """Expands the node with the least bound first."""

    name = "astar"


@dataclass(frozen=True, kw_only=True)
class BFBnB(BoundedSearch):
    """Expands a layer at a time. Past the memory limit, layers go to files in `folder`, or else the temporary one."""

    name = "bfbnb"
    folder: PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folder is not None and not local(self.folder).is_dir():
            raise InputError(f"there is no folder {self.folder}")


@dataclass(frozen=True, kw_only=True)
class DFBnB(BoundedSearch):
    """Builds orders from their end, depth first."""

    name = "dfbnb"


@dataclass(frozen=True, kw_only=True)
class WeightedAStar(BoundedSearch):
    """An A* for each of `weights`, which multiply the bound, side by side."""

    name = "weighted-astar"
    weights: tuple[float, ...] = (1.0, 1.05, 1.25, 2.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = as_list(self.weights, "weights")
        if not weights or not all(isinstance(weight, Real) and 1 <= float(weight) <= MOST_WEIGHT for weight in weights):
            raise InputError(f"weights must be one or more numbers from 1 to {MOST_WEIGHT}, not {self.weights!r}")
        object.__setattr__(self, "weights", tuple(map(float, weights)))


ALGORITHMS = {each.name: each() for each in (Auto, Exact, DP, AStar, BFBnB, DFBnB, WeightedAStar, Greedy)}


def as_algorithm(algorithm: str | Algorithm) -> Algorithm:
    return algorithm if isinstance(algorithm, Algorithm) else one_of(ALGORITHMS, algorithm, "algorithm")
