"""Which CUDA calls gain by the box. The expected copies are worked out by hand."""

import os

import pytest
import torch
import torch.distributed as dist

from forks import init, run
from sumbox._library import TYPES
from sumbox.torch import _placement
from sumbox.torch._placement import Placement, Profile


def placed(servers, wire="float32", **alike):
    profiles = [
        Profile(server=ord(name), has_nccl=1, wire=TYPES[wire], **alike) for name in servers
    ]
    return Placement(profiles, allows_nccl=True)


FOUR_OF_EIGHT = "".join(name * 8 for name in "abcd")


@pytest.mark.parametrize(
    ("placement", "width", "fp32", "bf16", "text"),
    [
        (placed("a" * 8), 8, False, False, "inside one server"),
        (placed("aaaabbbb"), 4, False, False, "no traffic"),  # a ring of two also sends one copy
        (placed("aaaabbbb", "bfloat16"), 4, True, False, "blocks of 4"),
        (placed(FOUR_OF_EIGHT), 8, True, False, "16-bit floats and"),
        (placed(FOUR_OF_EIGHT, rounds_partials=1), 8, True, True, "GPUs, and other CUDA"),
        (placed("abc"), 1, True, True, "through the box, and other CUDA"),
        (placed("aaaaaabbbbbbcccccc"), 2, False, False, "no traffic"),  # three copies
        (placed("abcabc"), 1, False, False, "no traffic"),
        (placed("aaaabbbbcc"), 2, False, False, "no traffic"),
        (placed(FOUR_OF_EIGHT, rdma_mbit=100_000, link_mbit=100_000), 8, True, False, "4 MiB"),
        (placed(FOUR_OF_EIGHT, rdma_mbit=100_000, link_mbit=25_000), 8, False, False, "RDMA"),
        (placed(FOUR_OF_EIGHT, rdma_mbit=3_200_000), 8, False, False, "RDMA"),
    ],
)
def test_routes(placement, width, fp32, bf16, text):
    gains = (placement.gains(torch.float32), placement.gains(torch.bfloat16))
    assert (placement.width, *gains) == (width, fp32, bf16)
    assert text in placement.describe()


def test_only_active_rdma_ports_that_nccl_may_use_count(tmp_path, monkeypatch):
    ports = [
        ("4: ACTIVE", "100 Gb/sec (4X EDR)"),
        ("4: ACTIVE", "2.5 Gb/sec (1X SDR)"),
        ("1: DOWN", ""),
    ]
    for number, (state, rate) in enumerate(ports):
        (port := tmp_path / f"mlx5_{number}/ports/1").mkdir(parents=True)
        (port / "state").write_text(f"{state}\n")
        (port / "rate").write_text(f"{rate}\n")
    monkeypatch.setattr(_placement, "_RDMA_DEVICES", tmp_path)
    assert _placement._rdma_mbit() == 102_500
    monkeypatch.setenv("NCCL_IB_DISABLE", "1")
    assert _placement._rdma_mbit() == 0


@pytest.mark.parametrize("variable", ["SUMBOX_FORCE", "SUMBOX_ROUND_PARTIALS"])
def test_ranks_that_would_route_differently_are_told(box, variable):
    def rank_main(rank, size):
        os.environ[variable] = "on" if rank == 1 else "off"
        with pytest.raises(
            dist.DistBackendError, match=f"{variable} is on for rank 1 and off for rank 0"
        ):
            init()

    assert run(box, rank_main) == [None] * 3
