"""Progress on standard error: a bar for work that can be counted, and a clock for the rest."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any

from tqdm import tqdm

_CLOCK_DELAY, _TICK = 2, 0.5
"""In seconds."""
_showing: list[str] = []
"""The work in hand. The latest has the line to itself."""


@contextmanager
def progress(description: str, total: int | None, shown: bool, **options: Any) -> Iterator[tqdm]:
    """A bar that appears only once the work has taken a second. Where someone is watching, its clock keeps running."""
    options = {"delay": 1, "leave": False, "position": 0, "miniters": 0} | options
    _showing.append(description)
    try:
        with (
            tqdm(desc=description, total=total, disable=not shown, **options) as bar,
            _ticking(bar, len(_showing)) if shown and _is_watched() else nullcontext(),
        ):
            yield bar
    finally:
        _showing.remove(description)


@contextmanager
def _ticking(bar: tqdm, depth: int) -> Iterator[None]:
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_TICK):
            if len(_showing) == depth:
                bar.update(0)

    (thread := threading.Thread(target=tick, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def clock(description: str, shown: bool) -> AbstractContextManager:
    """The time so far, while no bar is showing. It is for a terminal or a notebook, and would only clutter a log."""
    if _showing or not shown or not _is_watched():
        return nullcontext()
    return progress(description, None, shown, bar_format="{desc}: {elapsed}", delay=_CLOCK_DELAY)


def _is_watched() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel") or bool(sys.stderr and sys.stderr.isatty())


def clocked[**P, R](description: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A `clock` for a method of a result, unless that was made with ``progressbar=False``."""

    def decorate(method: Callable[P, R]) -> Callable[P, R]:
        @wraps(method)
        def timed(self: Any, *args: Any, **options: Any) -> R:
            with clock(description, self._shows_progress):
                return method(self, *args, **options)  # type: ignore[arg-type]

        return timed  # type: ignore[return-value]

    return decorate
