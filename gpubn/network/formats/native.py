"""gpubn's own JSON, which loses nothing."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpubn.core.arrays import Floats
from gpubn.core.errors import InputError, listed
from gpubn.core.schema import Schema, repeated
from gpubn.data.options import Options, checked_states
from gpubn.network.fitting import Fitted, Prior
from gpubn.network.formats.notes import checked_edges
from gpubn.network.formats.values import MALFORMED, from_json, to_json
from gpubn.network.model import BayesianNetwork
from gpubn.network.net import Net

FORMAT, VERSION = "gpubn network", 1


def lines(network: BayesianNetwork) -> Iterator[str]:
    """A line for each variable."""
    schema, net, fitted = network.schema, network.net, network.fitted
    head = {"format": FORMAT, "version": VERSION, "missing": to_json(schema.missing), "case": schema.case}
    head |= {"blanks": schema.blanks, "weights": schema.weights}
    fit = fitted and {"pseudocount": fitted.prior.each, "ess": fitted.prior.spread, "expected": fitted.expected}
    yield json.dumps(head | {"fit": fit})[:-1] + ', "variables": ['
    arrays = {"table": net.tables, "counts": fitted and fitted.counts, "prior": fitted and fitted.prior.own}
    for at, name in enumerate(schema.names):
        variable = {
            "name": to_json(name),
            "states": to_json(schema.states[at]),
            "declared": name in schema.declared,
            "edges": to_json(schema.edges.get(name)),
            "parents": [to_json(schema.names[parent]) for parent in network.structure[at]],
            **{key: net.table(at, values).ravel().tolist() for key, values in arrays.items() if values is not None},
        }
        yield json.dumps(variable) + "," * (at + 1 < len(schema.names))
    yield "]}"


def read(text: str) -> BayesianNetwork:
    try:
        content = json.loads(text)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError("it is JSON, but not a network that gpubn saved")
        if content["version"] != VERSION:
            raise InputError(
                f"it has version {content['version']!r} of the format and this gpubn reads {VERSION}; upgrade"
            )
        return _network(content)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: it is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    except MALFORMED as error:
        raise InputError(
            f"it lacks the field {error}" if isinstance(error, KeyError) else f"a field has the wrong form: {error}"
        ) from None


def _network(content: dict[str, Any]) -> BayesianNetwork:
    variables, fit = content["variables"], content["fit"]
    names = [from_json(variable["name"]) for variable in variables]
    if not names or None in names or repeated(names):
        raise InputError("it needs one or more variables, each with a name of its own")
    states = [tuple(checked_states(name, from_json(own["states"]))) for name, own in zip(names, variables, strict=True)]
    edges = {
        names[at]: checked_edges(from_json(own["edges"]), states[at])
        for at, own in enumerate(variables)
        if own["edges"]
    }
    declared = frozenset(name for name, own in zip(names, variables, strict=True) if own["declared"])
    options = Options.of(None, None, None, None, from_json(content["missing"]), content["blanks"], content["case"])
    weights = None if content["weights"] is None else str(content["weights"])
    schema = Schema(
        tuple(names), tuple(states), edges, declared, options.missing, options.case, options.blanks, weights
    )
    structure = [schema.columns(from_json(variable["parents"])) for variable in variables]
    if twice := [name for name, parents in zip(names, structure, strict=True) if repeated(parents)]:
        raise InputError(f"the parents of {listed(twice)} repeat")
    net = Net.uniform(schema, structure)

    def joined(key: str) -> Floats:
        if lacking := [name for name, variable in zip(names, variables, strict=True) if key not in variable]:
            raise InputError(f"the field {key!r} is lacking for {listed(lacking)}")
        arrays = [np.array(variable[key], np.float64) for variable in variables]
        for name, values, size in zip(names, arrays, np.diff(net.table_start).tolist(), strict=True):
            if values.shape != (size,) or not ((values >= 0) & (values < 1e200)).all():
                raise InputError(f"the {key} of {name!r} must be {size:,} finite numbers, none negative")
        return np.concatenate(arrays)

    fitted = None
    if fit is not None:
        each, spread = (Prior.of(fit[key], schema, net).each for key in ("pseudocount", "ess"))
        prior = Prior(each, spread, joined("prior") if "prior" in variables[0] else None)
        fitted = Fitted(joined("counts"), prior, bool(fit["expected"]))
    return BayesianNetwork(schema, structure, net._replace(tables=joined("table")).checked(names), fitted)
