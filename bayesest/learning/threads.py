"""Keep small matrices on one thread. BLAS's threads wait on each other, at great cost if a core is busy."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

_WIDE = 256
"""From this many columns, threads earn their keep."""
_controller = cache(ThreadpoolController)


def few_threads(columns: int) -> AbstractContextManager:
    return _controller().limit(limits=1, user_api="blas") if columns < _WIDE else nullcontext()
