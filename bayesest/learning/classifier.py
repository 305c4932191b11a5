"""Classify by Bayes' rule, from a parametric density for each class."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, listed, warn
from bayesest.core.files import FilePath
from bayesest.core.options import seed_of
from bayesest.core.threads import few_threads
from bayesest.learning.classifier_check import check_normality, is_gaussian
from bayesest.learning.classifier_figures import ClassifierReport
from bayesest.learning.classifier_inputs import (
    as_data_errors,
    checked_family,
    class_probabilities,
    read_rows,
    row_weights,
)
from bayesest.learning.discriminants import log_joint
from bayesest.learning.family_classes import by_feature, fit_families
from bayesest.learning.gaussian_classes import fit_gaussians
from bayesest.priors.special import numeric
from bayesest.reporting.reports import Section
from bayesest.results.check import Check

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 400
"""The most rows of each class that are kept for figures."""


class ParametricClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that fits a density to each class, and applies Bayes' rule.

    Parameters
    ----------
    family : model, or a dict or list with one for each feature, optional
        The class density, with its priors. Univariate families mean independent features. Left out, it
        is Gaussian, under the prior ``NormalInverseWishart(grand mean, 0.01, d + 2, diag(pooled
        within-class variances))`` or the matching inverse gammas. Constant features are then ignored.
    estimator : {"bayes", "map", "ml"}
        The posterior predictive density, or a plug-in estimate.
    covariance : {"full", "shared", "diagonal", "spherical"}
        For Gaussian classes: a matrix each, one pooled matrix, independent features, or one variance for all.
    class_prior : sequence, dict or "equal", optional
        The classes' probabilities, in the order of ``classes_`` or by label. By default, their frequencies.
    random_state : int, optional
        For families whose posterior predictive needs draws.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray
        The sorted labels, their numbers of rows or total weights, and their prior probabilities.

    Examples
    --------
    >>> classifier = be.ParametricClassifier().fit([[1], [2], [3], [7], [8], [9]], list("aaabbb"))
    >>> classifier.predict([[2.5], [6]]).tolist()
    ['a', 'b']
    >>> classifier.decide([[2.5], [5]], reject=0.1).tolist()
    ['a', None]
    """

    def __init__(
        self,
        family: Any = None,
        estimator: str = "bayes",
        covariance: str = "full",
        class_prior: Any = None,
        random_state: Any = None,
    ) -> None:
        self.family = family
        self.estimator = estimator
        self.covariance = covariance
        self.class_prior = class_prior
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "densities_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each class's density to its rows of `X`.

        A row counts as `sample_weight` rows, which need not be whole. So under a prior their scale matters.
        """
        self.__dict__.pop("densities_", None)
        checked_family(self)
        x, y = read_rows(self, X, y, reset=True)
        if (weights := row_weights(sample_weight, len(y))) is not None:
            x, y, weights = (each[weights > 0] for each in (x, y, weights))
        features = list(getattr(self, "feature_names_in_", range(x.shape[1])))
        family, joint = checked_family(self, features)
        self.family_ = by_feature(family, features) if isinstance(family, list | dict) else family
        self.features_ = list(getattr(self, "feature_names_in_", (f"x{j}" for j in range(x.shape[1]))))
        codes, labels = pd.factorize(y)
        with as_data_errors():
            check_classification_targets(y if 2 * len(labels) > len(y) else labels.repeat(2))
        self.classes_, order = np.unique(labels, return_index=True)
        if len(labels) < 2:
            raise DataError("y has only one class, and a classifier needs two or more.")
        members = {
            label: np.flatnonzero(codes == i) for label, i in zip(self.classes_.tolist(), order, strict=True)
        }
        self.class_count_ = np.array(
            [len(rows) if weights is None else weights[rows].sum() for rows in members.values()]
        )
        self.class_prior_ = class_probabilities(self.class_prior, list(members), self.class_count_)
        shown = [rows[:: -(-len(rows) // _SHOWN)] for rows in members.values()]
        self.shown_ = [x[rows] for rows in shown]
        self.shown_weights_ = None if weights is None else weights[np.concatenate(shown)]
        if weights is not None and self.estimator == "ml" and weights.mean() < 1:
            weights = weights / weights.mean()  # Their scale is nothing to ML, whose rules count rows.
        with few_threads(x.shape[1]):
            if family is None:
                self.densities_: Any = fit_gaussians(
                    x, weights, members, self.covariance, self.estimator, joint
                )
            else:
                families = self.family_ if isinstance(self.family_, list) else [family] * x.shape[1]
                self.densities_ = fit_families(
                    families, x, weights, self.features_, members, self.estimator, seed_of(self.random_state)
                )
        return self

    def discriminant(self, X: Any) -> Array:
        """``log p(x | C) + log P(C)``, with a row for each row of `X` and a column for each class."""
        check_is_fitted(self)
        return log_joint(self, read_rows(self, X)).T

    def _log_odds(self, X: Any) -> Array:
        """Against the most probable class."""
        check_is_fitted(self)
        scores = log_joint(self, read_rows(self, X), relative=True).T
        if (lost := ~np.isfinite(top := scores.max(1))).any():
            if all(is_gaussian(block.family) for block in getattr(self.densities_, "blocks", ())):
                raise DataError(f"Row {lost.argmax()} is so far from every class that its density overflows.")
            warn(
                f"No class could have given {lost.sum():,} of the rows (first, row {lost.argmax()}), "
                'so they get the prior probabilities. estimator="bayes" allows for values not yet seen.'
            )
            with np.errstate(divide="ignore"):
                scores[lost], top[lost] = np.log(self.class_prior_), np.log(self.class_prior_.max())
        scores -= top[:, None]
        return scores

    def predict_proba(self, X: Any) -> Array:
        """Each class's posterior probability, in the order of ``classes_``."""
        scores = self._log_odds(X)
        odds = np.exp(scores, out=scores)
        return np.divide(odds, odds.sum(1, keepdims=True), out=odds)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate where that underflows."""
        scores = self._log_odds(X)
        return scores - np.log(np.exp(scores).sum(1, keepdims=True))

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        picks = self.predict_proba(X).argmax(1)  # First, so that an unfitted classifier says so.
        return self.classes_[picks]

    def decide(self, X: Any, loss: Any = None, reject: float | None = None) -> Array:
        """The class with the least expected loss.

        Parameters
        ----------
        loss : matrix or DataFrame, optional
            ``loss[i][j]`` is the cost of deciding class j when the truth is class i. By default
            1 for any error.
        reject : float, optional
            The cost of not deciding. A row whose every decision is expected to cost more gets None.
        """
        probabilities, labels = self.predict_proba(X), self.classes_.tolist()
        if isinstance(loss, pd.DataFrame):
            loss = loss.loc[labels, labels] if set(loss.index) == set(loss.columns) == set(labels) else [[0]]
        costs = 1 - np.eye(len(labels)) if loss is None else numeric("loss", loss, (2,), -np.inf)
        if costs.shape != (len(labels),) * 2:
            raise ModelError(
                f"loss needs a row (the truth) and a column (the decision) for each of: {listed(labels)}."
            )
        risks = probabilities @ costs
        decisions = self.classes_[risks.argmin(1)]
        if reject is None:
            return decisions
        if (cost := numeric("reject", reject, (0,))) < costs.min():
            raise ModelError(f"reject is the cost of not deciding, so it must be at least {costs.min():g}.")
        return np.where(risks.min(1) > cost, np.array(None), decisions.astype(object))

    def summary(self) -> pd.DataFrame:
        """Each class's estimates, indexed by class and parameter, in a column named for the estimator."""
        check_is_fitted(self)
        rows = [
            (label, name, value)
            for k, label in enumerate(self.classes_.tolist())
            for name, value in (
                {"P(class)": self.class_prior_[k]} | self.densities_.estimates(k, self.features_)
            ).items()
        ]
        return pd.DataFrame(rows, columns=["class", "parameter", self.estimator]).set_index(
            ["class", "parameter"]
        )

    def check(self, X: Any, y: Any) -> Check:
        """Test each class's rows for normality, which a Gaussian density assumes. It needs no fit."""
        family = checked_family(self)[0]
        several, reader = isinstance(family, list | dict), ParametricClassifier(self.family)
        x, y = read_rows(reader if several else ParametricClassifier(), X, y, reset=True)
        with np.errstate(all="ignore"), as_data_errors():
            if several:
                families = by_feature(family, list(getattr(reader, "feature_names_in_", range(x.shape[1]))))
                scaled: list[Array] = [
                    f.gaussian_scale(x[:, j].astype(float)) for j, f in enumerate(families) if is_gaussian(f)
                ]
                x = np.column_stack(scaled) if scaled else None
            elif family is not None:
                x = family.gaussian_scale(x)
        if x is None:
            raise ModelError(
                f"{family} is not Gaussian. To test it, fit it to one class's feature and check that."
            )
        if not np.isfinite(x).all():
            raise DataError(f"X has values that {family} cannot produce.")
        return check_normality(x, y)

    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw densities, posteriors and thresholds for one feature, or decision regions for two.

        With more, draw how surely the training rows are classified, and the regions of the best two features.
        """
        check_is_fitted(self)
        return ClassifierReport(self).plot(ax=ax)

    def report(self, path: FilePath, title: str | None = None, include: Any = ()) -> None:
        """Write the classes, their estimates and the figure as one self-contained HTML file, as `Fit.report` does."""
        check_is_fitted(self)
        ClassifierReport(self).report(path, title, include)

    def _repr_section_(self, heading: str) -> Section:
        check_is_fitted(self)
        return ClassifierReport(self)._repr_section_(heading)
