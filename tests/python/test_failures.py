import os
import signal
import sys
import threading
import time
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import sumbox.torch
from forks import FORK, carried, in_group, init, run, shared_file
from sumbox_lab.host import wait_until


def stay_away_until(name):
    wait_until(shared_file(name).exists, name, 60)


def press_ctrl_c_soon():
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()


def test_ranks_that_disagree_are_all_told_how(box):
    def rank_main(rank, size):
        with pytest.raises(dist.DistBackendError) as caught:
            dist.all_reduce(torch.ones(998 if rank == 1 else 1000))
        return str(caught.value)

    for message in in_group(box, rank_main):
        assert all(part in message for part in ("rank 1", "998", "1000")), message


def test_a_killed_rank_is_an_exception_under_ddp(box):
    def rank_main(rank, size):
        init()
        loss = (model := DistributedDataParallel(torch.nn.Linear(4, 4)))(torch.ones(4)).sum()
        shared_file(f"ready {rank}").touch()
        if rank == 2:
            stay_away_until("ready 0")
            stay_away_until("ready 1")
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(RuntimeError, match="rank 2"):
            loss.backward()
        del model

    assert run(box, rank_main) == [None, None, -signal.SIGKILL]


def test_a_timeout_names_the_late_rank(box):
    def rank_main(rank, size):
        if rank == 1:
            stay_away_until("timed out")
            with pytest.raises(dist.DistBackendError, match=r"rank 0.*timed out"):
                dist.all_reduce(torch.ones(1))
            return
        dist.group.WORLD.set_timeout(timedelta(seconds=3))
        work = dist.all_reduce(torch.ones(1), async_op=True)
        with pytest.raises(dist.DistBackendError, match=r"waiting for rank 1.* 1.5 s"):
            work.wait(timedelta(seconds=1.5))
        with pytest.raises(RuntimeError, match=r"waiting for rank 1.* 3 s"):
            work.get_future().wait()
        shared_file("timed out").touch()

    in_group(box, rank_main, 2)


def test_a_rank_that_never_comes_is_named(box):
    def rank_main(rank, size):
        if rank != 2:
            with pytest.raises(dist.DistBackendError, match="rank 2 never came"):
                init(seconds=2)

    assert run(box, rank_main) == [None] * 3


@pytest.mark.parametrize("where", ["join", "blocking", "wait", "ddp"])
def test_ctrl_c_ends_a_wait(box, where):
    def rank_main(rank, size):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if where != "join":
            init()
            model = DistributedDataParallel(torch.nn.Linear(4, 4))
            loss = model(torch.ones(4)).sum()
        if rank == 1:
            return stay_away_until("interrupted")
        waits = {
            "join": init,
            "blocking": lambda: dist.all_reduce(torch.ones(1)),
            "wait": lambda: dist.all_reduce(torch.ones(1), async_op=True).wait(),
            "ddp": lambda: torch.autograd.backward(loss),
        }

        def wait():
            try:
                waits[where]()
            except RuntimeError:  # under DDP this comes first, and the handler runs next
                time.sleep(5)

        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            wait()
        return shared_file("interrupted").touch()

    assert run(box, rank_main, 2, seconds=30) == [None] * 2


def test_forked_children_leave_the_group_alone(box):
    def child():
        try:
            dist.all_reduce(torch.ones(1))
        except sumbox.SumboxError as error:
            dist.destroy_process_group()
            sys.exit(0 if "parent" in str(error) else 1)
        sys.exit(2)

    def rank_main(rank, size):
        tensor = torch.ones(1 << 20)
        work = dist.all_reduce(tensor, async_op=True)
        (process := FORK.Process(target=child)).start()
        process.join()
        for batch in torch.utils.data.DataLoader([1.0, 2.0], num_workers=1):
            dist.all_reduce(batch)
        work.wait()
        return process.exitcode, tensor[-1].item(), batch.item()

    assert in_group(box, rank_main, 2) == [(0, 2, 4)] * 2


def test_a_rank_that_just_exits_still_does_its_part(box):
    def rank_main(rank, size):
        init()
        tensor = torch.ones(1 << 22)
        work = dist.all_reduce(tensor, async_op=True)
        return None if rank == 0 else work.wait() and tensor.min().item()

    assert run(box, rank_main) == [None, 3, 3]


def test_a_restart_does_not_believe_the_stores_old_entries(box):
    def rank_main(rank, size):
        store = dist.FileStore(str(shared_file("kept")), -1)
        for attempt in range(size):
            time.sleep(0.2 if rank == attempt else 0)
            dist.init_process_group("sumbox", store=store, rank=rank, world_size=size)
            dist.all_reduce(total := torch.tensor([attempt]))
            dist.group.WORLD.monitored_barrier(timedelta(seconds=60))
            assert total.item() == size * attempt
            dist.destroy_process_group()

    assert run(box, rank_main) == [None] * 3


def test_two_jobs_with_one_label_do_not_meet(box):
    def rank_main(rank, size):
        address = f"file://{shared_file(f'job {rank // 2}')}"
        dist.init_process_group("sumbox", address, rank=rank % 2, world_size=2)
        dist.all_reduce(total := torch.tensor([10**rank]))
        return total.item()

    assert run(box, rank_main, 4) == [11, 11, 1100, 1100]


@pytest.mark.parametrize("asked", ["gloo", "nccl", "cpu:gloo,cuda:nccl"])
def test_a_redirected_script_gets_the_box_under_the_name_it_asked_for(box, asked):
    def rank_main(rank, size):
        sumbox.torch.redirect()
        init(asked)
        dist.all_reduce(total := torch.ones(1), group=(group := dist.new_group()))
        return dist.get_backend(), dist.get_backend(group), carried(group), total.item()

    assert run(box, rank_main, 2) == [(asked, asked, 1, 2)] * 2


@pytest.mark.parametrize("allowed_on", [[], [0, 1], [0, 1, 2]], ids=["none", "some", "all"])
def test_ranks_agree_on_what_to_do_when_one_cannot_join(box, allowed_on):
    def rank_main(rank, size):
        os.environ["SUMBOX_FALLBACK"] = str(int(rank in allowed_on))
        if rank == 1:
            os.environ["SUMBOX_TOKEN"] = "not the token of this tenant"
        sumbox.torch.redirect()
        if len(allowed_on) < size:
            with pytest.raises(dist.DistBackendError, match=r"rank 1 .*token.*SUMBOX_FALLBACK=1"):
                init("gloo")
            return "refused"
        with pytest.warns(UserWarning, match=r"falling back.*rank 1 .*token"):
            init("gloo")
        warnings.simplefilter("error")
        dist.all_reduce(total := torch.ones(1), group=(group := dist.new_group()))
        assert group.info()["boxes"] == 0
        dist.barrier()
        return total.item()

    assert run(box, rank_main) == [3 if len(allowed_on) == 3 else "refused"] * 3
