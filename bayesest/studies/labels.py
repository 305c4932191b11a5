"""Models under the labels that users give them, and users' functions in words."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from bayesest.core.errors import ModelError
from bayesest.models.base import Model
from bayesest.models.custom import WrappedModel

type AnyModel = Model | WrappedModel


def checked_model(model: Any, what: str) -> AnyModel:
    if not isinstance(model, Model | WrappedModel):
        raise ModelError(
            f"{what} must be a family or a regression, such as be.Normal(), or be.from_pymc(...), not {model!r:.80}."
        )
    return model


def labelled_models(models: Any) -> dict[Hashable, AnyModel]:
    if not isinstance(models, Mapping) or not models:
        raise ModelError(
            f'Expected a dict from labels to models, such as {{"flat": be.Normal()}}, not {models!r:.80}.'
        )
    return {label: checked_model(model, f"The model {label!r:.60}") for label, model in models.items()}


def wording(function: Callable[..., Any], otherwise: str = "the statement") -> str:
    """A function for a reader: its docstring, the body of a lambda whose source can be read, or its name."""
    name = getattr(function, "__name__", "<lambda>")
    if name != "<lambda>":
        return (inspect.getdoc(function) or name).splitlines()[0].rstrip(".")
    try:
        code, lines = function.__code__, inspect.findsource(function)[0]
        spans: list[Any] = [span for span in code.co_positions() if span[3]]
        first, start = min((span[0], span[2]) for span in spans)
        last, end = max((span[1], span[3]) for span in spans)
        text = "".join([*lines[first - 1 : last - 1], lines[last - 1].encode()[:end].decode()])
        text = " ".join(text.encode()[start:].decode().split())
        compile(text, "", "eval")
    except (AttributeError, OSError, ValueError, IndexError, SyntaxError):
        return otherwise
    return text
