"""The options that the subcommands share, and what they become."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gpubn
from gpubn.core.errors import InputError

DataFile = Annotated[Path, Argument(help="A CSV file with a header of names, plain or gzipped.")]
Algorithm = Annotated[
    str,
    Option(
        help="auto; exact, dp, astar, bfbnb, dfbnb or weighted-astar; order-search, ges, tabu, hill-climbing, greedy "
        "or chow-liu; pc or hybrid."
    ),
]
Score = Annotated[str, Option(help="bic (or mdl), bdeu, k2, aic, loglik or qnml.")]
Ess = Annotated[float | None, Option(help="BDeu's equivalent sample size; 1 by default.")]
MaxParents = Annotated[int | None, Option(help="The most parents that a variable may have.")]
TimeLimit = Annotated[float | None, Option(help="Seconds after which to return the best graph so far.")]
Seed = Annotated[int, Option(help="For the local search's random moves.")]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds each row's frequency.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out. May be repeated.")]
States = Annotated[list[str] | None, Option(metavar="COLUMN=A,B", help="Declare a column's states. May be repeated.")]
Encoding = Annotated[str | None, Option(help="The file's text encoding, if not UTF-8.")]
Backend = Annotated[str | None, Option(help="cupy, jax or cpu; the best present by default.")]
Threads = Annotated[int | None, Option(help="One for each core by default.")]
MemoryLimit = Annotated[str | None, Option(help="Working memory, such as 4GiB.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def score(name: str, ess: float | None) -> Any:
    if ess is not None and name.lower() != "bdeu":
        raise InputError("--ess applies only to --score bdeu")
    return name if ess is None else gpubn.BDeu(ess)


def dataset(
    file: Path,
    weights: str | None,
    drop: list[str] | None,
    states: list[str] | None,
    encoding: str | None,
    progress: Any,
) -> "gpubn.Dataset":
    declared = {}
    for option in states or ():
        name, equals, labels = option.partition("=")
        if not equals:
            raise InputError(f"--states takes COLUMN=A,B,..., not {option!r}")
        declared[name] = next(csv.reader([labels], skipinitialspace=True))
    if progress:
        progress("Reading", 0)
    return gpubn.Dataset(file, weights=weights, drop=drop, states=declared, encoding=encoding)
