"""Class densities from any family: one for whole rows, or one for each independent feature."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder.observation import arguments, log_of
from bayesest.core.arrays import Array, chunks
from bayesest.core.errors import DataError, ModelError, listed, unknown
from bayesest.core.options import TITLES, Settings
from bayesest.core.sample import Sample
from bayesest.data.columns import require
from bayesest.families.base import Distribution, Vector
from bayesest.inference.estimate import estimate
from bayesest.learning.fitted import Fitted


@dataclass(frozen=True)
class Block:
    """Features that are fitted as one batch, or as one vector."""

    family: Distribution
    columns: list[int]
    like: Sample
    fits: list[Fitted]
    """One for each class."""


@dataclass(frozen=True)
class FamilyClasses:
    names: list[str]
    blocks: list[Block]
    seed: int

    @property
    def used(self) -> Array:
        return np.array([j for block in self.blocks for j in block.columns], dtype=int)

    @property
    def prior(self) -> str:
        return f"as in {listed(dict.fromkeys(block.family for block in self.blocks))}"

    def logpdf(self, x: Array, relative: bool) -> Array:
        """With the axes (class, row)."""
        frame, total = _frame(x, self.names), np.zeros((1, len(x)))
        for block in self.blocks:
            new = _stacked(_encoded(block.family, frame.iloc[:, block.columns], block.like))
            total = total + [_log_density(fitted, new) for fitted in block.fits]
        return total

    def estimates(self, k: int, names: list[str]) -> dict[str, float]:
        found = {}
        for block in self.blocks:
            fitted = block.fits[k]
            if fitted.values is not None and fitted.values.shape[1] == 1:
                values = fitted.values[:, 0]
            else:
                rng = np.random.default_rng(self.seed)
                values = estimate(fitted.problem, Settings(("bayes",), keep_draws=False), rng).values["bayes"]
            for j, row in zip(block.columns, values, strict=False):
                for scalar, value in zip(fitted.problem.scalar_names(), row, strict=True):
                    name, _, rest = scalar.partition("[")
                    own = f"{name}[{names[j]}, {rest}" if rest else f"{name}[{names[j]}]"
                    found[scalar if isinstance(block.family, Vector) else own] = value
        return found


def fit_families(
    families: list[Distribution],
    x: Array,
    weights: Array | None,
    names: list[str],
    members: dict[Any, Array],
    estimator: str,
    seed: int,
) -> FamilyClasses:
    """`families` has one for each feature. Features that share theirs are fitted together."""
    frame, rng, blocks = _frame(x, names), np.random.default_rng(seed), []
    for family in dict.fromkeys(families):
        mine = np.array([each is family or each == family for each in families])
        for columns, sample in _batches(family, frame, mine, (x != x[0]).any(0), estimator):
            if weights is not None:
                sample = replace(sample, weights=np.tile(weights, (len(sample.y), 1)))
            fits = [
                Fitted.of(family.problem(sample.select(rows)), estimator, rng) for rows in members.values()
            ]
            blocks.append(Block(family, columns, sample.select(np.zeros(1, dtype=int)), fits))
            _require_densities(blocks[-1], list(members), names, estimator)
    return FamilyClasses(names, blocks, seed)


def _batches(
    family: Distribution, frame: pd.DataFrame, mine: Array, varies: Array, estimator: str
) -> list[tuple[list[int], Sample]]:
    trials = getattr(family, "n", 0)
    if isinstance(trials, str) or np.ndim(trials):
        raise ModelError("As a class density, a Binomial needs one number of trials for all rows.")
    if isinstance(family, Vector):
        keep = varies | family.discrete | bool(family.priors)
    else:  # How often a count was the same is evidence, to an estimator that allows for the class's size.
        keep = varies | (family.discrete and estimator != "ml")
    used = np.flatnonzero(keep & mine).tolist()
    samples = _encoded(family, frame.iloc[:, used], None) if used else []
    if len(samples) > 1 and samples[0].labels:
        return [([j], sample) for j, sample in zip(used, samples, strict=True)]
    return [(used, _stacked(samples))] if used else []


def _require_densities(block: Block, labels: list, names: list[str], estimator: str) -> None:
    for label, fitted in zip(labels, block.fits, strict=True):
        if (bad := np.flatnonzero((fitted.reasons != "") | fitted.exact)).size:
            where = "" if isinstance(block.family, Vector) else f" for {names[block.columns[bad[0]]]!r}"
            reason = fitted.reasons[bad[0]] or (
                'Its values are all equal, so the variance is singular. Use estimator="bayes" or "map" '
                "with a proper prior."
            )
            raise DataError(f"Class {label!r} has no {TITLES[estimator]} density{where}. {reason}")


def by_feature(families: list[Distribution] | dict[Any, Distribution], features: list) -> list[Distribution]:
    """A family for each feature, from a list, or from a dict by name or position."""
    if isinstance(families, list):
        if len(families) != len(features):
            raise ModelError(f"family lists {len(families)} families, and X has {len(features)} features.")
        return families
    keys = [name if name in families else j for j, name in enumerate(features)]
    for key in (key for key in families if key not in keys):
        raise ModelError(unknown("feature", key, features))
    if lacking := [name for name, key in zip(features, keys, strict=True) if key not in families]:
        raise ModelError(
            f"family has no entry for {listed(lacking)}. Give each feature one, or drop it from X."
        )
    return [families[key] for key in keys]


def _frame(x: Array, names: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(x, columns=names).infer_objects()
    for j in np.flatnonzero(pd.isna(x).any(0)):
        require(frame.iloc[:, j], ~pd.isna(x[:, j]), "a classifier takes no missing values")
    return frame


def _encoded(family: Distribution, frame: pd.DataFrame, like: Sample | None) -> list[Sample]:
    """The checked rows, or each checked feature. New values must be in the support, as fitted ones are."""
    if isinstance(family, Vector):
        sample = family.numbers(frame, like)
        if like is not None and not family.possible(sample).all():
            family.numbers(frame, None)
        return [sample]
    return [
        family.numbers(column.to_frame(), like if like and like.labels else None)
        for _, column in frame.items()
    ]


def _stacked(samples: list[Sample]) -> Sample:
    return replace(samples[0], y=np.concatenate([sample.y for sample in samples]))


def _log_density(fitted: Fitted, new: Sample) -> Array:
    """The sum over a batch's members, all at once where each has a closed form or one finite estimate."""
    problem, family, total = fitted.problem, fitted.problem.family, np.empty(new.rows)
    plug_in = fitted.values is not None and fitted.values.shape[1] == 1 and np.isfinite(fitted.values).all()
    if new.labels or not (plug_in or fitted.values is None):
        return sum(fitted.logpdf(i, replace(new, y=new.y[i : i + 1])) for i in range(problem.size))
    known: Any = None if plug_in else problem.closed_posterior()
    for rows in chunks(new.rows, problem.size, 2**19):
        part = new.select(rows)
        if fitted.values is None:
            closed = known.predictive(part.given)
            total[rows] = (closed.logpmf if family.discrete else closed.logpdf)(part.y.T).sum(1)
        else:
            args = arguments(family, problem.unpack(fitted.values[:, 0]), part.given)
            total[rows] = log_of("density", family, args, part.y).sum(0)
    return total
