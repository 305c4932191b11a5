"""A parameter that varies from row to row: by a formula, or as a known column."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesest.core.arrays import Arrays, Tensor, Tensors
from bayesest.core.errors import ModelError
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import text_of
from bayesest.data.formula import Coding, Terms, sides
from bayesest.families.regression.base import column_of
from bayesest.families.regression.links import LINKS
from bayesest.priors.grammar import Call
from bayesest.priors.spellings import as_prior, with_labels


@dataclass(frozen=True)
class Column:
    """A parameter whose value is known for each row, and is in the column of this name.

    Examples
    --------
    >>> studies = {"effect": [1.0, 4.0], "se": [1.0, 2.0]}
    >>> round(be.Normal(sigma=be.Column("se")).fit(studies, estimators="ml").ml["mu"], 8)
    1.6
    """

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ModelError(f"Column takes the name of a column, not {self.name!r:.60}.")

    def __repr__(self) -> str:
        return f"Column({self.name!r})"


class Linear:
    """A formula for any parameter, with its coefficients' priors and its link.

    Parameters
    ----------
    formula : str
        Such as ``"~ x + site"``.
    coef : prior or dict, optional
        One prior for every term but the intercept, or priors and known values by term.
    link : {"identity", "log", "logit", "probit", "cloglog"}, optional
        By default the first that suits the parameter.

    Examples
    --------
    >>> be.Normal("y ~ x", sigma=be.Linear("~ x", coef="Normal(0, 1)"))
    Normal('y ~ x', sigma=Linear('~ x', coef=Normal(0, 1)))
    """

    def __init__(self, formula: str, coef: Any = None, link: str | None = None) -> None:
        sides(formula, needs_response=False)
        if isinstance(coef, Mapping | pd.Series):
            coef = {str(term): as_prior(spelling) for term, spelling in coef.items()}
        elif coef is not None:
            coef = with_labels(coef) or as_prior(coef)
        self.formula, self.coef, self.link = formula, coef, link

    def __repr__(self) -> str:
        options = [
            f"{name}={text_of(x)}" for name, x in (("coef", self.coef), ("link", self.link)) if x is not None
        ]
        return f"Linear({', '.join([repr(self.formula), *options])})" if options else repr(self.formula)


def varying(spelling: Any) -> Linear | Column | None:
    """What a parameter's keyword says, if that is a formula or a column."""
    if isinstance(spelling, Call) and spelling.name in ("Linear", "Column"):
        try:
            return {"Linear": Linear, "Column": Column}[spelling.name](*spelling.args, **spelling.kwargs)
        except TypeError as error:
            raise ModelError(f"Cannot read {spelling!r:.100}: {error}.") from None
    if isinstance(spelling, str) and "~" in spelling:
        return Linear(spelling)
    return spelling if isinstance(spelling, Linear | Column) else None


@dataclass(frozen=True)
class Equation:
    """``link(parameter) = design @ coefficients + offset``."""

    parameter: Parameter
    terms: Terms
    link: str
    is_main: bool

    def _named(self, usual: str) -> str:
        return usual if self.is_main else f"{usual}_{self.parameter.name}"

    @property
    def name(self) -> str:
        """That of its coefficients."""
        return "coef" if self.is_main else self._named(self.link)

    @property
    def dim(self) -> str:
        return self._named("term")

    @property
    def x(self) -> str:
        """The key of its design among what the rows are given."""
        return self._named("x")

    @property
    def offset(self) -> str:
        return self._named("offset")

    @property
    def coefficients(self) -> Parameter:
        return Parameter(self.name, REAL, (self.dim,))

    def design(self, frame: pd.DataFrame, like: Coding | None) -> tuple[Arrays, Coding]:
        design, coding = self.terms.design(frame, like)
        offsets = [column_of(offset, frame, "the offset") for offset in self.terms.offsets]
        return {self.x: design} | ({self.offset: sum(offsets)} if offsets else {}), coding

    def arguments(self, values: Tensors, given: Tensors) -> Tensors:
        eta: Tensor = given[self.x] @ values[self.name]
        return self.at(eta + given[self.offset] if self.offset in given else eta)

    def at(self, eta: Tensor) -> Tensors:
        """The parameter at a value of its linear predictor, and on the scale that keeps its digits."""
        link, name = LINKS[self.link], self.parameter.name
        scaled = {f"logit {name}": link.log_odds(eta)} if link.log_odds else {f"{self.link} {name}": eta}
        return {name: link.inverse(eta)} | scaled

    def __str__(self) -> str:
        name = self.parameter.name
        return f"{name if self.link == 'identity' else f'{self.link}({name})'} ~ {self.terms.text}"
