"""How torch 2.16's NCCL is made and split, with a stand-in that records it and needs no GPU."""

import pytest
import torch
import torch.distributed as dist

import sumbox.torch
from forks import init, needs_backend, run
from sumbox.torch._patches import router_of
from sumbox.torch.gpu._cuda import Runtime
from sumbox_lab.site import free_port

pytestmark = needs_backend


def record_nccl():
    """Returns the list of what is asked of NCCL."""
    asked = []

    class Nccl(torch._C._distributed_c10d.Backend):
        supports_splitting = True
        options = dist.ProcessGroupNCCL.Options()

        def getBackendName(self):
            return "nccl"

        def eager_connect_single_device(self, device):
            pass

        def perform_nocolor_split(self, device):
            asked.append("split")

    def register(name):
        def create(given, options):
            is_lazy = getattr(options, "lazy_init", False)
            asked.append(
                "split" if given.split_from else (name, given.global_ranks_in_group, is_lazy)
            )
            return Nccl(given.group_rank, given.group_size)

        dist.Backend.register_backend(name, create, extended_api=True, devices=["cuda"])

    register("nccl")
    register("nccl-lazy")
    Runtime.has_nccl = staticmethod(lambda: True)
    return asked


def test_a_script_that_names_the_box_starts_nccl_late_and_on_its_tensors_gpu(box):
    def rank_main(rank, size):
        asked = record_nccl()
        init()
        dist.all_reduce(torch.ones(1))
        dist.barrier()
        group = dist.group.WORLD
        assert (group.info()["completed"], group.name()) == (2, "sumbox")
        assert not hasattr(group._get_backend(torch.device("cpu")), "anything")
        assert asked == []

        native = router_of(group).native
        native.start_nccl(gpu := torch.device("cuda", 4 + rank))
        block = native.new_block(2, gpu, "slices")
        assert [each._get_backend(gpu).bound_device_id for each in (native.group, block)] == [
            gpu
        ] * 2
        return asked

    blocks = [[0, 1], [0, 1], [2, 3], [2, 3]]
    assert run(box, rank_main, 4) == [
        [("nccl-lazy", [], True), ("nccl", block, False)] for block in blocks
    ]


@pytest.mark.parametrize("has_box", [True, False], ids=["one server", "fallen back"])
def test_no_rank_splits_nccl_without_the_others(box, has_box):
    def rank_main(rank, size):
        asked = record_nccl()
        torch.accelerator.device_count = lambda: 8
        sumbox.torch.redirect()
        init("nccl", device_id=torch.device("cuda", rank))
        dist.new_group([0, 1])
        return asked

    absent = {
        "SUMBOX_ADDR": f"127.0.0.1:{free_port()}",
        "SUMBOX_FALLBACK": "1",
        "SUMBOX_RECONNECT_TIMEOUT": "0",
    }
    world, pair = ("nccl", [], False), ("nccl", [0, 1], False)
    assert run(box, rank_main, **({} if has_box else absent)) == [[world, pair]] * 2 + [[world]]
