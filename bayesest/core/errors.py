"""The errors and the warning that users see."""

import difflib
import functools
import os
import warnings
from collections.abc import Iterable
from pathlib import Path


class DataError(ValueError):
    """The data do not suit the model, or cannot be read."""


class ModelError(ValueError):
    """The model, a prior or an option is not valid."""


class EstimateWarning(UserWarning):
    """An estimate does not exist, or was not reached, and is NaN."""


def warn(message: str) -> None:
    """Issue an `EstimateWarning` that points at the caller's own line."""
    ours = (str(Path(__file__).parents[1]) + os.sep, functools.__file__.removesuffix(".py"))
    warnings.warn(message, EstimateWarning, skip_file_prefixes=ours)


def warn_all(sentences: Iterable[str]) -> None:
    """One warning for all of them, if there are any."""
    if message := " ".join(sentences):
        warn(message)


def listed(names: Iterable[object], most: int = 40) -> str:
    """Names separated by commas, cut short if they are many."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def either(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} or {last}" if rest else last


def cause_of(reason: str) -> str:
    """A reason reads "Cause, so consequence. Cure."."""
    return reason.partition(", so ")[0]


def merged(reasons: list[str]) -> str:
    """Join reasons that share a cause. The result has the first and last consequence, and the last cure."""
    cause, _, rest = reasons[0].partition(", so ")
    first = rest.partition(". ")[0]
    last, _, cure = reasons[-1].partition(", so ")[2].partition(". ")
    if not cure:
        return reasons[-1]
    repeats = last.replace("posterior density", "likelihood") == first or last == first
    return f"{cause}, so {first}{'' if repeats else ', and ' + last}. {cure}"


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """The message for a name that is not among the choices."""
    texts = {str(choice).lower(): str(choice) for choice in choices}
    close = difflib.get_close_matches(str(name).lower()[:100], texts, n=1)
    hint = f" Did you mean {texts[close[0]]!r}?" if close else ""
    return f"Unknown {what} {name!r:.100}.{hint} The choices are: {listed(texts.values()) or 'none'}."
