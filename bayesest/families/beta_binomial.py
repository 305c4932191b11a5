"""The beta-binomial family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.information import Terms, regular_shape
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.binomial import Successes
from bayesest.families.special import log_rising, log_ways, masked
from bayesest.priors.defaults import default

_BINOMIAL = (
    "The counts vary no more than a Binomial's (fit be.Binomial instead), "
    "which is the limit as alpha + beta goes to infinity"
)
_ONE_TRIAL = "With one trial a row, the data tell only alpha / (alpha + beta) (fit be.Binomial instead)"
_STEP, _REACH = 0.5, (-3, 2)
"""The log of alpha + beta is scanned in these steps, from the first to the second above the log of the largest n."""
_ROUNDING = 1e-10
"""A score or a gain in log-likelihood within this share of its terms' size is none."""


class BetaBinomial(Successes):
    """The number of successes in `n` trials, whose probability is Beta(alpha, beta) from row to row.

    Parameters
    ----------
    alpha, beta : prior or number, optional
        The shapes. With both left out, Bayes takes wide LogNormals by default. There is no ML
        estimate if a Binomial fits best.
    n : int, sequence of int or str
        The number of trials, as for `Binomial`.

    Examples
    --------
    >>> round(be.BetaBinomial(n=2).fit([0, 1, 2], estimators="ml").ml["alpha"], 6)
    1.0
    """

    parameters = (Parameter("alpha", POSITIVE, role="shape"), Parameter("beta", POSITIVE, role="shape"))

    def __init__(self, alpha: Any = None, beta: Any = None, n: Any = None) -> None:
        super().__init__({"alpha": alpha, "beta": beta}, n)

    def defaults(self, stats: Arrays) -> Priors:
        """Around a rough estimate. Where nothing can tell alpha + beta, they would be the whole answer."""
        if self.priors.keys() & {"alpha", "beta"} or stats["n"].max() == 1:
            return {}
        total = np.minimum(stats["total"], stats["largest"])
        return {"alpha": default(stats["p"] * total, 5), "beta": default((1 - stats["p"]) * total, 5)}

    def distribution(self, args: Tensors) -> Tensor:
        return pm.BetaBinomial.dist(args["alpha"], args["beta"], pt.cast(args["n"], "int64"))

    def information(self, args: Tensors, held: Tensors) -> Terms:
        def regular(x: Tensors) -> Tensors:
            share = regular_shape(total := x["alpha"] + x["beta"]) / total
            return x | {"alpha": share * x["alpha"], "beta": share * x["beta"]}

        return super().information(regular(args), regular(held))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        n, total = args["n"], args["alpha"] + args["beta"]
        mean = n * args["alpha"] / total
        return mean, mean * args["beta"] / total * (total + n) / (total + 1)

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        """A Binomial's, and terms that go to zero without cancellation as the shapes grow."""
        alpha, beta, n = args["alpha"], args["beta"], args["n"]

        def log_mass(y: Tensor) -> Tensor:
            binomial = log_ways(n, y) - y * pt.log1p(beta / alpha) - (n - y) * pt.log1p(alpha / beta)
            return binomial + log_rising(alpha, y) + log_rising(beta, n - y) - log_rising(alpha + beta, n)

        return masked((y >= 0) & (y <= n), log_mass, y)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return -pt.softplus(-_log_odds(args, y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return -pt.softplus(_log_odds(args, y))

    def tail_terms(self, args: Arrays) -> int:
        return int(args["n"].max())

    def reduce(self, sample: Sample) -> Arrays:
        """Equal rows of one data set are merged."""
        y, n, weights = np.broadcast_arrays(sample.y, sample.given["n"], sample.frequencies)
        if len(y) == 1:
            pairs, which = np.unique(y[0] + 1j * n[0], return_inverse=True)
            y, n, weights = pairs.real[None], pairs.imag[None], np.bincount(which, weights[0])[None]
        rows = {"count": sample.count, "y": y, "n": n, "weights": weights, "largest": n.max(1)}
        return rows | _scan(y, n, weights)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        p, known = stats["p"], [priors[name].known_or(0) for name in ("alpha", "beta")]
        totals = (
            [known[0] / p + known[1] / (1 - p)] if any(known) else [stats["total"], 10 * stats["largest"]]
        )
        return [{"alpha": p * total, "beta": (1 - p) * total} for total in totals]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        y, n = stats["y"], stats["n"]

        def path(kind: Any, names: tuple[str, ...], each: Array, cause: str, **more: Any) -> BoundaryPath:
            limits = tuple(Limit(kind, name) for name in names)
            return BoundaryPath(limits, -(stats["weights"] * each).sum(1), cause, **more)

        both, level = ("alpha", "beta"), "The likelihood levels off at a Binomial's as alpha + beta grows"
        return [
            path("grows", both, 0, _ONE_TRIAL, when=stats["largest"] == 1),
            path("to_lower", ("alpha",), y > 0, "There are no successes"),
            path("to_lower", ("beta",), y < n, "There are no failures"),
            path("grows", ("alpha",), n - y, "There are too few failures"),
            path("grows", ("beta",), y, "There are too few successes"),
            path("to_lower", both, (y > 0) & (y < n), "Every row is all successes or all failures"),
            path("grows", both, 0, _BINOMIAL, when=stats["overdispersed"] == 0),
            path("grows", both, 0, level, end="reachable"),
        ]


def _log_odds(args: Tensors, y: Tensor) -> Tensor:
    """Of at most `y` successes. There is no closed form, so each side is summed from the ratios of its terms."""
    inside = (y >= 0) & (y < args["n"])
    alpha, beta, n, at = (x[..., None] for x in (args["alpha"], args["beta"], args["n"], y * inside))
    k = pt.arange(n.max() + 1, dtype="float64")
    left, before = pt.maximum(n - k, 0), pt.maximum(k - 1, 0)
    logs = pt.log((left + 1) / (before + 1) * (before + alpha) / (left + beta)).cumsum(-1)

    def log_sum(chosen: Tensor) -> Tensor:
        terms = pt.switch(chosen, logs, -np.inf)
        top = disconnected_grad(terms.max(-1))
        return top + pt.log(pt.exp(terms - top[..., None]).sum(-1))

    odds = log_sum(k <= at) - log_sum((k > at) & (k <= n))
    return pt.switch(inside, odds, pt.switch(y < 0, -np.inf, np.inf))


@np.errstate(all="ignore")
def _scan(y: Array, n: Array, weights: Array) -> Arrays:
    """Roughly the best mean ``p`` and ``total`` of the shapes, and whether any beat the Binomial.

    Tarone's (1979) score tells that near the Binomial. With unequal `n`, there may be a higher mode elsewhere.
    """

    def add(terms: Array) -> Array:
        return (weights * terms).sum(1, keepdims=True)

    def log_rise(a: Array, x: Array) -> Array:
        return special.gammaln(a + x) - special.gammaln(a)

    p, least = add(y) / add(n), 0.25 / add(n)
    binomial = add(special.xlogy(y, p) + special.xlog1py(n - y, -p))
    score = add(y * (y - 1) / p + (n - y) * (n - y - 1) / (1 - p)) / add(n * (n - 1)) - 1
    p, totals = p.clip(least, 1 - least), np.exp(np.arange(_REACH[0], np.log(n.max()) + _REACH[1], _STEP))
    means, logliks = [], []
    for total in totals[::-1]:
        for _ in range(2):  # Fisher's scoring, with the information of the quasi-likelihood.
            a, b = p * total, (1 - p) * total
            gradient = add(special.psi(a + y) - special.psi(a) - special.psi(b + n - y) + special.psi(b))
            step = total * gradient * p * (1 - p) / add(n * (total + 1) / (total + n))
            p = np.clip(p + step.clip(-p / 2, (1 - p) / 2), least, 1 - least)
        means.append(p)
        logliks.append(add(log_rise(p * total, y) + log_rise((1 - p) * total, n - y) - log_rise(total, n)))
    best = np.argmax(logliks, axis=0)
    gains = np.max(logliks, axis=0) - binomial > _ROUNDING * np.abs(binomial)
    return {
        "p": np.take_along_axis(np.hstack(means), best, 1)[:, 0],
        "total": totals[::-1][best[:, 0]],
        "overdispersed": 1.0 * ((score > _ROUNDING) | gains)[:, 0],
    }
