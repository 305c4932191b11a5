"""The record of a user's own PyMC model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.distributions.censored import CensoredRV
from pytensor.tensor.random.basic import BinomialRV, MultinomialRV

from bayesest.backends.evaluator import Evaluator, unchecked
from bayesest.builder.distributions import IncompleteRV
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import Settings, generator_for
from bayesest.core.threads import building_graphs, quietly
from bayesest.core.variables import Variable, scalar_names, split
from bayesest.inference.coordinates import ROUGH_INFINITY, natural_target
from bayesest.inference.estimates import Estimates
from bayesest.inference.model_problem import ModelProblem
from bayesest.inference.problem import Intervals
from bayesest.priors.reference import JEFFREYS
from bayesest.results import model_predictions, model_simulation
from bayesest.results.export import dataset
from bayesest.results.functions import broadcast_values
from bayesest.results.record import MOST_SEARCHED, Record

_MOST_DETERMINISTIC = 5_000
"""Deterministics are kept, shortest first, up to this many values: each is a row of the summary."""
_MOST_LIMITS = 200
"""A Deterministic that is longer than this has no ML limits until `derive` asks for them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelRecord(Record):
    """Its columns are the free variables' and then the Deterministics'."""

    observed: xr.Dataset

    @classmethod
    def of(
        cls, model: Any, problem: ModelProblem, estimates: Estimates, settings: Settings, **fields: Any
    ) -> "ModelRecord":
        observed = [problem.variable(name, np.shape(x)) for name, x in problem.observed.items()]
        data = xr.merge([dataset([v], np.ravel(problem.observed[v.name]), ()) for v in observed])
        record = cls(
            model=model,
            problem=problem,
            variables=problem.variables,
            estimates=estimates,
            settings=settings,
            observed=data,
            **fields,
        )
        if not (extra := deterministics_of(problem)):
            return record
        record, names = replace(record, variables=[*problem.variables, *extra]), np.array(scalar_names(extra))
        found = record.derived_estimates(
            lambda packed: record.extended(packed[:, : problem.width])[:, problem.width :],
            len(names),
            costly=len(names) > MOST_SEARCHED,
        )
        joined = estimates.beside(found)
        if (heavy := listed(names[found.orders[0] <= 1])) and not joined.reasons["bayes"][0]:
            joined.reasons["bayes"][0] = (
                f"The posterior of {heavy} is too heavy-tailed for a mean. Use the median."
            )
        return replace(record, estimates=joined)

    def extended(self, packed: Array) -> Array:
        if self.problem is None or not (extra := self.variables[len(self.problem.variables) :]):
            return packed
        outputs = [self.problem.deterministics[v.name] for v in extra]
        return np.hstack([packed, natural_target(self.problem, outputs=outputs).values_at(packed)])

    def free_intervals(self) -> Intervals:
        """Those of the free variables."""
        return super().own_intervals()

    def own_intervals(self) -> Intervals:
        own = self.free_intervals()
        result = np.full((3, *self.estimates.orders.shape), np.nan)
        result[..., : self.problem.width] = own
        if (columns := np.flatnonzero(self._limited)[self.problem.width :]).size:
            result[..., columns] = self.derived_intervals(
                lambda packed: packed[:, columns], self.value("ml")[columns], own.se[0]
            )
        return Intervals(*result)

    @cached_property
    def _limited(self) -> Array:
        lengths = [len(v.scalar_names) for v in self.variables]
        return np.repeat(
            [n <= _MOST_LIMITS or i < len(self.problem.variables) for i, n in enumerate(lengths)], lengths
        )

    def problems(self) -> dict[str, str]:
        problems = super().problems()
        if (
            "ml_limits" in problems
            and self.problem
            and not np.isnan(np.array(self.intervals)[1:, 0, self._limited]).any()
        ):
            problems["ml_limits"] = (
                f"Deterministics of over {_MOST_LIMITS} values get their ML limits only from derive."
            )
        return problems

    def own_prior_texts(self) -> list[str]:
        graph, texts = self.problem.graph, []
        for v in self.variables:
            count = len(v.scalar_names)
            if v.name not in graph.values:
                texts += ["Deterministic"] * count
            elif JEFFREYS in graph.log_priors:
                texts += ["Jeffreys"] * count
            elif prior := self.problem.priors[v.name]:
                texts += [repr(prior.parts[i % len(prior.parts)]) for i in range(count)]
            else:
                parents = [name for name in graph.parents([graph.log_priors[v.name]]) if name != v.name]
                kind = type(self.problem.model[v.name].owner.op).__name__.removesuffix("RV")
                texts += [kind + (f" given {listed(parents)}" if parents else "")] * count
        return texts

    def pymc_model(self) -> pm.Model:
        return self.require_problem().model_as_wrapped()

    def data_groups(self) -> dict[str, xr.Dataset]:
        return {"observed_data": self.observed}

    @building_graphs()
    def arviz_groups(self, idata: xr.DataTree) -> xr.DataTree:
        problem = self.require_problem()
        model, rng = problem.model, generator_for(self.settings.random_seed, self.draws())
        options = {"model": model, "progressbar": False}
        with quietly():
            if missing := [rv.name for rv in model.free_RVs if rv.name not in idata["posterior"]]:
                imputed = pm.sample_posterior_predictive(idata, var_names=missing, random_seed=rng, **options)
                idata["posterior"] = (
                    idata["posterior"].to_dataset().merge(imputed["posterior_predictive"].to_dataset())
                )
            pm.compute_log_likelihood(idata, **options)
            pm.stats.compute_log_prior(idata, **options)
            pm.sample_posterior_predictive(idata, random_seed=rng, extend_inferencedata=True, **options)
            if all(prior is None or prior.is_proper for prior in self.problem.priors.values()):
                with suppress(NotImplementedError):  # A family's default may stand for a flat prior.
                    idata["prior"] = pm.sample_prior_predictive(1000, model=model, random_seed=rng)["prior"]
            with suppress(ModelError):  # PyMC's draws ignore an order, a potential and a parameter's domain.
                drawn = model_simulation.prior_draws(problem, 1000, rng)
                idata["prior"] = dataset(self.variables, self.extended(drawn)[None])
                data = model_simulation.simulated(problem, problem.variables, drawn, None, rng)
                observed = [problem.variable(name, x.shape[1:]) for name, x in data.items()]
                idata["prior_predictive"] = xr.merge(
                    [dataset([v], data[v.name].reshape(1, len(drawn), -1)) for v in observed]
                )
        return idata

    def log_prior(self) -> Array:
        problem = self.require_problem()
        draws = self.draws()[:, : problem.width]
        return natural_target(problem, with_priors=True).logp_at(draws) - problem.loglik(draws)

    def loglik(self, parameters: dict[str, Any]) -> Any:
        problem = self.likelihood
        # Deterministics may be given, and are ignored. Effects that are integrated out may not.
        allowed = self.variables if problem is self.problem else problem.variables
        if not parameters.keys() <= {v.name for v in allowed}:
            raise ModelError(f"Give a value for each of {listed(problem.columns)}, and nothing else.")
        packed = broadcast_values(problem.variables, parameters)
        return problem.loglik(packed.reshape(-1, problem.width)).reshape(packed.shape[:-1])[()]

    def predict(self, new: Any, estimator: str) -> pd.DataFrame:
        return model_predictions.predict(self, new, estimator)

    def evaluate(self, what: str, x: Any, estimator: str) -> Any:
        return model_predictions.evaluate(self, what, x, estimator)

    @building_graphs()
    def pointwise_loglik(self, name: str, draws: Array) -> Array:
        """Of one observed variable, with the axes (row, draw)."""
        graph = self.problem.graph
        values = split(self.problem.variables, np.nan_to_num(draws, posinf=ROUGH_INFINITY))
        inputs = [graph.values[key] for key in values]
        at = Evaluator(inputs, unchecked([graph.log_likelihoods[name]]))
        typed = [values[x.name].astype(x.dtype) for x in inputs]
        return np.array([np.ravel(at(*point)[0]) for point in zip(*typed, strict=True)]).T

    @building_graphs()
    def bounds(self, name: str) -> tuple[Arrays, bool]:
        """Those of an observed variable, as a `Sample` has them; and whether it simulates rows observed alike."""
        node, y, graph = self.problem.model[name].owner, self.problem.observed[name], self.problem.graph
        if isinstance(node.op, IncompleteRV):
            given = Evaluator([], graph.of(node.inputs[1 : 1 + len(node.op.bounds)]))()
            whole = {"lower": y, "upper": y, "truncated_lower": -np.inf, "truncated_upper": np.inf}
            return whole | dict(zip(node.op.bounds, given, strict=True)), False
        if not isinstance(node.op, CensoredRV) or graph.parents(limits := graph.of(node.inputs[1:3])):
            return {"lower": y, "upper": y}, True
        lower, upper = Evaluator([], limits)()
        ends = np.broadcast_arrays(lower, upper, y)[:2]
        only_where_met = [
            np.isinf(end).any() and np.isfinite(end).any() and np.isinf(end[y != end]).all() for end in ends
        ]
        bounds = {"lower": np.where(y <= lower, -np.inf, y), "upper": np.where(y >= upper, np.inf, y)}
        return bounds, not any(only_where_met)

    @property
    def potentials(self) -> list[str]:
        """The parts of the likelihood that have no rows to count."""
        return [name for name in self.require_problem().graph.log_likelihoods if name not in self.observed]

    @building_graphs()
    def sizes(self) -> tuple[float, float]:
        if self.potentials:
            return np.nan, np.nan
        trials = rows = 0
        for name, values in self.problem.observed.items():
            node = self.problem.model[name].owner
            each = np.ones(values.shape[: values.ndim - getattr(node.op, "ndim_supp", 0)])
            rows += each.size
            if isinstance(node.op, BinomialRV | MultinomialRV):
                [n] = self.problem.graph.of([node.op.dist_params(node)[0]])
                each = each if self.problem.graph.parents([n]) else each * Evaluator([], [n])()[0]
            trials += each.sum()
        return trials, rows

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        return {"custom": repr(self.model)}, {"correlation": self.correlation}


def deterministics_of(problem: ModelProblem) -> list[Variable]:
    if not (graphs := problem.deterministics):
        return []
    with building_graphs():
        inputs = [problem.graph.values[v.name] for v in problem.variables]
        values = Evaluator(inputs, list(graphs.values()))(*(problem.start[v.name] for v in problem.variables))
    shapes = dict(zip(graphs, map(np.shape, values), strict=True))
    names = sorted(shapes, key=lambda name: np.prod(shapes[name]))
    totals = np.cumsum([np.prod(shapes[name]) for name in names])
    kept = names[: np.searchsorted(totals, _MOST_DETERMINISTIC, "right")]
    return [problem.variable(name, shape) for name, shape in shapes.items() if name in kept]
