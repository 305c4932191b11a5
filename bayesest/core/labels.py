"""Labels of levels, columns and elements, in the one form in which they are compared and written."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def plain(labels: Iterable) -> tuple:
    """Labels as Python numbers and strings. Two labels are the same level if these are equal."""
    items = map(_without_numpy, labels)
    return tuple(label if isinstance(label, int | float | str) else str(label) for label in items)


def _without_numpy(label: Any) -> Any:
    if type(label) is tuple:
        return tuple(map(_without_numpy, label))
    if isinstance(label, np.datetime64 | np.timedelta64) and isinstance(label.item(), int):
        return pd.Index([label])[0]  # NumPy gives nanoseconds as a bare integer.
    return label.item() if isinstance(label, np.generic) else label


def are_positions(labels: Iterable) -> bool:
    """Whether they are 0, 1, 2 and so on, as pandas labels what has no labels."""
    return all(label == position for position, label in enumerate(labels))
