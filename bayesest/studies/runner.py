"""Run a study's chunks, first in this process and then through joblib if that pays. Each is kept as it arrives."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing

import joblib
import numpy as np

from bayesest.core.arrays import Arrays
from bayesest.core.threads import few_threads
from bayesest.inference.progress import progress
from bayesest.studies.checkpoint import Checkpoint
from bayesest.studies.plan import Plan
from bayesest.studies.scenario import Scenario

type Place = tuple[int, int]
"""A scenario, and a chunk's first replicate."""

WORKER_START = 7.0
"""The seconds that a new process needs to import PyMC, with a margin for a slow machine."""
_EFFICIENCY = 0.8
"""The share of a core that a worker is counted on to give."""


def _chunk(plan: Plan, scenario: Scenario, place: Place) -> tuple[Place, Arrays]:
    with few_threads():
        return place, plan.run(scenario, place[1])


def _workers(n_jobs: int) -> tuple[int, bool]:
    """How many there may be, and whether they are those of a backend that the user chose."""
    chosen = not isinstance(joblib.parallel.get_active_backend()[0], joblib.parallel.LokyBackend)
    count = joblib.effective_n_jobs(n_jobs)
    return (count if chosen else min(count, joblib.cpu_count())), chosen


def pays(seconds: Sequence[float], left: int, workers: int) -> bool:
    """Whether workers would finish the chunks that are `left` sooner, given how long each has taken here.

    The first built the model's graphs, as each worker must again, so it counts alone only if it was very long.
    """
    if workers < 2 or not seconds or (len(seconds) == 1 and seconds[0] < 4 * WORKER_START):
        return False
    each = np.median(seconds[1:]) if seconds[1:] else seconds[0] - WORKER_START
    start = WORKER_START + max(seconds[0] - each, 0)
    return bool(start + -(-left // workers) * each / _EFFICIENCY < left * each)


def _results(
    plan: Plan, scenarios: Sequence[Scenario], places: list[Place], n_jobs: int
) -> Generator[tuple[Place, Arrays]]:
    workers, chosen = _workers(n_jobs)
    seconds: list[float] = []
    for place in places:
        if (chosen and n_jobs != 1) or pays(
            seconds[:1] + seconds[1:][-50:], len(places) - len(seconds), workers
        ):
            break
        began = time.perf_counter()
        result = _chunk(plan, scenarios[place[0]], place)
        seconds.append(time.perf_counter() - began)
        yield result
    else:
        return
    tasks = [joblib.delayed(_chunk)(plan, scenarios[place[0]], place) for place in places[len(seconds) :]]
    parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    results = parallel(tasks)
    try:
        for result in results:
            yield result
    except BaseException as error:
        results.throw(error)  # joblib cancels its tasks and raises it again. Closing would add a warning.


def run(
    plan: Plan, scenarios: Sequence[Scenario], n_jobs: int, checkpoint: Checkpoint | None, progressbar: bool
) -> list[list[Arrays]]:
    """Each scenario's chunks, in order."""
    places = [
        [(i, start) for start in range(0, plan.count(each), plan.step(each))]
        for i, each in enumerate(scenarios)
    ]
    lengths = {place: plan.length(scenarios[place[0]], place[1]) for row in places for place in row}
    saved = {place: chunk for place in lengths if checkpoint and (chunk := checkpoint.read(place))}
    done = {place: chunk for place, chunk in saved.items() if len(chunk["truth"]) == lengths[place]}
    if checkpoint and len(done) < len(lengths):
        checkpoint.check_resumable()
    results = _results(plan, scenarios, [place for place in lengths if place not in done], n_jobs)
    # The outer limit is for threads, which would otherwise lift one another's.
    with progress("Replicates", sum(lengths.values()), progressbar) as bar, few_threads(), closing(results):
        bar.update(sum(map(lengths.__getitem__, done)))
        for place, chunk in results:
            done[place] = chunk
            if checkpoint and (place not in saved or len(saved[place]["truth"]) < lengths[place]):
                checkpoint.write(place, chunk)
            bar.update(lengths[place])
    return [[done[place] for place in row] for row in places]
