"""What every model shares: an immutable description, and the ways to fit it."""

import inspect
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesest.builder import incomplete
from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed
from bayesest.core.foreign_options import checks_options, unknown_keyword
from bayesest.core.labels import are_positions
from bayesest.core.options import ESTIMATORS, Seed, Settings, probability, seed_of
from bayesest.core.prior import FLAT, Prior, Priors, text_of
from bayesest.core.sample import Sample
from bayesest.core.threads import building_graphs, few_threads
from bayesest.models import fitting, jeffreys
from bayesest.models.defaults import with_defaults
from bayesest.models.reader import Reader
from bayesest.models.simulation import Simulator, stated
from bayesest.priors.binding import shaped, split_joint
from bayesest.priors.labelled import Labelled
from bayesest.priors.special import Joint
from bayesest.priors.spellings import as_prior, with_labels
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit
from bayesest.results.groups import Groups
from bayesest.results.prior_predictive import PriorPredictive

_SHOWN = ("fit", "fit_groups", "simulate", "prior_predictive", "parameters", "formula", "categories")


def keywords_of(cls: type) -> tuple[str, ...]:
    code = cls.__init__.__code__  # type: ignore[misc]
    return code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]


class Model(Reader, metaclass=jeffreys.TakesJeffreys):
    """A family with its priors. Each parameter is a keyword: left out, a number, or a prior."""

    joint_prior: ClassVar[type[Joint] | None] = None
    """The joint conjugate prior that ``prior=`` takes."""
    priors: Priors
    written: dict[str, Any]
    _written_labels: tuple
    """The labels that known values or priors give to a vector's elements, in the order of `priors`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        code, names = cls.__init__.__code__, keywords_of(cls)
        if code.co_flags & inspect.CO_VARKEYWORDS:  # It checks them itself.
            return super().__new__(cls)
        if "prior" in kwargs.keys() - set(names):
            raise ModelError(
                f'The prior= of {cls.__name__} takes only "Jeffreys". Use {listed(names)} for others.'
            )
        for name in kwargs.keys() - set(names):
            raise ModelError(unknown_keyword(f"parameter of {cls.__name__}", name, names))
        if len(args) >= code.co_argcount or kwargs.keys() & set(names[: len(args)]):
            raise ModelError(f"{cls.__name__} has too many arguments. Give them by name: {', '.join(names)}.")
        return super().__new__(cls)

    @building_graphs()
    def __init__(self, spellings: Mapping[str, Any], prior: Any = None, **options: Any) -> None:
        spellings = {**spellings, "prior": prior}
        by_label = {name: found for name, spelling in spellings.items() if (found := with_labels(spelling))}
        labels = next((each.labels for each in by_label.values() if each.labels), ())
        spellings |= {name: each.ordered(labels) for name, each in by_label.items()}
        priors = {}
        for parameter in self.parameters:
            if spellings.get(parameter.name) is not None:
                priors[parameter.name] = as_prior(spellings[parameter.name])
                priors[parameter.name].check_suits(parameter)
        written = options | priors
        if prior is not None:
            written["prior"] = joint = as_prior(spellings["prior"])
            kind = self.joint_prior
            if not (kind and isinstance(joint, kind) and all(each.is_flat for each in priors.values())):
                other = f", or a {kind.__name__}, which covers both parameters" if kind else ""
                raise ModelError(
                    f'prior= takes "Jeffreys"{other}. '
                    "For separate priors, use the parameters' own keywords and leave prior= out."
                )
            priors = dict(zip((p.name for p in self.parameters), split_joint(joint), strict=True))
        written = {name: value for name, value in (written | by_label).items() if value is not None}
        vars(self).setdefault("maker", type(self))
        self._set(priors=priors, written=written, _written_labels=labels)

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model cannot be changed. Make another.")

    def __dir__(self) -> list[str]:
        """What users call. The rest is the family contract, for the package's own modules."""
        return [name for name in super().__dir__() if name in _SHOWN or name.startswith("_")]

    def __repr__(self) -> str:
        parts = [
            ("" if name == "formula" else f"{name}=") + text_of(value) for name, value in self.written.items()
        ]
        return f"{self.maker.__name__}({', '.join(parts)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    @abstractmethod
    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        """A sample of `n` rows with all but the response, for simulation."""

    def defaults(self, stats: Arrays) -> Priors:
        """The priors of parameters that are left out, where flat would not do."""
        return {}

    def coefficient_defaults(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        """The same for vectors of coefficients: a Normal's mean, and the root of its covariance."""
        return {}

    def with_priors(self, priors: Mapping[str, Any]) -> "Model":
        return self.maker(**self.written, **priors) if priors else self

    def aligned(self, labels: tuple) -> Self:
        """The model with its labelled values as lists in this order. Data with no labels go by position."""
        if are_positions(labels) and set(labels).isdisjoint(self._written_labels):
            labels = self._written_labels or labels
        lists = {name: x.ordered(labels) for name, x in self.written.items() if isinstance(x, Labelled)}
        return self.maker(**self.written | lists) if lists else self

    def written_priors(self, sample: Sample) -> Priors:
        return self.aligned(next(iter(sample.labels.values()), ())).priors

    def problem(self, sample: Sample) -> FamilyProblem:
        with np.errstate(all="ignore"):
            stats = incomplete.reduce(self, sample)
            priors = self.defaults(stats) | self.written_priors(sample)
        bound: dict[str, Prior] = {
            p.name: shaped(p, priors.get(p.name, FLAT), tuple(len(sample.labels[dim]) for dim in p.dims))
            for p in self.parameters
        }
        problem = FamilyProblem(self, stats, jeffreys.marked(self, bound), sample.labels, sample)
        with np.errstate(all="ignore"):
            return jeffreys.resolved(with_defaults(problem, self.coefficient_defaults(stats)))

    @checks_options
    def fit(
        self,
        data: Any = None,
        *,
        column: Any = None,
        weights: Any = None,
        censored: Any = None,
        event: Any = None,
        left_censored: Any = None,
        interval: Any = None,
        truncated: Any = None,
        missing: str = "error",
        estimators: Iterable[str] = ESTIMATORS,
        sampler: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        ci_prob: float = 0.95,
        target_accept: float | None = None,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Fit:
        """Estimate the unknown parameters by ML, MAP and the posterior mean.

        Parameters
        ----------
        data : list, array, column or frame
            From NumPy, pandas, Polars or xarray. It is copied.
        column : str or list of str, optional
            Which column or columns of a frame hold the observations.
        weights : str or array, optional
            How many times each row was observed.
        censored, event : str, array or (str, label), optional
            True where the value is only a lower bound, or the opposite. ``("status", "F")`` says which label is true.
        left_censored : str, array or (str, label), optional
            True where the value is only an upper bound, such as a detection limit.
        interval : (lower, upper), optional
            Two columns or arrays that hold each value. Equal ends are exact, and a missing or infinite end is open.
        truncated : (lower, upper), optional
            Only values within these ends, inclusive, could have been recorded. Each is a number, a column or None.
        missing : {"error", "drop"}
            What to do about rows with a missing value.
        estimators : sequence of {"ml", "map", "bayes"}
            Those left out are NaN.
        sampler : {"auto", "nuts"}
            ``"auto"`` draws directly from a posterior that is known in closed form.
        draws, chains : int
            Posterior draws in each chain, and the number of chains.
        ci_prob : float
            The probability of every interval.
        target_accept : float, optional
            The acceptance rate that NUTS tunes for. A run that fails is repeated with a higher one.
        random_seed : int or Generator, optional
            Without one, the seed that was drawn is in ``fit.random_seed``.
        progressbar : bool
            Whether to show a bar once sampling has taken a second.

        Returns
        -------
        Fit
            An estimate that does not exist is NaN, with the reason in ``fit.problems``.

        Examples
        --------
        >>> fit = be.Bernoulli(p="Beta(2, 2)").fit([1] * 65 + [0] * 35, random_seed=1)
        >>> [round(estimate["p"], 4) for estimate in (fit.ml, fit.map, fit.bayes)]
        [0.65, 0.6471, 0.6442]
        """
        settings = Settings.of(
            estimators, sampler, draws, chains, ci_prob, target_accept, random_seed, progressbar
        )
        table = self.read(
            data,
            column=column,
            weights=weights,
            censored=censored,
            event=event,
            left_censored=left_censored,
            interval=interval,
            truncated=truncated,
            missing=missing,
        )
        return Fit.announced(FamilyRecord.fitted(self, table, replace(settings, alone=True)))

    def fit_groups(
        self,
        data: Any,
        *,
        by: Hashable | list[Hashable],
        estimators: Iterable[str] = ESTIMATORS,
        sampler: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        ci_prob: float = 0.95,
        target_accept: float | None = None,
        random_seed: Seed = None,
        progressbar: bool = True,
        **options: Any,
    ) -> Groups:
        """Fit each group of a frame separately. The other arguments are those of `fit`.

        Parameters
        ----------
        by : str or list of str
            The column or columns that name the groups.

        Returns
        -------
        Groups
            A mapping from each group to its fit, with one ``summary()`` and one ``plot()``.

        Examples
        --------
        >>> frame = {"site": ["a", "a", "b", "b"], "x": [1, 3, 4, 8]}
        >>> be.Poisson().fit_groups(frame, by="site").summary()["ml"].tolist()
        [2.0, 6.0]
        """
        settings = Settings.of(
            estimators, sampler, draws, chains, ci_prob, target_accept, random_seed, progressbar
        )
        with few_threads():
            return fitting.fit_groups(self, data, by, options, settings)

    def simulate(
        self, n: int | None = None, truth: Any = "prior", design: Any = None, random_seed: Seed = None
    ) -> Any:
        """One data set, in the form that `fit` takes: an array, or a frame if it has named columns.

        Parameters
        ----------
        n : int
            The number of rows. By default, the design's.
        truth : "prior" or dict
            The value of each unknown parameter, or ``"prior"`` to draw them from proper priors.
        design : frame, or function from `n` to one, optional
            A regression's predictors. Its rows are repeated, or cut, to make `n`.
        random_seed : int or Generator, optional

        Examples
        --------
        >>> be.Binomial(n=5).simulate(3, truth={"p": 1})
        array([5, 5, 5])
        """
        truth, rng = stated(truth), np.random.default_rng(seed_of(random_seed))
        simulator = Simulator(self, n, truth or {}, design)
        values = simulator.from_prior(1, rng) if truth is None else simulator.at(truth)
        return simulator.data(simulator.draw(values, 1, rng)[0])

    def prior_predictive(
        self,
        n: int | None = None,
        design: Any = None,
        *,
        draws: int = 4000,
        ci_prob: float = 0.95,
        random_seed: Seed = None,
    ) -> PriorPredictive:
        """What the priors expect: `draws` data sets, each simulated as by `simulate` at its own draw from them.

        Returns
        -------
        PriorPredictive
            With ``table``, ``idata``, ``plot()`` and ``report()``.

        Examples
        --------
        >>> expected = be.Binomial(n=10, p="Beta(50, 50)").prior_predictive(20, random_seed=1)
        >>> expected.table.loc["y", ["lb", "median", "ub"]].tolist()
        [2.0, 5.0, 8.0]
        """
        prob, seed = probability("ci_prob", ci_prob), seed_of(random_seed)
        return Simulator(self, n, {}, design).prior_predictive(draws, prob, seed)
