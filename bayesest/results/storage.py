"""The saved form of a fit: netCDF that holds only numbers, text and JSON."""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesest.core.arrays import Arrays
from bayesest.core.errors import DataError
from bayesest.core.files import FilePath, replacing
from bayesest.core.options import ESTIMATORS, Settings
from bayesest.core.variables import Variable
from bayesest.inference.estimates import Estimates
from bayesest.inference.problem import Intervals, LogIntegral
from bayesest.results.prior_summaries import mixture_weights
from bayesest.results.record import Record

FORMAT = 2
_GROUP, _VERSION = "bayesest", "bayesest_format"
_SETTINGS = ("estimators", "sampler", "draws", "chains", "ci_prob", "random_seed", "target_accept")
_ARRAYS = ("orders", "predictive_order", "logliks", "probabilities")


@dataclass(frozen=True)
class Saved:
    format: int
    variables: list[Variable]
    estimates: Estimates
    settings: Settings
    given: dict[str, Any]
    facts: dict[str, Any]
    arrays: Arrays
    tree: xr.DataTree


def write(path: FilePath, idata: xr.DataTree, record: Record) -> None:
    (facts, arrays), estimates = record.stored(), record.estimates
    facts |= {
        "settings": {name: getattr(record.settings, name) for name in _SETTINGS},
        "variables": {v.name: v.axes for v in record.variables},
        "outcome": {
            "problems": estimates.problems(),
            "exact": bool(estimates.exact[0]),
            "sampler": estimates.samplers[0],
        },
        "priors": record.summary["prior"].tolist(),
    }
    if "custom" in facts:  # These need the model, which is not saved.
        facts |= {"evidence": record.evidence, "mixture_weights": mixture_weights(record).to_numpy().tolist()}
    found = estimates.values | estimates.measures | {name: getattr(estimates, name) for name in _ARRAYS}
    arrays |= {name: x[0] for name, x in found.items() if x is not None}
    arrays["limits"] = np.array(record.intervals)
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
    """netCDF has no form for coordinates such as intervals, zoned times, very long integers or a NUL."""
    as_text = np.vectorize(lambda label: str(label).replace("\0", "\\0"), otypes=[str])
    texts = {
        name: (x.dims, as_text(x.values))
        for name, x in group.coords.items()
        if not isinstance(x.dtype, np.dtype) or x.dtype.kind in "OU"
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
    estimates, outcome = Estimates.empty(1, len(arrays["ml"])), facts["outcome"]
    for name in ESTIMATORS:
        estimates.values[name][0] = arrays[name]
        estimates.reasons[name][0] = outcome["problems"].get(name, "")
    estimates = replace(estimates, **{name: arrays[name][None] for name in _ARRAYS if name in arrays})
    estimates.measures |= {name: arrays[name][None] for name in estimates.measures if name in arrays}
    estimates.exact[0], estimates.samplers[0] = outcome["exact"], outcome["sampler"]
    if "posterior" in tree.children:
        drawn = [tree["posterior"][v.name].values for v in variables]
        estimates.draws = np.concatenate([x.reshape(1, *x.shape[:2], -1) for x in drawn], axis=3)
    if "sample_stats" in tree.children:
        estimates.sampler_stats = {
            str(name): x.values[None] for name, x in tree["sample_stats"].data_vars.items()
        }
    given: dict[str, Any] = {"intervals": Intervals(*arrays["limits"])} if "limits" in arrays else {}
    given["prior_texts"], given["mixture_weights"] = facts.get("priors"), facts.get("mixture_weights", [])
    given |= {"evidence": LogIntegral(*facts["evidence"])} if "evidence" in facts else {}
    version, settings = int(tree.attrs[_VERSION]), Settings(**facts["settings"])
    return Saved(version, variables, estimates, settings, given, facts, arrays, tree)
