"""What a fit needs from its model, beyond the family contract."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesest.builder.family import Family
from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array, Arrays
from bayesest.core.sample import Sample
from bayesest.data.table import Table


class Ratios(NamedTuple):
    """Some of a regression's coefficients, which are the logs of ratios."""

    name: str
    coefficients: str
    terms: list[int]
    shape: str = ""
    """If there is one, the log ratio is the coefficient times this parameter."""
    sign: int = 1
    """The log ratio is multiplied by this too."""


class Specification(Family):
    """A family with priors, which can read users' data."""

    conditional: ClassVar[bool] = False
    """Whether it is a regression, which has the next three attributes too."""
    formula: str
    inputs: tuple[str, ...]
    """The columns that a prediction needs."""
    curved: ClassVar[bool] = False
    """Whether its predictor is nonlinear in the coefficients."""

    maker: Any
    """The class that makes it from the arguments in its text."""
    one_choice: ClassVar[bool] = False
    """Whether an observation is one pick among categories, so that free shares fit any data."""

    @property
    def family_name(self) -> str:
        """That of its distribution, with or without formulas."""
        return type(self).__name__

    @abstractmethod
    def read(self, data: Any, *, like: Table | None = None, **options: Any) -> Table:
        """The columns that it needs from the data, read `like` an earlier table if one is given."""

    @abstractmethod
    def encode(self, table: Table) -> Sample:
        """The table as checked numbers."""

    @abstractmethod
    def encode_new(self, data: Any, table: Table, sample: Sample, response: bool) -> tuple[Sample, Any]:
        """New rows in a fitted sample's coding, and their index. With no `response`, `y` is only a placeholder."""

    def fitted_inputs(self, table: Table) -> tuple[str, ...]:
        """The columns that a regression fitted to this table predicts from."""
        return self.inputs

    @abstractmethod
    def problem(self, sample: Sample) -> FamilyProblem:
        """The reduced data under the priors in force."""

    @abstractmethod
    def with_priors(self, priors: Mapping[str, Any]) -> "Specification":
        """The same model with priors on parameters that it leaves out."""

    def for_groups(self, table: Table) -> Table:
        """The table with whatever coding its groups must share."""
        return table

    def batches(self, table: Table, groups: list[Array]) -> Iterator[tuple[Array, Sample]]:
        """The groups of rows as samples, each with the positions of the groups that it holds."""
        for position, rows in enumerate(groups):
            yield np.array([position]), self.encode(table.select(rows))

    def possible(self, sample: Sample) -> Array:
        """Which rows of one data set have a value that the family can produce."""
        return True

    def gaussian_scale(self, y: Array) -> Array | None:
        """The observations on the scale where the family is Gaussian, if there is one."""
        return None

    def designs(self, sample: Sample) -> Arrays:
        """The matrix that each vector of coefficients multiplies."""
        return {}

    def ratios(self, sample: Sample) -> list[Ratios]:
        """Those that its links make meaningful."""
        return []

    def describe(self, sample: Sample) -> str:
        """Anything that a reader must know of how the data were coded."""
        return ""
