"""The saved form of a fit: netCDF that holds only numbers, text and JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError
from bayesest.core.files import FilePath, replacing
from bayesest.core.options import ESTIMATORS
from bayesest.data.columns import plain
from bayesest.data.table import Table
from bayesest.results.outcome import Outcome
from bayesest.results.subject import Settings
from bayesest.results.variables import Variable

FORMAT = 2
_GROUP, _VERSION = "bayesest", "bayesest_format"


@dataclass(frozen=True)
class Saved:
    format: int
    variables: list[Variable]
    outcome: Outcome
    settings: Settings
    facts: dict[str, Any]
    arrays: Arrays
    tree: xr.DataTree


def write(
    path: FilePath,
    idata: xr.DataTree,
    variables: list[Variable],
    outcome: Outcome,
    settings: Settings,
    facts: dict[str, Any],
    arrays: Arrays,
) -> None:
    facts = facts | {
        "settings": asdict(settings),
        "variables": {v.name: v.axes for v in variables},
        "outcome": {"problems": outcome.problems, "exact": bool(outcome.exact), "sampler": outcome.sampler},
    }
    arrays = (
        arrays
        | outcome.estimates
        | {
            name: getattr(outcome, name)
            for name in ("orders", "predictive_order", "logliks", "probabilities")
        }
    )
    arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), dtype=np.uint8)
    own = {
        name: ([f"{name}_{i}" for i in range(np.ndim(x))], x) for name, x in arrays.items() if x is not None
    }
    tree = xr.DataTree.from_dict(idata.to_dict() | {f"/{_GROUP}": xr.Dataset(own)})
    tree.attrs = tree.attrs | {_VERSION: FORMAT}
    checked = {
        node.path: {name: {"fletcher32": True} for name, x in node.data_vars.items() if x.ndim and x.size}
        for node in tree.subtree
    }
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=checked)


def read(path: FilePath) -> Saved:
    if not Path(path).expanduser().is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        tree = xr.load_datatree(Path(path).expanduser(), engine="h5netcdf", phony_dims="sort")
    except Exception as error:  # HDF5 reports damage in many ways.
        raise DataError(
            f"{path} is not a saved fit, or is truncated or damaged ({str(error)[:200]})."
        ) from None
    version = tree.attrs.get(_VERSION)
    if not isinstance(version, int | np.integer):
        raise DataError(f"{path} is not a saved fit: bayesest did not write it.")
    if version > FORMAT:
        raise DataError(
            f"{path} has format {version}, from a newer bayesest; this one reads up to {FORMAT}. Upgrade bayesest."
        )
    try:
        return _unpack(tree)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is a damaged saved fit ({error!r:.200}).") from None


def _unpack(tree: xr.DataTree) -> Saved:
    arrays = {str(name): x.values for name, x in tree[_GROUP].data_vars.items()}
    facts = json.loads(arrays.pop("facts").tobytes())
    variables = [
        Variable(name, {dim: tuple(labels) for dim, labels in axes.items()})
        for name, axes in facts["variables"].items()
    ]
    outcome = Outcome(
        {name: arrays[name] for name in ESTIMATORS},
        arrays["orders"],
        float(arrays["predictive_order"]),
        **facts["outcome"],
    )
    outcome.logliks, outcome.probabilities = arrays.get("logliks"), arrays.get("probabilities")
    if "posterior" in tree.children:
        drawn = [tree["posterior"][v.name].values for v in variables]
        outcome.draws = np.concatenate([x.reshape(*x.shape[:2], -1) for x in drawn], axis=2)
    if "sample_stats" in tree.children:
        outcome.stats = {str(name): x.values for name, x in tree["sample_stats"].data_vars.items()}
    settings = Settings.checked(**facts["settings"])
    return Saved(int(tree.attrs[_VERSION]), variables, outcome, settings, facts, arrays, tree)


def _pack_column(column: pd.Series | pd.Index) -> tuple[dict[str, Any], Array]:
    """Numbers as they are; anything else as codes, with the labels for JSON."""
    if column.dtype.kind in "biuf":
        return {}, np.asarray(column.to_numpy(dtype=getattr(column.dtype, "numpy_dtype", None)))
    if column.dtype.kind == "M" and isinstance(column.dtype, np.dtype):
        return {"dtype": str(column.dtype)}, column.to_numpy().view("int64")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return {"labels": plain(column.array.categories), "dtype": "category"}, column.array.codes
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    return {"labels": plain(labels)}, codes


def _unpack_column(form: dict[str, Any], values: Array) -> Any:
    if "labels" not in form:
        return values.view(form["dtype"]) if "dtype" in form else values
    labels = pd.Index(form["labels"])
    return pd.Categorical.from_codes(values, labels) if "dtype" in form else np.asarray(labels)[values]


def pack_table(table: Table) -> tuple[dict[str, Any], Arrays]:
    frame = table.frame
    columns = {f"column{i}": frame.iloc[:, i] for i in range(frame.shape[1])}
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        columns["index"] = frame.index.to_flat_index()
    packed = {name: _pack_column(column) for name, column in columns.items()}
    facts = {
        "columns": plain(frame.columns),
        "forms": {name: form for name, (form, _) in packed.items()},
        "dropped": table.dropped,
        "sources": table.sources,
    }
    return facts, {name: values for name, (_, values) in packed.items()} | {
        "weights": table.weights,
        "censored": table.censored,
    }


def unpack_table(facts: dict[str, Any], arrays: Arrays) -> Table:
    columns = {name: _unpack_column(form, arrays[name]) for name, form in facts["forms"].items()}
    index = columns.pop("index", None)
    frame = pd.DataFrame(columns, index)
    frame.columns = (
        pd.RangeIndex(frame.shape[1]) if facts["columns"] == list(range(frame.shape[1])) else facts["columns"]
    )
    return Table(frame, arrays.get("weights"), arrays.get("censored"), facts["dropped"], facts["sources"])
