"""A fitted classifier's figure and report."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone

from bayesest.core.arrays import Array
from bayesest.core.options import TITLES
from bayesest.core.support import REALS
from bayesest.families.base import Vector
from bayesest.learning.discriminants import log_joint
from bayesest.reporting import style
from bayesest.reporting.result import Page, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ESTIMATES = 1000


@dataclass(frozen=True, repr=False)
class ClassifierReport(Result):
    classifier: Any

    def _title(self) -> str:
        classifier, family = self.classifier, self.classifier.family_
        kind = (
            f"Gaussian classes, {classifier.covariance} covariance" if family is None else f"{family} classes"
        )
        kind = "A family for each feature" if isinstance(family, list) else kind
        return f"{kind}, by {TITLES[classifier.estimator]}"

    def _page(self) -> Page:
        c, names = self.classifier, self.classifier.features_
        classes = pd.DataFrame(
            {"rows": c.class_count_, "prior": c.class_prior_}, pd.Index(c.classes_, name="class")
        )
        notes = (
            [] if c.estimator == "ml" else [f"The prior of each class's parameters: {c.densities_.prior}."]
        )
        if ignored := [names[j] for j in np.setdiff1d(range(len(names)), c.densities_.used)]:
            notes.append(f"Ignored, because constant: {', '.join(ignored)}.")
        question = (
            "Which class did a row come from? Each class has a density fitted to its own rows. A row goes "
            "to the class whose density there, times the class's prior probability, is highest."
        )
        seed = getattr(c.densities_, "seed", None)
        return Page(self._title(), question, {"Classes": classes}, notes, [], [repr(c)], seed)

    def _details(self) -> dict[str, pd.DataFrame]:
        table = self.classifier.summary().iloc[:, 0]
        table = table.unstack("class", sort=False).rename(columns=str)
        cut = f" (the first {_MOST_ESTIMATES:,} of {len(table):,})" if len(table) > _MOST_ESTIMATES else ""
        return {f"Estimates by class{cut}": table[:_MOST_ESTIMATES]}

    def plot(self, *, ax: Any = None) -> "Figure":
        classifier, family = self.classifier, self.classifier.family_
        names, used = classifier.features_, classifier.densities_.used
        measured = family is None or not any(
            block.family.discrete and block.like.labels for block in classifier.densities_.blocks
        )
        measured &= classifier.shown_[0].dtype.kind in "biuf"
        if measured and len(used) == 1:
            drawings = [
                partial(_one_feature, classifier=classifier, j=used[0], posterior=each)
                for each in (False, True)
            ]
            return style.draw(drawings, self._title(), ax, columns=1, size=(6, 2.4))
        if measured and len(used) == 2:
            regions = partial(_regions, classifier=classifier, columns=used, names=[names[j] for j in used])
            return style.draw([regions], self._title(), ax, size=(5.5, 4))
        drawings = [partial(_margins, classifier=classifier)]
        free = classifier.family is None or not (family is None or isinstance(family, Vector))
        if measured and free and len(used) and (pair := _best_pair(classifier)):
            title, pair_names = "refitted to these two features alone", [names[j] for j in pair[1]]
            drawings.append(
                partial(_regions, classifier=pair[0], columns=[0, 1], names=pair_names, title=title)
            )
        return style.draw(drawings, self._title(), ax, size=(4.4, 3.6))


def _look(classifier: Any, k: int) -> dict[str, str]:
    return {"color": style.OTHERS[k % len(style.OTHERS)], "label": style.plain(classifier.classes_[k], 24)}


def _marker(k: int) -> str:
    return "os^Dv<>"[k % 7]


def _scores(classifier: Any, columns: Any, count: int) -> tuple[list[Array], Array]:
    """A grid along each column, within the family's support, and the discriminants over their product."""
    x, grids = np.vstack(classifier.shown_).astype(float), []
    for j in columns:
        family = classifier.family_[j] if isinstance(classifier.family_, list) else classifier.family_
        low, high = x[:, j].min(), x[:, j].max()
        pad = 0.1 * (high - low) * (family is None or family.support is REALS)
        grid = np.linspace(low - pad, high + pad, count)
        grids.append(np.unique(grid.round()) if family and family.discrete else grid)
    points = np.tile(x[0], (np.prod([len(grid) for grid in grids]), 1))
    points[:, columns] = np.column_stack([axis.ravel() for axis in np.meshgrid(*grids)])
    return grids, log_joint(classifier, points)


def _one_feature(ax: Any, classifier: Any, j: int, posterior: bool) -> None:
    [grid], scores = _scores(classifier, [j], 600)
    with np.errstate(invalid="ignore"):
        heights = special.softmax(scores, axis=0) if posterior else np.exp(scores)
    dots = {"marker": "o", "markersize": 4} if len(grid) < 40 else {}
    for k, rows in enumerate(classifier.shown_):
        look = _look(classifier, k)
        ax.plot(grid, heights[k], **look, **dots)
        ax.plot(rows[:, j], np.zeros(len(rows)), "|", color=look["color"], alpha=0.5)
    for i in np.flatnonzero(np.diff(scores.argmax(0))):
        ax.axvline(grid[i : i + 2].mean(), color=style.GREY, linestyle=":", label="threshold")
    ax.set(
        xlabel=style.plain(classifier.features_[j]),
        ylabel="P(class | x)" if posterior else "p(x | class) P(class)",
    )


def _regions(ax: Any, classifier: Any, columns: Any, names: list[str], title: str = "") -> None:
    from matplotlib.colors import to_rgba_array

    drawn = classifier.estimator == "bayes" and classifier.family is not None
    (across, up), scores = _scores(classifier, columns, 80 if drawn else 300)
    colours = to_rgba_array([_look(classifier, k)["color"] for k in range(len(scores))])
    colours[:, :3] = 1 - 0.25 * (1 - colours[:, :3])
    ax.pcolormesh(across, up, colours[scores.argmax(0)].reshape(len(up), len(across), 4), rasterized=True)
    for k, rows in enumerate(classifier.shown_):
        ax.plot(*rows[:, columns].T, _marker(k), markersize=3.5, alpha=0.8, **_look(classifier, k))
    ax.set(xlabel=style.plain(names[0]), ylabel=style.plain(names[1]))
    ax.set_title(title, fontsize=10)


def _best_pair(classifier: Any) -> tuple[Any, Array] | None:
    """A classifier on the two features whose class means differ most, against their spread."""
    used, shown = classifier.densities_.used, classifier.shown_
    x = np.vstack(shown)[:, used].astype(float)
    between = np.var([rows[:, used].mean(0) for rows in shown], axis=0)
    pair = np.sort(np.argsort(-between / np.where(x.var(0) > 0, x.var(0), np.inf))[:2])
    y = np.repeat(classifier.classes_, [len(rows) for rows in shown])
    refit = clone(classifier).set_params(class_prior=classifier.class_prior_)
    if isinstance(classifier.family_, list):
        refit.set_params(family=[classifier.family_[j] for j in used[pair]])
    try:
        return refit.fit(x[:, pair], y, classifier.shown_weights_), used[pair]
    except ValueError:  # The rows kept for drawing need not have an estimate of their own.
        return None


def _margins(ax: Any, classifier: Any) -> None:
    """For each training row, the log odds of its own class against the best other."""
    rng = np.random.default_rng(0)
    for k, rows in enumerate(classifier.shown_):
        scores = log_joint(classifier, rows)
        with np.errstate(invalid="ignore"):
            margins = (scores[k] - np.delete(scores, k, axis=0).max(0)).clip(-1e4, 1e4)
        heights = k + rng.uniform(-0.3, 0.3, len(rows))
        ax.plot(margins, heights, _marker(k), markersize=3.5, alpha=0.8, **_look(classifier, k))
    ax.axvline(0, color=style.GREY, linestyle=":", label="threshold")
    ax.set_xscale("symlog")
    ax.set_yticks(range(len(classifier.classes_)), [style.plain(label, 16) for label in classifier.classes_])
    ax.set_xlabel("log odds of a training row's own class")
