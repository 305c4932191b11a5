"""Whether fits are of the same observations, so that their likelihoods can be compared."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit
from bayesest.results.model_record import ModelRecord

_BOUNDS = ("lower", "upper", "truncated_lower", "truncated_upper")


def _observations(fit: Fit) -> pd.DataFrame:
    """Each value's bounds and weight. A user's model states no truncation: any is part of its distribution."""
    if isinstance(fit.record, FamilyRecord):
        sample = fit.record.sample
        ends = dict(zip(_BOUNDS, (*sample.ends, *sample.window), strict=True))
        parts = [{name: x[0].T for name, x in (ends | {"weight": sample.frequencies}).items()}]
    else:
        assert isinstance(fit.record, ModelRecord)
        parts = [fit.record.bounds(name)[0] | {"weight": 1} for name in fit.record.require_problem().observed]
    frames = [
        pd.DataFrame(dict(zip(part, map(np.ravel, np.broadcast_arrays(*part.values())), strict=True)))
        for part in parts
    ]
    return pd.concat(frames or [pd.DataFrame(columns=["lower", "upper", "weight"])]).astype(float)


def _same_observations(*fits: Fit) -> bool:
    """In any order. An end outside some family's support is as good as open."""
    frames = [_observations(fit).dropna(axis=1) for fit in fits]
    names = [name for name in _BOUNDS if all(name in frame for frame in frames)]
    ends = [f.model.ends(f.record.sample.given) for f in fits if isinstance(f.record, FamilyRecord)]
    least = max((np.min(lower) for lower, _ in ends), default=-np.inf)
    most = min((np.max(upper) for _, upper in ends), default=np.inf)

    def tally(frame: pd.DataFrame) -> Array:
        frame = frame[frame["weight"] > 0]
        censored, keys = frame["lower"] < frame["upper"], frame[names].clip(least, most)
        for name in ("lower", "upper"):
            keys[name] = keys[name].where(censored, frame[name])
        return keys.assign(weight=frame["weight"]).groupby(names, as_index=False).sum().to_numpy()

    return np.array_equal(*map(tally, frames))


def shared_count(fits: dict[Hashable, Fit]) -> float:
    """BIC's sample size. The observations must be the same ones for every fit."""
    first, *others = fits
    hidden = {label: names for label, fit in fits.items() if (names := potentials_of(fit, with_data=True))}
    if 0 < len(hidden) < len(fits):
        label, names = next(iter(hidden.items()))
        raise ModelError(
            f"{label!r} has data in {listed(names)}, and a pm.Potential has no rows to match with the other "
            "models'. Write it as an observed variable, as with pm.Censored."
        )
    for label in others:
        if not _same_observations(fits[first], fits[label]):
            raise DataError(
                f"{first!r} and {label!r} were fitted to different observations, so their likelihoods "
                "cannot be compared. Fit every model to the same rows and the same response, censored and "
                "truncated alike."
            )
    families = [fit for fit in fits.values() if isinstance(fit.record, FamilyRecord)]
    if len({kinds for fit in fits.values() if (kinds := _discreteness(fit))}) > 1:
        raise ModelError("Some models give probabilities and others densities, which cannot be compared.")
    trials, rows = np.transpose([fit.record.sizes() for fit in families or fits.values()])
    # Where only some models see trials in the counts, one size must serve for all.
    return (trials[0] if np.ptp(trials) == 0 else rows[0]) or np.nan


def _discreteness(fit: Fit) -> frozenset[bool]:
    """Whether each observed variable is discrete."""
    if isinstance(fit.record, FamilyRecord):
        return frozenset([fit.model.discrete])
    return frozenset("float" not in rv.dtype for rv in fit.record.problem.model.observed_RVs)


def potentials_of(fit: Fit, with_data: bool = False) -> list[str]:
    names = fit.record.potentials if isinstance(fit.record, ModelRecord) else []
    return [name for name in names if not (with_data and name in fit.record.problem.ambiguous)]
