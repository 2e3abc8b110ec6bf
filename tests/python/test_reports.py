"""What shows that a job used the box: its log, the profiler and the flight recorder."""

import pickle

import pytest
import torch
import torch.distributed as dist

import sumbox.torch
from forks import FORK, in_group, init, needs_backend, run


def test_rank_0_logs_a_line_at_the_start_and_one_at_the_end(box, capfd):
    def rank_main(rank, size):
        dist.all_reduce(torch.ones(1000), group=dist.new_group())
        dist.broadcast(torch.ones(10), 0, async_op=True).wait()
        dist.all_to_all_single(torch.ones(size), torch.ones(size))

    in_group(box, rank_main, SUMBOX_JOB="two\nlines")
    start, end = capfd.readouterr().err.splitlines()
    assert start.startswith("sumbox: job 'two\\nlines' has the box at")
    assert box.environment("")["SUMBOX_ADDR"] in start
    assert "CPU collectives go through the box" in start
    assert end == (
        "sumbox: rank 0 made 2 calls (4,040 bytes) through the box, 1 call (12 bytes) through Gloo"
    )


def test_the_profiler_shows_each_collective(box):
    def rank_main(rank, size):
        with torch.profiler.profile() as profile:
            dist.all_reduce(torch.ones(1))
            dist.broadcast(torch.ones(1), 0, async_op=True).wait()
        return [event.name for event in profile.events() if event.name.startswith("sumbox")]

    assert in_group(box, rank_main, 2) == [["sumbox:all_reduce", "sumbox:broadcast"]] * 2


@needs_backend
@pytest.mark.parametrize(("asked", "filed"), [("gloo", "gloo"), ("nccl", "sumbox")])
def test_the_flight_recorder_tells_a_finished_call_from_one_that_waits(box, asked, filed):
    has_looked = FORK.Event()

    def recorded():
        dump = pickle.loads(torch._C._distributed_c10d._dump_fr_trace(backend=filed))
        return [(e["profiling_name"], e["input_sizes"], e["state"]) for e in dump["entries"]]

    def rank_main(rank, size):
        sumbox.torch.redirect()
        init(asked)
        dist.all_reduce(torch.ones(3))
        if rank == 1:
            has_looked.wait()
        work = dist.broadcast(torch.ones(5), 1, async_op=True)
        waiting = recorded()
        has_looked.set()
        work.wait()
        return waiting, recorded()

    first = (f"{filed}:all_reduce", [[3]], "completed")
    second = (f"{filed}:broadcast", [[5]])
    waiting, ended = run(box, rank_main, 2)[0]
    assert (waiting, ended) == ([first, (*second, "scheduled")], [first, (*second, "completed")])
