"""Models from text, the inverse of their ``repr``."""

import importlib

from bayesest.core.errors import ModelError, unknown
from bayesest.core.syntax import MAX_LENGTH
from bayesest.models.base import Model
from bayesest.priors.grammar import Call, parse


def _family(name: str) -> type[Model] | None:
    package = importlib.import_module("bayesest")
    found = getattr(package, name) if name in package.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Model) else None


def families() -> dict[str, type[Model]]:
    """Every family that the package exports."""
    names = importlib.import_module("bayesest").__all__
    return {name: family for name in names if (family := _family(name))}


def parse_model(text: str, max_length: float = MAX_LENGTH) -> Model:
    """The model that the text describes. The text is parsed, never evaluated."""
    call = parse(text, max_length)
    if not isinstance(call, Call):
        raise ModelError(f'{text!r:.100} is not a model. Write one as in "Normal(mu=Normal(0, 10))".')
    if (family := _family(call.name)) is None:
        raise ModelError(unknown("family", call.name, families()))
    return family(*call.args, **call.kwargs)
