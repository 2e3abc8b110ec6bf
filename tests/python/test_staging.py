"""The path of CUDA tensors. Its "cpu" cases run the same code with torch's do-nothing streams."""

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from forks import carried, init, run
from sumbox.torch import _staging
from sumbox.torch._plans import Planner
from sumbox_lab.gpu.one_gpu import use_own_nccl_host_id

PIECE = 1024  # elements of fp32
# This count does not start CUDA, which a forked rank could then not use.
needs_gpu = pytest.mark.skipif(torch.cuda.device_count() == 0, reason="there is no GPU")


def on_one_gpu(box, function, size=3):
    """What function(rank, size) gave on each rank of a group."""

    def main(rank, size):
        use_own_nccl_host_id(rank)
        init()
        result = function(rank, size)
        dist.destroy_process_group()
        return [result]

    results = run(box, main, size)
    assert all(isinstance(result, list) for result in results), f"a rank died: {results}"
    return [result for [result] in results]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(Planner, "staged_device", request.param)
    monkeypatch.setattr(_staging, "PIECE_BYTES", 4 * PIECE)
    return request.param


def test_any_length_is_cut_into_pieces_that_reuse_the_buffers(box, device):
    lengths = [0, 1, PIECE - 1, PIECE, PIECE + 1, 3 * _staging.BUFFERS * PIECE + 5]

    def rank_main(rank, size):
        tensors = [torch.arange(n, device=device) + float(rank) for n in lengths]
        for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()
        for tensor in tensors:
            assert torch.equal(tensor.cpu(), torch.arange(len(tensor)) * 3 + 3.0)
        return carried()

    assert on_one_gpu(box, rank_main) == [1 + 1 + 1 + 2 + 2 + 3 * _staging.BUFFERS + 1] * 3


def test_views_roots_and_host_collectives_keep_their_order(box, device):
    def rank_main(rank, size):
        table = torch.full([3 * PIECE, 4], rank + 1.0, device=device, dtype=torch.bfloat16)
        ranks = torch.zeros(size)
        works = [
            dist.all_reduce(table[:, 0], async_op=True),
            dist.all_gather(list(ranks.split(1)), torch.tensor([float(rank)]), async_op=True),
            dist.broadcast(table[:, 1], 1, async_op=True),
            dist.reduce(table[:, 2], 0, dist.ReduceOp.MAX, async_op=True),
        ]
        works[-1].get_future().wait()
        assert ranks.tolist() == [0, 1, 2]
        assert table.tolist() == [[6, 2, rank + 1 if rank else 3, rank + 1]] * len(table)

    on_one_gpu(box, rank_main)


def test_lengths_that_differ_by_whole_pieces_fail_on_every_rank(box, device):
    def rank_main(rank, size):
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            dist.all_reduce(torch.ones((40 if rank == 1 else 20) * PIECE, device=device))

    on_one_gpu(box, rank_main)


def test_ddp_averages_gradients(box, device):
    def rank_main(rank, size):
        model = DistributedDataParallel(torch.nn.Linear(5000, 1, bias=False, device=device))
        model(torch.full([5000], 2.0 * rank + 1, device=device)).backward()
        return model.module.weight.grad.unique().tolist()

    assert on_one_gpu(box, rank_main, 2) == [[2]] * 2


@needs_gpu
def test_a_collective_follows_the_callers_stream_without_blocking_the_caller(box):
    def rank_main(rank, size):
        tensor = torch.zeros(5 << 20, device="cuda")
        dist.all_reduce(tensor)
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.cuda._sleep(4_000_000_000)  # cycles
            tensor.fill_(rank + 1)
            work = dist.all_reduce(tensor, async_op=True)
            assert not stream.query()
            return work.get_future().then(lambda f: f.value()[0] * 2).wait().unique().tolist()

    assert on_one_gpu(box, rank_main, 2) == [[6]] * 2
