"""A folder that holds a study's finished chunks: one JSON file, and NumPy archives with no pickles."""

import hashlib
import json
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed
from bayesest.core.files import FilePath, replacing
from bayesest.models.base import Model
from bayesest.studies.plan import FORMAT, Plan
from bayesest.studies.scenario import Member, Scenario

OLD_DEFAULTS = (
    "This checkpoint's MAP and Bayes estimates used the default priors of bayesest 0.1.0, which have "
    "changed since. Name another folder to study today's."
)
_HAD_DEFAULTS = {"Weibull": {"beta"}, "NegativeBinomial": {"mu", "alpha"}, "StudentT": {"nu"}}


def had_old_defaults(plan: Plan, scenarios: list[Scenario]) -> bool:
    left_out = (
        _HAD_DEFAULTS.get(type(each.model).__name__, set()) - set(each.model.written_priors(each.template))
        for each in scenarios[0].members
    )
    return plan.format == 1 and plan.estimators != ("ml",) and any(left_out)


def _digest(arrays: Sequence[Array]) -> str:
    """Single precision forgives the last digits, in which machines differ."""
    with np.errstate(over="ignore"):
        return hashlib.sha256(b"".join(np.asarray(x, dtype=np.float32).tobytes() for x in arrays)).hexdigest()


def _identity(plan: Plan, models: Mapping[Hashable, Model], scenarios: Sequence[Scenario]) -> dict[str, Any]:
    """All that decides the results, but the seed. Users' functions are known by what they return."""
    first, extra = scenarios[0], {}
    rng, trials = np.random.default_rng(0), min(3, plan.step(first))
    raw = first.simulate(rng, trials, plan.format > 1)[1] if plan.extra else ()
    for name in plan.extra:
        once, again = (_digest(plan.own(name, first, raw)[:1]) for _ in range(2))
        extra[name] = once if once == again else "random"
    samples = [each.members[0].template for each in scenarios if not each.point]
    samples += [
        each.source.template for each in scenarios if not each.point and isinstance(each.source, Member)
    ]
    return {
        "models": [repr(model) for model in models.values()],
        "n": [[each.n, plan.step(each)] for each in scenarios if not each.point],
        "truth": [
            {name: float(x) for name, x in each.truth.items()} for each in scenarios if each.n == first.n
        ],
        "generator": repr(first.source.model) if isinstance(first.source, Member) else "a function",
        "design or generated data": _digest(
            [x for sample in samples for x in (sample.y, *sample.given.values())]
            + [x for each in scenarios[:1] for member in each.members for x in member.template.given.values()]
        ),
        "reps": plan.reps,
        "estimators": list(plan.estimators),
        "extra": [list(item) for item in extra.items()],
        "ci_prob": plan.ci_prob,
    }


class Checkpoint:
    """Opens the folder, or makes it. `plan` then has the folder's format, and its seed unless one was `chosen`."""

    def __init__(
        self,
        path: FilePath,
        plan: Plan,
        models: Mapping[Hashable, Model],
        scenarios: Sequence[Scenario],
        chosen: bool,
    ) -> None:
        self.folder = Path(path).expanduser()
        index = self.folder / "study.json"
        if not index.exists():
            if self.folder.is_file() or any(self.folder.glob("[!.]*")):
                raise ModelError(
                    f"{path} exists and is not a study's checkpoint. Name a new or empty folder."
                )
            facts = {"format": FORMAT, **_identity(plan, models, scenarios), "random_seed": plan.seed}
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(index) as scratch:
                scratch.write_text(json.dumps(facts, indent=1), encoding="utf-8")
        try:
            saved = dict(json.loads(index.read_text(encoding="utf-8")))
            version = int(saved.get("format", 1))  # Format 1 had no number.
            if version <= FORMAT:
                self.plan = replace(plan, seed=int(saved["random_seed"]), format=version)
        except (ValueError, KeyError, TypeError):
            raise ModelError(f"{index} is damaged, or is not a study's. Name another folder.") from None
        if version > FORMAT:
            raise ModelError(
                f"The checkpoint {path} has format {version}, which is newer than the {FORMAT} that this "
                "version of bayesest reads. Upgrade bayesest, or name another folder."
            )
        asked = _identity(self.plan, models, scenarios) | ({"random_seed": plan.seed} if chosen else {})
        if changed := [name for name, value in asked.items() if saved.get(name) != value]:
            raise ModelError(
                f"The checkpoint {path} is of another study, which differs in: {listed(changed)}. "
                "Name another folder for this one."
            )

    def check_resumable(self) -> None:
        if self.plan.format < FORMAT:
            raise ModelError(
                f"The checkpoint {self.folder} is unfinished, and an earlier version of bayesest began it "
                f"(format {self.plan.format}). Simulation and estimates have changed since, so new chunks would "
                "not be comparable with its own. It is untouched: finish it with that version, after which "
                "this one reads it, or name another folder to run the study afresh."
            )

    def _file(self, place: tuple[int, int]) -> Path:
        return self.folder / "chunk-{}-{}.npz".format(*place)

    def read(self, place: tuple[int, int]) -> Arrays | None:
        """None if the chunk is missing or damaged, and must be run."""
        try:
            with self._file(place).open("rb") as file, np.load(file, allow_pickle=False) as archive:
                return dict(archive)
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            return None

    def write(self, place: tuple[int, int], chunk: Arrays) -> None:
        with replacing(self._file(place)) as scratch:
            np.savez(scratch, allow_pickle=False, **chunk)
