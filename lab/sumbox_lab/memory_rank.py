"""Sums one tensor in place, and prints by how many bytes libsumbox raised the peak memory."""

import os
import sys

import numpy as np

from sumbox_lab.library import Group
from sumbox_lab.resources import memory_bytes


def main(size: int) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    tensor = np.full(size // 4, rank + 1, np.float32)
    before = memory_bytes(os.getpid(), "VmRSS")

    group = Group()
    group.wait(group.post(input=tensor.ctypes.data, output=tensor.ctypes.data, count=tensor.size))
    peak = memory_bytes(os.getpid(), "VmHWM")
    group.close()

    if not tensor.min() == tensor.max() == ranks * (ranks + 1) / 2:
        sys.exit("the sum is wrong")
    print(peak - before)


if __name__ == "__main__":
    main(int(sys.argv[1]))
