"""What a fit needs from its model, beyond the family contract, and the options that it ran with."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from bayesest.core import options
from bayesest.core.arrays import Array
from bayesest.core.family import Family
from bayesest.core.sample import Sample
from bayesest.data.table import Table
from bayesest.inference.problem import Problem


@dataclass(frozen=True)
class Settings:
    estimators: tuple[str, ...]
    sampler: str
    draws: int
    chains: int
    ci_prob: float
    random_seed: int

    @classmethod
    def checked(
        cls, estimators: Any, sampler: str, draws: int, chains: int, ci_prob: float, random_seed: options.Seed
    ) -> "Settings":
        return cls(
            options.estimator_names(estimators),
            options.choice("sampler", sampler, ("auto", "nuts")),
            options.whole("draws", draws, 4),
            options.whole("chains", chains),
            options.probability("ci_prob", ci_prob),
            options.seed_of(random_seed),
        )

    @property
    def size(self) -> int:
        return self.draws * self.chains


class Subject(Family):
    """A family with priors, which can read users' data."""

    conditional: ClassVar[bool] = False
    """Whether it is a regression, which has the next three attributes too."""
    formula: str
    inputs: tuple[str, ...]
    """The columns that a prediction needs."""
    curved: ClassVar[bool] = False
    """Whether its predictor is nonlinear in the coefficients."""

    one_choice: ClassVar[bool] = False
    """Whether an observation is one pick among categories, so that free shares fit any data."""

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
    def problem(self, sample: Sample) -> Problem:
        """The reduced data under the priors in force."""

    @abstractmethod
    def fit_table(self, table: Table, settings: Settings, progressbar: bool) -> Any:
        """Fit data that have been read."""

    @abstractmethod
    def with_priors(self, priors: Mapping[str, Any]) -> "Subject":
        """The same model with priors on parameters that it leaves out."""

    def possible(self, sample: Sample) -> Array:
        """Which rows of one data set have a value that the family can produce."""
        return True

    def gaussian_scale(self, y: Array) -> Array | None:
        """The observations on the scale where the family is Gaussian, if there is one."""
        return None

    def describe(self, sample: Sample) -> str:
        """Anything that a reader must know of how the data were coded."""
        return ""
