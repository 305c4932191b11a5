"""A fit's log density of each row, whether it is a family's fit or that of a user's model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, chunks
from bayesest.core.sample import Sample
from bayesest.learning.pointwise import Pointwise, smoothed
from bayesest.learning.same_data import potentials_of
from bayesest.results.export import pointwise_loglik
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit
from bayesest.results.model_record import ModelRecord

LEAST_DRAWS = 100
"""Fewer cannot leave a row out."""


def row_scores(fit: Fit) -> tuple[Pointwise | None, Pointwise | None]:
    """Each row's log density at the ML estimate, and as predicted from the other rows. None if it has none."""
    if potentials_of(fit):
        return None, None
    at_ml = left_out = None
    if not fit.record.problem.width:  # No row sways a prediction.
        return (Pointwise(np.concatenate([*_logliks(fit, np.empty((1, 0)))])[:, 0], *_rows(fit)),) * 2
    if np.isfinite(fit.loglik()) and not fit.record.likelihood.latent:  # Its rows would not be independent.
        logs = np.concatenate([*_logliks(fit, fit.record.value("ml")[None])])[:, 0]
        at_ml = Pointwise(logs, *_rows(fit))
    if len(fit.record.draws()) >= LEAST_DRAWS:
        draws = fit.record.predicting("bayes")
        blocks = (smoothed(block, fit.n) for block in _logliks(fit, draws))
        logs, shapes = map(np.concatenate, zip(*blocks, strict=True))
        left_out = Pointwise(logs, *_rows(fit), np.fmax.reduce(shapes))
    return at_ml, left_out


def _distinct(sample: Sample) -> Sample:
    """The rows that count. Equal values with nothing else to tell them apart are worked on once."""
    sample = sample.select(sample.frequencies[0] > 0)
    merged = sample.merged() if sample.y.ndim == 2 and not sample.given else sample
    return merged if merged.rows < sample.rows else sample


def _logliks(fit: Fit, draws: Array) -> Iterator[Array]:
    """Blocks of the pointwise log-likelihood, with the axes (row, draw)."""
    if isinstance(fit.record, FamilyRecord):
        sample = _distinct(fit.record.sample)
        for rows in chunks(sample.rows, len(draws), 2**21):
            yield pointwise_loglik(fit.record.problem, sample.select(rows), draws).T
    else:
        assert isinstance(fit.record, ModelRecord)
        for name in fit.record.problem.observed:
            yield fit.record.pointwise_loglik(name, draws)


def _rows(fit: Fit) -> tuple[Array, pd.DataFrame]:
    """The weights of those rows, and what tells them apart."""
    if isinstance(fit.record, FamilyRecord):
        sample = _distinct(fit.record.sample)
        keys = {"y": _row_keys(sample.y[0], sample.rows)}
        keys |= {name: end[0] for name, end in sample.bounds.items()}
        for name, array in sample.given.items():
            if array.ndim > 2:
                dim = name.replace("x", "term", 1)
                terms = fit.model.inputs if fit.model.curved and name == "x" else sample.labels.get(dim, ())
                keys |= {f"x[{term}]": column for term, column in zip(terms, array[0].T, strict=False)}
            else:
                keys[name] = array[0]
        weights = sample.frequencies[0]
    else:
        assert isinstance(fit.record, ModelRecord)
        observed, point = fit.record.problem.observed, fit.record.problem.pack(fit.record.problem.start)
        seen = [
            _row_keys(y, len(block)) for y, block in zip(observed.values(), _logliks(fit, point), strict=True)
        ]
        keys = {"y": np.concatenate(seen)}
        weights = np.ones(len(keys["y"]))
    return weights, pd.DataFrame(keys)


def _row_keys(y: Array, rows: int) -> Array:
    """One number for each observation, which may be a vector."""
    frame = pd.DataFrame(np.asarray(y, dtype=float).reshape(rows, -1))
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
