"""A shortcut for logistic and Poisson regression: the likelihood y * eta - size * cumulant(eta)."""

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, take
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.quadratic import minimise
from bayesest.families.regression.general import WithPaths
from bayesest.families.regression.least_squares import factorise
from bayesest.families.regression.paths import SEPARATED, ZEROS
from bayesest.families.regression.reweighting import logistic_rates, pilot_fit
from bayesest.families.regression.ridges import collinear_paths, elements, separation_paths
from bayesest.families.special import log_choose
from bayesest.priors.reference import is_jeffreys


class Canonical(WithPaths):
    """It is worked in an orthonormal basis, around a pilot fit."""

    @property
    def is_logistic(self) -> bool:
        return self.equations[0].link == "logit"

    def _rates(self, eta: Array) -> tuple[Array, Array]:
        return logistic_rates(eta) if self.is_logistic else ((mean := np.exp(eta)), mean)

    def reduce(self, sample: Sample) -> Arrays:
        y, (q, root, inverse) = sample.y, factorise(sample.given["x"][0])
        n, offset = sample.given.get("n", np.ones((1, sample.rows))), sample.given.get("offset", 0)
        if self.is_logistic:
            rough, falls = np.log((y + 0.5) / (n - y + 0.5)), y < n
            constant = log_choose(n, y) if "n" in sample.given else np.zeros_like(y)
        else:
            rough, falls, constant = np.log(y + 0.5), True, -special.gammaln(y + 1)
        events, size = y * sample.frequencies[:1], n * sample.frequencies[:1]
        pilot, curvature, exists = pilot_fit(q, events, size, offset, (rough - offset) @ q, self._rates)
        if is_jeffreys(self.written.get("prior")) or is_jeffreys(self.priors.get("coef")):
            # Firth's estimate is that of data with half of each row's leverage added to each outcome.
            variances = size * self._rates(pilot @ q.T + offset)[1]
            half = (
                np.where(
                    exists[:, None], variances * np.vecdot(q @ np.linalg.inv(curvature), q), (q**2).sum(1)
                )
                / 2
            )
            pilot, curvature, _ = pilot_fit(
                q, events + half, size + 2 * half * self.is_logistic, offset, pilot, self._rates
            )
        eta = pilot @ q.T + offset
        return {
            "count": sample.count,
            "basis": np.ascontiguousarray(q.T)[None],
            "root": root[None],
            "pilot": pilot @ inverse.T,
            "eta": eta,
            "size": size,
            "score": events @ q,
            "constant": sample.total(constant) + (events * eta).sum(1),
            "information_root": np.linalg.cholesky(curvature).mT @ root,
            "exists": exists,
            "rises": (y > 0) if not exists.all() else np.zeros((1, 0)),
            "falls": np.broadcast_to(falls, y.shape) if not exists.all() else np.zeros((1, 0)),
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        shift = stats["root"] @ (values["coef"] - stats["pilot"])
        cumulant = pt.softplus if self.is_logistic else pt.exp
        normaliser = (stats["size"] * cumulant(stats["eta"] + shift @ stats["basis"])).sum()
        return stats["constant"] + (stats["score"] * shift).sum() - normaliser

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """The pilot fit, with the free coefficients making up for any known ones."""
        fit = minimise(stats["information_root"], stats["pilot"], np.zeros(1), priors["coef"])
        return [{"coef": fit.centre}]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"coef": stats["information_root"]}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        root, members = stats["root"][0], np.arange(len(stats["count"]))
        columns, cause = elements("coef", root.shape[1]), SEPARATED if self.is_logistic else ZEROS
        paths = collinear_paths(priors, columns, root)
        for member in members[~stats["exists"]]:
            rises, falls = (take(stats[side], [member])[0] for side in ("rises", "falls"))
            design = stats["basis"][0].T @ root
            paths += separation_paths(priors, columns, design, rises, falls, cause, members == member)
        return paths
