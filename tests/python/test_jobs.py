"""Jobs under PyTorch and torchrun stay apart, and each has one name of its own."""

import re
import sys
import threading
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

from forks import in_group, init, run, shared_file, start_box
from sumbox_lab.host import wait_until
from sumbox_lab.site import free_port, loopback

NUMPY_SCRIPT = """
import os, sys, time, numpy, sumbox
while not os.path.exists(sys.argv[2]):
    time.sleep(0.05)
with sumbox.Group(timeout=120) as group:
    print(group.all_reduce(numpy.array([int(sys.argv[1])]))[0])
"""


def names(box):
    return [job["job"] for job in box.report("jobs")]


def joins(box):
    return box.report("status")["counters"]["joins"]


def test_two_unnamed_jobs_have_a_name_each_on_all_their_groups(box):
    def rank_main(rank, size):
        address = f"file://{shared_file(f'job {rank // 2}')}"
        dist.init_process_group("sumbox", address, rank=rank % 2, world_size=2)
        dist.new_group()
        shared_file(f"ready {rank}").touch()
        if rank == 0:
            wait_until(lambda: all(shared_file(f"ready {r}").exists() for r in range(size)), "all")
            seen = names(box)
            shared_file("seen").touch()
            return seen
        wait_until(shared_file("seen").exists, "rank 0 to look", 60)
        return None

    box.wait_until_idle()
    seen = run(box, rank_main, 4, SUMBOX_JOB="", SLURM_JOB_ID="4711", SLURM_JOB_NAME="resnet")[0]
    assert [seen.count(name) for name in seen] == [2] * 4
    assert all(re.fullmatch("resnet-4711-[0-9a-f]{6}", name) for name in seen)


@pytest.mark.parametrize("world", ["sumbox", "gloo"])
def test_disjoint_subgroups_are_one_job(box, world):
    def rank_main(rank, size):
        init(world)
        for half in ([0, 1], [2, 3]):
            dist.new_group(half, backend="sumbox")
        dist.barrier()
        seen = names(box)
        dist.barrier()
        return seen

    box.wait_until_idle()
    seen = run(box, rank_main, 4, SUMBOX_JOB="")[0]
    assert seen == [seen[0]] * (3 if world == "sumbox" else 2)
    assert re.fullmatch(r".*pytest.*-[0-9a-f]{6}", seen[0])


def test_the_sites_file_names_the_job_and_switches_take_words(box, tmp_path):
    def rank_main(rank, size):
        seen = names(box)
        dist.barrier()
        return seen

    (file := tmp_path / "worker.conf").write_text("SUMBOX_JOB=nightly\n")
    env = {"SUMBOX_CONFIG": str(file), "SUMBOX_FALLBACK": "False", "SUMBOX_BLOCKING": "on"}
    box.wait_until_idle()
    assert in_group(box, rank_main, 2, SUMBOX_JOB="", **env) == [["nightly"]] * 2


def test_a_meshs_groups_of_one_rank_take_no_room_on_the_box_and_no_threads(box):
    def rank_main(rank, size):
        mesh = init_device_mesh("cpu", (1, size, 1, 1))
        before = threading.active_count()
        lone = [mesh.get_group(dimension) for dimension in (0, 2, 3)]
        groups = [job["size"] for job in box.report("jobs")]
        for group in lone:
            total = torch.tensor([rank])
            dist.all_reduce(total, group=group, async_op=True).get_future().wait()
            assert total.item() == rank
        dist.barrier()
        return groups, before

    box.wait_until_idle()
    for groups, threads in in_group(box, rank_main, 4):
        assert set(groups) == {4}
        assert threads <= 1 + 3 * len(groups)


def test_two_static_torchruns_meet_only_their_own_nodes(scope):
    box = start_box(loopback(scope, 1))
    (script := scope.folder / "train.py").write_text(NUMPY_SCRIPT)

    def start_node(job, rank):
        """Each is a Slurm job of its own, and they spell their master differently."""
        master = ["--master-addr", ["localhost", "127.0.1.1"][rank], "--master-port", job.port]
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, *master]
        command = [*torchrun, "--node-rank", rank, script, job.value, go(job, rank)]
        env = {"SLURM_JOB_ID": str(rank)}
        return box.site.workers[0].start(command, box.environment("") | env)

    def go(job, rank):
        return scope.folder / f"go {job.value} {rank}"

    a, b = (SimpleNamespace(value=value, port=free_port()) for value in (1, 100))
    order = [(a, 0), (b, 1), (a, 1), (b, 0)]
    nodes = [start_node(job, rank) for job, rank in order]
    for count, (job, rank) in enumerate(order, 1):
        go(job, rank).touch()
        wait_until(lambda count=count: joins(box) >= count, f"join {count}", 120)
        if count == 2:
            seen = set(names(box))
    assert [node.finish() for node in nodes] == ["2\n", "200\n"] * 2
    assert [name.startswith("train.py-") for name in seen] == [True, True]
    box.stop()
