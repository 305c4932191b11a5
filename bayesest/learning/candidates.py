"""What the ways of choosing a model share: labelled candidates, folds, and counts of parameters."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError
from bayesest.core.options import whole
from bayesest.families.gaussian import Noise
from bayesest.models.base import Model
from bayesest.models.text import parse_model
from bayesest.reporting.style import plain


def as_model(model: Any) -> Model:
    """A model, or the one that a text describes."""
    model = parse_model(model) if isinstance(model, str) else model
    if not isinstance(model, Model):
        name = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise ModelError(
            f'A model is needed, such as be.Gamma() or be.LinearRegression("y ~ x"), not {name}.'
        )
    return model


def labelled(items: Any, what: str) -> dict[Hashable, Any]:
    """The candidates by label. Those in a list are numbered."""
    found = dict(enumerate(items)) if isinstance(items, list | tuple) else items
    if not isinstance(found, Mapping) or not found:
        raise ModelError(f'Give the {what} as a dict from label to each, such as {{"a": ..., "b": ...}}.')
    return dict(found)


def names_of(models: Sequence[Any]) -> list[str]:
    """Each family's name; its whole text where several share the name; and a number where they share that too."""
    families = [model.maker.__name__ if isinstance(model, Model) else "PyMC model" for model in models]
    texts = [name if families.count(name) == 1 else repr(m) for name, m in zip(families, models, strict=True)]
    seen: Counter[str] = Counter()
    names = []
    for text in texts:
        seen[text] += 1
        names.append(text if texts.count(text) == 1 else f"{text} #{seen[text]}")
    return names


def index_of(labels: Any) -> pd.Index:
    return pd.Index(list(labels), name="model", tupleize_cols=False)


def described(models: Mapping[Hashable, Any]) -> list[str]:
    return [f"{label}: {model}" for label, model in models.items()]


def label_axis(ax: Any, labels: Any) -> None:
    """Name the models that stand at 0, 1, 2 and so on."""
    texts, step = [plain(label, 24) for label in labels], -(-len(labels) // 20)
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, texts[::step])) > 36 else {}
    ax.set_xticks(range(0, len(texts), step), texts[::step], **slant)
    ax.set(xlabel="model", xlim=(-0.5, len(texts) - 0.5))


def is_gaussian_regression(model: Model) -> bool:
    return model.conditional and isinstance(model, Noise)


def folds(rows: int, cv: int, seed: int) -> list[Array]:
    """The held-out rows of each fold: those of scikit-learn's shuffled ``KFold`` with this seed."""
    if whole("cv", cv, 2) > rows:
        raise DataError(f"cv={cv} needs at least {cv} rows, and there are {rows}. Use fewer folds.")
    return np.array_split(np.random.RandomState(seed % 2**32).permutation(rows), cv)


def mean_and_error(scores: Array) -> dict[str, Array]:
    """The mean over the folds, which are the last axis, and its standard error."""
    with np.errstate(invalid="ignore"):
        return {"error": scores.mean(-1), "se": scores.std(-1, ddof=1) / np.sqrt(scores.shape[-1])}
