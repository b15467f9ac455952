"""How the caller wants a table read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpubn.core.errors import InputError, listed, one_of
from gpubn.core.schema import Schema, as_list, label_key, repeated
from gpubn.data.bins import Bins, Edges, as_bins
from gpubn.data.labels import is_missing


@dataclass(frozen=True)
class Options:
    """The arguments of `Dataset`, checked."""

    states: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    bins: dict[Hashable, Bins | Edges] = field(default_factory=dict)
    measurements: Bins | Edges | None = None  # the bins of any others
    columns: list[Hashable] | None = None
    drop: list[Hashable] = field(default_factory=list)
    missing: tuple[Hashable, ...] | None = None
    blanks: str = "keep"
    case: str | None = None
    known: Schema | None = None  # that later rows are read like

    @classmethod
    def like(cls, schema: Schema) -> "Options":
        return cls(
            columns=list(schema.names), missing=schema.missing, blanks=schema.blanks, case=schema.case, known=schema
        )

    @classmethod
    def of(cls, states: Any, bins: Any, columns: Any, drop: Any, missing: Any, blanks: Any, case: Any) -> "Options":
        if states is not None and not isinstance(states, Mapping):
            raise InputError("states must map names of columns to lists of states")
        declared = {name: checked_states(name, own) for name, own in (states or {}).items()}
        each = {name: as_bins(own) for name, own in bins.items()} if isinstance(bins, Mapping) else {}
        measurements = each.pop(None, None) if bins is None or isinstance(bins, Mapping) else as_bins(bins)
        if both := [name for name in each if name in declared]:
            raise InputError(f"both states and bins are given for {listed(both)}")
        if missing is not None:
            missing = tuple(
                as_list(missing, "missing, the labels of missing cells (blanks= says what to do with them),")
            )
            if not all(isinstance(marker, str | int | float | None) for marker in missing):
                raise InputError(f"missing must list text or numbers, not {listed(missing)}")
        return cls(
            states=declared,
            bins=each,
            measurements=measurements,
            columns=None if columns is None else as_list(columns, "columns"),
            drop=[] if drop is None else as_list(drop, "drop"),
            missing=missing,
            blanks=one_of({name: name for name in ("keep", "drop", "state")}, blanks, "value of blanks"),
            case=None if case is None else one_of({name: name for name in ("merge", "keep")}, case, "value of case"),
        )

    def chosen(self, names: list[Hashable], weights: Any) -> list[Hashable]:
        """The names that `columns` and `drop` leave, once all that are mentioned are known to exist."""
        kept, known = names if self.columns is None else self.columns, set(names)
        unwanted = [*self.drop, *[weights] * isinstance(weights, str)]
        mentioned = (*self.states, *self.bins, *kept, *unwanted)
        if unknown := [name for name in mentioned if not isinstance(name, Hashable) or name not in known]:
            raise InputError(f"no column is named {listed(unknown)}; the data has {listed(names)}")
        if twice := repeated(kept):
            raise InputError(f"columns repeats {listed(twice)}")
        left_out = set(unwanted)
        return [name for name in kept if name not in left_out]


NO_OPTIONS = Options()


def checked_states(name: Hashable, declared: Any) -> list[Hashable]:
    states = as_list(declared, f"the states of {name!r}")
    if isinstance(declared, set | frozenset):
        states.sort(key=label_key)
    if not states or not all(isinstance(state, Hashable) and not is_missing(state, set()) for state in states):
        raise InputError(f"the states of {name!r} must be one or more labels, none of them None or NaN")
    if twice := repeated(states):
        raise InputError(f"the states of {name!r} repeat {listed(twice)}")
    return states
