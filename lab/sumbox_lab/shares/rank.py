"""Usage: BYTES GAP [STORE]. Sums a tensor over and over, GAP seconds apart: by Gloo with a STORE.

It says when it has joined. Each line that it then reads gives a start and an end on the monotonic
clock, and rank 0 answers with when each all-reduce between them began and ended.
"""

import json
import os
import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sumbox_lab.library import Group

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
Tensor = NDArray[np.float32]


def through_box(tensor: Tensor) -> Callable[[], object]:
    group, address = Group(), tensor.ctypes.data
    return lambda: group.wait(group.post(input=address, output=address, count=tensor.size))


def through_gloo(tensor: Tensor, store: str) -> Callable[[], object]:
    import torch  # it takes seconds
    import torch.distributed as dist

    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=RANK, world_size=RANKS)
    shared = torch.from_numpy(tensor)
    return lambda: dist.all_reduce(shared)


def main(size: str, gap: str, store: str = "") -> None:
    tensor = np.ones(int(size) // 4, np.float32)  # it soon overflows, but never becomes zero
    all_reduce = through_gloo(tensor, store) if store else through_box(tensor)
    print("joined", flush=True)
    for line in sys.stdin:
        start, end = map(float, line.split())
        spans = []
        is_over = False
        while not is_over:
            time.sleep(max(start - time.monotonic(), 0))
            start = time.monotonic()
            tensor[0] = start >= end  # so that all ranks stop after the same one
            all_reduce()
            spans.append((start, time.monotonic()))
            is_over = bool(tensor[0])
            if float(gap):  # on the same beat in every rank, or each would wait for the others
                start = (spans[-1][1] // float(gap) + 1) * float(gap)
        print(json.dumps(spans if RANK == 0 else []), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
