"""Priors with a density, which is written as a graph and compiled once for each skeleton."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.utils import ParameterValueError
from scipy.special import logsumexp

from bayesest.backends.evaluator import Evaluator, sampler, symbol
from bayesest.core.arrays import Array, Tensor
from bayesest.core.cache import compiled
from bayesest.core.errors import ModelError
from bayesest.core.prior import Geometry, Prior
from bayesest.priors.catalogue import CATALOGUE
from bayesest.priors.geometry import measure, tabulate

LOG_RARE = np.log(0.01)
"""Where a truncation keeps less mass, rejection sampling is slow and a difference of CDFs loses digits."""


class Continuous(Prior):
    """A distribution in the catalogue. Its graphs take tensors for its `numbers`, and never read its own."""

    in_pymc = True
    """False if PyMC lacks it, or loses its density in the tails."""

    def dist(self, numbers: Iterator[Tensor], **shape: Any) -> Tensor:
        return getattr(pm, self.name).dist(**{key: next(numbers) for key in self.args}, **shape)

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        return pm.logp(self.dist(numbers), value)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        numbers = [number[0] for number in self.numbers()]

        def build() -> Evaluator:
            symbols, count = [symbol("argument", x.ndim) for x in numbers], pt.lscalar("size")
            return sampler(self.dist(iter(symbols), size=(count,)), [count, *symbols])

        return compiled(("prior draws", self.skeleton), build)(rng, np.array(size), *numbers)[0]

    def _evaluate(self, what: str, graph: Callable[[Iterator[Tensor]], Tensor], *arrays: Array) -> Array:
        """The value of a graph of `arrays` and then its numbers. Invalid arguments are a `ModelError`."""
        arrays += tuple(number[0] for number in self.numbers())

        def build() -> Evaluator:
            symbols = [symbol("argument", x.ndim) for x in arrays]
            return Evaluator(symbols, [graph(iter(symbols))])

        try:
            return compiled((f"prior {what}", self.skeleton), build)(*arrays)[0]
        except ParameterValueError as error:
            raise ModelError(f"{self} is not a valid prior: it needs {error}.") from None


class Univariate(Continuous):
    """A distribution of one number."""

    @property
    def components(self) -> tuple["Univariate", ...]:
        return ()

    def logpdf(self, values: Array) -> Array:
        return self._evaluate("density", lambda inputs: self.logp(next(inputs), inputs), values)

    def validate(self) -> None:
        _ = self.geometry  # Measuring the density is what finds invalid arguments.

    @cached_property
    def geometry(self) -> Geometry:
        kinks = np.ravel(self.args.get(CATALOGUE[self.name].kinks or "", []))
        return measure(
            self, *self.support(), self.centres(), kinks, [part.geometry for part in self.components]
        )

    def support(self) -> tuple[float, float]:
        entry = CATALOGUE[self.name]
        lower = self.args.get(entry.lower, -np.inf) if isinstance(entry.lower, str) else entry.lower
        upper = self.args.get(entry.upper, np.inf) if isinstance(entry.upper, str) else entry.upper
        lower = max(np.min(lower), min((part.geometry.lower for part in self.components), default=-np.inf))
        upper = min(np.max(upper), max((part.geometry.upper for part in self.components), default=np.inf))
        if not lower < upper:
            raise ModelError(f"{self} is not a valid prior: its lower end must be below its upper end.")
        return lower, upper

    def centres(self) -> list[float]:
        self.logpdf(np.zeros(1))  # Only the density checks the arguments.
        centre = self._evaluate("centre", lambda numbers: support_point(self.dist(numbers)))
        return [float(np.nan_to_num(centre, posinf=1))]

    def log_mass(self, lower: float, upper: float) -> float:
        """The log of the probability between two points of its support."""
        if CATALOGUE[self.name].has_cdf:  # Quadrature would miss mass at a pole, as of Gamma(0.001, 0.001).
            ends = np.array([lower, upper])
            logcdf = self._evaluate("cdf", lambda x: pm.logcdf(value=next(x), rv=self.dist(x)), ends)
            below, up_to = np.where(ends == self.support(), [0, 1], np.exp(logcdf))
            if up_to - below > np.exp(LOG_RARE):
                return np.log(up_to - below)
        return logsumexp(tabulate(self, lower, upper)[1])


class Interpolated(Univariate):
    """PyMC's version takes only constants, and numba cannot compile it."""

    in_pymc = False

    def validate(self) -> None:
        x, density = self.args.values()
        if len(x) < 2 or x.shape != density.shape or (np.diff(x) <= 0).any() or density.min() < 0:
            raise ModelError("Interpolated needs increasing x_points, and a density of 0 or more at each.")
        super().validate()

    def centres(self) -> list[float]:
        return [self["x_points"][np.argmax(self["pdf_points"])]]

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        x, density = next(numbers), next(numbers)
        area = (pt.diff(x) * (density[1:] + density[:-1])).sum() / 2
        tents = pt.clip((value[..., None] - x[:-1]) / pt.diff(x), 0, 1)
        inside = (value >= x[0]) & (value <= x[-1])
        return pt.switch(inside, pt.log((density[0] + (tents * pt.diff(density)).sum(-1)) / area), -np.inf)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        x = np.linspace(*self.support(), 10_001)
        mass = np.cumsum(np.interp((x[1:] + x[:-1]) / 2, self["x_points"], self["pdf_points"]))
        return np.interp(rng.uniform(0, mass[-1], size), np.r_[0, mass], x)
