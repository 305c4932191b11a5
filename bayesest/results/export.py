"""The groups that ArviZ's diagnostics and plots expect."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from bayesest.builder import incomplete, observation
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.observation import arguments
from bayesest.builder.prior_draws import draw_parameters, log_priors, why_improper
from bayesest.builder.replicates import recorded
from bayesest.core.arrays import Array, Arrays, chunks
from bayesest.core.options import Settings, generator_for, within_memory
from bayesest.core.sample import Sample
from bayesest.core.variables import Variable, split
from bayesest.results.record import Record


def coordinate(labels: Sequence[Any]) -> Array:
    """Labels in a form that xarray and netCDF take: numbers if they all are, else text."""
    numeric = all(isinstance(label, int | float) and not isinstance(label, bool) for label in labels)
    return np.array(labels if numeric else [str(label) for label in labels])


def dataset(
    variables: Sequence[Variable], packed: Array, lead: tuple[str, ...] = ("chain", "draw")
) -> xr.Dataset:
    """Packed values with the axes (*lead, column), as ArviZ holds them."""
    values = split(variables, packed)
    coords = {dim: coordinate(labels) for v in variables for dim, labels in v.axes.items()}
    coords |= {dim: np.arange(length) for dim, length in zip(lead, packed.shape, strict=False)}
    return xr.Dataset({v.name: ((*lead, *v.axes), values[v.name]) for v in variables}, coords)


def inference_data(record: Record) -> xr.DataTree:
    """The data, the posterior draws with those of any group effects, and the statistics of NUTS."""
    estimates, groups, sampler = record.estimates, record.data_groups(), record.estimates.samplers[0]
    attrs = {
        "sampler": sampler,
        "random_seed": str(record.settings.random_seed),
        "inference_library": "bayesest",
    }
    if record.has_draws:
        groups["posterior"] = dataset(record.variables, estimates.draws[0].copy()).assign_attrs(attrs)
    if estimates.latent is not None:
        groups["posterior"].update(dataset(record.problem.latent.variables, estimates.latent[0].copy()))
    if sampler == "nuts" and estimates.sampler_stats:
        stats = {name: (("chain", "draw"), values[0]) for name, values in estimates.sampler_stats.items()}
        groups["sample_stats"] = xr.Dataset(
            stats, {dim: groups["posterior"][dim] for dim in ("chain", "draw")}
        )
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def _dims(sample: Sample) -> tuple[tuple[str, ...], dict[str, Array]]:
    """The dims of the observations, and their coordinates."""
    vector = dict(list(sample.labels.items())[:1]) if sample.y.ndim > 2 else {}
    return ("observation", *vector), {dim: coordinate(labels) for dim, labels in vector.items()}


def data_groups(sample: Sample) -> dict[str, xr.Dataset]:
    dims, coords = _dims(sample)
    y = sample.y[0].view()
    y.flags.writeable = False
    rowwise = {"weights": sample.weights, "censored": sample.censored} | sample.bounds | sample.given
    if sample.censored is not None:
        # ArviZ's survival functions read the events from the observations' namesake.
        rowwise["y"] = 1 - sample.right_censored
    constant = {
        name: ("observation", x[0].copy()) for name, x in rowwise.items() if x is not None and x.ndim == 2
    }
    groups = {"observed_data": xr.Dataset({"y": (dims, y)}, coords)}
    return groups | ({"constant_data": xr.Dataset(constant)} if constant else {})


def pointwise_loglik(problem: FamilyProblem, sample: Sample, draws: Array) -> Array:
    """With the axes (draw, row). A censored row counts with its probability."""
    values = problem.unpack(draws)
    family = problem.family.limiting(values)
    within_memory(
        "The log-likelihood of every draw and row", len(draws) * sample.rows, "Fit with fewer draws."
    )
    result = np.empty((len(draws), sample.rows))
    for rows, kind in incomplete.by_kind(sample):
        for some in chunks(len(rows), len(draws) * sample.y[0, 0].size):
            part = kind.select(some)
            args = arguments(family, values, part.given)
            result[:, rows[some]] = observation.pointwise_loglik(family, args, part)
    return result


def groups(
    problem: FamilyProblem, sample: Sample, variables: Sequence[Variable], draws: Array, settings: Settings
) -> dict[str, xr.Dataset]:
    """Rows are repeated as their weights say, so that leaving one out leaves out one observation."""
    family, rng = problem.family, generator_for(settings.random_seed, draws)
    within_memory(
        "A prediction for every draw and row",
        len(draws) * int(sample.count[0]) * sample.y[0, 0].size,
        "Fit with fewer draws.",
    )
    sample, lead = sample.expanded(), (settings.chains, settings.draws)
    dims, coords = _dims(sample)
    coords |= {"chain": np.arange(lead[0]), "draw": np.arange(lead[1]), "observation": np.arange(sample.rows)}

    def held(arrays: Arrays) -> xr.Dataset:
        named = {
            name: (("chain", "draw", *dims)[: x.ndim + 1], x.reshape(lead + x.shape[1:]))
            for name, x in arrays.items()
        }
        found = xr.Dataset(named)
        return found.assign_coords({dim: coords[dim] for dim in found.dims})

    def predicted(values: Arrays) -> xr.Dataset:
        """Within each row's truncation, since ArviZ sets them against the recorded values."""
        y = recorded(family, arguments(family, values, sample.given), sample, len(draws), rng)
        return held({"y": y.astype(int) if family.discrete else y})

    values = problem.unpack(draws)
    found = {
        f"/{name}": group.assign_coords(observation=coords["observation"])
        for name, group in data_groups(sample).items()
    }
    if family.discrete:
        found["/observed_data"] = found["/observed_data"].astype(int)
    found["/log_likelihood"] = held({"y": pointwise_loglik(problem, sample, draws)})
    found["/log_prior"], found["/posterior_predictive"] = held(log_priors(problem, values)), predicted(values)
    if all(prior.is_proper for prior in problem.priors.values()):
        drawn = draw_parameters(problem, rng, len(draws))
        found["/prior"] = dataset(variables, problem.pack(drawn, (len(draws),)).reshape(*lead, -1))
        # A default is placed by the data, and a vague prior may give counts that overflow.
        with suppress(ValueError), np.errstate(all="ignore"):
            if not why_improper(problem):
                found["/prior_predictive"] = predicted(problem.with_effects(drawn, len(draws), rng))
    return found
