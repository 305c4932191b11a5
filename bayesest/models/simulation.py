"""Data that a family could give, before any are seen: at stated values, or at values drawn from its priors."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import observation
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.prior_draws import draw_parameters, why_improper
from bayesest.builder.prior_moments import observation_orders, parameter_orders
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError, ModelError, unknown
from bayesest.core.options import whole, within_memory
from bayesest.core.prior import text_of
from bayesest.core.sample import Sample
from bayesest.core.variables import Variable
from bayesest.data.columns import as_frame
from bayesest.results.functions import broadcast_values
from bayesest.results.prior_predictive import Observed, PriorPredictive


def response_name(model: Any) -> str:
    """The column that holds simulated values, which are on the scale of the formula's left side."""
    if (response := getattr(model, "response", None)) is None:
        return "y"
    return response.names[0] if response.is_name else ast.unparse(response.tree)


def stated(truth: Any) -> Mapping[str, Any] | None:
    """The true values, or None if they are to be drawn."""
    if isinstance(truth, str) and truth == "prior":
        return None
    if not isinstance(truth, Mapping | None):
        raise ModelError(f'truth must be a dict such as {{"p": 0.1}}, or "prior", not {truth!r:.80}.')
    return truth or {}


def packed_truth(variables: list[Variable], truth: Mapping[str, Any]) -> Array:
    """One value of each variable. An element may also be named as in a summary, as in ``coef[x]``."""
    values = {v.name: truth[v.name] for v in variables if v.name in truth}
    for v in (v for v in variables if v.name not in truth):
        if missing := [name for name in v.scalar_names if name not in truth]:
            raise ModelError(
                f"truth= needs a value for {missing[0] if len(missing) < len(v.scalar_names) else v.name}."
            )
        values[v.name] = np.reshape([truth[name] for name in v.scalar_names], v.shape)
    names = [*values, *(name for v in variables for name in v.scalar_names)]
    for name in truth.keys() - set(names):
        raise ModelError(
            f"{unknown('parameter', name, dict.fromkeys(names))} A known one takes no true value."
        )
    packed = broadcast_values(variables, values) if variables else np.empty(0)
    if packed.ndim > 1 or not np.isfinite(packed).all():
        raise ModelError(f"truth= takes one finite value of each parameter, not {text_of(dict(truth)):.100}.")
    return packed


class Simulator:
    """A model at one sample size. The design's rows are repeated, or cut, to make `n`."""

    def __init__(self, model: Any, n: int | None, truth: Mapping[str, Any], design: Any) -> None:
        if design is not None:
            design = as_frame(design(whole("n", n)) if callable(design) else design)
            if design.empty:
                raise DataError("The design has no rows.")
            n = len(design) if n is None else n
        n = whole("n", n)
        within_memory("The simulated data", n, "Ask for fewer rows.")
        if design is not None:
            design = design.iloc[np.arange(n) % len(design)].reset_index(drop=True)
            unnamed = isinstance(design.columns, pd.RangeIndex)
            if unnamed and len(getattr(model, "inputs", ())) == design.shape[1]:
                design = design.set_axis(model.inputs, axis=1)
        self.model, self.design = model, design
        self.rows: Sample = model.template(n, truth, design)
        self.problem: FamilyProblem = model.problem(replace(self.rows, y=np.ones_like(self.rows.y)))

    def from_prior(self, count: int, rng: np.random.Generator) -> Arrays:
        if reason := why_improper(self.problem):
            raise ModelError(
                f"{reason}, so nothing can be drawn from it. Give {self.model} proper priors, written out, "
                "or simulate at stated values with truth=."
            )
        return draw_parameters(self.problem, rng, count)

    def at(self, truth: Mapping[str, Any]) -> Arrays:
        values = self.problem.unpack(packed_truth(self.problem.variables, truth)[None])
        for p in (p for p in self.model.parameters if not p.allows(values[p.name]).all()):
            raise ModelError(
                f"The true {p.name} must be {p.domain.description}, not {text_of(values[p.name][0])}."
            )
        if not self.model.admits(values).all():
            raise ModelError(f"The true values are outside the bounds of {self.model}.")
        return values

    def draw(self, values: Arrays, count: int, rng: np.random.Generator) -> Array:
        """With the axes (data set, row, ...)."""
        within_memory("The simulated data", count * self.rows.y.size, "Ask for fewer draws or rows.")
        family, values = self.problem.family, self.problem.with_effects(values, count, rng)
        try:
            with np.errstate(all="ignore"):
                args = observation.arguments(family, values, self.rows.given)
                return observation.simulate(family.limiting(values), args, (count, self.rows.rows), rng)
        except ValueError as error:
            raise ModelError(
                f"{self.model} cannot be simulated at such extreme values ({str(error).splitlines()[0]}). "
                "Use narrower priors, or other true values."
            ) from None

    @property
    def labels(self) -> tuple:
        """Those of an observation's elements or categories."""
        return self.rows.labels.get("category") or self.rows.labels.get("feature", ())

    def data(self, y: Array) -> Any:
        """One data set, in the form that ``fit`` takes."""
        y = y.astype(int if self.model.discrete else float)
        name = response_name(self.model)
        labels = self.labels
        if labels != tuple(range(len(labels))):
            if y.ndim > 1:
                return pd.DataFrame(y, columns=labels)
            y = pd.Categorical.from_codes(y, labels, ordered=True)
        if self.design is None or y.ndim > 1:
            return np.asarray(y) if isinstance(y, pd.Categorical) else y
        if name.startswith("log(") and (inner := name[4:-1]).isidentifier():
            name, y = inner, np.exp(y)
        return self.design.assign(**{name: y})

    def prior_predictive(self, draws: int, prob: float, seed: int) -> PriorPredictive:
        rng = np.random.default_rng(seed)
        values = self.from_prior(whole("draws", draws, 4), rng)
        y, inputs = self.draw(values, draws, rng), getattr(self.model, "inputs", ())
        numeric = [] if self.design is None else self.design.select_dtypes("number").columns
        along = next((self.design[name] for name in inputs if name in numeric), None)  # type: ignore[index]
        problem = self.problem
        packed = problem.pack(values, (draws,))
        order = problem.family.predictive_order(problem.stats, problem.priors)
        orders = np.minimum(order, observation_orders(problem, self.rows, packed[0]))
        observed = Observed(response_name(self.model), y, self.model.discrete, self.labels, along, *orders)
        return PriorPredictive(
            self.model, problem.variables, packed, [observed], prob, seed, parameter_orders(problem)
        )
