"""Other programs' formats allow few characters in names, and know no bins.

So a variable is written with names that its format allows. If that loses anything, a property called gpubn holds the
rest, as JSON in URL quoting, which needs no escapes in any format.
"""

import json
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from gpubn.core.errors import InputError
from gpubn.core.schema import Schema
from gpubn.data.bins import Edges, as_bins
from gpubn.data.labels import BLANK_STATE
from gpubn.data.options import checked_states
from gpubn.network.formats.values import MALFORMED, from_json, to_json

IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"


class Written(NamedTuple):
    name: str
    states: list[str]
    note: str | None


def _allowed(labels: Sequence[Hashable], pattern: str, prefix: str) -> list[str]:
    """Each label's text if the pattern allows it, and otherwise an identifier like it."""
    fits, texts = re.compile(pattern).fullmatch, [str(label) for label in labels]
    first = {text: at for at, text in reversed([*enumerate(texts)]) if fits(text)}
    for at, text in enumerate(texts):
        if first.get(text) != at:
            text = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
            text = text if text[:1].isalpha() and fits(text) else prefix + text
            while first.setdefault(text, at) != at:
                text += f"_{at}"
            texts[at] = text
    return texts


def written(schema: Schema, name_pattern: str, state_pattern: str) -> list[Written]:
    found = []
    for name, text, states in zip(schema.names, _allowed(schema.names, name_pattern, "v"), schema.states, strict=True):
        texts, note = _allowed(states, state_pattern, "s"), None
        if (text, *texts) != (name, *states) or name in schema.edges:
            facts = text, tuple(texts), name, states, schema.edges.get(name)
            note = quote(json.dumps(to_json(facts), separators=(",", ":")), safe="")
        found.append(Written(text, texts, note))
    return found


def restored(variable: Written) -> tuple[Hashable, tuple[Hashable, ...], Edges | None]:
    """Its name, states and edges. A note no longer holds once another program has changed the variable."""
    if variable.note is not None:
        try:
            text, texts, name, states, edges = from_json(json.loads(unquote(variable.note)))
            if (text, texts) == (variable.name, tuple(variable.states)):
                if name is None or len(checked_states(name, states)) != len(texts):
                    raise ValueError
                return name, tuple(states), None if edges is None else checked_edges(edges, states)
        except MALFORMED:
            raise InputError(f"the gpubn property of {variable.name!r} is damaged") from None
    return variable.name, tuple(variable.states), None


def checked_edges(edges: Any, states: Sequence[Hashable]) -> Edges:
    found = as_bins(list(edges))
    if not isinstance(found, tuple) or len(found) - 1 != len(states) - (BLANK_STATE in states):
        raise InputError(f"the edges {edges!r} do not fit their variable's states")
    return found
