"""The saved form of a fit: netCDF that holds only numbers, text and JSON."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesest.core.arrays import Arrays
from bayesest.core.errors import DataError
from bayesest.core.files import FilePath, replacing
from bayesest.core.options import ESTIMATORS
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
    groups = {name: _with_text_coords(group) for name, group in idata.to_dict().items()}
    tree = xr.DataTree.from_dict(groups | {f"/{_GROUP}": xr.Dataset(own)})
    tree.attrs = tree.attrs | {_VERSION: FORMAT}
    checked = {
        node.path: {name: {"fletcher32": True} for name, x in node.data_vars.items() if x.ndim and x.size}
        for node in tree.subtree
    }
    # h5py can crash the process after a failed write, so it only ever writes to memory.
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf", encoding=checked)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def _with_text_coords(group: xr.Dataset) -> xr.Dataset:
    """netCDF has no form for coordinates such as intervals, zoned times or very long integers."""
    texts = {
        name: (x.dims, x.values.astype(str))
        for name, x in group.coords.items()
        if not isinstance(x.dtype, np.dtype) or x.dtype == object
    }
    return group.assign_coords(texts)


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
