"""Models under the labels that users give them."""

from collections.abc import Hashable, Mapping
from typing import Any

from bayesest.core.errors import ModelError
from bayesest.models.base import Model


def checked_model(model: Any, what: str) -> Model:
    if not isinstance(model, Model):
        raise ModelError(f"{what} must be a family or a regression, such as be.Normal(), not {model!r:.80}.")
    return model


def labelled_models(models: Any) -> dict[Hashable, Model]:
    if not isinstance(models, Mapping) or not models:
        raise ModelError(
            f'Expected a dict from labels to models, such as {{"flat": be.Normal()}}, not {models!r:.80}.'
        )
    return {label: checked_model(model, f"The model {label!r:.60}") for label, model in models.items()}
