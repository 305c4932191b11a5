"""The three estimates for a user's own PyMC model."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_observations
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph import ancestors

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed
from bayesest.core.evaluator import Evaluator
from bayesest.core.options import ESTIMATORS, Seed, generator_for, within_memory
from bayesest.core.threads import building_graphs, quietly
from bayesest.data.columns import plain
from bayesest.inference import custom
from bayesest.inference.custom_graphs import Graphs, guarded, has_flat_prior
from bayesest.inference.target import ONLY
from bayesest.priors.spellings import as_prior
from bayesest.results.custom_fit import CustomFit
from bayesest.results.outcome import Outcome
from bayesest.results.subject import Settings
from bayesest.results.variables import Variable


@contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with building_graphs(), quietly():
            yield
    finally:
        logger.setLevel(level)


def from_pymc(model: pm.Model) -> "Custom":
    """Wrap a PyMC model, with its data, so that it can be fitted. The model is left untouched.

    ML makes each prior flat on its support. Potentials count as likelihood.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", 0, 1)
    ...     _ = pm.Normal("y", mu, 1, observed=[1.0, 2.0, 6.0])
    >>> fit = be.from_pymc(model).fit(estimators=["ml", "map"])
    >>> round(fit.ml["mu"], 8), round(fit.map["mu"], 8)
    (3.0, 2.25)
    """
    return Custom(model)


class Custom:
    """A PyMC model as it stood when it was wrapped."""

    def __init__(self, model: pm.Model) -> None:
        if (
            not isinstance(model, pm.Model)
            or not model.free_RVs
            or not (model.observed_RVs or model.potentials)
        ):
            raise ModelError("from_pymc needs a pm.Model with free variables and observed data.")
        if discrete := [rv.name for rv in model.free_RVs if "float" not in rv.dtype]:
            raise ModelError(
                f"from_pymc needs continuous variables, unlike {listed(discrete)}. Marginalise them out first."
            )
        self.pymc_model = model
        with _quietly():
            start = model.initial_point(0)
            self._frozen = _frozen_copy(model)
        self._start = [start[model.rvs_to_values[model[rv.name]].name] for rv in self._frozen.free_RVs]

    def __repr__(self) -> str:
        return (
            f"PyMC model of {listed(rv.name for rv in self._frozen.observed_RVs or self._frozen.potentials)}"
        )

    @building_graphs()
    def fit(
        self,
        *,
        estimators: Iterable[str] = ESTIMATORS,
        sampler: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        ci_prob: float = 0.95,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> CustomFit:
        """Estimate the free variables. The arguments are those of a family's ``fit``."""
        settings = Settings.checked(estimators, sampler, draws, chains, ci_prob, random_seed)
        model = self._frozen
        with _quietly():
            graphs = Graphs(model, self._start)
        within_memory("The posterior draws", settings.size * graphs.width, "Ask for fewer draws or chains.")
        variables = [
            _variable(model, rv, shape) for rv, shape in zip(model.free_RVs, graphs.shapes, strict=True)
        ]
        outcome = Outcome.empty(graphs.width)
        ml = custom.maximum_likelihood(graphs)  # The other estimators search from it too.
        if "ml" in settings.estimators:
            outcome.record("ml", ml.values, ml.reason)
        if "map" in settings.estimators:
            outcome.record("map", *custom.posterior_mode(graphs, ml.peak)[:2])
        if "bayes" in settings.estimators:
            rng = generator_for(
                settings.random_seed, *graphs.likelihood.slope(graphs.start[None, None], ONLY)
            )
            with np.errstate(all="ignore"):
                drawn, outcome.orders = custom.posterior_draws(
                    graphs, ml.peak, rng, settings.draws, settings.chains, progressbar
                )
            outcome.record_draws(drawn, 0, settings.chains)
        if outcome.draws is not None:
            heavy = np.array([name for v in variables for name in v.scalar_names])[outcome.orders <= 1]
            reason = f"The posterior of {listed(heavy)} is too heavy-tailed for a mean. Use firmer priors, or add data."
            outcome.record("bayes", outcome.estimates["bayes"], reason if heavy.size else "")
        outcome.warn()
        limits = custom.errors(
            graphs, ml if "ml" in settings.estimators else custom.Mode(None), settings.ci_prob
        )
        priors = [
            text for rv, v in zip(model.free_RVs, variables, strict=True) for text in _prior_texts(rv, v)
        ]
        return CustomFit(self, variables, outcome, settings, *limits, priors, self._observed())

    def _observed(self) -> xr.Dataset:
        model = self._frozen
        return dict_to_dataset(
            find_observations(model),
            coords=coords_and_dims_for_inferencedata(model)[0],
            dims=model.named_vars_to_dims,
            sample_dims=[],
        )

    @building_graphs()
    def log_terms(self, values: Mapping[str, Any]) -> tuple[Array, Array]:
        """The log prior and the log-likelihood at values of the free variables, which broadcast."""
        model = remove_value_transforms(self._frozen)
        if values.keys() != {rv.name for rv in model.free_RVs}:
            raise ModelError(
                f"Give a value for each of {listed(rv.name for rv in model.free_RVs)}, and nothing else."
            )
        terms = [model.logp(model.free_RVs), model.logp(model.observed_RVs + model.potentials)]
        evaluator = Evaluator([model.rvs_to_values[rv] for rv in model.free_RVs], guarded(terms))
        given = [(np.asarray(values[rv.name], dtype=float), rv.ndim) for rv in model.free_RVs]
        lead = np.broadcast_shapes(*(x.shape[: x.ndim - ndim] for x, ndim in given))
        arrays = [np.broadcast_to(x, lead + x.shape[x.ndim - ndim :]) for x, ndim in given]
        found = np.reshape([evaluator(*(x[at] for x in arrays)) for at in np.ndindex(lead)], (*lead, 2))
        return found[..., 0][()], found[..., 1][()]

    def extended(self, idata: xr.DataTree, seed: int) -> xr.DataTree:
        """The draws with the further groups that PyMC can compute."""
        model = self._frozen
        seed = generator_for(seed, *idata["posterior"].data_vars.values())
        with _quietly():
            pm.compute_log_likelihood(idata, model=model, progressbar=False)
            pm.stats.compute_log_prior(idata, model=model, progressbar=False)
            pm.sample_posterior_predictive(
                idata, model=model, random_seed=seed, progressbar=False, extend_inferencedata=True
            )
            if not has_flat_prior(model):
                idata["prior"] = pm.sample_prior_predictive(1000, model=model, random_seed=seed)["prior"]
        return idata


def _frozen_copy(model: pm.Model) -> pm.Model:
    """A copy with constants for its data. PyMC will not copy a model that has initial values."""
    stripped = object.__new__(type(model))
    stripped.__dict__.update(vars(model), rvs_to_initial_values=dict.fromkeys(model.rvs_to_initial_values))
    frozen = freeze_dims_and_data(stripped)
    frozen.free_RVs.sort(key=lambda rv: model.free_RVs.index(model[rv.name]))  # Copying reorders them.
    return frozen


def _variable(model: pm.Model, rv: pt.TensorVariable, shape: tuple[int, ...]) -> Variable:
    dims = model.named_vars_to_dims.get(rv.name) or [None] * len(shape)
    return Variable(
        rv.name,
        {
            dim or f"{rv.name}_dim_{i}": plain(model.coords.get(dim) or range(n))
            for i, (dim, n) in enumerate(zip(dims, shape, strict=True))
        },
    )


def _prior_texts(rv: pt.TensorVariable, variable: Variable) -> list[str]:
    """The prior of each element."""
    count = len(variable.scalar_names)
    try:
        prior = as_prior(rv)
    except ModelError:
        parents = [v.name for v in ancestors(rv.owner.inputs) if v.name and v.owner]
        return [
            type(rv.owner.op).__name__.removesuffix("RV") + (f" given {listed(parents)}" if parents else "")
        ] * count
    return [repr(prior.parts[i % len(prior.parts)]) for i in range(count)]
