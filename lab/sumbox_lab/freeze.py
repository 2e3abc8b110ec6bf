"""Stops one thread of a process, which no signal can do."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sumbox_lab.host import LabError

_SEIZE, _INTERRUPT, _DETACH = 0x4206, 0x4207, 17
_ANY_THREAD = 0x40000000  # __WALL


@contextmanager
def frozen_thread(pid: int, name: str) -> Iterator[None]:
    """Holds the thread of that name as a debugger would."""
    names = Path(f"/proc/{pid}/task").glob("*/comm")
    [thread] = [int(file.parent.name) for file in names if file.read_text().strip() == name]
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(_SEIZE, thread, None, None) != 0 or ptrace(_INTERRUPT, thread, None, None) != 0:
        raise LabError(f"cannot trace {name}: {os.strerror(ctypes.get_errno())}")
    os.waitpid(thread, _ANY_THREAD)
    try:
        yield
    finally:
        if ptrace(_DETACH, thread, None, None) != 0:
            os.waitpid(thread, _ANY_THREAD)  # it has died, and its process waits for this
