"""What PyMC has no public call for: a variable's distribution and arguments, and a model less its initial values."""

from collections.abc import Iterable

import pymc as pm

from bayesest.core.arrays import Tensor


def name_among(names: Iterable[str], variable: Tensor) -> str | None:
    """Which of these distributions of PyMC's the variable has."""
    op = variable.owner and variable.owner.op
    if str(op).startswith("LogitNormal"):  # PyMC builds it as a CustomDist.
        return "LogitNormal"
    return next((n for n in names if type(op) is getattr(getattr(pm, n, None), "rv_type", None)), None)


def arguments(variable: Tensor) -> list[Tensor | list[Tensor]]:
    """In the order of its Op. The distributions that it is built from are one argument, a list."""
    node = variable.owner
    if isinstance(node.op, pm.Mixture.rv_type):
        _, weights, *components = node.inputs
        return [weights, components]
    if isinstance(node.op, pm.Truncated.rv_type):
        *inputs, lower, upper = node.inputs
        return [[node.op.base_rv_op.make_node(*inputs).default_output()], lower, upper]
    return list(node.op.dist_params(node))


def without_initial_values(model: pm.Model) -> pm.Model:
    """It shares all else with the model."""
    bare = object.__new__(pm.Model)
    vars(bare).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.free_RVs))
    return bare
