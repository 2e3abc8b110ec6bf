"""Each program runs on Gloo and then, unchanged, through the box, and must give the same."""

import gc
import threading

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel
from torch.utils.flop_counter import FlopCounterMode

import sumbox.torch
from forks import all_gather_single, carried, init, needs_backend, run, shared_file
from sumbox_lab.host import wait_until


def like_gloo(box, program, size=2, least_carried=1, **env):
    """Returns what each rank's program gave."""

    def main(uses_box, rank, size):
        if uses_box:
            sumbox.torch.redirect()
        dist.set_debug_level_from_env()
        init("gloo")
        result = program(rank, size)
        assert carried() >= least_carried if uses_box else carried() == 0
        dist.barrier()
        dist.destroy_process_group()
        return [result]

    on_gloo = run(box, lambda *place: main(False, *place), size, **env)
    assert all(isinstance(result, list) for result in on_gloo), on_gloo
    assert run(box, lambda *place: main(True, *place), size, **env) == on_gloo
    return [result for [result] in on_gloo]


def train(model, rank):
    """Two ranks' sums have the same bits in any order."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in torch.randn(3, 2, 5, 4, generator=torch.Generator().manual_seed(1)):
        optimizer.zero_grad()
        model(batch[rank]).square().mean().backward()
        optimizer.step()
    return [weight.tolist() for weight in model.parameters()]


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))  # DDP broadcasts its buffers


def be_late(rank):
    """Rank 1 makes its call only after rank 0 has called this too."""
    if rank == 0:
        shared_file("called").touch()
    wait_until(shared_file("called").exists, "rank 0's call", 60)


def summed(tensor):
    tensor = tensor + 0
    dist.all_reduce(tensor)
    return tensor


def test_compiled_ddp(box):
    def program(rank, size):
        return train(torch.compile(DistributedDataParallel(new_model()), backend="aot_eager"), rank)

    first, second = like_gloo(box, program, least_carried=3)
    assert first == second


def test_collectives_in_a_compiled_function(box):
    def program(rank, size):
        @torch.compile(backend="aot_eager", fullgraph=True)
        def whole(x):
            return functional.all_gather_tensor(summed(x) + x, 0, dist.group.WORLD) * 2

        @torch.compile(backend="aot_eager")
        def broken(x):
            work = dist.all_reduce(y := x + 1, async_op=True)
            work.wait()
            return y * 2

        mine = torch.tensor([rank + 1.0])
        return whole(mine).tolist(), broken(mine).tolist()

    assert like_gloo(box, program, least_carried=3) == [([8, 10], [10])] * 2


@pytest.mark.parametrize("how", [{}, {"tracing_mode": "fake"}], ids=["real", "fake"])
def test_a_traced_graph_keeps_its_sum(box, how):
    def program(rank, size):
        graph = make_fx(summed, **how)(torch.ones(1))
        total = graph(torch.tensor([rank + 1.0]))
        dist.barrier()  # the graph has no wait
        return total.item(), summed(torch.ones(1)).item()

    assert like_gloo(box, program) == [(3, 2)] * 2


def test_debugging_modes_see_calls_and_may_be_on_one_rank_alone(box):
    def program(rank, size):
        with CommDebugMode() as mode:
            totals = [summed(torch.ones(1)).item()]
            dist.broadcast(torch.ones(1), 0)
            all_gather_single(torch.empty(2), torch.ones(1))
        with FakeTensorMode():
            summed(torch.ones(1))
        if rank == 0:
            with FlopCounterMode(display=False):
                totals.append(summed(torch.ones(1)).item())
        else:
            totals.append(summed(torch.ones(1)).item())
        return totals, sorted(map(str, mode.get_comm_counts()))

    names = ["c10d._allgather_base_", "c10d.allreduce_", "c10d.broadcast_"]
    assert like_gloo(box, program, least_carried=4) == [([2, 2], names)] * 2


@needs_backend
def test_the_debug_level_detail_checks_calls_before_they_start(box):
    def program(rank, size):
        with pytest.raises(RuntimeError, match="Detected mismatch between collectives"):
            dist.all_reduce(torch.ones(rank + 1))
        return summed(torch.ones(1)).item()

    assert like_gloo(box, program, TORCH_DISTRIBUTED_DEBUG="DETAIL") == [2, 2]


def test_dtensor(box):
    def program(rank, size):
        mesh = init_device_mesh("cpu", (size,))
        matrix = distribute_tensor(torch.arange(15.0).view(5, 3), mesh, [Shard(0)])
        partial = DTensor.from_local(torch.full([4], rank + 1.0), mesh, [Partial()])
        whole = partial.redistribute(mesh, [Replicate()]).to_local()
        return (matrix.T @ matrix).full_tensor().tolist(), whole.tolist()

    assert like_gloo(box, program, least_carried=2)[0][1] == [3] * 4


@pytest.mark.parametrize("is_async", [False, True])
def test_a_barrier_follows_every_earlier_call(box, is_async):
    def program(rank, size):
        received, total = torch.zeros(4 << 20), torch.ones(2 << 20)
        dist.all_to_all_single(received, torch.ones(4 << 20), async_op=True)
        dist.all_reduce(total, async_op=True)
        if work := dist.barrier(async_op=is_async):
            work.wait()
        return received[-1].item(), received[0].item(), total[-1].item()

    assert like_gloo(box, program) == [(1, 1, 2)] * 2


def test_a_tensors_memory_outlives_the_callers_hold_on_it(box):
    def program(rank, size):
        if rank == 1:
            be_late(rank)
        weight, kept = nn.Parameter(torch.ones(16 << 20)), torch.ones(16 << 20)
        works = [dist.all_reduce(weight, async_op=True), dist.all_reduce(kept, async_op=True)]
        dist.all_reduce(torch.ones(16 << 20), async_op=True)  # neither it nor its Work is kept
        if rank == 0 and dist.group.WORLD.info()["boxes"]:
            weight.data = torch.empty(0)  # which Gloo itself does not survive
        gc.collect()
        be_late(rank)
        return [work.wait() for work in works], kept[-1].item()

    assert like_gloo(box, program) == [([True, True], 2)] * 2


def test_a_finished_call_holds_no_tensor(box):
    def program(rank, size):
        tensor = torch.ones(100)
        storage = torch.multiprocessing.reductions.StorageWeakRef(tensor.untyped_storage())
        dist.all_reduce(tensor, async_op=True).wait()
        del tensor
        wait_until(storage.expired, "the tensor to be freed", 10)

    like_gloo(box, program)


def test_a_collective_is_unseen_by_autograd(box):
    def program(rank, size):
        weight = torch.ones(4, requires_grad=True)
        loss = (saved := weight * 2)[::2].square().sum()
        dist.broadcast(saved.detach(), 0)
        loss.backward()
        return weight.grad.tolist()

    assert like_gloo(box, program) == [[8, 0, 8, 0]] * 2


def test_a_works_result_future_and_state(box):
    def program(rank, size):
        work = dist.all_reduce(tensor := torch.ones(2), async_op=True)
        [value] = work.get_future().wait()
        gathered = dist.all_gather(list(torch.zeros(2, 1)), torch.ones(1), async_op=True)
        return (
            value.data_ptr() == tensor.data_ptr(),
            work.wait(),
            work.is_completed(),
            gathered.wait(),
        )

    assert like_gloo(box, program) == [(True,) * 4] * 2


def test_coalesced_calls_and_batched_sends(box):
    def program(rank, size):
        tensors = [torch.ones(2), torch.ones(3)]
        with dist._coalescing_manager(async_ops=True) as batch:
            for tensor in tensors:
                dist.all_reduce(tensor)
        batch.wait()
        calls = [(dist.isend, torch.tensor([rank])), (dist.irecv, received := torch.tensor([9]))]
        send, receive = dist.batch_isend_irecv([dist.P2POp(*call, 1 - rank) for call in calls])
        return send.wait(), receive.wait(), received.item(), torch.cat(tensors).tolist()

    assert like_gloo(box, program)[0] == (True, True, 1, [2] * 5)


def test_what_a_program_can_ask_of_its_group(box):
    def program(rank, size):
        group = dist.new_group()
        dist.barrier()
        return (
            dist.get_backend(group) is dist.get_backend(),
            dist.get_backend(group),
            dist.get_backend_config(group),
            group._get_backend_name(),
            group._get_backend(torch.device("cpu")).options._timeout,
            dist.get_process_group_ranks(group),
        )

    like_gloo(box, program)


@needs_backend
def test_split_groups(box):
    def program(rank, size):
        part = dist.split_group(split_ranks=[[2, 0]])
        if rank != 1:
            dist.broadcast(total := torch.tensor([rank]), group=part, group_src=0)
            assert carried(part) == dist.group.WORLD.info()["boxes"]
        dist.barrier(dist.new_group())
        return (part.rank(), total.item()) if rank != 1 else part

    assert like_gloo(box, program, 3, least_carried=0) == [(1, 2), -100, (0, 2)]


def test_threads_with_a_group_each(box):
    def program(rank, size):
        totals = [torch.ones(1000, dtype=torch.int64) for _ in range(3)]

        def double(total, group):
            for _ in range(20):
                dist.all_reduce(total, group=group)

        groups = [None, dist.new_group(), dist.new_group()]
        threads = [
            threading.Thread(target=double, args=pair) for pair in zip(totals, groups, strict=True)
        ]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        return torch.cat(totals).unique().tolist()

    assert like_gloo(box, program) == [[1 << 20]] * 2
