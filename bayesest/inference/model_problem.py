"""Any PyMC model as a problem. Its supports, domains and starts are read off the model itself."""

import itertools
from collections.abc import Mapping
from functools import cached_property

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform
from pytensor.graph import ancestors, graph_inputs
from pytensor.tensor.random.type import RandomGeneratorType

from bayesest.backends.evaluator import Evaluator
from bayesest.core.arrays import Array, Arrays, Tensor
from bayesest.core.errors import ModelError, unknown
from bayesest.core.labels import plain
from bayesest.core.options import choice
from bayesest.core.prior import Geometry, Prior
from bayesest.core.threads import building_graphs, quietly
from bayesest.core.variables import Variable
from bayesest.inference import model_priors, model_starts
from bayesest.inference.coordinates import ROUGH_INFINITY, natural_target
from bayesest.inference.graph import TRANSFORM_ENDS, ModelGraph
from bayesest.inference.model_copies import copied, with_flat_priors
from bayesest.inference.model_existence import no_mode_reason
from bayesest.inference.posterior import MAX_COORDINATES
from bayesest.inference.problem import Existence, LogIntegral, Problem
from bayesest.priors.random_variable import PriorRV
from bayesest.priors.reference import JEFFREYS
from bayesest.priors.spellings import as_prior

_JUST_BEYOND = 1e-6
"""A maximum at a jump is located to well within this share of its size."""
_MIRRORED = 1e-13
"""Log-likelihoods that differ by this share are equal but for the order of a sum."""


class ModelProblem(Problem):
    """A model with its data as they stand. `potentials` says of some whether they are prior or likelihood."""

    @building_graphs()
    def __init__(self, model: pm.Model, potentials: Mapping[str, str] | None = None) -> None:
        potentials, names = dict(potentials or {}), [potential.name for potential in model.potentials]
        potentials = dict.fromkeys({JEFFREYS} & {*names}, "prior") | potentials
        for name, role in potentials.items():
            choice("role of a potential", role, ("prior", "likelihood"))
            if name not in names:
                raise ModelError(unknown("potential", name, names))
        self._model, self._flat = copied(model), False
        roots = graph_inputs([*self._model.named_vars.values(), *self._model.rvs_to_values.values()])
        self.shared = {x: x.get_value() for x in roots if hasattr(x, "get_value")}
        """The values as they stand: PyMC copies neither a nested model nor a bare ``pytensor.shared``."""
        priors = [name for name in potentials if potentials[name] == "prior"]
        self._graph = ModelGraph(self._model, False, priors)
        with quietly():
            self._initial = model.initial_point(0)
        self._with_initvals = [rv.name for rv, x in model.rvs_to_initial_values.items() if x is not None]
        terms = self._graph.log_likelihoods
        dataless = [name for name in names if name not in potentials and not _reads_data(terms[name])]
        self.ambiguous = dataless if len(dataless) < len(terms) or len(terms) > 1 else []
        """The potentials that could as well be priors."""

    def __getstate__(self) -> bytes:
        """A PyMC model holds closures, which only cloudpickle can write."""
        return cloudpickle.dumps({name: x for name, x in vars(self).items() if name != "_flattened"})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def essentials(self) -> dict[str, object]:
        """What a problem on fewer of its variables shares with it."""
        names = ("_model", "_flat", "shared", "_initial", "_with_initvals", "ambiguous", "start")
        return {name: getattr(self, name) for name in names}

    def _with(self, **attributes: object) -> "ModelProblem":
        """A shallow copy, which ``copy.copy`` would make by pickling."""
        problem = object.__new__(type(self))
        vars(problem).update(vars(self), **attributes)
        return problem

    @building_graphs()
    def model_as_wrapped(self) -> pm.Model:
        """A copy for users, which shares no data with their own model or with this problem."""
        model, shared = cloudpickle.loads(cloudpickle.dumps((self._model, self.shared)))
        for variable, value in shared.items():
            variable.set_value(value)
        for name in self._with_initvals:
            model.set_initval(model[name], self.start[name])
        return model

    @property
    def graph(self) -> ModelGraph:
        return self._graph

    @cached_property
    def model(self) -> pm.Model:
        if not self._flat:
            return self._model
        return with_flat_priors(self._model, self.variables, self.graph.log_likelihoods)

    @cached_property
    def _estimated(self) -> list[str]:
        """The free variables, less imputed values and predictions that nothing reads: those integrate out."""
        graph, names = self.graph, list(self.graph.values)
        potentials = [term for name, term in graph.log_priors.items() if name not in names]
        needed = set(graph.parents([*graph.log_likelihoods.values(), *potentials]))
        for name in reversed(names):
            parents = graph.prior_parents(name)
            if name in needed or not (parents or name.endswith("_unobserved")):
                needed |= {name, *parents}
        return [name for name in names if name in needed]

    @cached_property
    @building_graphs()
    def start(self) -> Arrays:
        """The model's own initial point, untransformed."""
        model = self._model
        values = model.replace_rvs_by_values(model.free_RVs)
        function = model.compile_fn(
            values, inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
        )
        return dict(zip(self.graph.values, function(self._initial), strict=True))

    @cached_property
    def variables(self) -> list[Variable]:
        return [self.variable(name, np.shape(self.start[name])) for name in self._estimated]

    def variable(self, name: str, shape: tuple[int, ...]) -> Variable:
        """A variable of the model under its dims. One that has none, or repeats one, gets ArviZ's name for it."""
        axes: dict[str, tuple] = {}
        dims = self._model.named_vars_to_dims.get(name) or [None] * len(shape)
        for i, (dim, length) in enumerate(zip(dims, shape, strict=True)):
            labels = self._model.coords.get(dim)
            key = f"{name}_dim_{i}" if dim is None else f"{dim}_bis" if dim in axes else dim
            axes[key] = plain(range(length) if labels is None or len(labels) != length else labels)
        return Variable(name, axes)

    @cached_property
    def deterministics(self) -> dict[str, Tensor]:
        """Those that are functions of the estimated variables alone."""
        with building_graphs():
            names = [x.name for x in self._model.deterministics]
            graphs = dict(zip(names, self.graph.of(self._model.deterministics), strict=True)) if names else {}
        return {
            name: x
            for name, x in graphs.items()
            if set(self.graph.parents([x])) <= set(self._estimated)
            and not any(isinstance(source.type, RandomGeneratorType) for source in graph_inputs([x]))
        }

    @cached_property
    def unconstrained_shapes(self) -> dict[str, tuple[int, ...]]:
        values = {name: self._model.rvs_to_values[self._model[name]].name for name in self.graph.transforms}
        return {name: np.shape(self._initial[values[name]]) for name in self._estimated if name in values}

    @cached_property
    def priors(self) -> dict[str, Prior | None]:
        """Each variable's prior, if it is one that a family could have."""
        return {name: _known_prior(self._model[name]) for name in self._estimated}

    @cached_property
    def _own_geometries(self) -> list[Geometry]:
        geometries: list[Geometry] = []
        for name, at in self.columns.items():
            prior = None if name in self.graph.transforms else self.priors[name]
            parts = itertools.cycle([part.geometry for part in prior.parts] if prior else [Geometry()])
            geometries += itertools.islice(parts, at.stop - at.start)
        return geometries

    @property
    def geometries(self) -> list[Geometry]:
        return [Geometry()] * self.width if self._flat else self._own_geometries

    @cached_property
    @building_graphs()
    def supports(self) -> tuple[Array, Array]:
        lower, upper = {}, {}
        for name in self._estimated:
            rv = self._model[name]
            transform = None if name in self.graph.transforms else self._model.rvs_to_transforms[rv]
            ends = TRANSFORM_ENDS.get(getattr(transform, "name", ""), (-np.inf, np.inf))
            if isinstance(transform, IntervalTransform):
                tensors = [pt.as_tensor(end) for end in transform.get_a_and_b(rv.owner.inputs)[:2]]
                ends = tuple(Evaluator([], self.graph.of(tensors))())
            lower[name], upper[name] = ends
        return (
            np.maximum(self.pack(lower), [geometry.lower for geometry in self._own_geometries]),
            np.minimum(self.pack(upper), [geometry.upper for geometry in self._own_geometries]),
        )

    @cached_property
    def domains(self) -> tuple[Array, Array]:
        """The supports, less each end past which the likelihood goes on, other than as a mirror image."""
        lower, upper = (ends[0].copy() for ends in self.supports)
        if self.is_hierarchy or self.width > MAX_COORDINATES or self.discrete:
            return lower, upper
        likelihood, start = natural_target(self), model_starts.scattered(self, with_priors=False)[0]
        for ends, outwards in ((lower, -np.inf), (upper, np.inf)):
            for column in np.flatnonzero(np.isfinite(ends)):
                step = (self.pack(self.start)[0, column] - ends[column]) / 100
                points = np.where(np.arange(self.width) == column, ends[column] + [[step], [-step]], start)
                inside, outside = likelihood.logp_at(points)
                if outside > -np.inf and not np.isclose(outside, inside, rtol=_MIRRORED, atol=0):
                    ends[column] = outwards
        return lower, upper

    @property
    def discrete(self) -> list[str]:
        return [name for name in self._estimated if "float" not in self.graph.values[name].dtype]

    @cached_property
    def is_hierarchy(self) -> bool:
        direct = self.graph.parents(list(self.graph.log_likelihoods.values()))
        return any(self.graph.prior_parents(name).difference(direct) for name in self._estimated)

    @property
    def is_flat(self) -> bool:
        return self._flat

    def flat(self) -> "ModelProblem":
        return self if self._flat else self._flattened

    @cached_property
    def _flattened(self) -> "ModelProblem":
        _ = self.domains  # Found once, for both.
        problem = self._with(_flat=True)
        vars(problem).pop("model", None)
        return problem

    @property
    def default_priors(self) -> dict[int, tuple[Array, Array]]:
        return {
            self.columns[name].start + i: marginal
            for name, prior in self.priors.items()
            for i, marginal in (prior.default_marginals() if prior else {}).items()
        }

    def for_mode(self) -> "ModelProblem":
        priors = {name: prior for name, prior in self.priors.items() if prior and prior.default}
        if not (defaults := {name: [part.default for part in prior.parts] for name, prior in priors.items()}):
            return self
        others = [prior for name, prior in self.priors.items() if not all(defaults.get(name, [False]))]
        if all(prior and prior.is_flat for prior in others) and not self._model.potentials:
            return self.flat()
        return self._with(_graph=self.graph.without_priors(defaults))

    @cached_property
    def observed(self) -> Arrays:
        """The data of each observed variable."""
        model = self._model
        with building_graphs():
            values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
            arrays = Evaluator([], self.graph.of(values))() if values else []
        return dict(zip((rv.name for rv in model.observed_RVs), arrays, strict=True))

    @property
    def observations(self) -> Array:
        return np.concatenate([[], *map(np.ravel, self.observed.values())])

    def loglik(self, packed: Array) -> Array:
        logp = natural_target(self).logp_at(np.where(packed == np.inf, ROUGH_INFINITY, packed))
        return np.where(np.isnan(packed).any(1), np.nan, logp)

    @property
    def terms_of_data(self) -> list[Tensor]:
        return list(self.graph.log_likelihoods.values())

    def cheap_loglik(self, packed: Array) -> Array:
        """A function with ripples wherever the log-likelihood has them."""
        return natural_target(self).logp_at(packed)

    def log_prior_mass(self, rng: np.random.Generator) -> LogIntegral:
        return model_priors.log_mass(self, rng)

    def starts(self) -> list[Array]:
        if (key := ("starts", self._flat)) not in self.graph.cache:
            self.graph.cache[key] = model_starts.starts(self)
        return self.graph.cache[key]

    def missed_peak(self, draws: Array) -> str:
        return model_starts.missed_peak(self, draws)

    def information_roots(self, packed: Array) -> Arrays:
        sizes = np.maximum(np.abs(packed) / 100, 0.1)
        return {name: np.eye(at.stop - at.start) / sizes[:, None, at] for name, at in self.columns.items()}

    def jumps(self, ml: Array) -> Array:
        if self.width > MAX_COORDINATES or self.unconstrained_shapes:
            return super().jumps(ml)
        steps = _JUST_BEYOND * np.diag(np.where(np.isfinite(ml[0]) & ~np.isin(ml[0], (0, 1)), ml[0], 0))
        return np.isneginf(self.loglik(ml + steps)) | np.isneginf(self.loglik(ml - steps))

    def existence(self, objective: str = "posterior density") -> Existence:
        found = Existence.unrestricted(1, self.width)
        found.no_mode[0] = no_mode_reason(self, self.ambiguous)
        return found


def _known_prior(rv: Tensor) -> Prior | None:
    if isinstance(rv.owner.op, PriorRV):
        return rv.owner.op.prior
    try:
        with building_graphs(), quietly():
            return as_prior(rv)
    except ModelError:
        return None


def _reads_data(term: Tensor) -> bool:
    return any(
        isinstance(x, pt.TensorConstant) and x.data.size > 1 and "float" in x.dtype for x in ancestors([term])
    )
