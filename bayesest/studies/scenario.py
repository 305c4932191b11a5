"""One sample size and one truth: how its data are simulated, and read by each model."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import observation
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.prior_draws import draw_parameters
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.sample import Sample
from bayesest.data.columns import as_frame
from bayesest.models.base import Model
from bayesest.results.family_record import checked_problem
from bayesest.studies import inversion, truths
from bayesest.studies.truths import Names, Scalars

type Generator = Callable[[np.random.Generator, int], Any]

_OWN_MEANINGS = {"Beta", "Gamma", "Geometric", "LogNormal", "Weibull"}
"""Families whose parameters have the names of other families' parameters, but not their meanings."""


def _response(model: Model) -> str:
    """The column that holds simulated values, which are on the scale of the formula's left side."""
    if (response := getattr(model, "response", None)) is None:
        return "y"
    return response.names[0] if response.is_name else ast.unparse(response.tree)


@dataclass(frozen=True)
class Member:
    """A model at one sample size."""

    model: Model
    template: Sample
    problem: FamilyProblem
    """On placeholder data: it gives the parameters' names, shapes and priors."""

    @classmethod
    def of(cls, model: Model, template: Sample, fitted: bool = True) -> "Member":
        filled = replace(template, y=np.ones_like(template.y))
        return cls(model, template, checked_problem(model, filled) if fitted else model.problem(filled))


def encode(model: Model, data: Any, design: pd.DataFrame | None) -> Sample:
    """A generator's data, checked as `fit` checks them. A bare response is put beside the design."""
    try:
        if design is not None and not isinstance(data, Mapping) and np.shape(data) == (len(design),):
            data = design.assign(**{getattr(model, "columns", ["y"])[0]: np.asarray(data)})
        return model.encode(model.read(data))
    except DataError as error:
        raise DataError(f"The generated data do not suit {model}. {error}") from None


@dataclass(frozen=True)
class Scenario:
    n: int
    point: int
    """Which of the true values this is."""
    members: tuple[Member, ...]
    source: Member | Generator
    design: pd.DataFrame | None
    names: Names
    stated: Scalars
    """The true values that the user gave."""
    truth: Scalars
    values: Arrays | None
    """The source's parameters. None if they are drawn from its priors, or it is a function."""

    @property
    def parameters(self) -> list[str]:
        """Every scalar that some model estimates."""
        return list(dict.fromkeys(name for member in self.members for name in member.problem.scalar_names()))

    def simulate(self, rng: np.random.Generator, reps: int, inverted: bool) -> tuple[Array, Any]:
        """The true `parameters` of each replicate, and the raw replicates, `inverted` if the truth is fixed."""
        source, truth = self.source, self.truth
        if not isinstance(source, Member):
            raw = [source(each, self.n) for each in rng.spawn(reps)]
        else:
            if (values := self.values) is None:
                values = draw_parameters(source.problem, rng, reps)
                drawn = zip(
                    source.problem.scalar_names(), source.problem.pack(values, (reps,)).T, strict=True
                )
                truth = self.names.completed(truth | dict(drawn))
            simulate = inversion.simulate if inverted and self.values else observation.simulate
            try:
                with np.errstate(all="ignore"):
                    args = observation.arguments(source.model, values, source.template.given)
                    raw = simulate(source.model, args, (reps, self.n), rng)
            except ValueError as error:
                raise ModelError(
                    f"{source.model} cannot be simulated at this truth ({str(error).splitlines()[0]}). "
                    "Use less extreme values, or narrower priors."
                ) from None
        return np.column_stack([np.broadcast_to(truth.get(p, np.nan), reps) for p in self.parameters]), raw

    def data(self, raw: Any) -> Any:
        """A copy of one raw replicate, in the form that `fit` takes."""
        if not isinstance(self.source, Member):
            return raw.copy() if hasattr(raw, "copy") else raw
        model = self.source.model
        y = raw.astype(int) if model.discrete else raw.copy()
        if self.design is not None and y.ndim == 1:
            return self.design.assign(**{_response(model): y})
        labels = next(iter(self.source.template.labels.values()), ())
        if labels == tuple(range(len(labels))):
            return y
        return pd.DataFrame(y, columns=labels) if y.ndim > 1 else pd.Index(labels).to_numpy()[y]

    def samples(self, member: Member, raw: Any) -> Iterator[tuple[Array, Sample]]:
        """The replicates as batches, with their positions. Those that over- or underflowed are left out."""
        model, template, source = member.model, member.template, self.source
        if isinstance(source, Member) and _alike(source, member):
            foreign = source.model.maker is not model.maker or "n" in template.given
            if foreign and source is not member:  # If any data set does not suit, an extreme one will not.
                flat = raw.reshape(len(raw), -1)
                for row in {0, flat.min(1).argmin(), flat.max(1).argmax()}:
                    encode(model, self.data(raw[row]), self.design)
            if (rows := usable(model, raw)).size:
                yield rows, replace(template, y=raw[rows])
            return
        groups: dict[tuple, list[tuple[int, Sample]]] = {}
        for row, each in enumerate(raw):
            sample = encode(model, self.data(each), self.design)
            if sample.labels != template.labels:
                raise DataError(
                    f"Generated data must keep the same categories, columns or terms, but {model} found "
                    f"{sample.labels!s:.200} after {template.labels!s:.200}. Declare the categories."
                )
            key = (sample.y.shape, *(array.tobytes() for array in sample.given.values()))
            groups.setdefault(key, []).append((row, sample))
        for group in groups.values():
            positions, samples = zip(*group, strict=True)
            yield np.array(positions), replace(samples[0], y=np.concatenate([each.y for each in samples]))


def usable(model: Model, y: Array) -> Array:
    """The simulated data sets that neither overflowed nor were rounded out of the model's support."""
    rows = Sample(y.reshape(1, -1, *y.shape[2:]))
    possible = np.isfinite(rows.y[0]).reshape(rows.rows, -1).all(1) & model.possible(rows)
    return np.flatnonzero(possible.reshape(len(y), -1).all(1))


def _alike(source: Member, member: Member) -> bool:
    """Whether the source's numbers are already in the model's coding."""
    same = source.template.y.shape == member.template.y.shape
    if source.model.conditional and member.model.conditional:
        return same and _response(source.model) == _response(member.model)
    return same and source.template.labels == member.template.labels


def scenarios_at(
    n: int, models: Sequence[Model], generator: Any, design: Any, points: Sequence[Mapping[str, Any]] | None
) -> list[Scenario]:
    """A scenario for each point, or with no points the one whose truth is drawn from the prior."""
    first, source = points[0] if points else {}, generator
    if design is not None:
        design = as_frame(design(n) if callable(design) else design)
        if design.empty:
            raise DataError("The design has no rows.")
        design = design.iloc[np.arange(n) % len(design)].reset_index(drop=True)
        if (
            isinstance(design.columns, pd.RangeIndex)
            and len(getattr(models[0], "inputs", ())) == design.shape[1]
        ):
            design = design.set_axis(models[0].inputs, axis=1)
    if isinstance(generator, Model):
        used = design if generator.conditional or not models[0].conditional else None
        source = Member.of(generator, generator.template(n, first, used), fitted=False)
    if callable(generator):
        pilot = generator(np.random.default_rng(0), n)
        members = tuple(Member.of(model, encode(model, pilot, design)) for model in models)
    else:
        hints = {**first, **_shapes(source)}
        members = tuple(Member.of(model, model.template(n, hints, design)) for model in models)
    names = Names([each.problem for each in (*members, source) if isinstance(each, Member)])
    if points is None:
        source = source or members[0]
        truths.check_drawable(source.problem)
        _check_meanings(source, members)
        known = names.completed(truths.known_scalars(source.problem))
        return [Scenario(n, 0, members, source, design, names, {}, known, None)]
    return [
        _at_point(Scenario(n, i, members, source, design, names, names.flatten(point), {}, None))
        for i, point in enumerate(points)
    ]


def _shapes(source: Member | None) -> dict[str, Any]:
    """What tells a model the labels of a generator's vectors."""
    if source is None or source.model.conditional:
        return {}
    return {dim: dict.fromkeys(labels) for dim, labels in source.template.labels.items()}


def _at_point(scenario: Scenario) -> Scenario:
    """With its source, that source's values, and the truth that estimates are scored against."""
    source, names, members, values = scenario.source, scenario.names, scenario.members, None
    if not np.isfinite(list(scenario.stated.values())).all():
        raise ModelError(f"True values must be finite, not {truths.describe(scenario.stated)}.")
    truth = names.completed(scenario.stated)
    if source is None:  # The first of the models that the truth describes most fully.
        source = max(
            members,
            key=lambda each: (not truths.lacking(each.problem, truth), len(truth.keys() & _scalars(each))),
        )
        _check_meanings(source, members)
        truth = names.completed(truths.known_scalars(source.problem)) | truth
        values = truths.values_of(source.problem, truth)
    elif isinstance(source, Member):
        known = truths.known_scalars(source.problem)
        values = truths.values_of(source.problem, truth | known)
        if all(each.model.maker is source.model.maker for each in members):
            truth = names.completed(known) | truth
    if not truth.keys() & scenario.parameters:
        raise ModelError(
            f"With generator=, truth= must say what the estimates of {listed(scenario.parameters)} aim at."
        )
    return replace(scenario, source=source, truth=truth, values=values)


def _check_meanings(source: Member, members: Sequence[Member]) -> None:
    """Refuse to score, say, a Weibull's scale against a Gamma's rate, though both are called beta."""
    for member in members:
        families = {each.model.family_name for each in (source, member)}
        shared = [name for name in member.problem.scalar_names() if name in _scalars(source)]
        if shared and len(families) > 1 and families & _OWN_MEANINGS:
            raise ModelError(
                f"{source.model} and {member.model} mean different things by {listed(shared)}. "
                "Study each alone, or use generator= and say in truth= what the estimates aim at."
            )


def _scalars(member: Member) -> list[str]:
    return [each for name in member.problem.shapes for each in truths.names_of(member.problem, name)]
