"""Open a saved fit."""

import math

from bayesest.core.errors import DataError, ModelError
from bayesest.core.files import FilePath
from bayesest.models.text import parse_model
from bayesest.results import storage
from bayesest.results.custom_fit import CustomFit
from bayesest.results.family_fit import FamilyFit
from bayesest.results.fit import Fit


def load(path: FilePath) -> Fit:
    """Open a file that ``fit.save`` wrote. Nothing in the file is run.

    Raises
    ------
    DataError
        If the file is truncated, damaged, not a saved fit, or from a newer version.
    """
    saved = storage.read(path)
    try:
        if "model" not in saved.facts:
            return CustomFit.restored(saved)
        model, table = (
            parse_model(saved.facts["model"], math.inf),
            storage.unpack_table(saved.facts, saved.arrays),
        )
        sample = model.encode(table)
        fit = FamilyFit(model, table, sample, model.problem(sample), saved.outcome, saved.settings)
    except (KeyError, TypeError, ModelError) as error:
        raise DataError(f"{path} is a damaged saved fit ({error!r:.200}).") from None
    if fit._variables != saved.variables:
        raise DataError(f"{path} is a damaged saved fit: its estimates do not match its model and data.")
    return fit
