"""The observed variables of a user's model, at its own data or at new ones. The model itself is only read."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, graph_inputs, graph_replace, rewrite_graph
from pytensor.tensor.random.type import RandomGeneratorType
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesest.backends.evaluator import Evaluator
from bayesest.builder.distributions import IncompleteRV
from bayesest.core.arrays import Array, Arrays, Tensor
from bayesest.core.errors import DataError, ModelError, listed, unknown
from bayesest.core.threads import building_graphs
from bayesest.core.variables import split
from bayesest.inference.model_problem import ModelProblem


class ModelRows:
    """`new` names some of the model's ``pm.Data`` and observed variables. With `whole`, imputed rows count too."""

    @building_graphs()
    def __init__(self, problem: ModelProblem, new: Any = None, whole: bool = True) -> None:
        self.problem, model = problem, problem.model
        self.variables = {rv.name: rv for rv in model.observed_RVs}
        self.shapes = {name: np.shape(values) for name, values in problem.observed.items()}
        if not self.variables:
            raise ModelError(
                "The likelihood is all in a pm.Potential, which has no rows and cannot be simulated."
            )
        for name in list(self.variables) if whole else ():
            self._restore(name)
        self.given = {} if new is None else self._read(new)
        self._values = {x: self.given[x.name] for x in model.data_vars if x.name in self.given}
        for x, value in list(self._values.items()):
            for dim, length in zip(model.named_vars_to_dims.get(x.name, ()), value.shape, strict=False):
                self._values |= {model.dim_lengths[dim]: np.array(length)} if dim else {}
        for name, rv in self.variables.items():
            data = model.rvs_to_values.get(rv)
            if data is not None and any(x.name in self.given for x in graph_inputs([data])):
                sources = self._sources([data])
                self.given.setdefault(name, Evaluator(list(sources), [data])(*sources.values())[0])
            self.shapes[name] = self._new_shape(name)
            if isinstance(data, SharedVariable):  # PyMC takes the variable's size from it.
                self._values.setdefault(data, np.zeros(self.shapes[name], data.dtype))

    def _restore(self, name: str) -> None:
        """Undo PyMC's split of a variable with gaps, unless another variable needs the imputed values."""
        stem, node = name.removesuffix("_observed"), self.variables[name].owner
        gaps = f"{stem}_unobserved"
        if isinstance(node.op, PartialObservedRV):
            rv, shape = node.inputs[0], np.shape(node.inputs[1].data)
        elif (
            gaps in self.problem.start.keys() - self.problem.columns.keys()
            and self.problem.model[stem].ndim == 1
        ):
            masked = [(x, x.owner and isinstance(x.owner.op, AdvancedSubtensor)) for x in node.inputs[2:]]
            shape = (self.shapes[name][0] + len(self.problem.start[gaps]),)
            parameters = [x.owner.inputs[0] if is_masked else x for x, is_masked in masked]
            rv = node.op.make_node(node.inputs[0], None, *parameters).outputs[1]
        else:
            return
        self.variables = {
            stem if key == name else key: rv if key == name else x for key, x in self.variables.items()
        }
        self.shapes[stem] = shape

    def _read(self, new: Any) -> Arrays:
        data = {x.name: x for x in self.problem.model.data_vars}
        new = new.to_pandas() if hasattr(new, "to_pandas") else new
        if not isinstance(new, Mapping | pd.DataFrame):
            raise DataError(f"Give a dict or a frame with values for any of {listed(data | self.variables)}.")
        names = [name for name in new if name in data | self.variables]
        strangers = [name for name in new if name not in names]
        if strangers and (isinstance(new, Mapping) or not names):  # A frame may have columns to spare.
            raise DataError(unknown("pm.Data or observed variable", strangers[0], data | self.variables))
        given = {name: numbers(name, new[name]) for name in names}
        for name in given.keys() & data.keys():
            value, x = given[name], data[name]
            value = value.reshape(-1) if x.ndim == 1 and not value.ndim else value
            if value.ndim != x.ndim:
                raise DataError(f"{name} must have {x.ndim} axes, as in the model, not {value.ndim}.")
            if "float" not in x.dtype and (value != value.astype(x.dtype)).any():
                raise DataError(f"{name} must hold whole numbers of the type {x.dtype}, as in the model.")
            given[name] = value.astype(x.dtype)
        return given

    def _new_shape(self, name: str) -> tuple[int, ...]:
        """Each axis of rows follows the new data that were as long as it."""
        rv = self.variables[name]
        shape: tuple[int, ...] = self.shapes[name]
        pairs = [
            (self.shapes[x.name] if x.owner else np.shape(self.problem.shared[x]), self.given[x.name].shape)
            for x in ancestors([rv])
            if x is not rv and x.name in self.given and x is self.problem.model[x.name]
        ]
        lengths: dict[int, int] = {
            a: b for old, new in pairs for a, b in zip(old, new, strict=False) if a != b
        }
        axes = len(shape) - self.element_axes(name)
        return tuple([lengths.get(length, length) for length in shape[:axes]]) + shape[axes:]

    @property
    def predicted(self) -> list[str]:
        """The variables, less any that were given for the sake of others."""
        read = set(ancestors([x for rv in self.variables.values() for x in rv.owner.inputs]))
        return [name for name, rv in self.variables.items() if not (name in self.given and rv in read)]

    def element_axes(self, name: str) -> int:
        """The number of axes of one observation."""
        return getattr(self.variables[name].owner.op, "ndim_supp", 0) or 0

    def distribution(self, name: str, size: tuple[int, ...] | None = None) -> Tensor:
        """A variable, given the estimated ones. Observed ones that it reads are redrawn only if their data changed."""
        model, rv = self.problem.model, self.variables[name]
        if size is not None and isinstance(rv.owner.op, IncompleteRV):
            rv = rv.owner.inputs[0]
        held = {model[v.name]: self.problem.graph.values[v.name] for v in self.problem.variables}
        for other in model.observed_RVs:
            if other.name in self.given or not any(x.name in self.given for x in ancestors([other])):
                value = self.given.get(other.name, self.problem.observed[other.name])
                held[other] = pt.tensor(shape=other.type.shape, dtype=other.dtype)
                self._values[held[other]] = np.asarray(value, other.dtype)
        held = {old: old.type.filter_variable(x) for old, x in held.items() if old is not rv}
        rv = graph_replace(rv, held, strict=False)
        if any(hasattr(x.type, "dims") for x in ancestors([rv])):  # A model written with pymc.dims.
            rv = rewrite_graph(pt.as_tensor(rv, allow_xtensor_conversion=True), include=("lower_xtensor",))
        return rv if size is None else change_dist_size(rv, size)

    def function(self, outputs: list[Tensor]) -> Callable[..., list[Array]]:
        """From one packed point, and a generator if the outputs are random, to their values."""
        streams = random_streams(outputs)
        estimated = [self.problem.graph.values[v.name] for v in self.problem.variables]
        sources = self._sources(outputs)
        evaluator = Evaluator([*estimated, *streams, *sources], outputs)

        def at(point: Array, rng: Any = None) -> list[Array]:
            values = split(self.problem.variables, point).values()
            typed = [x.astype(like.dtype) for x, like in zip(values, estimated, strict=True)]
            return evaluator(*typed, *(rng.spawn(len(streams)) if streams else ()), *sources.values())

        return at

    def _sources(self, outputs: list[Tensor]) -> dict[Tensor, Array]:
        """The data that these graphs read."""
        return {
            x: (self.problem.shared | self._values)[x]
            for x in graph_inputs(outputs)
            if x in self._values
            or (isinstance(x, SharedVariable) and not isinstance(x.type, RandomGeneratorType))
        }

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """Turn PyMC's and NumPy's complaints about a variable into ours."""
        try:
            with building_graphs(), np.errstate(all="ignore"):
                yield
        except (DataError, ModelError):
            raise
        except NotImplementedError as error:
            raise ModelError(f"PyMC cannot do this for the distribution of {name}: {error}") from None
        except (ValueError, IndexError, TypeError, AssertionError) as error:
            raise ModelError(
                f"{name} cannot be worked out for these rows ({str(error).splitlines()[0]:.200}). Whatever varies by "
                "row must be a pm.Data, given anew; a fixed array or an estimated variable keeps its length."
            ) from None


def random_streams(outputs: list[Tensor]) -> list[Tensor]:
    return [x for x in graph_inputs(outputs) if isinstance(x.type, RandomGeneratorType)]


def numbers(name: str, values: Any) -> Array:
    try:
        array = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError):
        raise DataError(f"{name} must hold numbers, coded as they were for the fit.") from None
    if np.isnan(array).any() or not array.size:
        raise DataError(f"{name} is empty, or has missing values.")
    return np.asarray(array)
