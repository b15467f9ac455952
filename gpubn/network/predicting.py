"""Questions about every row of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpubn.core.arrays import Floats, Ints
from gpubn.core.budget import Budget
from gpubn.core.errors import InputError, listed, one_of
from gpubn.core.schema import Schema
from gpubn.data.evidence import row_codes
from gpubn.network.by_hand import categorical, state_index
from gpubn.network.inference.engine import Engine


def raises(option: str, name: str) -> bool:
    return one_of({"raise": True, "blank": False}, option, f"value of {name}")


def _index(data: Any, n_rows: int) -> pd.Index:
    return data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(n_rows)


def _refuse_impossible(totals: Floats, index: pd.Index) -> None:
    if len(rows := index[totals == -np.inf]):
        raise InputError(
            f"these rows have probability zero: {listed(rows.tolist(), 10)}; pass impossible='blank' to keep the rest, "
            "or fit with a prior"
        )


def predict_proba(
    schema: Schema, engine: Engine, data: Any, variable: int, unknown: str, impossible: str, budget: Budget
) -> pd.DataFrame:
    strict = raises(impossible, "impossible")
    codes = row_codes(schema, data, raises(unknown, "unknown"), budget, variable)
    found, index = np.ones((schema.arity[variable], codes.shape[1])), _index(data, codes.shape[1])

    def keep(_: int, rows: Ints, posterior: Floats) -> None:
        found[:, rows] = posterior

    totals = engine.posteriors(codes, np.arange(len(codes)) == variable, keep, budget)
    if strict:
        _refuse_impossible(totals, index)
    found[:, totals == -np.inf] = np.nan
    return pd.DataFrame(found.T, index, state_index(schema, [variable]), copy=False)


def _as_frame(data: Any) -> Any:
    """A table that is in memory already, so that its other columns can be kept."""
    return pd.DataFrame(data) if isinstance(data, Mapping) else data.to_pandas() if hasattr(data, "to_pandas") else data


def predict(schema: Schema, engine: Engine, data: Any, unknown: str, impossible: str, budget: Budget) -> pd.DataFrame:
    strict, codes = raises(impossible, "impossible"), row_codes(schema, data, raises(unknown, "unknown"), budget)
    data = _as_frame(data)
    filled, wanted, index = codes.clip(0), codes.min(axis=1, initial=0) < 0, _index(data, codes.shape[1])

    def keep(variable: int, rows: Ints, posterior: Floats) -> None:
        filled[variable, rows] = posterior.argmax(axis=0)

    totals = engine.posteriors(codes, wanted, keep, budget)
    if strict:
        _refuse_impossible(totals, index)
    filled[:, totals == -np.inf] = codes[:, totals == -np.inf]
    named = isinstance(data, pd.DataFrame) and bool(schema.column_of.keys() & set(data.columns))
    columns = dict(data.items()) if named else {}
    for variable, name in enumerate(schema.names):
        if name not in columns or wanted[variable]:
            states = pd.Series(categorical(schema.states[variable], filled[variable]), index)
            measured = (
                name in columns and name in schema.edges
            )  # the values that were observed say more than their bins
            columns[name] = (
                columns[name].astype(object).where(codes[variable] >= 0, states.to_numpy()) if measured else states
            )
    return pd.DataFrame({name: values.array for name, values in columns.items()}, index)
