"""Open whatever was saved."""

from bayesest.core.files import FilePath
from bayesest.models.loading import load as load_fit
from bayesest.results.fit import Fit
from bayesest.studies import storage
from bayesest.studies.display import Display
from bayesest.studies.performance import Performance
from bayesest.studies.study import Study


def load(path: FilePath) -> Fit | Study:
    """Open a file that the ``save`` of a fit or of a study wrote. Nothing in the file is run.

    Raises
    ------
    DataError
        If the file is truncated, damaged, neither of those, or from a newer version.
    """
    return Study(Display(Performance(*storage.read(path)))) if storage.is_study(path) else load_fit(path)
