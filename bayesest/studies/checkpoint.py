"""A folder that holds a study's finished chunks: one JSON file, and NumPy archives with no pickles."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed
from bayesest.core.files import FilePath, replacing
from bayesest.studies import extras
from bayesest.studies.family_scenario import FamilyMember
from bayesest.studies.plan import FORMAT, Plan
from bayesest.studies.scenario import Member, Scenario

OLD_DEFAULTS = (
    "This checkpoint's MAP and Bayes estimates used the default priors of bayesest 0.1.0, which have "
    "changed since. Name another folder to study today's."
)
_HAD_DEFAULTS = {"Weibull": {"beta"}, "NegativeBinomial": {"mu", "alpha"}, "StudentT": {"nu"}}
_PROBES = 1000


def had_old_defaults(plan: Plan, scenarios: Sequence[Scenario]) -> bool:
    left_out = (
        _HAD_DEFAULTS.get(type(each.model).__name__, set()) - set(each.model.written_priors(each.template))
        for each in scenarios[0].members
    )
    return plan.format == 1 and plan.methods.names != ("ml",) and any(left_out)


def _digest(arrays: Sequence[Array]) -> str:
    """Single precision forgives the last digits, in which machines differ."""
    with np.errstate(over="ignore"):
        return hashlib.sha256(b"".join(np.asarray(x, dtype=np.float32).tobytes() for x in arrays)).hexdigest()


@np.errstate(all="ignore")
def _functions(plan: Plan, scenario: Scenario) -> dict[str, Any]:
    """The estimands, the decision and the losses, by what they return at many points."""
    rng, found = np.random.default_rng(0), dict[str, list[Array]]()
    for member in (each for each in scenario.members if each.typical is not None):
        noise = np.geomspace(1e-3, 10, _PROBES)[:, None] * rng.normal(size=(2, _PROBES, len(member.typical)))
        points = np.vstack([member.typical * np.exp(noise[0]), member.typical + noise[1]])
        if member.functions:
            found.setdefault("estimands", []).append(np.nan_to_num(member.estimands(points)))
        if member.decision:
            found.setdefault("decision", []).append(member.estimands.holds(points))
    for loss in plan.methods.losses.values():
        found.setdefault("losses", []).append(np.nan_to_num(loss(*rng.random((2, 20)))))
    return {
        name: _digest(found[name]) if name in found else None for name in ("estimands", "decision", "losses")
    }


def _identity(plan: Plan, scenarios: Sequence[Scenario]) -> dict[str, Any]:
    """All that decides a chunk's result, but the seed. Users' functions are known by what they return."""
    first, extra = scenarios[0], {}
    rng, trials = np.random.default_rng(0), min(3, plan.step(first))
    raw = first.simulate(rng, trials, plan.format > 1)[1] if plan.extra else ()
    for name, function in plan.extra.items():
        answers = [extras.answers(name, function, first, raw)[0] for _ in range(2)]
        once, again = (_digest([x if plan.format > 1 else x[..., 0]]) for x in answers)
        extra[name] = once if once == again else "random"
    sized = [each for each in scenarios if not each.point]
    members = [*(each.members[0] for each in sized), *(each.source for each in sized)]
    samples = [each.template for each in members if isinstance(each, FamilyMember)]
    return {
        "models": [repr(member.model) for member in first.members],
        "n": [[each.n, plan.step(each)] for each in sized],
        "truth": [
            {name: float(x) for name, x in each.truth.items()} for each in scenarios if each.n == first.n
        ],
        "generator": repr(first.source.model) if isinstance(first.source, Member) else "a function",
        "design or generated data": _digest(
            [x for sample in samples for x in (sample.y, *sample.given.values())] + first.conditions()
        ),
        "censoring": repr(censoring) if (censoring := getattr(first, "censoring", None)) else None,
        # More replicates only add chunks, except to a format that can no longer be added to.
        "reps": plan.reps if plan.format < FORMAT else "simulated" if plan.reps else "exact",
        "estimators": list(plan.methods.names),
        "extra": [list(item) for item in extra.items()],
        "ci_prob": plan.methods.prob,
    } | _functions(plan, first)


class Checkpoint:
    """Opens the folder, or makes it. `plan` then has the folder's format, and its seed unless one was `chosen`."""

    def __init__(self, path: FilePath, plan: Plan, scenarios: Sequence[Scenario], chosen: bool) -> None:
        self.folder = Path(path).expanduser()
        index = self.folder / "study.json"
        if not index.exists():
            if self.folder.is_file() or any(self.folder.glob("[!.]*")):
                raise ModelError(
                    f"{path} exists and is not a study's checkpoint. Name a new or empty folder."
                )
            facts = {"format": FORMAT, **_identity(plan, scenarios), "random_seed": plan.seed}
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
        asked = _identity(self.plan, scenarios) | ({"random_seed": plan.seed} if chosen else {})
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
