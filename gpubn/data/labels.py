"""What a label means: which are missing, which are numbers, and which are the same."""

import re
from collections.abc import Hashable, Sequence, Set
from contextlib import suppress
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from gpubn.core.arrays import Floats

MISSING = ("NA", "?")
BLANK_STATE = "(blank)"
FORMULA = re.compile(r"(?![+-]?[0-9.]*(e[+-]?[0-9]+)?$)\'*[=+@\t\r-].", re.S)  # text that a spreadsheet would run
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,40})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")  # "007" is a code, not 7
_DECIMAL_COMMA, _THOUSANDS = re.compile(r"[+-]?[0-9]+,[0-9]+"), re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING_IN_FILES = ("NaN", "nan", "#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")


def tidy(label: Any) -> Hashable:
    """Outer spaces, the way an accent is encoded, and 1.0 beside 1 make no new state."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str):
        return normalize("NFC", label.strip())
    return int(label) if isinstance(label, float) and label.is_integer() else label


def as_number(label: Hashable) -> Any:
    """The number that a tidy label is or spells, or None."""
    if isinstance(label, str) and _NUMBER.fullmatch(label):
        return int(label) if label.lstrip("+-").isdigit() else tidy(float(label))
    return label if isinstance(label, Real) and not isinstance(label, bool) else None


def pointed(label: Any) -> Any:
    """With a point for a decimal comma."""
    return label.replace(",", ".") if isinstance(label, str) and _DECIMAL_COMMA.fullmatch(label) else label


def doubtful_marks(labels: Sequence[Any]) -> list[Hashable]:
    """One of some numbers whose comma or point may mark either thousands or a fraction, if nothing shows which."""
    texts = [label.strip() for label in labels[:10_000] if isinstance(label, str)]
    marked = [text for text in texts if "," in text] or [text for text in texts if "." in text]
    if not marked or not all(map(_THOUSANDS.fullmatch, marked)):
        return []
    return [marked[0]] if "," in marked[0] or any(len(text) > 1 and text.isdigit() for text in texts) else []


def gist(label: Hashable) -> str:
    """What is left without case, full-width forms or a full stop."""
    return normalize("NFKC", str(label)).casefold().removesuffix(".")


def markers(missing: Sequence[Hashable] | None, typed: bool) -> Set[Hashable]:
    """The tidy labels of missing cells. `typed` says that they come from a text file."""
    if missing is None:
        return {"", *MISSING, *_MISSING_IN_FILES * typed}
    return {"", *map(tidy, missing), *(number for each in missing if (number := as_number(tidy(each))) is not None)}


def is_missing(label: Hashable, marked: Set[Hashable]) -> bool:
    """Of a tidy label."""
    if isinstance(label, str):
        return label in marked or ((number := as_number(label)) is not None and number in marked)
    return pd.isna(label) is True or (label in marked and not isinstance(label, bool))


def numbers(labels: Any, marked: Set[Any]) -> tuple[Floats, list[Hashable]]:
    """Each label as a number, or NaN; and those that are neither a number nor missing. There may be millions."""
    values, strays = None, []
    with suppress(TypeError, ValueError, OverflowError):
        plain = labels if isinstance(labels, np.ndarray) else [None if label in marked else label for label in labels]
        values = np.array(plain, np.float64)
    if values is None:
        values = np.full(len(labels), np.nan)
        for place, label in enumerate(map(tidy, labels)):
            try:
                values[place] = np.nan if is_missing(label, marked) else float(pointed(label))
            except (TypeError, ValueError, OverflowError):
                strays.append(label)
    values[np.isin(values, [float(marker) for marker in marked if isinstance(marker, Real)])] = np.nan
    return values, strays
