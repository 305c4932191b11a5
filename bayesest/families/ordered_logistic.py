"""The ordered logistic family."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special
from scipy.stats import gumbel_l, logistic, norm

from bayesest.builder import incomplete
from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import ModelError, unknown
from bayesest.core.parameter import ORDERED, REAL, Parameter
from bayesest.core.prior import FLAT, Each, Known, Priors
from bayesest.core.sample import Sample
from bayesest.families.bernoulli import Bernoulli
from bayesest.families.categorical import declared, totals_of
from bayesest.families.ordinal import Ordinal
from bayesest.families.regression.links import LINKS
from bayesest.families.shares import share_intervals
from bayesest.inference.problem import Intervals
from bayesest.priors.special import OneOf

_LATENT = {"logit": logistic, "probit": norm, "cloglog": gumbel_l}
"""By link, the distribution of the noise around eta that the cutpoints divide into levels."""
_TAILS = {
    "logit": lambda x: (1 / (1 + 1 / (odds := np.exp(x))), 1 / (1 + odds)),
    "probit": lambda x: (special.ndtr(x), special.ndtr(-x)),
    "cloglog": lambda x: (-np.expm1(-(hazard := np.exp(x))), np.exp(-hazard)),
}
"""Its probabilities below and above a value. SciPy's distributions take five times as long."""


class OrderedLogistic(Ordinal):
    """Ordered levels: a value is at most the k-th, from 0, with log odds ``cutpoints[k] - eta``.

    Parameters
    ----------
    eta : prior or number, optional
        The location. Left out, it is 0 unless the cutpoints are known, since the data cannot tell the two apart.
    cutpoints : prior, or sequence of priors or of numbers, optional
        One fewer than the levels. One prior goes to each of them, restricted to increasing order.
    categories : sequence, optional
        Every level, lowest first. By default an ordered pandas categorical's own, or else the integers seen.
    link : {"logit", "probit", "cloglog"}, optional
        The function of that probability that takes the place of the log odds.

    Examples
    --------
    >>> model = be.OrderedLogistic(categories=["poor", "fair", "good"])
    >>> model.fit(["poor", "poor", "fair", "good"], estimators="ml").ml["cutpoints"].round(4).tolist()
    [0.0, 1.0986]
    """

    parameters = (
        Parameter("eta", REAL, role="location"),
        Parameter("cutpoints", ORDERED, ("cutpoint",), role="threshold"),
    )
    main = "eta"
    link: str

    def __init__(
        self, eta: Any = None, cutpoints: Any = None, *, categories: Any = None, link: str | None = None
    ) -> None:
        if link not in (None, *_LATENT):
            raise ModelError(unknown("link", link, _LATENT))
        self._set(categories=declared(categories), link=link or "logit")
        super().__init__({"eta": eta, "cutpoints": cutpoints}, categories=self.categories, link=link)
        prior = self.priors.get("cutpoints")
        if isinstance(prior, Each) and any(part.is_known or isinstance(part, OneOf) for part in prior.parts):
            raise ModelError("The cutpoints must be all numbers, or all continuous priors.")

    @property
    def structure(self) -> Hashable:
        return super().structure, self.link

    @property
    def _latent(self) -> Any:
        return _LATENT[self.link]

    def defaults(self, stats: Arrays) -> Priors:
        prior = self.priors.get("cutpoints", FLAT)
        return {} if prior.is_known or isinstance(prior, OneOf) else {"eta": Known(0.0)}

    def distribution(self, args: Tensors) -> Tensor:
        if self.link == "logit":
            return pm.OrderedLogistic.dist(args["eta"], args["cutpoints"])
        below = LINKS[self.link].inverse(args["cutpoints"] - pt.shape_padright(args["eta"]))
        shares = [below[..., :1], below[..., 1:] - below[..., :-1], 1 - below[..., -1:]]
        return pm.Categorical.dist(pt.concatenate(shares, axis=-1))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        """Of each level's indicator, since the levels need not be numbers."""
        p = np.stack([*self._shares(args)], axis=-1)
        return p, p * (1 - p)

    def _shares(self, args: Arrays) -> Iterator[Array]:
        """Each level's probability, as a difference in the smaller tail."""
        last, was_below, was_above = -np.inf, 0, 1
        for cutpoint in np.moveaxis(args["cutpoints"], -1, 0):
            with np.errstate(over="ignore", divide="ignore"):
                below, above = _TAILS[self.link](gap := cutpoint - args["eta"])
            yield np.where(last > 0, was_above - above, below - was_below)
            last, was_below, was_above = gap, below, above
        yield was_above

    def components(self, args: Arrays) -> list[tuple[Family, Arrays]]:
        return [(Bernoulli(), {"p": p}) for p in self._shares(args)]

    def _log_odds(self, args: Tensors, y: Tensor) -> tuple[Tensor, Tensor]:
        """Those of a value at most the level `y`, and whether there is a cutpoint above it to give them."""
        cutpoint, exists = _cutpoint(args, y)
        log_odds = LINKS[self.link].log_odds
        assert log_odds is not None
        return log_odds(cutpoint - args["eta"]), exists

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        """The difference of two logistic functions as a product, which keeps its digits in both tails."""
        (lower, has_lower), (upper, has_upper) = self._log_odds(args, y - 1), self._log_odds(args, y)
        gap = pt.switch(has_lower & has_upper, lower - upper, -np.inf)
        return self.log_cdf(args, y) + self.log_survival(args, y - 1) + pt.log1mexp(gap)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        odds, exists = self._log_odds(args, y)
        return pt.switch(exists, -pt.softplus(-odds), pt.switch(y < 0, -np.inf, 0))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        odds, exists = self._log_odds(args, y)
        return pt.switch(exists, -pt.softplus(odds), pt.switch(y < 0, 0, -np.inf))

    def reduce(self, sample: Sample) -> Arrays:
        """A row for each level. One that was never seen may have no probability, so the lowest stands in for it."""
        totals = totals_of(sample)
        y = np.where(totals > 0, np.arange(totals.shape[1]), 0)
        return {"count": sample.count, "y": y, "weights": totals}

    def _quantiles(self, totals: Array) -> Array:
        """The cutpoints less eta that give each level its share."""
        below = totals.cumsum(1)
        return self._latent.ppf(below[:, :-1] / below[:, -1:])

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        gaps, prior = self._quantiles(stats["weights"] + 0.5), priors["cutpoints"]
        if prior.is_known:
            return [{"eta": (prior["value"] - gaps).mean(1)}]
        eta = priors["eta"].known_or(0.0)
        cutpoints = gaps + eta
        lower, upper = np.transpose([(part.geometry.lower, part.geometry.upper) for part in prior.parts])
        if ((cutpoints <= lower) | (cutpoints >= upper)).any():  # Spread them out within their priors.
            lower = np.maximum.accumulate(np.where(np.isinf(lower), upper.min() - np.ptp(gaps) - 1, lower))
            upper = np.minimum.accumulate(np.where(np.isinf(upper), lower + np.ptp(gaps) + 1, upper)[::-1])
            cutpoints = lower + (upper[::-1] - lower) * special.expit(gaps)
        return [{"eta": eta, "cutpoints": cutpoints}]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        seen = stats["weights"] > 0
        count = seen.shape[1] - 1
        return _paths(count, seen.argmax(1), count - seen[:, ::-1].argmax(1))

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        return _paths(len(sample.labels["cutpoint"]), sample.ends[1].min(1), sample.ends[0].max(1))

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        if not (priors["cutpoints"].is_flat and priors["eta"].is_known):
            return None
        return {"cutpoints": priors["eta"]["value"] + self._quantiles(stats["weights"])}

    def intervals(
        self, stats: Arrays, priors: Priors, ml: Arrays, prob: float
    ) -> dict[str, Intervals] | None:
        """A cutpoint's profile likelihood is that of the levels below it against those above."""
        if not priors["eta"].is_known:
            return None
        below, count = stats["weights"].cumsum(1)[:, :-1], stats["count"][:, None]
        limits = priors["eta"]["value"] + self._latent.ppf(share_intervals(below, count - below, prob)[1:])
        errors = np.sqrt(below * (count - below) / count**3) / self._latent.pdf(
            self._quantiles(stats["weights"])
        )
        return {"cutpoints": Intervals(errors, *limits)}

    def joint_profile(self, stats: Arrays, priors: Priors, index: int, grid: Array) -> Array | None:
        if not (priors["eta"].is_known and incomplete.is_complete(stats)):
            return None
        below, gaps = stats["weights"][0, : index + 1].sum(), grid - priors["eta"]["value"]
        return below * self._latent.logcdf(gaps) + (stats["count"][0] - below) * self._latent.logsf(gaps)


def _cutpoint(args: Tensors, y: Tensor) -> tuple[Tensor, Tensor]:
    """The cutpoint just above the level `y`, or 0, and whether there is one. Indexing would be slow for a batch."""
    cutpoints = args["cutpoints"]
    chosen = pt.eq(pt.floor(y)[..., None], pt.arange(cutpoints.shape[-1]))
    found = chosen.astype(float) @ cutpoints if cutpoints.ndim == 1 else (chosen * cutpoints).sum(-1)
    return found, (y >= 0) & (y < cutpoints.shape[-1])


def _paths(count: int, least: Array, most: Array) -> list[BoundaryPath]:
    """Beyond the `least` and `most` of the data, some of the `count` cutpoints can leave eta and the others."""

    def together(indices: range, side: int, *first: Limit) -> tuple[Limit, ...]:
        """With eta they keep their distances, which leaves them no room of their own."""
        return *first, *(Limit("grows", "cutpoints", i, width=0 if first else 1, side=side) for i in indices)

    cause = "Adding one number to eta and to every cutpoint changes no probability"
    paths = [BoundaryPath(together(range(count), 0, Limit("grows", "eta")), 0, cause)]
    for k in range(count):
        below, above = range(k + 1), range(k + 1, count)
        sides = (
            ("lowest", least > k, -1, below, above),
            ("highest", most <= k, 1, range(k, count), range(k)),
        )
        for end, unseen, side, leaving, others in sides:
            if unseen.any():
                cause, eta = f"The {end} level was never seen", Limit("grows", "eta", side=-side)
                ways = together(leaving, side), together(others, -side, eta)
                paths += [BoundaryPath(limits, 0, cause, unseen) for limits in ways]
    return paths
