"""Run a study's chunks through joblib, and keep each as it arrives."""

from collections.abc import Sequence

import joblib

from bayesest.core.arrays import Arrays
from bayesest.core.threads import few_threads
from bayesest.inference.progress import progress
from bayesest.studies.checkpoint import Checkpoint
from bayesest.studies.plan import Plan
from bayesest.studies.scenario import Scenario


def _chunk(plan: Plan, scenario: Scenario, place: tuple[int, int]) -> tuple[tuple[int, int], Arrays]:
    with few_threads():
        return place, plan.run(scenario, place[1])


def run(
    plan: Plan, scenarios: Sequence[Scenario], n_jobs: int, checkpoint: Checkpoint | None, progressbar: bool
) -> list[list[Arrays]]:
    """Each scenario's chunks, in order."""
    places = [
        [(i, start) for start in range(0, plan.reps, plan.step(each))] for i, each in enumerate(scenarios)
    ]
    saved = {place: checkpoint.read(place) if checkpoint else None for row in places for place in row}
    done = {place: chunk for place, chunk in saved.items() if chunk is not None}
    tasks = [joblib.delayed(_chunk)(plan, scenarios[place[0]], place) for place in saved if place not in done]
    if checkpoint and tasks:
        checkpoint.check_resumable()
    # The outer limit is for threads, which would otherwise lift one another's.
    with progress("Replicates", plan.reps * len(scenarios), progressbar) as bar, few_threads():
        bar.update(sum(len(chunk["truth"]) for chunk in done.values()))
        results = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)(
            tasks
        )
        try:
            for place, chunk in results:
                done[place] = chunk
                if checkpoint:
                    checkpoint.write(place, chunk)
                bar.update(len(chunk["truth"]))
        except BaseException as error:
            results.throw(error)  # joblib cancels its tasks and raises it again. Closing would add a warning.
    return [[done[place] for place in row] for row in places]
