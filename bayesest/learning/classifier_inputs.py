"""A classifier's options and weights, checked."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.options import ESTIMATORS, choice
from bayesest.families.base import Distribution, Vector
from bayesest.learning.candidates import as_model
from bayesest.priors.special import NormalInverseWishart, numeric

COVARIANCES = ("full", "shared", "diagonal", "spherical")


def checked_family(classifier: Any, features: Iterable = ()) -> tuple[Any, Any]:
    """The family, or None and any joint prior if the classes are Gaussian with a covariance structure."""
    estimator = choice("estimator", classifier.estimator, ESTIMATORS)
    covariance = choice("covariance", classifier.covariance, COVARIANCES)
    if classifier.family is None:
        return None, None
    if isinstance(classifier.family, Mapping | list | tuple):
        return _by_feature(classifier.family, covariance), None
    family = _distribution(classifier.family)
    family = family.aligned(tuple(features)) if isinstance(family, Vector) else family
    if covariance == "full" or (covariance == "diagonal" and not isinstance(family, Vector)):
        return family, None
    joint = family.written.get("prior")
    if family.joint_prior is NormalInverseWishart and (joint or (estimator == "ml" and not family.priors)):
        return None, joint
    raise ModelError(
        f"covariance={covariance!r} does not apply to {family}. "
        "Leave the family out, or use MvNormal(prior=NormalInverseWishart(...))."
    )


def _by_feature(given: Any, covariance: str) -> list[Distribution] | dict[Any, Distribution]:
    is_dict = isinstance(given, Mapping)
    families = [_distribution(each) for each in (given.values() if is_dict else given)]
    if any(isinstance(each, Vector) for each in families) or covariance not in ("full", "diagonal"):
        raise ModelError(
            "With a family for each feature, the features are independent. Use univariate families, "
            "and leave covariance= out."
        )
    return dict(zip(given, families, strict=True)) if is_dict else families


def _distribution(family: Any) -> Distribution:
    if not isinstance(family := as_model(family), Distribution):
        raise ModelError(f"family must be a distribution, such as be.Poisson(), not {family}.")
    return family


def class_probabilities(class_prior: Any, labels: list, counts: Array) -> Array:
    if class_prior is None:
        return counts / counts.sum()
    if isinstance(prior := class_prior, str):
        choice("class_prior", prior, ["equal"])
        return np.full(len(labels), 1 / len(labels))
    if isinstance(prior, Mapping | pd.Series):
        prior = [prior[label] for label in labels] if set(prior.keys()) == set(labels) else [-1]
    prior = numeric("class_prior", prior, (1,))
    if len(prior) != len(labels) or prior.min() < 0 or abs(prior.sum() - 1) > 1e-6:
        raise ModelError(
            f"class_prior must have a probability for each class ({listed(labels)}), "
            f"and sum to 1, not {class_prior!r:.100}."
        )
    return prior / prior.sum()


def row_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    with as_data_errors():
        weights = np.array(np.asarray(sample_weight), dtype=float)
    weights = weights if weights.ndim else np.full(rows, weights)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(
            f"sample_weight must have a finite number of at least 0 for each of the {rows:,} rows."
        )
    if not weights.any():
        raise DataError("Every sample_weight is zero, so no class has a row.")
    return weights


@contextmanager
def as_data_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DataError(str(error)) from None


def read_rows(classifier: Any, *data: Any, reset: bool = False) -> Any:
    """X, or X and y, as scikit-learn checks them. Only a discrete family's features may be labels."""
    several = isinstance(classifier.family, Mapping | list | tuple)
    labels = several or (classifier.family is not None and as_model(classifier.family).discrete)
    if several and not hasattr(data[0], "shape"):  # NumPy would make text of the numbers beside a label.
        data = np.array(data[0], dtype=object), *data[1:]
    with as_data_errors():
        return validate_data(classifier, *data, reset=reset, dtype=None if labels else np.float64)
