"""The one store of compiled graphs, kept by structure so that new numbers compile nothing."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from bayesest.core.threads import building_graphs

_CAPACITY = 512
_store: OrderedDict[Hashable, Any] = OrderedDict()
compilations = 0
"""How many entries this process has built."""


def compiled[T](key: Hashable, build: Callable[[], T]) -> T:
    """The entry for `key`, built on first use. The least recently used entries are dropped."""
    global compilations
    with suppress(KeyError):  # With no lock, which the thread that is waiting for this one may hold.
        _store.move_to_end(key)
        return _store[key]
    with building_graphs():
        if key not in _store:
            _store[key] = build()
            compilations += 1
            if len(_store) > _CAPACITY:
                _store.popitem(last=False)
        return _store[key]


def clear() -> None:
    """Forget every entry, as a new process would have none."""
    with building_graphs():
        _store.clear()
