"""Priors built from others: truncations and mixtures."""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
import pytensor.tensor as pt
from scipy.special import logsumexp, softmax

from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import ModelError
from bayesest.priors.continuous import LOG_RARE, Interpolated, Univariate
from bayesest.priors.geometry import tabulate


class Composite(Univariate):
    in_pymc = False

    @property
    def components(self) -> tuple[Univariate, ...]:
        return self.args.get("comp_dists") or (self["dist"],)

    @property
    def skeleton(self) -> tuple:
        return (*super().skeleton, *(part.skeleton for part in self.components))

    def validate(self) -> None:
        if any(not isinstance(p, Univariate) or isinstance(p, Interpolated) for p in self.components):
            raise ModelError(
                f"{self.name} is built from proper distributions of one number, which {self} is not."
            )
        super().validate()

    def centres(self) -> list[float]:
        return [centre for part in self.components for centre in part.geometry.centres]


class Truncated(Composite):
    """PyMC's version needs a CDF, and loses it to rounding far out in a tail."""

    @cached_property
    def _log_kept(self) -> float:
        return self["dist"].log_mass(*self.support())

    def numbers(self) -> Iterator[Array]:
        yield from np.array([[self._log_kept], *([self[end]] for end in self.args if end != "dist")])
        yield from self["dist"].numbers()

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        log_kept = next(numbers)
        lower = next(numbers) if "lower" in self.args else -np.inf
        upper = next(numbers) if "upper" in self.args else np.inf
        logp = self["dist"].logp(value, numbers)
        return pt.switch((value >= lower) & (value <= upper), logp - log_kept, -np.inf)

    def log_mass(self, lower: float, upper: float) -> float:
        return self["dist"].log_mass(lower, upper) - self._log_kept

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        lower, upper = self.support()
        if self._log_kept < LOG_RARE:
            edges, log_masses = tabulate(self["dist"], lower, upper)
            return np.interp(rng.random(size), np.r_[0, softmax(log_masses).cumsum()], edges)
        kept = np.empty(0)
        while len(kept) < size:
            drawn = self["dist"].draw(rng, size)
            kept = np.r_[kept, drawn[(lower <= drawn) & (drawn <= upper)]]
        return kept[:size]


class Mixture(Composite):
    """PyMC's version underflows in the tails, and its gradient is NaN outside any component's support."""

    def validate(self) -> None:
        weights, count = self["w"], len(self.components)
        if len(weights) != count or weights.min() < 0 or not np.isclose(weights.sum(), 1):
            raise ModelError(
                f"Mixture needs one weight for each of its {count} components, none negative and summing to 1."
            )
        super().validate()

    def numbers(self) -> Iterator[Array]:
        for weight, part in zip(self["w"], self.components, strict=True):
            yield np.array([[weight, part.geometry.lower, part.geometry.centres[0], part.geometry.upper]])
            yield from part.numbers()

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        terms = []
        for part in self.components:
            row = next(numbers)
            weight, lower, centre, upper = (row[..., i] for i in range(4))
            inside = (value >= lower) & (value <= upper)
            logp = part.logp(pt.switch(inside, value, centre), numbers)
            terms.append(pt.switch(inside, pt.log(weight) + logp, -np.inf))
        largest = reduce(pt.maximum, terms, np.finfo(float).min)
        return largest + pt.log(sum(pt.exp(term - largest) for term in terms))

    def log_mass(self, lower: float, upper: float) -> float:
        ends = [np.clip([lower, upper], *part.support()) for part in self.components]
        parts = zip(self.components, ends, strict=True)
        return logsumexp([part.log_mass(a, b) if a < b else -np.inf for part, (a, b) in parts], b=self["w"])

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        choices, drawn = rng.choice(len(self["w"]), size, p=self["w"] / self["w"].sum()), np.empty(size)
        for index, part in enumerate(self.components):
            drawn[choices == index] = part.draw(rng, int((choices == index).sum()))
        return drawn
