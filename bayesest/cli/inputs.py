"""Read a command's file, with each column as its models use it: as numbers or as labels."""

import ast
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import fields
from typing import Any

import pandas as pd

from bayesest.cli.reader.cells import Role
from bayesest.cli.reader.files import Dialect, read_file
from bayesest.core.errors import DataError
from bayesest.data.columns import find, folded
from bayesest.data.factors import Factor
from bayesest.data.reading import FLAGS
from bayesest.families.categorical import Categorical
from bayesest.families.regression.base import Regression
from bayesest.families.regression.linked import Linked
from bayesest.models.base import Model


def dialect_from(options: dict[str, Any]) -> Dialect:
    """Take the reader's options out of a command's."""
    return Dialect(**{field.name: options.pop(field.name) for field in fields(Dialect)})


def data_for(
    models: Collection[Model], path: str, options: dict[str, Any], by: Iterable[str] = ()
) -> pd.DataFrame:
    """The file's table. Doubts about columns that neither the models nor the options name do not matter.

    A flag's ``NAME=LABEL`` among the options becomes the pair that ``fit`` takes.
    """
    column, interval = options["column"], options["interval"]
    flags = {option: options[option] for option in FLAGS if options[option]}
    ends = [end for end in (*(interval or ()), *(options["truncated"] or ())) if isinstance(end, str)]
    extras = [(name, Role.ENDS) for name in ends]
    extras += [(options["weights"], Role.NUMBERS)] if options["weights"] else []

    def roles_in(table: pd.DataFrame) -> dict[Hashable, Role]:
        read = [_flag(table, text) for text in flags.values()]
        own = extras + [
            (flag, Role.NUMBERS) if isinstance(flag, str) else (flag[0], Role.LABELS) for flag in read
        ]
        uses = [(name, Role.LABELS) for name in by] + own
        for model in models:
            kept = [*map(folded, model.columns)]
            others = [name for name in (*by, *dict(own)) if folded(name) not in kept]
            rest, values = table.drop(columns=[find(table, name) for name in others]), column
            if interval:  # It makes the column of values.
                rest[values := model.interval_column(column, interval, None)] = ""
            uses += _uses(model, model.choose(rest, values).columns)
        return _roles(table, uses)

    named = [*by, *dict(extras), *(column if isinstance(column, list) else [column] if column else [])]
    named += [name for text in flags.values() for name in (text, text.partition("=")[0])]
    named += [name for model in models for name in model.columns]
    frame = read_file(path, dialect_from(options), roles_in, named)
    options |= {option: _flag(frame, text) for option, text in flags.items()}
    return frame


def _flag(table: pd.DataFrame, text: str) -> str | tuple[str, list[str]]:
    """A column's name, which may hold an equals sign; or a name with the labels that mean true."""
    name, equals, labels = text.partition("=")
    return (name, labels.split(",")) if equals and folded(text) not in map(folded, table.columns) else text


def design_for(models: Collection[Model], path: str, dialect: Dialect) -> pd.DataFrame:
    """The file of a study's predictors."""
    regressions = [model for model in models if isinstance(model, Regression)]

    def roles_in(table: pd.DataFrame) -> dict[Hashable, Role]:
        return _roles(table, [use for model in regressions for use in _uses(model, model.inputs_in(table))])

    return read_file(path, dialect, roles_in, [name for model in regressions for name in model.columns])


def _uses(model: Model, names: Iterable[str]) -> list[tuple[str, Role]]:
    """Each way in which the model uses these columns."""
    if isinstance(model, Categorical) and all(isinstance(label, str) for label in model.categories or ()):
        return [(name, Role.LABELS) for name in names]
    if not isinstance(model, Linked):
        return [(name, Role.NUMBERS) for name in names]
    factors = [factor for terms in model.every_terms for factor in terms.factors]
    uses = [(name, _role_in(factor)) for factor in factors for name in factor.names]
    uses += [(name, Role.LABELS) for name in model.only_grouping]
    # The rest are the response, trials and the like, or else come from the formula's dot.
    rest = [name for name in names if name not in dict(uses) or name in model.outputs]
    return uses + [(name, Role.NUMBERS if name in model.columns else Role.TERM) for name in rest]


def _role_in(factor: Factor) -> Role:
    literals = {type(node.value) for node in ast.walk(factor.tree) if isinstance(node, ast.Constant)}
    match factor.tree:
        # In C(dose, Treatment(0.5)) the levels are named as numbers.
        case ast.Call(args=[ast.Name(), *_]) if factor.categorical and not literals & {int, float}:
            return Role.LABELS
    return Role.TERM if isinstance(factor.tree, ast.Name) or literals == {str} else Role.NUMBERS


def _roles(table: pd.DataFrame, uses: list[tuple[str, Role]]) -> dict[Hashable, Role]:
    roles: dict[Hashable, Role] = {}
    for name, role in uses:
        with suppress(DataError):  # The model reports a column that is not there.
            column = find(table, name)
            roles[column] = max(role, roles.get(column, role))
    return roles
