"""The result of a comparison of estimators."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.errors import ModelError, listed
from bayesest.core.files import FilePath
from bayesest.core.options import choice, whole
from bayesest.reporting import markup
from bayesest.reporting.result import Page, Result
from bayesest.studies import replicate_figures, storage, study_account, study_figures, study_tables
from bayesest.studies.display import RATE, RISK, Display, names_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KINDS = ("auto", "n", "truth", "measures", "distributions", "zip", "decisions")
_REPORTED = 6
"""The parameters that a report draws."""


class Study(Result):
    """How each estimator did on simulated samples.

    Attributes
    ----------
    random_seed : int
        The seed that repeats the study.
    """

    def __init__(
        self, display: Display, simulate: Callable[[int, int], tuple[float, Any]] | None = None
    ) -> None:
        self._display, self._performance, self._simulate = display, display.performance, simulate
        self.random_seed = display.protocol.seed

    @property
    def table(self) -> pd.DataFrame:
        """A row for each size, truth, model, parameter and estimator, with the number ``failed`` and the measures.

        Each measure has its Monte Carlo error in ``_mcse``. To rank by, ``shared_mse`` is the MSE on the
        ``shared`` samples, where no estimator failed.
        """
        return self._performance.table

    @property
    def differences(self) -> pd.DataFrame:
        """The MSE of ``estimator`` less that of ``versus``, where both answered, and the ``verdict``."""
        return self._performance.differences

    @property
    def risk(self) -> pd.DataFrame:
        """For each vector, the ``risk``: the mean of its elements' summed squared errors."""
        return self._performance.risk

    @property
    def decisions(self) -> pd.DataFrame:
        """The ``rate`` at which the decision is made, and its ``meaning``: power, type I error or assurance."""
        return self._performance.decisions

    @property
    def replicates(self) -> pd.DataFrame:
        """Every estimate, with its ``lb``, ``ub`` and ``se``, or the ``problem`` that left it NaN."""
        return self._performance.replicates

    @property
    def problems(self) -> dict[Hashable, str]:
        """For each estimator that ever failed: how often, and the commonest cause."""
        return self._performance.problems

    def data(self, replicate: int, *, n: int | None = None, point: int | None = None) -> Any:
        """Simulate one replicate's data again, in the form that ``fit`` takes.

        The arguments are the values in that replicate's rows of `replicates`. Censored data are a frame
        with the column ``censored``.

        Examples
        --------
        >>> study = be.compare_estimators(be.Poisson(), truth={"mu": 4}, n=5, reps=10, estimators="ml")
        >>> bool(np.isclose(study.data(7).mean(), study.replicates["estimate"][7]))
        True
        """
        performance = self._performance
        position, *others = self._display.positions(n, point)
        found = performance.findings[position]
        if others:
            sized = performance.findings[others[-1]].n != found.n
            choices = performance.sizes if sized else range(len(performance.points))
            raise ModelError(f"Choose {'n' if sized else 'point'}= from: {listed(choices)}.")
        if whole("replicate", replicate, 0) >= found.count:
            raise ModelError(f"The replicates are numbered from 0 to {found.count - 1}, not {replicate}.")
        if self._simulate is None:
            raise ModelError(
                "A saved study has no models, which are code. Run it again with its random_seed for the data."
            )
        truth, data = self._simulate(position, int(replicate))
        if not np.allclose(truth, found.series[0].truth[replicate], atol=0, equal_nan=True):
            raise ModelError(
                "The checkpoint's data cannot be simulated again: its prior is now drawn differently."
            )
        return data

    def save(self, path: FilePath) -> None:
        """Write every estimate, and the study's design in words, to one file that `load` opens."""
        storage.write(path, self._performance.protocol, self._performance.findings)

    def to_latex(
        self,
        measure: Any = None,
        parameter: Any = None,
        *,
        n: Any = None,
        point: Any = None,
        shared: bool = True,
    ) -> str:
        """A table with a column for each method and "estimate (error)" in its cells. The arguments are `plot`'s.

        It needs the packages booktabs and, for over 40 rows, longtable.
        """
        return markup.latex(study_tables.wide(self._display, measure, parameter, n, point, shared))

    def to_markdown(
        self,
        measure: Any = None,
        parameter: Any = None,
        *,
        n: Any = None,
        point: Any = None,
        shared: bool = True,
    ) -> str:
        """The same table as `to_latex`, in Markdown.

        Examples
        --------
        >>> study = be.compare_estimators(be.Bernoulli(), truth={"p": 0.1}, n=[10, 50], reps="exact")
        >>> print(study.to_markdown("rmse"))
        Table: RMSE for p. Exact, over all outcomes
        <BLANKLINE>
        |   n |      ML |     MAP |   Bayes |
        | --: | ------: | ------: | ------: |
        |  10 | 0.09487 | 0.09487 |  0.1034 |
        |  50 | 0.04243 | 0.04243 | 0.04360 |
        <BLANKLINE>
        """
        return markup.markdown(study_tables.wide(self._display, measure, parameter, n, point, shared))

    def plot(
        self,
        kind: str = "auto",
        *,
        measure: Any = None,
        parameter: Any = None,
        n: Any = None,
        point: Any = None,
        shared: bool = True,
        ax: Any = None,
    ) -> "Figure":
        """Draw the study, with a panel for each parameter, measure and scenario.

        Parameters
        ----------
        kind : {"auto", "truth", "n", "measures", "distributions", "zip", "decisions"}
            The measures against the truth or n, or side by side; the sampling distributions; the intervals
            ranked by how nearly they miss; or the decision's rate. ``"auto"`` takes the truth if it is a grid,
            else the size if there are several, else the distributions.
        measure : str or list, optional
            Columns of `table`, ``"risk"`` for a vector's summed risk, or ``"rate"`` for the decision's.
        parameter, n, point : one or a list, optional
            Which to show. By default, all.
        shared : bool
            Whether methods are compared on the samples where none failed, or each on its own.
        ax : Matplotlib axes or a list of them, optional
            Where to draw. A single one gets the first panel.
        """
        display, kind = self._display, choice("kind of plot", kind, _KINDS)
        parameters, positions = display.parameters(parameter), display.positions(n, point)
        varies = display.scenarios.iloc[positions].nunique(dropna=False) > 1
        truths = [name for name in varies.index[varies] if name != "n"]
        if kind == "auto" and names_in(measure) == [RATE]:
            kind = "decisions"
        elif kind == "auto" and varies.any():
            kind = "truth" if truths else "n"
        elif kind == "auto":
            kind = "distributions" if measure is None else "measures"
        if measure is not None and kind in ("distributions", "zip"):
            raise ModelError(
                f"A plot of the kind {kind!r} shows the estimates themselves, so it takes no measure=."
            )
        if kind == "decisions":
            return study_figures.decisions(display, positions, ax)
        if kind in ("distributions", "zip"):
            draw = replicate_figures.zips if kind == "zip" else replicate_figures.distributions
            return draw(display, parameters, positions, ax)
        if kind == "truth" and not truths:
            positions, truths = display.positions(n, None), list(display.scenarios.columns[1:])
        if kind == "truth" and not truths:
            raise ModelError('A plot against the truth needs a grid, such as truth={"p": [0.1, 0.3, 0.5]}.')
        axis = truths[0] if kind == "truth" else "n" if kind == "n" else None
        return study_figures.curves(display, axis, measure, parameters, positions, shared, ax)

    def _figures(self) -> list["Figure"]:
        performance, protocol = self._performance, self._performance.protocol
        derived = sorted(
            performance.parameters, key=lambda name: name.partition("[")[0] not in protocol.estimands
        )
        parameters = [name for name in performance.parameters if name in derived[:_REPORTED]]
        kind = "truth" if performance.varying else "n" if len(performance.sizes) > 1 else "measures"
        # A long grid has its curves. Its samples are shown at its ends and its middle.
        points = (
            sorted({0, (last := len(performance.points) - 1) // 2, last}) if performance.varying else None
        )
        calls: list[dict[str, Any]] = [{"kind": "decisions"}] * bool(protocol.decision)
        calls += [{"kind": kind, "measure": RISK}] * bool(protocol.vectors)
        groups = [parameters] if len(parameters) * len(performance.sizes) <= _REPORTED else parameters
        calls += [{"kind": kind, "parameter": each} for each in groups]
        calls += [{"kind": "distributions", "parameter": parameters, "point": points}]
        calls += [{"kind": "zip", "parameter": derived[0], "point": points}]
        figures = []
        for call in calls:
            try:
                figures.append(self.plot(**call))
            except ModelError:  # No estimator has what it would show.
                continue
        return figures

    def _details(self) -> dict[str, pd.DataFrame]:
        return study_tables.details(self._display)

    def _page(self) -> Page:
        return study_account.page(self._display)
