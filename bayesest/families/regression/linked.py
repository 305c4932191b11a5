"""Any family with formulas or known columns for its parameters: the one regression mechanism."""

import copy
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import information
from bayesest.builder.family import Family
from bayesest.builder.specification import Ratios
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import DataError, ModelError
from bayesest.core.foreign_options import unknown_keyword
from bayesest.core.parameter import Parameter
from bayesest.core.prior import FLAT
from bayesest.core.sample import Sample
from bayesest.core.support import Support
from bayesest.data.columns import as_frame, codes, counts, find, numbers, require
from bayesest.data.contrasts import group_labels
from bayesest.data.formula import Coding, Terms, sides
from bayesest.data.predictors import alike, two_labels
from bayesest.data.table import Table
from bayesest.families.regression.base import Regression, response_of
from bayesest.families.regression.equation import Column, Equation, Linear, varying
from bayesest.families.regression.links import link_for
from bayesest.families.regression.mean_forms import MEAN_FORMS, MeanForm
from bayesest.families.regression.ratios import ratios
from bayesest.models.base import keywords_of

_AS_THE_FAMILY = ("discrete", "atom", "kinked", "circular", "univariate", "tail_limit", "heavy_above")


class Linked(Regression):
    """What such a model is, and how it reads data. `general.py` adds what the estimators need."""

    family: Any
    """The plain family, with the priors of the parameters that do not vary."""
    equations: tuple[Equation, ...]
    known_columns: dict[Parameter, str]
    trials: Any
    by_mean: bool

    def __init__(
        self,
        maker: Any,
        formula: str = "",
        coef: Any = None,
        link: str | None = None,
        prior: Any = None,
        **arguments: Any,
    ) -> None:
        """`maker` is the family's class, and the `arguments` are its keywords."""
        arguments = {name: value for name, value in arguments.items() if value is not None}
        form = MEAN_FORMS.get(maker.__name__) if formula else None
        own = [name for name in keywords_of(maker) if not (form and name in form.replaces)]
        own += [form.precision.name] if form else []
        for name in arguments.keys() - set(own):
            raise ModelError(
                unknown_keyword(f"parameter of {maker.__name__} with a formula", name, [*own, "coef", "link"])
            )
        varied = {name: found for name, value in arguments.items() if (found := varying(value))}
        fixed = {name: value for name, value in arguments.items() if name not in varied}
        main = form.mean.name if form else maker.main if formula else ""
        flat = [*varied, *[main] * bool(main), *["variance"] * (prior is not None)]
        keywords = fixed | dict.fromkeys(flat, "Flat") | {"link": link}
        family = maker(**{n: x for n, x in keywords.items() if n in keywords_of(maker)})
        if shape := family.priors.get("cutpoints", FLAT).shape:  # They are labelled by position, not by term.
            family = family.aligned(tuple(range(*shape)))
        # An ordinal family's link is its own, and lies between the cutpoints and the probabilities.
        equation = Linear(formula, link=None if "link" in own else link) if main else None
        parameters = {p.name: p for p in family.parameters if not (form and p.name in form.replaces)}
        parameters |= {p.name: p for p in (form.mean, form.precision)} if form else {}
        self._set(maker=maker, family=family, main=main, by_mean=bool(form), trials=_trials(family))
        self._set_equations(formula, parameters, ({main: equation} if equation else {}) | varied)
        self._set(**{name: getattr(family, name) for name in _AS_THE_FAMILY})

        coefs = {e.name: coef if e.is_main else varied[e.parameter.name].coef for e in self.equations}  # type: ignore[union-attr]
        spellings = {name: family.written.get(name, fixed.get(name)) for name in fixed if name in parameters}
        options = {name: family.written.get(name) for name in fixed if name not in parameters}
        super().__init__(formula, coefs, spellings, prior, **options, link=link, **varied)
        for name in coefs.keys() - {"coef"}:  # Their formulas say it.
            self.written.pop(name, None)

    def _set_equations(
        self, formula: str, parameters: dict[str, Parameter], varied: Mapping[str, Linear | Column]
    ) -> None:
        for name in varied.keys() - parameters.keys():
            raise ModelError(f"{name} is not a parameter, so it takes no formula and no Column.")
        response = response_of(formula)
        known = {parameters[name]: each.name for name, each in varied.items() if isinstance(each, Column)}
        others = (*known.values(), *[self.trials] * isinstance(self.trials, str))
        taken = (*((*response.names, *response.optional) if response else ()), *others)
        has_cutpoints, equations = any(p.dims for p in parameters.values()), []
        for name, linear in ((name, each) for name, each in varied.items() if isinstance(each, Linear)):
            left, right = sides(linear.formula, needs_response=False)
            if left and name != self.main:
                raise ModelError(f'Only the main formula names the response. Write {name}="~ {right:.60}".')
            terms = Terms(right, taken, intercept=not has_cutpoints)
            if terms.has_dot and not response:
                raise ModelError('A formula with "." needs a response, as in "y ~ .".')
            equations.append(
                Equation(parameters[name], terms, link_for(parameters[name], linear.link), name == self.main)
            )
        scalars = (p for name, p in parameters.items() if name not in varied)
        self._set(
            equations=tuple(equations),
            known_columns=known,
            parameters=(*(e.coefficients for e in equations), *scalars),
            inputs=tuple(dict.fromkeys((*(name for e in equations for name in e.terms.names), *others))),
            optional=tuple(name for e in equations for name in e.terms.optional),
            wild_mean=self.family.wild_mean or any(e.link == "log" for e in equations),
        )

    @property
    def form(self) -> MeanForm | None:
        return MEAN_FORMS[type(self.family).__name__] if self.by_mean else None

    @property
    def every_terms(self) -> list[Terms]:
        """Those of each equation, and of any group term."""
        return [equation.terms for equation in self.equations]

    @property
    def only_grouping(self) -> list[str]:
        """The columns that group the rows, and are no predictors."""
        return []

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.family.support

    @property
    def family_name(self) -> str:
        return self.family.family_name

    @property
    def structure(self) -> Hashable:
        return super().structure, self.family.structure, tuple(e.link for e in self.equations), self.main

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        args = {name: x for e in self.equations for name, x in e.arguments(values, given).items()}
        return args | self.form.to_own(given | values | args) if self.form else args

    def distribution(self, args: Tensors) -> Tensor:
        return self.family.distribution(args)

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return self.family.log_density(args, y)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return self.family.log_cdf(args, y)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return self.family.log_survival(args, y)

    def log_between(self, args: Tensors, lower: Tensor, upper: Tensor) -> Tensor | None:
        return self.family.log_between(args, lower, upper)

    def tail_terms(self, args: Arrays) -> int:
        return self.family.tail_terms(args)

    def information(self, args: Tensors, held: Tensors) -> information.Terms:
        return self.family.information(args, held)

    def irregular(self, names: Collection[str]) -> str:
        varied = [e.parameter for e in self.equations if e.name in names]
        for parameter in (p for p in varied if np.isfinite(p.regular_above)):
            return f"a formula may take {parameter.name} to where the information is infinite"
        return self.family.irregular({*names, *(p.name for p in varied)})

    def designs(self, sample: Sample) -> Arrays:
        return {e.name: sample.given[e.x][0] for e in self.equations}

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return self.family.moments(args)

    def components(self, args: Arrays) -> list[tuple[Family, Arrays]] | None:
        return self.family.components(args)

    def limiting(self, values: Arrays) -> Family:
        own = {p.name: values.get(p.name, 1) for p in self.family.parameters}
        if (family := self.family.limiting(own)) is self.family:
            return self
        limit = copy.copy(self)
        vars(limit)["family"] = family
        return limit

    def possible(self, sample: Sample) -> Array:
        return self.family.possible(sample)

    def ratios(self, sample: Sample) -> list[Ratios]:
        return list(ratios(self.family, self.equations, {p.name for p in self.parameters}, sample))

    def describe(self, sample: Sample) -> str:
        labels = sample.coding["response"].coding if self.family_name == "Bernoulli" else ()
        equations = "; ".join(map(str, self.equations))
        return " ".join(
            [f"{self.family_name} with {equations}."] * bool(equations)
            + [f"The model is of the probability of {label!r}." for label in (labels or ())[1:]]
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys((*super().columns, *(n for e in self.equations for n in e.terms.beside_dot)))
        )

    def _predictors_in(self, frame: pd.DataFrame) -> tuple[str, ...]:
        return tuple(name for e in self.equations for name in e.terms.names_in(frame))

    def inputs_in(self, frame: pd.DataFrame) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self._predictors_in(frame), *super().inputs_in(frame))))

    def frame_of(self, data: Any, like: Table | None) -> pd.DataFrame:
        frame = as_frame(data)
        for name in () if like else (name for e in self.equations for name in e.terms.beside_dot):
            find(frame, name)  # Or a misspelt "- x" would leave x in.
        return frame

    def read(self, data: Any, *, like: Table | None = None, **options: Any) -> Table:
        table = super().read(data, like=like, **options)
        if like is None:
            return table
        names = (name for name in self._predictors_in(like.frame) if name in table.frame)
        return replace(
            table, frame=table.frame.assign(**{n: alike(table.frame[n], like.frame[n]) for n in names})
        )

    def predictors(self, frame: pd.DataFrame, like: dict) -> tuple[Arrays, dict[str, tuple], dict]:
        given: Arrays = {}
        codings = {}
        for equation in self.equations:
            design, codings[equation.name] = equation.design(frame, like.get(equation.name))
            given |= design
        for parameter, name in self.known_columns.items():
            given[parameter.name] = values = numbers(frame[name])
            usable = replace(parameter, endpoints=parameter.endpoints if parameter.domain.upper == 1 else ())
            require(
                frame[name], usable.allows(values), f"{parameter.name} must be {parameter.domain.description}"
            )
        if self.trials is not None:
            column = (
                frame[self.trials] if isinstance(self.trials, str) else pd.Series(self.trials, frame.index)
            )
            given["n"] = counts(column, "trials", 1)
        return given, {e.dim: codings[e.name].labels for e in self.equations}, codings

    def encode_response(self, frame: pd.DataFrame, given: Arrays, like: Sample | None) -> Sample:
        column = self.response_in(frame)
        if self.family_name == "Bernoulli" and (labels := like.coding if like else two_labels(column)):
            return Sample(codes(column, labels)[None].astype(float), coding=labels)
        own = column.to_frame()
        if "n" in given:
            own.insert(1, "trials", given["n"][0], allow_duplicates=True)
        return self.family.numbers(own, like)

    def encode(self, table: Table) -> Sample:
        return super().encode(self.family.within_intervals(table))

    def observed(self, sample: Sample, table: Table) -> Sample:
        """The family knows what censoring and truncation mean on its scale."""
        if table.observed:
            table = replace(table, frame=self.response_in(table.frame).to_frame())
        return self.family.observed(sample, table)

    def response_template(self, truth: Mapping[str, Any]) -> Sample | None:
        if not (vectors := [p.name for p in self.family.parameters if p.dims]):
            return None
        return self.family.template(1, {name: truth[name] for name in vectors if name in truth}, None)

    def for_groups(self, table: Table) -> Table:
        if self.response and not self.response.is_name:
            return table
        labels = two_labels(table.frame.iloc[:, 0]) if self.family_name == "Bernoulli" else ()
        return table.with_levels(table.frame.columns[0], labels) if labels else self.family.for_groups(table)

    def batches(self, table: Table, groups: list[Array]) -> Iterator[tuple[Array, Sample]]:
        @cache
        def whole(equation: Equation) -> Coding | None:
            try:
                return equation.terms.design(table.frame)[1]
            except DataError:  # The groups may have too many levels between them for one design.
                return None

        for positions, sample in super().batches(table, groups):
            frame = table.frame.iloc[groups[positions[0]]]
            labels = {
                e.dim: group_labels(e.terms, frame, sample.given[e.x][0], sample.coding[e.name], whole(e))
                for e in self.equations
                if sample.coding[e.name].categories
            }
            yield positions, replace(sample, labels=sample.labels | labels)


def _trials(family: Any) -> Any:
    trials: Any = getattr(family, "n", None)
    if np.ndim(trials):
        raise ModelError("With a formula, n is one number for all rows, or the name of a column.")
    return trials
