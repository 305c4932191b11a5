"""Scenarios of users' own PyMC models, whose observed variables are simulated at the truth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace

from bayesest.builder.distributions import IncompleteRV
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.options import Settings
from bayesest.core.threads import building_graphs, quietly
from bayesest.core.variables import Variable, scalar_names
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.latent import hierarchy
from bayesest.models.custom import WrappedModel
from bayesest.results.model_record import ModelRecord, deterministics_of
from bayesest.results.model_rows import numbers
from bayesest.studies import truths
from bayesest.studies.estimands import Functions
from bayesest.studies.methods import Answers, Methods
from bayesest.studies.scenario import SLOW_CHUNK_REPS, Member, Scenario, of_parameters, with_functions
from bayesest.studies.truths import Names, Scalars

_LONGEST_DETERMINISTIC = 30
"""A longer one is most likely a value for each row, and no parameter."""


@np.errstate(all="ignore")
def fit_pymc(model: WrappedModel, settings: Settings, rng: np.random.Generator) -> ModelRecord:
    return model.record(settings, rng)


@dataclass(frozen=True, kw_only=True)
class PyMCMember(Member):
    @classmethod
    def of(cls, model: WrappedModel) -> "PyMCMember":
        problem = model.problem
        short = [v for v in deterministics_of(problem) if len(v.scalar_names) <= _LONGEST_DETERMINISTIC]
        transforms = {rv.name: getattr(x, "name", "") for rv, x in problem.model.rvs_to_transforms.items()}
        angles = tuple(scalar_names([v for v in problem.variables if transforms[v.name] == "circular"]))
        return cls(model=model, problem=problem, variables=[*problem.variables, *short], angles=angles)

    @building_graphs()
    def observing(self, data: Arrays) -> WrappedModel:
        """Its model, with other values for its observed variables."""
        model, kept = self.problem.model_as_wrapped(), {v.name for v in self.variables}
        model.deterministics = [x for x in model.deterministics if x.name in kept]
        for rv in model.observed_RVs:
            value = pt.constant(np.asarray(data[rv.name], rv.dtype), name=rv.name)
            del model.values_to_rvs[model.rvs_to_values[rv]]
            model.rvs_to_values[rv], model.values_to_rvs[value] = value, rv
        return self.model.wrapping(model)

    @building_graphs()
    def draws(self, truth: Scalars, reps: int, rng: np.random.Generator) -> tuple[Scalars, list[Arrays]]:
        """Its variables and its data. A free variable that the truth leaves out is drawn from its prior."""
        model = self.problem.model_as_wrapped()
        held = {
            model[v.name]: model[v.name].type.make_constant(np.asarray(value, model[v.name].dtype))
            for v in self.problem.variables
            if not np.isnan(value := truths.columns(truth, v.scalar_names, 1).reshape(v.shape)).any()
        }
        outputs = [*(model[v.name] for v in self.variables), *model.observed_RVs]
        try:
            with quietly():
                graphs = graph_replace(outputs, held, strict=False) if held else outputs
                drawn = pm.draw(graphs, max(reps, 2), random_seed=rng, mode="FAST_COMPILE")
        except (ValueError, NotImplementedError) as error:
            raise ModelError(
                f"The {self.model} cannot be simulated at this truth ({str(error).splitlines()[0]:.200}). "
                "Each variable needs a possible true value, or a proper prior to be drawn from."
            ) from None
        values = np.hstack([x.reshape(len(x), -1)[:reps] for x in drawn[: len(self.variables)]]).astype(float)
        observed = dict(zip(self.problem.observed, drawn[len(self.variables) :], strict=True))
        data = [{name: x[i] for name, x in observed.items()} for i in range(reps)]
        return dict(zip(self.parameter_names, values.T, strict=True)), data


@dataclass(frozen=True, kw_only=True)
class PyMCScenario(Scenario):
    """A raw replicate is a dict of the observed variables' values."""

    redrawn: tuple[str, ...] = ()
    """The effects that each replicate draws anew."""

    def draw(self, rng: np.random.Generator, reps: int, inverted: bool) -> tuple[Scalars, Any]:
        if isinstance(self.source, PyMCMember):
            values, raw = self.source.draws(self.truth, reps, rng)
            return {name: x for name, x in values.items() if name not in self.truth}, raw
        return {}, [self._checked(self.source(each, self.n)) for each in rng.spawn(reps)]

    def _checked(self, data: Any) -> Arrays:
        shapes = _shapes(self.members[0])
        data = data if isinstance(data, Mapping) else dict.fromkeys(list(shapes)[:1], data)
        found = {name: numbers(name, values) for name, values in data.items()}
        if {name: values.shape for name, values in found.items()} != shapes:
            raise DataError(
                f"The generator must give the model's observed variables, with their shapes: {shapes}."
            )
        return found

    def data(self, raw: Any) -> Any:
        data = {name: np.array(values) for name, values in raw.items()}
        return data if len(data) > 1 else next(iter(data.values()))

    def answers(
        self, member: Any, raw: Any, methods: Methods, rng: np.random.Generator, precise: bool
    ) -> Iterator[tuple[Array, Answers]]:
        for row, data in enumerate(raw):
            if all(np.isfinite(values).all() for values in data.values()):
                fit = partial(fit_pymc, member.observing(data))
                yield np.array([row]), methods.on_one(fit, member.estimands, rng)

    def step(self, version: int) -> int:
        return SLOW_CHUNK_REPS

    def conditions(self) -> list[Array]:
        """Priors and predictors may sit anywhere in a model's graph, but they leave their mark on its density."""
        found = [np.ravel(x) for x in self.draw(np.random.default_rng(0), 2, True)[1][0].values()]
        for problem in (member.problem for member in self.members):
            target = Coordinates(problem, sampling=True).target()
            found.append(target.logp_at(np.random.default_rng(0).normal(size=(8, problem.dimension))))
        return found

    def account(self) -> list[str]:
        redrawn = [f"Each sample drew its own {listed(self.redrawn)} from the model."] * bool(self.redrawn)
        return ["The predictors and the sample size are the model's own.", *redrawn]


def _shapes(member: PyMCMember) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(values) for name, values in member.problem.observed.items()}


def _check_simulable(member: PyMCMember, drawing: bool) -> None:
    problem = member.problem
    model = problem.model
    for name in (x.name for x in model.potentials if drawing or x.name in problem.graph.log_likelihoods):
        raise ModelError(
            f"The pm.Potential {name!r} cannot be simulated. Write it as a distribution, such as pm.Censored or "
            f'pm.CustomDist; or, if it is a prior, pass potentials={{"{name}": "prior"}} and give the whole truth.'
        )
    inputs = set(ancestors([x for rv in model.observed_RVs for x in _parameters(rv)]))
    for rv in model.observed_RVs:
        if isinstance(rv.owner.op, IncompleteRV):
            raise ModelError(
                "A fit's censored or truncated rows cannot be simulated. Study its family instead."
            )
        data = model.rvs_to_values[rv]
        if any(x in inputs for x in ancestors([data]) if x in model.data_vars):
            raise ModelError(
                f"The data of {rv.name} are also among the model's predictors, which a study keeps fixed. "
                "For a time series, use a distribution such as pm.AR."
            )


def _parameters(rv: Any) -> list[Any]:
    """A variable's inputs, less its size, which may be read off its data."""
    return [x for x in rv.owner.inputs if "float" in getattr(x.type, "dtype", "")]


@np.errstate(all="ignore")
def _effects(member: PyMCMember) -> set[str]:
    """The variables that the truth may leave to chance."""
    problem, graph, named = member.problem, member.problem.graph, member.model.latent
    children = {
        v.name for v in problem.variables if set(graph.parents([graph.log_priors[v.name]])) - {v.name}
    }
    return children | {*(hierarchy.found_in(problem) if named is None else named)}


def _left_out(member: PyMCMember, truth: Scalars) -> tuple[str, ...]:
    """The variables that are drawn. The others must have values that they can take."""
    problem, left = member.problem, []
    for v in member.variables:
        lacking = [name for name in v.scalar_names if name not in truth]
        if v not in problem.variables:
            if len(lacking) < len(v.scalar_names):
                raise ModelError(
                    f"{v.name} is a Deterministic. Give the truth of the variables that it follows from."
                )
        elif lacking == v.scalar_names and v.name in _effects(member):
            left.append(v.name)
        elif lacking:
            raise ModelError(
                f"To simulate from the {member.model}, truth= needs a value for {listed(lacking)}."
            )
    values = truths.columns(truth, problem.scalar_names(), 1)[0]
    outside = (values < problem.domains[0]) | (values > problem.domains[1])
    if names := listed(np.array(problem.scalar_names())[outside]):
        raise ModelError(f"The true {names} is outside the range that the {member.model} allows.")
    return tuple(left)


def pymc_scenarios(
    models: Sequence[WrappedModel],
    sizes: Sequence[int] | None,
    generator: Any,
    points: Sequence[Mapping[str, Any]] | None,
    functions: Sequence[Functions],
    decision: Any,
) -> list[Scenario]:
    """A scenario for each point, or with no points the one whose truth is drawn from the prior."""
    plain = [PyMCMember.of(model) for model in models]
    source = PyMCMember.of(generator) if isinstance(generator, WrappedModel) else generator
    involved = [each for each in (*plain, source) if isinstance(each, PyMCMember)]
    if any(_shapes(each) != _shapes(plain[0]) for each in involved):
        raise ModelError(
            "The PyMC models of a study must have the same observed variables, with the same shapes."
        )
    for each in involved:
        _check_simulable(each, drawing=points is None and each is (source or plain[0]))
    n = sum(shape[0] if shape else 1 for shape in _shapes(plain[0]).values())
    if sizes not in (None, [n]):
        raise ModelError(
            f"A PyMC model brings its own sample size, here {n}. Leave n= out, and build a model for each size."
        )
    variables: list[Variable] = [v for each in involved for v in each.variables]
    first = Names(variables).flatten(of_parameters(points[0], functions)) if points else {}

    def typical(member: PyMCMember) -> Array:
        start = member.problem.pack(member.problem.start)[0]
        start = np.r_[start, np.ones(len(member.parameter_names) - len(start))]
        return np.array(list(map(first.get, member.parameter_names, start)))

    members = with_functions(plain, functions, decision, typical)
    names = Names([*variables, *(v for member in members for v in member.estimands.variables)])
    base = PyMCScenario(n=n, point=0, members=members, source=source, names=names, stated={}, truth={})
    if points is None:
        return [replace(base, source=source or members[0], drawn=True)]
    return [_at_point(replace(base, point=i, stated=names.stated(point))) for i, point in enumerate(points)]


def _at_point(scenario: PyMCScenario) -> Scenario:
    stated, source, redrawn = scenario.stated, scenario.source, tuple[str, ...]()
    source = source or max(scenario.members, key=lambda each: len(stated.keys() & each.parameter_names))
    truth = dict(stated)
    if isinstance(source, PyMCMember):
        redrawn = _left_out(source, stated)
        _check_simulable(source, drawing=bool(redrawn))
        drawn = source.draws(stated, 20, np.random.default_rng(0))[0]
        truth = {name: x[0] for name, x in drawn.items() if np.ptp(x) == 0 and not redrawn} | stated
    return replace(scenario, source=source, truth=truth, redrawn=redrawn).checked()
