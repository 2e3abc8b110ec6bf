"""Joins so many groups, sums once in each as a framework does, and then idles until it is ended."""

import ctypes
import signal
import sys

from sumbox_lab.library import Group
from sumbox_lab.resources import raise_file_limit


def main(count: int) -> None:
    raise_file_limit()
    tensor = (ctypes.c_float * 10_000)(1)
    where = ctypes.addressof(tensor)
    for key in range(count):
        group = Group(key=str(key))
        group.wait(group.post(input=where, output=where, count=len(tensor)))
    print("idle", flush=True)
    signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]))
