"""Closes groups when the process ends, but only after the program's threads and exit handlers."""

import atexit
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing.util import Finalize

_open: dict[object, Callable[[], None]] = {}
os.register_at_fork(after_in_child=_open.clear)


# Handlers run last to first, so this one is registered before the program's own.
@atexit.register
def _close_all() -> None:
    while _open:
        _open.popitem()[1]()


def _close_all_after_threads() -> None:
    threading._shutdown()  # type: ignore[attr-defined]
    _close_all()


def close_at_exit(
    close: Callable[[], None], abort: Callable[[str], None] = lambda _: None
) -> Callable[[], object]:
    """Returns what cancels it. It never runs in a child that only inherited it."""

    def leave() -> None:
        uncaught = getattr(sys, "last_value", None)
        if uncaught is not None and not hasattr(sys, "ps1"):
            abort(f"it ended with {type(uncaught).__name__}")
        close()

    is_worker = multiprocessing.parent_process() is not None
    if is_worker and not _open and multiprocessing.get_start_method(allow_none=True) != "spawn":
        # A forked worker runs no exit handlers, and joins its threads only after its finalizers.
        Finalize(None, _close_all_after_threads, exitpriority=-1000)
    _open[leave] = leave
    return lambda: _open.pop(leave, None)
