"""The GPU server's path on a fake GPU, with Gloo in NCCL's place. test_cuda.py needs a real one."""

import os
import signal
import threading
import time
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

import sumbox.torch
from forks import (
    all_gather_single,
    carried,
    in_group,
    init,
    needs_backend,
    reduce_scatter_single,
    run,
    shared_file,
)
from sumbox._library import Flags
from sumbox.torch import _placement
from sumbox.torch._create import create_router
from sumbox.torch._patches import process_group, router_of
from sumbox.torch._setup import Setup
from sumbox.torch.gpu import _stager
from sumbox_lab.box import Box, new_tenant
from sumbox_lab.gpu.fake_runtime import FakeRuntime
from sumbox_lab.host import wait_until
from sumbox_lab.site import loopback

SLICE = 256  # elements of fp32
LEAST = 64  # likewise
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
OTHERS = [torch.int8, torch.uint8, torch.int32, torch.uint32, torch.int64, torch.uint64, torch.bool]
OPS = [ReduceOp.SUM, ReduceOp.AVG, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(_stager, "SLICE_BYTES", 4 * SLICE)
    monkeypatch.setattr(_placement, "LEAST_GPU_BYTES", 4 * LEAST)


def join(rank, per_server, seconds=60, **fake):
    os.environ["NCCL_HOSTID"] = f"server {rank // per_server}"
    FakeRuntime.install(rank, **fake)
    init(seconds=seconds)


def on_servers(box, function, servers, per_server, fake=None, **env):
    """What function(rank, size) gave on each rank."""

    def main(rank, size):
        join(rank, per_server, **(fake or {}))
        result = function(rank, size)
        dist.destroy_process_group()
        assert FakeRuntime.errors == []
        return [result]

    results = run(box, main, servers * per_server, SUMBOX_LOCAL_REDUCE="0", **env)
    assert all(isinstance(result, list) for result in results), f"a rank died: {results}"
    return [result for [result] in results]


def launch(kernel):
    FakeRuntime.default_stream.add(kernel)


def synchronize():
    FakeRuntime.default_stream.synchronize()


def raw(tensor):
    return tensor.view(torch.uint8).numpy().tobytes()


def awkward_values(rank, dtype, count):
    """Of all magnitudes, with zeros of both signs, subnormals, infinities and NaNs among them."""
    generator = torch.Generator().manual_seed(rank)
    noise = torch.randint(256, [count * dtype.itemsize], generator=generator, dtype=torch.uint8)
    if not dtype.is_floating_point:
        return noise % 8 > 0 if dtype == torch.bool else noise.view(dtype)
    values = torch.randn(count, generator=generator).to(dtype)
    values[::5] = noise.view(dtype)[::5]
    values[1::9] *= 0
    values[2::9] *= torch.finfo(dtype).tiny
    values[10 * rank : 10 * rank + 2] = torch.tensor([float("nan"), float("inf")])
    return values


def every_type_and_op(rank, device):
    tensors = []
    for dtype in FLOATS + OTHERS:
        for op in OPS[:1] + OPS[2:] if dtype == torch.bool else OPS:
            tensors.append(awkward_values(rank, dtype, 1301).to(device))
            dist.all_reduce(tensors[-1], op)
    dist.barrier()
    return [raw(tensor.cpu()) for tensor in tensors]


def test_two_servers_of_four_give_the_flat_groups_bits(box):
    def rank_main(rank, size):
        return every_type_and_op(rank, "cpu")

    flat = in_group(box, rank_main, 8, SUMBOX_LOCAL_REDUCE="0")
    assert on_servers(box, rank_main, 2, 4, SUMBOX_FORCE="1") == flat


@pytest.mark.parametrize(
    ("dtype", "rounds", "copies"),
    [(torch.float32, "0", 1), (torch.bfloat16, "0", 2), (torch.bfloat16, "1", 1)],
)
def test_each_byte_leaves_a_server_once(box, dtype, rounds, copies):
    count = 500_000

    def rank_main(rank, size):
        _stager.SLICE_BYTES = 1 << 18
        dist.all_reduce(total := torch.full([count], [256, 1, 1, 0][rank], dtype=dtype))
        synchronize()
        return total.unique().tolist()

    before = box.report("ports")[0]["received_bytes"]
    totals = on_servers(box, rank_main, 2, 2, SUMBOX_FORCE="1", SUMBOX_ROUND_PARTIALS=rounds)
    # In bf16, 256 + 1 is 256, and so is 256 + 1 again.
    assert totals == [[256 if rounds == "1" else 258]] * 4
    sent = (box.report("ports")[0]["received_bytes"] - before) / (2 * count * dtype.itemsize)
    assert copies <= sent < 1.4 * copies


@pytest.mark.parametrize("has_one_queue", [False, True], ids=["streams", "one queue"])
@pytest.mark.parametrize("per_server", [1, 2])
def test_streams_keep_their_order_whatever_is_delayed(box, per_server, has_one_queue):
    piece = per_server * SLICE
    lengths = [0, 1, piece - 1, piece, piece + 1, 3 * _stager.SLOTS * piece + 5]

    def rank_main(rank, size):
        tensors = [torch.full([length], -1.0) for length in lengths]
        copies = [torch.empty(length) for length in lengths]
        works = []
        dist.all_reduce(torch.ones(1))  # which sets up, and so waits for the stream
        for tensor in tensors:
            launch(lambda: time.sleep(0.05))
            launch(lambda t=tensor: t.copy_(torch.arange(len(t)) + rank))
            dist.all_reduce(tensor, async_op=True)  # the next call must follow it by itself
            works.append(dist.all_reduce(tensor, async_op=True))
        for work, tensor, copy in zip(works, tensors, copies, strict=True):
            work.wait()
            launch(lambda t=tensor, c=copy: (c.copy_(t), t.fill_(-2)))
        synchronize()
        for copy in copies:
            assert torch.equal(
                copy, (torch.arange(len(copy)) * size + sum(range(size))) * 1.0 * size
            )
        assert all(tensor.eq(-2).all() for tensor in tensors)

    fake = {"most_delay": 0.004, "has_one_queue": has_one_queue}
    on_servers(box, rank_main, 2, per_server, fake, SUMBOX_FORCE="1")


def test_wait_orders_the_stream_and_does_not_block_the_host(box):
    def rank_main(rank, size):
        dist.all_reduce(total := torch.ones(9 * _stager.SLOTS * SLICE))
        launch((gate := threading.Event()).wait)
        work = dist.all_reduce(total, async_op=True)
        work.wait()
        dist.all_reduce(total)
        assert not work.is_completed()
        gate.set()
        synchronize()
        wait_until(work.is_completed, "the work")
        return total.unique().tolist()

    assert on_servers(box, rank_main, 3, 1) == [[27]] * 3


def test_calls_on_the_box_and_on_nccl_keep_one_order(box):
    def rank_main(rank, size):
        for _ in range(5):
            large = torch.full([6 * SLICE], rank + 1.0)
            time.sleep(0.05 * (rank == 2))
            dist.broadcast(large, 2, async_op=True)
            dist.all_reduce(large, async_op=True)
            dist.all_reduce(large[-3:], async_op=True).wait()
            synchronize()
            assert large.tolist() == [9] * (len(large) - 3) + [27] * 3

    on_servers(box, rank_main, 3, 1, {"most_delay": 0.004})


def test_a_call_on_nccl_does_not_make_the_callers_stream_wait_for_the_box(box):
    def rank_main(rank, size):
        dist.all_reduce(large := torch.ones(LEAST))
        dist.barrier()
        if rank > 0:
            wait_until(shared_file("went on").exists, "rank 0's stream", 30)
        dist.all_reduce(large, async_op=True)
        small = dist.all_reduce(large[:1], async_op=True)
        synchronize()
        shared_file("went on").touch()
        small.wait()
        return large[:2].tolist()

    assert on_servers(box, rank_main, 3, 1) == [[27, 9]] * 3


def test_a_group_that_outlives_its_ranks_keeps_clear_of_nccl(box):
    def rank_main(rank, size):
        FakeRuntime.install(rank)
        store = dist.FileStore(str(shared_file("store")), size)
        setup = Setup(store, rank, size, timedelta(seconds=60), outlives_ranks=True)
        (group := process_group(create_router(setup))).allreduce([total := torch.ones(1)]).wait()
        synchronize()
        return total.item(), carried(group), router_of(group).native._blocks

    assert run(box, rank_main, 2) == [(2, 2, [])] * 2


def test_only_large_all_reduces_across_servers_use_the_box(box):
    def rank_main(rank, size):
        def is_carried(call, count, dtype=torch.float32, group=None, expected=size):
            before = carried(group)
            call(tensor := torch.ones(count, dtype=dtype), group=group)
            synchronize()
            assert tensor.unique().tolist() == [expected]
            return carried(group) > before

        pair, _ = dist.new_subgroups(2)
        routes = [
            is_carried(dist.all_reduce, LEAST),
            is_carried(dist.all_reduce, LEAST - 1),
            is_carried(dist.all_reduce, 9 * LEAST, torch.bfloat16),  # it would travel as fp32
            is_carried(lambda t, group: dist.broadcast(t, 0), 9 * LEAST, expected=1),
            is_carried(dist.all_reduce, 9 * LEAST, group=pair, expected=2),
        ]
        FakeRuntime.capturing = True
        return [*routes, is_carried(dist.all_reduce, LEAST)]

    assert on_servers(box, rank_main, 3, 2) == [[True] + [False] * 5] * 6


@pytest.mark.parametrize("servers", [1, 2])
def test_one_setting_sends_every_collective_through_the_box(box, servers):
    def rank_main(rank, size):
        table = torch.full([3, 5], rank + 1.0)
        whole, block = torch.zeros(size, dtype=torch.int16), torch.zeros(1)
        parts, wave = list(torch.zeros(2, size).T), torch.full([2], 1 + 2j)
        dist.all_reduce(table[:, 0])
        dist.broadcast(table[:, 1], 1)
        dist.reduce(table[:, 2], 0, ReduceOp.MAX)
        dist.all_reduce(table[:, 3], dist._make_nccl_premul_sum(0.5))
        dist.all_reduce(wave)
        all_gather_single(whole, torch.tensor([1000 + rank], dtype=torch.int16))
        dist.all_gather(parts, torch.tensor([rank, -0.0]))
        reduce_scatter_single(block, torch.arange(size) + 1.0)
        synchronize()
        total = sum(range(size + 1))
        assert table.tolist() == [[total, 2, rank + 1 if rank else size, total / 2, rank + 1]] * 3
        assert wave.tolist() == [size * (1 + 2j)] * 2
        assert whole.tolist() == list(range(1000, 1000 + size))
        assert raw(torch.stack(parts)) == raw(torch.tensor([[r, -0.0] for r in range(size)]))
        assert block.item() == size * (rank + 1)
        return carried()

    fake = {"most_delay": 0.002}
    # And a barrier, at which the ranks set up.
    assert on_servers(box, rank_main, servers, 2, fake, SUMBOX_FORCE="1") == [9] * 2 * servers


@pytest.mark.parametrize("blocking", ["0", "1"])
def test_ddp_averages_gradients(box, blocking):
    def rank_main(rank, size):
        # Its constructor's own collectives would be read by code that uses no stream.
        model = DistributedDataParallel(torch.nn.Linear(5000, 1, bias=False), init_sync=False)
        model(torch.full([5000], 4.0 * rank)).backward()
        return model.module.weight.grad.unique().tolist()

    assert on_servers(box, rank_main, 2, 2, SUMBOX_FORCE="1", SUMBOX_BLOCKING=blocking) == [[6]] * 4


def test_lengths_that_differ_fail_on_every_rank_even_where_the_slices_agree(box):
    def rank_main(rank, size):
        join(rank, 2)
        with pytest.raises(dist.DistBackendError, match=r"ranks disagree|could not sum"):
            dist.all_reduce(torch.ones(100 if rank < 2 else 99))

    env = {"SUMBOX_FORCE": "1", "TORCH_NCCL_BLOCKING_WAIT": "1"}
    assert run(box, rank_main, 4, **env) == [None] * 4


def test_a_neighbours_failed_slice_is_no_result_even_if_its_abort_never_comes(box):
    def rank_main(rank, size):
        dist.all_reduce(torch.ones(8))
        _stager._all_flags[0][Flags.failed.offset] = rank  # as rank 1's proxy would
        with pytest.raises(dist.DistBackendError, match="could not sum its slice"):
            dist.all_reduce(torch.ones(8))

    on_servers(box, rank_main, 1, 2, SUMBOX_FORCE="1", SUMBOX_BLOCKING="1")


def test_lengths_that_differ_by_whole_pieces_fail_on_every_rank(box):
    def rank_main(rank, size):
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            dist.all_reduce(torch.ones((40 if rank == 1 else 20) * SLICE))

    on_servers(box, rank_main, 3, 1, SUMBOX_BLOCKING="1")


def test_a_hung_gpu_meets_the_timeout_and_ends_every_process(box, capfd):
    def rank_main(rank, size):
        join(rank, 1)
        dist.all_reduce(total := torch.ones(LEAST))
        dist.barrier()
        if rank == 1:
            dist.group.WORLD.set_timeout(timedelta(seconds=1))
            launch(threading.Event().wait)
        dist.all_reduce(total)
        time.sleep(60)

    assert run(box, rank_main, 3) == [1] * 3
    lines = [line for line in capfd.readouterr().err.splitlines() if "this process ends" in line]
    assert sorted("rank 1 " in line for line in lines) == [False, True, True]
    assert all("GPU has not reached an all-reduce" in line for line in lines)


def test_a_hung_gpu_meets_a_barriers_timeout(box):
    def rank_main(rank, size):
        join(rank, 1)
        if rank == 1:
            dist.group.WORLD.set_timeout(timedelta(seconds=1))
            launch(threading.Event().wait)
        with pytest.raises(dist.DistBackendError, match="GPU has not finished"):
            dist.barrier()

    assert run(box, rank_main, 2) == [None] * 2


def test_a_lost_rank_frees_the_stream_and_leaves_no_stale_sum(box):
    def rank_main(rank, size):
        join(rank, 1)
        dist.all_reduce(total := torch.ones(LEAST))
        dist.barrier()
        if rank == 2:
            wait_until(lambda: all(shared_file(f"{r}").exists() for r in (0, 1)), "the calls")
            os.kill(os.getpid(), signal.SIGKILL)
        work = dist.all_reduce(total, async_op=True)
        work.wait()
        shared_file(f"{rank}").touch()
        synchronize()
        assert total.isnan().all()
        wait_until(work.is_completed, "the work")
        for call in (work.wait, lambda: dist.all_reduce(total), lambda: dist.broadcast(total, 0)):
            with pytest.raises(dist.DistBackendError, match="rank 2"):
                call()

    codes = run(box, rank_main, 3, TORCH_NCCL_ASYNC_ERROR_HANDLING="0")
    assert codes == [None, None, -signal.SIGKILL]


def test_a_rank_that_exits_does_its_part_and_does_not_fail_a_slower_gpu(box):
    def rank_main(rank, size):
        join(rank, 1)
        total = torch.ones(LEAST)
        if rank == 0:
            spread = _stager.Stager._spread
            _stager.Stager._spread = lambda *arguments: (time.sleep(2), spread(*arguments))
        dist.all_reduce(total)
        if rank == 0:
            synchronize()
            dist.destroy_process_group()
            return total.unique().tolist()
        return None

    assert run(box, rank_main, 3) == [[3], None, None]


def test_without_room_on_the_box_all_ranks_warn_and_use_nccl(scope):
    box = Box(loopback(scope, 1))
    box.topology["reduce"]["engine"] = "cpu"
    box.topology["tenants"] = [new_tenant("lab", max_groups=1)]

    def rank_main(rank, size):
        with pytest.warns(UserWarning, match="will not use the box.*max_groups of 1"):
            dist.all_reduce(total := torch.ones(LEAST))
        warnings.simplefilter("error")
        dist.all_reduce(total)
        return total.unique().tolist()

    assert on_servers(box.start(), rank_main, 3, 1) == [[9]] * 3
    box.stop()


@needs_backend
def test_a_group_for_nccl_that_would_not_gain_is_nccls_own(box, capfd):
    def gloo_as_nccl(given, _):
        return dist.ProcessGroupGloo(given.store, given.group_rank, given.group_size)

    def rank_main(rank, size):
        dist.Backend.register_backend("nccl", gloo_as_nccl, extended_api=True, devices=["cpu"])
        os.environ["NCCL_HOSTID"] = f"server {rank // 2}"
        FakeRuntime.install(rank)
        sumbox.torch.redirect()
        init("nccl")
        mesh = init_device_mesh("cpu", (3, 2), mesh_dim_names=("data", "tensor"))
        across = dist.split_group(split_ranks=[[0, 2, 4], [1, 3, 5]])
        groups = [dist.group.WORLD, mesh.get_group("data"), across, mesh.get_group("tensor")]
        for group in groups:
            dist.all_reduce(total := torch.ones(LEAST), group=group)
            synchronize()
            assert total.unique().tolist() == [group.size()]
        assert type(groups[-1]._get_backend(torch.device("cpu"))) is dist.ProcessGroupGloo
        assert os.environ["SUMBOX_NCCL"] == "0"
        dist.barrier()
        return [carried(group) > 0 for group in groups]

    assert run(box, rank_main, 6) == [[True, True, True, False]] * 6
    start, end = capfd.readouterr().err.splitlines()
    assert "(ranks: 6, servers: 3)" in start
    assert "in slices over blocks of 2 GPUs, and 16-bit floats and other CUDA calls stay" in start
    assert f"3 calls ({3 * 4 * LEAST} bytes) through the box" in end
    assert end.endswith("1 call (0 bytes) through NCCL; groups left to NCCL: 1")
