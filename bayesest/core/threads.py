"""Keep BLAS on one thread.

Its threads wait on each other, at great cost for small matrices if a core is busy, and they round
differently in different numbers, so a seed would not give one result on every machine.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

_WIDE = 256
"""From this many columns, threads earn their keep."""
_controller = cache(ThreadpoolController)


def few_threads(columns: int = 0) -> AbstractContextManager:
    return _controller().limit(limits=1, user_api="blas") if columns < _WIDE else nullcontext()
