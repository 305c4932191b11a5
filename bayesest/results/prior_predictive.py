"""What a prior predicts, before any data are seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesest.core.arrays import Array, Arrays
from bayesest.core.variables import Variable, scalar_names
from bayesest.inference.diagnostics import tail_orders
from bayesest.reporting import panels, style
from bayesest.reporting.result import Page, Result
from bayesest.results.export import dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN, _MOST_PANELS, _MOST_ELEMENTS = 25, 9, 30
"""The data sets that a figure draws one by one, its panels, and the elements of a vector that have rows."""


class Observed(NamedTuple):
    """An observed variable's simulated values, with the axes (data set, row, ...)."""

    name: str
    values: Array
    discrete: bool
    labels: tuple = ()
    """Of an observation's elements, or of the categories that the values number."""
    along: pd.Series | None = None
    """A predictor to draw them against."""
    order: float = np.inf
    """Their moments are known to be infinite from this order on."""
    sd_order: float = np.inf
    """Likewise, those of a data set's sd."""

    def statistics(self) -> Iterator[tuple[str, Array]]:
        """Of each data set. The first ones are single observations, from each row in turn."""
        y, name = self.values, self.name
        labels = list(enumerate(self.labels))[:_MOST_ELEMENTS]
        if self.labels and y.ndim == 2:
            yield from ((f"share({name} = {label})", (y == i).mean(1)) for i, label in labels)
            return
        for i, label in labels:
            yield f"mean({name}[{label}])", y[..., i].mean(1)
        if not labels:
            y = y.reshape(len(y), -1)
            yield name, y[np.arange(len(y)), np.arange(len(y)) * y.shape[1] // len(y)]
            if y.shape[1] > 1:
                found = {"mean": y.mean(1), "sd": y.std(1, ddof=1), "min": y.min(1), "max": y.max(1)}
                yield from ((f"{statistic}({name})", x) for statistic, x in found.items())


@dataclass(frozen=True, repr=False, eq=False)
class PriorPredictive(Result):
    """Data sets simulated from a model, each at its own draw from the prior.

    Attributes
    ----------
    table : DataFrame
        The ``mean``, ``sd``, ``median`` and interval (``lb``, ``ub``) of each parameter, of one observation,
        and of a data set's statistics. A moment is NaN where it is infinite, or too wild for draws to measure.
    idata : DataTree
        The draws, as ArviZ's ``prior`` and ``prior_predictive`` groups.
    """

    model: Any
    _variables: list[Variable]
    _draws: Array
    _observed: list[Observed]
    _prob: float
    random_seed: int
    _orders: Array = np.inf
    """Below which each parameter's moments are finite, if that is known."""

    @cached_property
    @np.errstate(all="ignore")
    def _statistics(self) -> Arrays:
        return {name: x for observed in self._observed for name, x in observed.statistics()}

    @cached_property
    @np.errstate(all="ignore")
    def table(self) -> pd.DataFrame:
        draws = np.column_stack([self._draws, *self._statistics.values()])
        known = [
            x.sd_order if name == f"sd({x.name})" else x.order
            for x in self._observed
            for name, _ in x.statistics()
        ]
        orders = np.minimum(
            tail_orders(draws), np.r_[np.broadcast_to(self._orders, self._draws.shape[1]), known]
        )
        levels = [0.5, (1 - self._prob) / 2, (1 + self._prob) / 2]
        # A statistic of values that overflowed is beyond every other.
        quantiles = np.quantile(
            np.where(np.isnan(draws), np.inf, draws), levels, axis=0, method="inverted_cdf"
        )
        columns = {
            "mean": np.where(orders > 1, draws.mean(0), np.nan),
            "sd": np.where(orders > 2, draws.std(0, ddof=1), np.nan),
            **dict(zip(("median", "lb", "ub"), quantiles, strict=True)),
        }
        return pd.DataFrame(columns, [*scalar_names(self._variables), *self._statistics])

    @cached_property
    def idata(self) -> xr.DataTree:
        predicted = {}
        for name, y, discrete, *_ in self._observed:
            dims = ("chain", "draw", *(f"{name}_dim_{i}" for i in range(y.ndim - 1)))
            predicted[name] = dims, y[None].astype(int if discrete else float)
        prior = dataset(self._variables, self._draws[None].copy())
        coords = {dim: prior[dim] for dim in ("chain", "draw")}
        return xr.DataTree.from_dict({"prior": prior, "prior_predictive": xr.Dataset(predicted, coords)})

    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw some of the data sets, and how their statistics vary."""
        single = [each for each in self._observed if not each.labels][:3]
        names = [name for name in self._statistics if "(" in name or name not in (x.name for x in single)]
        names = [name for name in names if not name.startswith(("min(", "max("))][
            : _MOST_PANELS - len(single)
        ]
        drawings = [
            partial(self._cdfs if each.along is None else self._band, observed=each) for each in single
        ]
        drawings += [partial(self._histogram, name=name) for name in names]
        return style.draw(drawings, f"What {self.model} predicts", ax)

    def _cdfs(self, ax: Any, observed: Observed) -> None:
        y = observed.values.reshape(len(observed.values), -1)
        ends = np.quantile(y[np.isfinite(y)], [0.01, 0.99], method="inverted_cdf")
        margin = 0.05 * np.ptp(ends) or 0.5
        grid = np.linspace(ends[0] - margin, ends[1] + margin, 400)

        def cdf(values: Array) -> Array:
            return np.searchsorted(np.sort(values, None), grid, "right") / values.size

        for values in y[:_SHOWN] if y.shape[1] > 1 else ():
            ax.plot(grid, cdf(values), color=style.PALETTE[5], linewidth=0.7, alpha=0.6, label="one data set")
        ax.plot(grid, cdf(y), color="black", label="all of them")
        ax.set(xlabel=style.plain(observed.name), ylabel="share at or below")

    def _band(self, ax: Any, observed: Observed) -> None:
        assert observed.along is not None
        x, which = np.unique(observed.along.to_numpy(float), return_inverse=True)
        bins = which * min(len(x), 30) // len(x)
        levels = [(1 - self._prob) / 2, (1 + self._prob) / 2, 0.25, 0.75]
        groups = [bins == i for i in np.unique(bins)]
        middles = [x[which[rows]].mean() for rows in groups]
        ends = np.array(
            [np.quantile(observed.values[:, rows], levels, method="inverted_cdf") for rows in groups]
        )
        for (lower, upper), share in zip(ends.T.reshape(2, 2, -1), (self._prob, 0.5), strict=True):
            look = {"color": style.PALETTE[5], "alpha": 0.9 - 0.7 * share, "linewidth": 0}
            ax.fill_between(middles, lower, upper, label=f"{100 * share:g}% of the values", **look)
        panels.scatter(ax, x[which], observed.values[0], "one data set")
        ax.set(xlabel=style.plain(observed.along.name), ylabel=style.plain(observed.name))

    def _histogram(self, ax: Any, name: str) -> None:
        values, row = self._statistics[name], self.table.loc[name]
        values = values[np.isfinite(values)]
        lower, middle, upper = np.quantile(values, [0.005, 0.5, 0.995], method="inverted_cdf")
        distinct = np.unique(values[(values >= lower) & (values <= upper)])
        if lower > 0 and upper > 30 * middle:
            edges = np.geomspace(lower, upper, 40)
            ax.set_xscale("log")
        elif (
            len(distinct) <= 100
        ):  # A bar for each value, since wider ones would hold unequal numbers of them.
            half = np.diff(distinct).min(initial=1) / 2
            edges = np.r_[distinct[0] - half, (distinct[1:] + distinct[:-1]) / 2, distinct[-1] + half]
        else:
            edges = np.linspace(lower, upper, 40)
        ax.hist(values, edges, color=style.LIGHT)
        for end in row[["lb", "ub"]]:
            ax.axvline(end, color=style.GREY, linestyle=":", label=f"{100 * self._prob:g}% of the data sets")
        ax.set(xlabel=style.plain(name), yticks=[])

    def _page(self) -> Page:
        rows = self._observed[0].values.shape[1:2] or (1,)
        heavy = bool(self.table[["mean", "sd"]].isna().any(axis=None))
        return Page(
            f"What {self.model} predicts: {len(self._draws):,} data sets of {rows[0]:,} row{'s' * (rows[0] != 1)}",
            "What data does the prior expect? Each data set was simulated at its own draw of the parameters. "
            "If they look nothing like data that could occur, the prior says more, or less, than is known.",
            {"Parameters and statistics of the data": self.table},
            [f"From lb to ub holds {100 * self._prob:g}% of the draws."]
            + ["A mean or sd is NaN where it is infinite, or the tail is too heavy for draws to measure it."]
            * heavy,
            models=[repr(self.model)],
            seed=self.random_seed,
        )
