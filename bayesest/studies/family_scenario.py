"""Scenarios of the package's families: how their data are simulated, and read by each model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import observation
from bayesest.builder.prior_draws import draw_parameters
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.options import Settings
from bayesest.core.sample import Sample
from bayesest.core.variables import Variable
from bayesest.data.columns import as_frame
from bayesest.inference.estimate import estimate
from bayesest.models.base import Model
from bayesest.models.simulation import response_name
from bayesest.results.family_record import FamilyRecord, checked_problem
from bayesest.studies import inversion
from bayesest.studies.censoring import Scheme, censor
from bayesest.studies.methods import Answers, Methods
from bayesest.studies.scenario import CHUNK_REPS, SLOW_CHUNK_REPS, Member, Scenario
from bayesest.studies.truths import Scalars

CHUNK_VALUES = 2**20
"""The most observed numbers in a chunk, unless one replicate is larger."""
CENSORED = "censored"
"""The column of a replicate's data that marks the lower bounds."""


@dataclass(frozen=True, kw_only=True)
class FamilyMember(Member):
    template: Sample

    @classmethod
    def of(cls, model: Model, template: Sample, fitted: bool = True) -> "FamilyMember":
        filled = replace(template, y=np.ones_like(template.y), bounds={})
        problem = checked_problem(model, filled) if fitted else model.problem(filled)
        known = {
            v: problem.priors[v.name]["value"]
            for v in every_variable(problem)
            if problem.priors[v.name].is_known
        }
        return cls(
            model=model,
            problem=problem,
            variables=problem.variables,
            constants=known,
            angles=_angles(model, problem),
            template=template,
        )

    def fit(self, problem: Any, settings: Settings, rng: np.random.Generator) -> FamilyRecord:
        table: Any = None  # Only predictions and files read it.
        estimates = estimate(problem, settings, rng).member(0)
        return FamilyRecord.of(self.model, table, problem, estimates=estimates, settings=settings)


def _angles(model: Model, problem: Any) -> tuple[str, ...]:
    """A direction, or in a formula for one, the coefficients of the intercept and of indicators."""
    if not model.conditional:
        return (model.circular,) if model.circular else ()
    if not getattr(getattr(model, "family", None), "circular", "") or "x" not in problem.sample.given:
        return ()
    binary = np.isin(problem.sample.given["x"][0], (0, 1)).all(0)
    return tuple(problem.name_of("coef", i) for i in np.flatnonzero(binary))


def every_variable(problem: Any) -> list[Variable]:
    """The parameters, whole, whether known or not."""
    return [Variable(p.name, {dim: problem.labels[dim] for dim in p.dims}) for p in problem.family.parameters]


def _beside(model: Model, data: Any, design: pd.DataFrame | None) -> Any:
    """A bare response is put beside the design."""
    if design is not None and not isinstance(data, Mapping) and np.shape(data) == (len(design),):
        return design.assign(**{(model.columns or ["y"])[0]: np.asarray(data)})
    return data


def encode(model: Model, data: Any, design: pd.DataFrame | None, censored: bool = False) -> Sample:
    """A generator's data, checked as `fit` checks them."""
    try:
        return model.encode(model.read(_beside(model, data, design), censored=CENSORED if censored else None))
    except DataError as error:
        raise DataError(f"The generated data do not suit {model}. {error}") from None


@dataclass(frozen=True, kw_only=True)
class FamilyScenario(Scenario):
    """The raw replicates of a model are an array. If they are censored, its last axis holds each value and its flag."""

    design: pd.DataFrame | None
    censoring: Scheme | None
    values: Arrays | None = None
    """The source's parameters. None if they are drawn from its priors, or it is a function."""

    def draw(self, rng: np.random.Generator, reps: int, inverted: bool) -> tuple[Scalars, Any]:
        source, drawn = self.source, {}
        if not isinstance(source, Member):
            return {}, [self._generated(each) for each in rng.spawn(reps)]
        if (values := self.values) is None:
            values = draw_parameters(source.problem, rng, reps)
            drawn = dict(zip(source.parameter_names, source.problem.pack(values, (reps,)).T, strict=True))
        simulate = inversion.simulate if inverted and self.values else observation.simulate
        try:
            with np.errstate(all="ignore"):
                values = source.problem.with_effects(values, reps, rng)
                args = observation.arguments(source.model, values, self.source.template.given)
                raw = simulate(source.model, args, (reps, self.n), rng)
        except ValueError as error:
            raise ModelError(
                f"{source.model} cannot be simulated at this truth ({str(error).splitlines()[0]}). "
                "Use less extreme values, or narrower priors."
            ) from None
        if self.censoring:
            raw = np.stack(censor(self.censoring, raw, source.model, rng.spawn(1)[0]), axis=-1)
        return drawn, raw

    def _generated(self, rng: np.random.Generator) -> Any:
        data, model = self.source(rng, self.n), self.members[0].model
        if not self.censoring:
            return data
        y, censored = censor(self.censoring, encode(model, data, self.design).y, model, rng)
        frame = as_frame(_beside(model, data, self.design)) if np.ndim(data) != 1 or model.columns else None
        column = "y" if frame is None else model.read(frame).frame.columns[0]
        frame = pd.DataFrame() if frame is None else frame.copy()
        frame[column], frame[CENSORED] = y[0], censored[0]
        return frame

    def data(self, raw: Any) -> Any:
        if not isinstance(self.source, Member):
            return raw.copy() if hasattr(raw, "copy") else raw
        model = self.source.model
        y = (raw[:, 0] if self.censoring else raw).astype(int if model.discrete else float)
        flags = {CENSORED: raw[:, 1] == 1} if self.censoring else {}
        if (self.design is not None or flags) and y.ndim == 1:
            return (pd.DataFrame() if self.design is None else self.design).assign(
                **{response_name(model): y}, **flags
            )
        labels = next(iter(self.source.template.labels.values()), ())  # type: ignore[attr-defined]
        if labels == tuple(range(len(labels))):
            return y
        return pd.DataFrame(y, columns=labels) if y.ndim > 1 else pd.Index(labels).to_numpy()[y]

    def censored_shares(self, raw: Any) -> Array:
        if not self.censoring:
            return super().censored_shares(raw)
        return (
            raw[..., 1].mean(1)
            if isinstance(raw, np.ndarray)
            else np.array([x[CENSORED].mean() for x in raw])
        )

    def samples(self, member: FamilyMember, raw: Any) -> Iterator[tuple[Array, Sample]]:
        """The replicates as batches, with their positions. Those that over- or underflowed are left out."""
        model, template, source = member.model, member.template, self.source
        if not (isinstance(source, FamilyMember) and _alike(source, member)):
            yield from self._read(member, raw, np.arange(len(raw)))
            return
        y, censored = (
            (raw[..., 0], raw[..., 1] == 1) if self.censoring else (raw, np.zeros((len(raw), 1), bool))
        )
        foreign = source.model.maker is not model.maker or "n" in template.given
        if foreign and source is not member:  # If any data set does not suit, an extreme one will not.
            flat = y.reshape(len(raw), -1)
            for row in {0, flat.min(1).argmin(), flat.max(1).argmax()}:
                encode(model, self.data(raw[row]), self.design, bool(self.censoring))
        rows = usable(model, y)
        if (whole := rows[~censored[rows].any(1)]).size:
            yield whole, replace(template, y=y[whole])
        if not self.censoring:
            return
        idle = censored & (y <= model.support.lower)  # Such a row says nothing, and `fit` leaves it out.
        if (some := rows[censored[rows].any(1) & ~idle[rows].any(1)]).size:
            bounds = {"lower": y[some], "upper": np.where(censored[some], np.inf, y[some])}
            yield some, replace(template, y=y[some], bounds=bounds)
        rest = usable(model, np.where(idle, y.max(1, keepdims=True), y))
        yield from self._read(member, raw, rest[idle[rest].any(1) & ~idle[rest].all(1)])

    def _read(self, member: FamilyMember, raw: Any, rows: Array) -> Iterator[tuple[Array, Sample]]:
        """The same by way of the data that users see."""
        groups: dict[tuple, list[tuple[int, Sample]]] = {}
        for row in rows:
            sample = encode(member.model, self.data(raw[row]), self.design, bool(self.censoring))
            if sample.labels != member.template.labels:
                raise DataError(
                    f"Generated data must keep the same categories, columns or terms, but {member.model} found "
                    f"{sample.labels!s:.200} after {member.template.labels!s:.200}. Declare the categories."
                )
            key = (sample.y.shape, *sample.bounds, *(array.tobytes() for array in sample.given.values()))
            groups.setdefault(key, []).append((row, sample))
        for group in groups.values():
            positions, samples = zip(*group, strict=True)
            bounds = {
                name: np.concatenate([each.bounds[name] for each in samples]) for name in samples[0].bounds
            }
            y = np.concatenate([each.y for each in samples])
            yield np.array(positions), replace(samples[0], y=y, bounds=bounds)

    def answers(
        self, member: Any, raw: Any, methods: Methods, rng: np.random.Generator, precise: bool
    ) -> Iterator[tuple[Array, Answers]]:
        for rows, sample in self.samples(member, raw):
            problem, copies = _distinct(member.model.problem(sample))
            yield rows, methods.on_batch(problem, member.estimands, member.fit, rng, precise).take(copies)

    def step(self, version: int) -> int:
        template = self.members[0].template
        varying = [] if isinstance(self.source, Member) else template.given.values()
        slow = version > 1 and any(each.problem.latent or not each.problem.has_rules for each in self.members)
        size = sum(x.size for x in (template.y, *varying))
        return int(np.clip(CHUNK_VALUES // size, 1, SLOW_CHUNK_REPS if slow else CHUNK_REPS))

    def account(self) -> list[str]:
        fixed = [] if self.design is None else [f"The design ({listed(self.design.columns)}) was held fixed."]
        return fixed + ([self.censoring.describe()] if self.censoring else [])

    def conditions(self) -> list[Array]:
        return [x for member in self.members for x in member.template.given.values()]


def _distinct(problem: Any) -> tuple[Any, Array]:
    """A batch of counts with a closed posterior, less its repeats; and the place in that of each member."""
    if not (problem.family.discrete and problem.size > 1 and problem.closed_posterior()):
        return problem, np.arange(problem.size)
    varying = [
        x.reshape(len(x), -1) for name, x in problem.stats.items() if name != "constant" and len(x) > 1
    ]
    _, first, copies = np.unique(np.hstack(varying), axis=0, return_index=True, return_inverse=True)
    return problem.take(first), copies


def usable(model: Model, y: Array) -> Array:
    """The simulated data sets that neither overflowed nor were rounded out of the model's support."""
    rows = Sample(y.reshape(1, -1, *y.shape[2:]))
    possible = np.isfinite(rows.y[0]).reshape(rows.rows, -1).all(1) & model.possible(rows)
    return np.flatnonzero(possible.reshape(len(y), -1).all(1))


def _alike(source: FamilyMember, member: FamilyMember) -> bool:
    """Whether the source's numbers are already in the model's coding."""
    same = source.template.y.shape == member.template.y.shape
    if source.model.conditional and member.model.conditional:
        return same and response_name(source.model) == response_name(member.model)
    return same and source.template.labels == member.template.labels
