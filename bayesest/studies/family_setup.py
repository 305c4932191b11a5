"""From the package's families, a design and true values to the scenarios of one sample size."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.data.columns import as_frame
from bayesest.families.gaussian import Noise
from bayesest.models.base import Model
from bayesest.studies import truths
from bayesest.studies.censoring import AfterFailures, Scheme
from bayesest.studies.estimands import Functions
from bayesest.studies.family_scenario import CENSORED, FamilyMember, FamilyScenario, encode, every_variable
from bayesest.studies.scenario import Scenario, of_parameters, with_functions
from bayesest.studies.truths import Names

_OTHER_MEANINGS = {"Beta", "Gamma", "Geometric", "LogNormal", "Weibull"}
"""Families whose parameters have the names of other families' parameters, but not their meanings."""


def _design_at(n: int, design: Any, model: Model) -> pd.DataFrame:
    frame = as_frame(design(n) if callable(design) else design)
    if frame.empty:
        raise DataError("The design has no rows.")
    frame = frame.iloc[np.arange(n) % len(frame)].reset_index(drop=True)
    inputs = getattr(model, "inputs", ())
    unnamed = isinstance(frame.columns, pd.RangeIndex) and len(inputs) == frame.shape[1]
    return frame.set_axis(inputs, axis=1) if unnamed else frame


def _check_censorable(censoring: Scheme, n: int, members: Sequence[FamilyMember]) -> None:
    if isinstance(censoring, AfterFailures):
        censoring.plan(n)
    for model, labels in ((each.model, each.template.labels) for each in members):
        if not model.univariate or "category" in labels:
            raise ModelError(f"{model} takes no censoring=: that needs single numbers.")
        if (response := getattr(model, "response", None)) and not response.is_name:
            raise ModelError(
                f"censoring= needs a plain column as the response, and {model} has an expression. "
                "For the log of a lifetime, use LogNormal."
            )
        if CENSORED in model.columns:
            raise ModelError(
                f"With censoring=, the column {CENSORED!r} marks the censored rows. Rename yours."
            )


def family_scenarios(
    models: Sequence[Model],
    n: int,
    generator: Any,
    design: Any,
    censoring: Scheme | None,
    points: Sequence[Mapping[str, Any]] | None,
    functions: Sequence[Functions],
    decision: Any,
) -> list[Scenario]:
    """A scenario for each point, or with no points the one whose truth is drawn from the prior."""
    first, source = of_parameters(points[0], functions) if points else {}, generator
    design = None if design is None else _design_at(n, design, models[0])
    if isinstance(generator, Model):
        used = design if generator.conditional or not models[0].conditional else None
        source = FamilyMember.of(generator, generator.template(n, first, used), fitted=False)
    if callable(generator):
        pilot = generator(np.random.default_rng(0), n)
        plain = [FamilyMember.of(model, encode(model, pilot, design)) for model in models]
    else:
        hints = {**first, **_shapes(source)}
        plain = [FamilyMember.of(model, model.template(n, hints, design)) for model in models]
    involved = [each for each in (*plain, source) if isinstance(each, FamilyMember)]
    if censoring:
        _check_censorable(censoring, n, involved)
    variables = [v for each in involved for v in every_variable(each.problem)]
    noisy = any(isinstance(each.model, Noise) for each in involved)
    names = Names(variables, noisy)
    stated = names.completed(names.stated(first))

    def typical(member: FamilyMember) -> Array:
        return np.array(list(map(stated.get, member.parameter_names, _possible_values(member))))

    members = with_functions(plain, functions, decision, typical)
    names = Names([*variables, *(v for member in members for v in member.estimands.variables)], noisy)
    base = FamilyScenario(
        n=n,
        point=0,
        members=members,
        source=source,
        names=names,
        stated={},
        truth={},
        design=design,
        censoring=censoring,
    )
    if points is not None:
        return [
            _at_point(replace(base, point=i, stated=names.stated(point))) for i, point in enumerate(points)
        ]
    source = source or members[0]
    truths.check_drawable(source.problem)
    _check_meanings(source, members)
    return [
        replace(base, source=source, truth=names.completed(truths.known_scalars(source.problem)), drawn=True)
    ]


def _possible_values(member: FamilyMember) -> Array:
    """Packed values that are inside every domain, for trying users' functions."""
    problem, values = member.problem, {}
    for u in problem.unknowns:
        size = u.shape[-1] if u.shape else 1
        rising = np.arange(1, size + 1) / (size * (size + 1) / 2 if size > 1 else 1.7)
        values[u.name] = np.diag(rising) if len(u.shape) == 2 else rising.reshape(u.shape)
    return problem.pack(values, (1,))[0]


def _shapes(source: FamilyMember | None) -> dict[str, Any]:
    """What tells a model the labels of a generator's vectors."""
    if source is None or source.model.conditional:
        return {}
    return {dim: dict.fromkeys(labels) for dim, labels in source.template.labels.items()}


def _at_point(scenario: FamilyScenario) -> Scenario:
    """With its source, that source's values, and the truth that estimates are scored against."""
    source, names, members, values = scenario.source, scenario.names, scenario.members, None
    truth = names.completed(scenario.stated)
    if source is None:  # The first of the models that the truth describes most fully.
        source = max(
            members,
            key=lambda each: (not truths.lacking(each.problem, truth), len(truth.keys() & _scalars(each))),
        )
        _check_meanings(source, members)
        truth = names.completed(truths.known_scalars(source.problem)) | truth
        values = truths.values_of(source.problem, truth)
    elif isinstance(source, FamilyMember):
        known = truths.known_scalars(source.problem)
        values = truths.values_of(source.problem, truth | known)
        if all(each.model.maker is source.model.maker for each in members):
            truth = names.completed(known) | truth
    return replace(scenario, source=source, truth=truth, values=values).checked()


def _check_meanings(source: FamilyMember, members: Sequence[FamilyMember]) -> None:
    """Refuse to score, say, a Weibull's scale against a Gamma's rate, though both are called beta."""
    for member in members:
        families = {each.model.family_name for each in (source, member)}
        shared = [name for name in member.problem.scalar_names() if name in _scalars(source)]
        if shared and len(families) > 1 and families & _OTHER_MEANINGS:
            raise ModelError(
                f"{source.model} and {member.model} mean different things by {listed(shared)}. "
                "Study each alone, or use generator= and say in truth= what the estimates aim at."
            )


def _scalars(member: FamilyMember) -> list[str]:
    return [each for name in member.problem.shapes for each in truths.names_of(member.problem, name)]
