"""Lets other threads notice Ctrl-C.

DDP waits for its futures in C++, where Python's handler cannot run. The signal still writes to
Python's wake-up descriptor, so the receiver can fail the collective and give the handler its turn.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_GRACE_SECONDS = 1.0  # a collective that ends within this is left alone


class _Watch:
    pipe: tuple[int, int] | None = None
    count = 0


def watch() -> None:
    """Does nothing where somebody else, such as asyncio, has the descriptor."""
    if _Watch.pipe is not None or threading.current_thread() is not threading.main_thread():
        return
    _Watch.pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    if (previous := signal.set_wakeup_fd(_Watch.pipe[1], warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(previous)


def since_now() -> Callable[[], bool]:
    """What tells whether Ctrl-C has been pressed since, once the grace is over."""
    before, grace_ends = _count(), time.monotonic() + _GRACE_SECONDS
    return lambda: time.monotonic() > grace_ends and _count() > before


def _count() -> int:
    """Grows when Ctrl-C is pressed, unless the program has its own handler for it."""
    with suppress(BlockingIOError):
        signals = os.read(_Watch.pipe[0], 1 << 16) if _Watch.pipe else b""
        if (
            signal.SIGINT in signals
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        ):
            _Watch.count += 1
    return _Watch.count


def _forget() -> None:
    """A forked child's signals are not its parent's."""
    if _Watch.pipe is not None:
        if (previous := signal.set_wakeup_fd(-1)) != _Watch.pipe[1]:
            signal.set_wakeup_fd(previous)
        for descriptor in _Watch.pipe:
            os.close(descriptor)
        _Watch.pipe = None


os.register_at_fork(after_in_child=_forget)
