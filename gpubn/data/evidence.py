"""Rows, or one assignment, read against a schema that is already fixed. -1 stands for what is not observed."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpubn.core.arrays import Ints, to_host
from gpubn.core.budget import Budget
from gpubn.core.errors import InputError, listed
from gpubn.core.schema import Schema
from gpubn.data.columns import Column, Kind, as_column
from gpubn.data.dataset import Dataset
from gpubn.data.labels import BLANK_STATE
from gpubn.data.matching import BLANK, UNKNOWN, match, unknown_error
from gpubn.data.sources import RawTable, Reading, tables_of


def assignment_codes(schema: Schema, assignment: Any, what: str) -> dict[int, int]:
    """A state for each of some columns. A missing value is left out."""
    if assignment is None:
        return {}
    if not isinstance(assignment, Mapping | pd.Series):
        raise InputError(f"{what} must map names of variables to states, not be a {type(assignment).__name__}")
    codes = {}
    for column, (name, label) in zip(schema.columns(assignment.keys()), assignment.items(), strict=True):
        if not isinstance(label, Hashable):
            raise InputError(f"{what} must give {name!r} one state, not {label!r}")
        if (code := schema.code_of[column].get(label)) is None:
            code = int(match(schema, column, [label], Kind.PLAIN)[0])
        if code == UNKNOWN:
            raise unknown_error(schema, column, [label])
        codes[column] = code
    return {column: code for column, code in codes.items() if code != BLANK}


def row_codes(schema: Schema, data: Any, strict: bool, budget: Budget, ignored: int | None = None) -> Ints:
    """As [variable, row]. Columns that the schema lacks are passed over. Unless `strict`, so are unknown labels."""
    found, reading = [], Reading(blank_rows=schema.blanks == "state")
    for table in _as_tables(data, budget) if isinstance(data, Dataset) else tables_of(data, reading, budget):
        columns = table.columns
        if not table.named and len(columns) == len(schema.names) and columns.keys() != set(schema.names):
            columns = dict(zip(schema.names, columns.values(), strict=True))
        if columns and not columns.keys() & schema.column_of.keys():
            raise InputError(f"the data has {listed(columns)}, but the variables are {listed(schema.names)}")
        codes = np.full((len(schema.names), table.n_rows), BLANK, schema.code_type)
        for at, name in enumerate(schema.names):
            if name in columns and at != ignored:
                column = as_column(name, columns[name])
                if tuple(column.labels) == schema.states[at] and BLANK_STATE not in schema.states[at]:
                    codes[at] = to_host(column.codes)
                    continue
                column = Column(column.labels, to_host(column.codes), min(column.kind, Kind.CATEGORICAL))
                new = match(schema, at, column.labels, column.kind)
                if (
                    strict
                    and UNKNOWN in new.tolist()
                    and len(held := np.flatnonzero((new == UNKNOWN) & column.used(None)))
                ):
                    advice = "; declare the state before fitting, or pass unknown='blank'"
                    raise unknown_error(schema, at, [column.labels[place] for place in held.tolist()], advice)
                column.recode(np.maximum(new, BLANK), codes[at].view(f"u{codes.itemsize}"))
        found.append(codes)
    if not found:
        raise InputError("the data has no table")
    return found[0] if len(found) == 1 else np.concatenate(found, axis=1)


def _as_tables(data: Dataset, budget: Budget) -> list[RawTable]:
    def table(codes: Ints) -> RawTable:
        signed = np.where(codes == np.iinfo(codes.dtype).max, np.int32(BLANK), codes)
        return RawTable.of(
            data.names, [Column(list(states), row) for states, row in zip(data.schema.states, signed, strict=True)]
        )

    return [*map(table, data.parts.map(lambda part, _: to_host(part.codes), budget))]
