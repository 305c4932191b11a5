"""Choose the weight of a ridge penalty by cross-validation."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import linalg

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError
from bayesest.core.options import Seed, Settings, choice, seed_of
from bayesest.core.threads import few_threads
from bayesest.data.table import Table
from bayesest.families.quadratic import decompose
from bayesest.families.regression.base import INTERCEPT
from bayesest.families.regression.linear import LeastSquares
from bayesest.learning import candidates
from bayesest.priors.special import numeric
from bayesest.reporting import style
from bayesest.reporting.result import Page, Result
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NAMED = 15
"""The paths of the largest coefficients are named."""


def _root(rows: Array) -> Array:
    """A triangle with the same sums of squares and products as the rows."""
    return linalg.qr(rows, mode="raw", check_finite=False)[1]


class _Ridge:
    """Every ridge fit to one data set, from the root of its columns: `free` unpenalised, the rest, then y."""

    def __init__(self, root: Array, free: int) -> None:
        self.head, self.block, self.free = root[:free], root[free:, free:-1], free
        order = np.argsort(-np.linalg.norm(self.block, axis=0))  # Keeps small singular values accurate.
        left, self.singular, right = np.linalg.svd(self.block[:, order], full_matrices=False)
        self.right, self.projected = right[:, np.argsort(order)], root[free:, -1] @ left
        self.design = root[:, :-1]

    @cached_property
    def rank(self) -> int:
        return int(decompose(self.design)[2]) - self.free

    def coefficients(self, gammas: Array) -> Array:
        """A row for each gamma. NaN at zero, if least squares has no single answer."""
        with np.errstate(all="ignore"):
            slopes = self.singular * self.projected / (self.singular**2 + 2 * gammas[:, None]) @ self.right
        if not gammas.all() and self.rank < self.block.shape[1]:
            slopes[gammas == 0] = np.nan
        level = (self.head[:, -1] - slopes @ self.head[:, self.free : -1].T) / np.diagonal(self.head)
        return np.hstack([level, slopes])

    def effective_parameters(self, gammas: Array) -> Array:
        squares = self.singular[: self.rank] ** 2
        return self.free + (squares / (squares + 2 * gammas[:, None])).sum(1)

    def gammas(self) -> Array:
        """From a penalty that changes nothing to one that leaves nothing."""
        if self.rank < 1:
            raise DataError("No penalised term varies in these data, so there is no penalty to choose.")
        low, high = 2 * np.log10(self.singular[[self.rank - 1, 0]]) + [-6, 3]
        return np.logspace(low, high, int(min(6 * (high - low), 300)))


def _squares(root: Array, coefficients: Array) -> Array:
    return ((coefficients @ root[:, :-1].T - root[:, -1]) ** 2).sum(-1)


@dataclass(frozen=True, repr=False, eq=False)
class Penalty(Result):
    """The cross-validated error along a path of penalties.

    Attributes
    ----------
    gamma : float
        The weight with the least error.
    table : DataFrame
        For each ``gamma``: the mean squared ``error``, its ``se``, and the effective ``parameters``.
    path : DataFrame
        The coefficients at each gamma, from all the data.
    model : LinearRegression
        The model whose MAP estimate is the penalised fit at `gamma`.
    """

    gamma: float
    table: pd.DataFrame
    path: pd.DataFrame
    model: LeastSquares
    cv: int
    random_seed: int
    _data: Table

    @property
    def coef(self) -> pd.Series:
        """The coefficients at the chosen gamma."""
        return self.path.loc[self.gamma].rename("coef")

    @cached_property
    def fit(self) -> Fit:
        """The fit of `model` to all the data. Its ``map`` is penalised, and its ``ml`` is not."""
        return Fit.announced(
            FamilyRecord.fitted(self.model, self._data, Settings(random_seed=self.random_seed))
        )

    def plot(self, kind: str = "auto", *, ax: Any = None) -> "Figure":
        """Draw the held-out ``"error"`` or the coefficients' ``"path"`` against gamma. By default, both."""
        drawings = {"error": [self._draw_error], "path": [self._draw_path]}
        drawings["auto"] = [self._draw_error, self._draw_path]
        return style.draw(
            drawings[choice("kind of plot", kind, drawings)], self._title(), ax, size=(4.8, 3.4)
        )

    def _draw_error(self, ax: Any) -> None:
        gammas, error, se = (self.table[name].to_numpy() for name in ("gamma", "error", "se"))
        ax.plot(gammas, error, **style.look("map") | {"label": "held-out error, with 1 se"})
        ax.fill_between(gammas, error - se, error + se, color=style.PALETTE[1], alpha=0.2, linewidth=0)
        self._gamma_axis(ax, "mean squared error")

    def _draw_path(self, ax: Any) -> None:
        """Names stand at the left, where the paths are furthest apart, evenly spaced and in the paths' order."""
        slopes = self.path.drop(columns=INTERCEPT, errors="ignore").dropna()
        named = slopes.iloc[0][slopes.abs().max().nlargest(_MOST_NAMED).index].sort_values()
        room = 0.1 + 0.014 * min(max(map(len, named.index)), 30)  # As a share of the axes' width.
        for _, values in slopes.drop(columns=named.index).items():
            ax.plot(values, color=style.LIGHT, linewidth=1)
        for i, (term, colour) in enumerate(zip(named.index, style.level_colours(len(named)), strict=True)):
            ax.plot(slopes[term], color=colour, linewidth=1.2)
            ax.annotate(
                style.plain(term, 30),
                (slopes.index[0], named[term]),
                (room - 0.06, (i + 0.5) / len(named)),
                textcoords="axes fraction",
                arrowprops={"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (1, 0.5)},
                color=colour,
                fontsize=8,
                ha="right",
                va="center",
            )
        self._gamma_axis(ax, "coefficient")
        gammas = self.table["gamma"]
        ax.set_xticks(
            [tick for tick in ax.get_xticks() if gammas.min() <= tick <= gammas.max()] or [self.gamma]
        )
        scale = ax.xaxis.get_transform()
        left, right = scale.transform(np.array(ax.get_xlim()))
        ax.set_xlim(scale.inverted().transform(np.array([right - (right - left) / (1 - room), right])))

    def _gamma_axis(self, ax: Any, name: str) -> None:
        gammas = self.table["gamma"].to_numpy()
        ax.axvline(self.gamma, color=style.GREY, linestyle=":", label="chosen gamma")
        if gammas.all():
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=gammas[1] if len(gammas) > 1 else 1)
        ax.set(xlabel="penalty gamma", ylabel=name)

    def _title(self) -> str:
        return f"Penalty gamma = {self.gamma:.4g}, by {self.cv}-fold cross-validation of {self.model.formula}"

    def _page(self) -> Page:
        gammas = self.table["gamma"]
        ends = {gammas.iloc[0]: "smallest", gammas.iloc[-1]: "largest"} if len(gammas) > 1 else {}
        return Page(
            self._title(),
            "How hard should the coefficients be pulled towards zero? The fit minimises half the squared "
            "error plus gamma times the sum of squared coefficients, and gamma is the one that predicts "
            "held-out rows best.",
            {
                "The chosen penalty": self.table[gammas == self.gamma].reset_index(drop=True),
                "Coefficients": self.coef.to_frame(),
            },
            [f"The best gamma is the {ends[self.gamma]} that was tried."] if self.gamma in ends else [],
            models=[repr(self.model)],
            seed=self.random_seed,
        )

    def _details(self) -> dict[str, pd.DataFrame]:
        return {"Every penalty": self.table}


def select_penalty(
    model: Any,
    data: Any,
    gammas: Any = None,
    cv: int = 10,
    *,
    weights: Any = None,
    missing: str = "error",
    random_seed: Seed = None,
) -> Penalty:
    """Minimise ``SSE / 2 + gamma * sum(coef**2)``, with gamma chosen by cross-validation.

    The intercept is left out. That is ridge regression with ``alpha = 2 * gamma``, and the MAP
    estimate under the prior ``Normal(0, sigma / sqrt(2 * gamma))``. Terms are penalised in their own units.

    Parameters
    ----------
    model : LinearRegression
        With no priors. If its noise is not known, it is estimated from the penalised fit's residuals.
    data : frame
        As for ``fit``, and so are `weights`, `missing` and `random_seed`.
    gammas : sequence of float, optional
        By default a range that runs from no shrinkage to complete shrinkage for these data.
    cv : int
        The number of shuffled folds.

    Returns
    -------
    Penalty
        With ``gamma``, ``table`` and ``fit``.

    Examples
    --------
    >>> data = {"x": [-2, -1, 0, 1, 2], "y": [-4, -2, 0, 2, 4]}
    >>> result = be.select_penalty(be.LinearRegression("y ~ x"), data, gammas=[5, 50], cv=5)
    >>> result.gamma, round(float(result.fit.map["coef"]["x"]), 6)
    (5.0, 1.0)
    """
    model, seed = candidates.as_model(model), seed_of(random_seed)
    if not isinstance(model, LeastSquares):
        raise ModelError(
            f"select_penalty takes a LinearRegression. For a {model.maker.__name__}, "
            'give cross_validate models with different priors, and estimator="map".'
        )
    if gammas is not None:
        gammas = np.unique(numeric("gammas", gammas, (0, 1)))
        if gammas[0] < 0 or gammas[-1] == np.inf:
            raise ModelError(f"gammas must be finite and at least 0, not {gammas.tolist()!r:.100}.")
    table = model.read(data, weights=weights, missing=missing)
    sample = model.encode(table).expanded()
    priors, terms = model.written_priors(sample), sample.labels["term"]
    if not all(p.is_flat or (p.is_known and name != "coef") for name, p in priors.items()):
        raise ModelError(
            "The penalty takes the place of the priors, so give select_penalty a model with none."
        )
    if not (free := int(INTERCEPT in terms)) < len(terms):
        raise ModelError(f"{model.formula!r} has no term to penalise.")
    held_out = candidates.folds(sample.rows, cv, seed)
    columns = np.column_stack([sample.given["x"][0], (sample.y - sample.given.get("offset", 0))[0]])
    with few_threads(len(terms)):
        roots = [_root(columns[rows]) for rows in held_out]
        whole = _Ridge(root := _root(np.vstack(roots)), free)
        gammas = whole.gammas() if gammas is None else gammas
        scores = np.empty((len(gammas), cv))
        for i, rows in enumerate(held_out):
            ridge = _Ridge(_root(np.vstack(roots[:i] + roots[i + 1 :])), free)
            scores[:, i] = _squares(roots[i], ridge.coefficients(gammas)) / len(rows)
    errors, sizes = candidates.mean_and_error(scores), whole.effective_parameters(gammas)
    if np.isnan(errors["error"]).all():
        raise DataError("The data cannot tell the terms apart without a penalty. Include a gamma above 0.")
    best, path = np.nanargmin(errors["error"]), whole.coefficients(gammas)
    if (noise := priors.get(model.noise)) and noise.is_known:
        sd = float(model.sd({model.noise: noise["value"]}))
    else:  # An exact fit has no noise, but a prior needs some scale, and the mode is the same at any.
        sd = float(np.sqrt(_squares(root, path[best]) / max(sample.rows - sizes[best], 1e-9))) or 1e-12
    fixed = {model.noise: noise} if noise and noise.is_known else model.from_variance(sd**2)
    gamma = float(gammas[best])
    prior = f"Normal(0, {sd / (2 * gamma) ** 0.5!r})" if gamma else None
    return Penalty(
        gamma,
        pd.DataFrame({"gamma": gammas} | errors | {"parameters": sizes}),
        pd.DataFrame(path, pd.Index(gammas, name="gamma"), pd.Index(terms, name="term")),
        model.maker(model.formula, coef=prior, **fixed),
        cv,
        seed,
        table,
    )
