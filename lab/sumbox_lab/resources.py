"""A process's memory, CPU time and descriptors."""

import ctypes
import resource
import time
from pathlib import Path

from sumbox_lab.host import LabError

MIB = 1 << 20


def raise_file_limit() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def memory_bytes(pid: int, field: str) -> int:
    """A size from /proc/PID/status: VmRSS is the resident memory, and VmHWM its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


def cpu_seconds(pid: int) -> float:
    """The CPU time of all of a process's threads, to the nanosecond where /proc has ticks."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise LabError(f"process {pid} has ended")
    return time.clock_gettime(clock.value)
