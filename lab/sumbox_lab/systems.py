"""Times an fp32 all-reduce in sumbox and in the systems that it is compared with.

All are timed alike: in place, after a barrier and a warm-up, each collective ending before
the next starts. An iteration's time is the mean over the ranks, and the result is the median
iteration, with the mean and the 99th percentile beside it. Each also checks a whole sum.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sumbox_lab.box import Box, finish_ranks, start_ranks
from sumbox_lab.build import built, program
from sumbox_lab.host import Host, lab_program
from sumbox_lab.mpi import MPICH, UCC, compile_program, mpich_mpirun, mpirun, ucc_mpirun
from sumbox_lab.site import Site

# Open MPI's own choice is poor for large tensors on TCP, so others are tried too.
_ALGORITHM = "coll_tuned_allreduce_algorithm"
MPI_VARIANTS: dict[str, dict[str, int]] = {
    "default": {},
    "linear": {_ALGORITHM: 1},
    "recursive doubling": {_ALGORITHM: 3},
    "ring": {_ALGORITHM: 4},
    # Its handshakes queue behind its own data, so less data in flight makes it faster.
    "ring, small buffers": {_ALGORITHM: 4, "btl_tcp_sndbuf": 1 << 18, "btl_tcp_rcvbuf": 1 << 18},
    "segmented ring": {_ALGORITHM: 5},
    "Rabenseifner": {_ALGORITHM: 6},
}

_TUNE = "UCC_TL_UCP_TUNE"
# By default UCX cuts what it sends over TCP into 8 KiB, with a system call for each.
_LARGE_SEGMENTS = {"UCX_TCP_TX_SEG_SIZE": "256K", "UCX_TCP_RX_SEG_SIZE": "256K"}
_EAGER = _LARGE_SEGMENTS | {"UCX_RNDV_THRESH": "inf"}
UCC_VARIANTS: dict[str, dict[str, str]] = {
    "default": {},
    "k-nomial": {_TUNE: "allreduce:@knomial"} | _EAGER,
    "k-nomial, radix 2": {_TUNE: "allreduce:@knomial", "UCC_TL_UCP_ALLREDUCE_KN_RADIX": "2"}
    | _EAGER,
    "scatter and gather": {_TUNE: "allreduce:@sra_knomial"} | _LARGE_SEGMENTS,
    "scatter and gather, eager": {_TUNE: "allreduce:@sra_knomial"} | _EAGER,
    "ring": {_TUNE: "allreduce:@ring"} | _LARGE_SEGMENTS,
    "ring, eager": {_TUNE: "allreduce:@ring"} | _EAGER,
}


def _forced(algorithm: str) -> dict[str, str]:
    return {
        "MPIR_CVAR_DEVICE_COLLECTIVES": "none",  # or the device makes its own choice
        "MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM": algorithm,
    }


_ON_UCX = {"MPIR_CVAR_CH4_NETMOD": "ucx"} | _LARGE_SEGMENTS
MPICH_VARIANTS: dict[str, dict[str, str]] = {
    "default": {},
    "recursive doubling": _forced("recursive_doubling"),
    "tree": _forced("tree") | {"MPIR_CVAR_ALLREDUCE_TREE_KVAL": "8"},
    "ring": _forced("ring"),
    "UCX": _ON_UCX,
    "UCX, ring, eager": _ON_UCX | _forced("ring") | _EAGER,
}


@dataclass(frozen=True)
class Case:
    size: int
    warmups: int
    iterations: int


@dataclass(frozen=True)
class Result:
    system: str
    variant: str
    size: int
    median_us: float
    p99_us: float | None = None
    mean_us: float | None = None
    copies_sent: float | None = None  # of each result, by the box
    port_shares: tuple[float, ...] = ()  # of what the box received

    @property
    def bits_per_second(self) -> float:
        """Of tensor, for each rank."""
        return self.size * 8e6 / self.median_us

    @property
    def is_peer(self) -> bool:
        return not self.system.startswith(("sumbox", "sketch"))


def median(result: Result) -> float:
    return result.median_us


def mean(result: Result) -> float:
    assert result.mean_us is not None
    return result.mean_us


def fastest(results: Iterable[Result], time: Callable[[Result], float] = median) -> list[Result]:
    """Each system's best variant for each size. A variant that ran often has its middle run."""
    runs: dict[tuple[int, str, str], list[Result]] = {}
    for result in sorted(results, key=time):
        runs.setdefault((result.size, result.system, result.variant), []).append(result)
    middles = [each[len(each) // 2] for each in runs.values()]
    best: dict[tuple[int, str], Result] = {}
    for result in sorted(middles, key=lambda result: (result.size, time(result))):
        best.setdefault((result.size, result.system), result)
    return list(best.values())


def sumbox(site: Site, cases: list[Case]) -> Iterator[Result]:
    for case in cases:
        box = Box(site).start()  # a fresh one, so that its counters are of this size alone
        flags = f"-b {case.size} -e {case.size} -w {case.warmups} -n {case.iterations}"
        report = box.bench_report("compare", f"{flags} -d float -o sum -c 1 --placement in")
        measured = report["results"][0]["in_place"]
        median_us, p99_us, mean_us = (measured[key] for key in ("median_us", "p99_us", "time_us"))
        copies = box.copies_of_each_result(len(site.workers))
        received = [port["received_bytes"] for port in box.report("ports")]
        shares = tuple(count / sum(received) for count in received)
        box.stop()
        driver = site.ports[0]["driver"]
        yield Result("sumbox", driver, case.size, median_us, p99_us, mean_us, copies, shares)


def _arguments(cases: list[Case]) -> list[str]:
    return [f"{case.size},{case.warmups},{case.iterations}" for case in cases]


def _results(system: str, variant: str, cases: list[Case], output: str) -> Iterator[Result]:
    for case, line in zip(cases, output.splitlines(), strict=True):
        median_us, p99_us, mean_us = map(float, line.split())
        yield Result(system, variant, case.size, median_us, p99_us, mean_us)


def _address(worker: Host) -> str:
    [interface] = json.loads(worker.shell("ip -json -4 address show dev eth0"))
    return str(interface["addr_info"][0]["local"])


def sketch(site: Site, cases: list[Case]) -> Iterator[Result]:
    """A box and ranks with no recovery or control, which show what the kernel's sockets allow."""
    path, port = program("benchmark_sketch"), site.ports[0]
    for runs in (4, 8, 16):
        shared = [port["address"].partition("/")[0], len(site.workers), port["mtu"], runs]
        box = site.box_host.start([path, "box", *shared])
        box.wait_for_log("ready")
        ranks = [
            worker.start([path, "rank", *shared, _address(worker), rank, *_arguments(cases)])
            for rank, worker in enumerate(site.workers)
        ]
        output = finish_ranks(ranks, 3600)
        box.destroy()
        yield from _results("sketch", f"{runs} runs in flight", cases, output)


def _torch(site: Site, backend: str, cases: list[Case], env: dict[str, str]) -> str:
    store = str(site.box_host.scope.new_file(".store"))
    command = lab_program("torch_rank", backend, store, *_arguments(cases))
    return finish_ranks(start_ranks(site.workers, command, env), 3600)


def gloo(site: Site, cases: list[Case]) -> Iterator[Result]:
    variants = {"default": ["eth0"]} | ({"every NIC": [*site.nics]} if len(site.nics) > 1 else {})
    for name, nics in variants.items():
        output = _torch(site, "gloo", cases, {"GLOO_SOCKET_IFNAME": ",".join(nics)})
        yield from _results("Gloo", name, cases, output)


def sumbox_torch(site: Site, cases: list[Case]) -> Iterator[Result]:
    box = Box(site).start()
    output = _torch(site, "sumbox", cases, box.environment("compare"))
    box.stop()
    yield from _results("sumbox under PyTorch", site.ports[0]["driver"], cases, output)


def mpi_rank(site: Site, cases: list[Case], peer: Path | None = None) -> list[str]:
    source = Path(__file__).with_name("mpi_rank.c")
    return [str(compile_program(site, source, peer)), *_arguments(cases)]


def open_mpi(
    site: Site, cases: list[Case], variants: Iterable[str] = MPI_VARIANTS
) -> Iterator[Result]:
    rank = mpi_rank(site, cases)
    # It stripes by the NICs' reported speeds, so it is told their true ones, in Mbit/s.
    speeds = {f"btl_tcp_bandwidth_{nic}": rate // 10**6 for nic, rate in site.nics.items() if rate}
    for name in variants:
        command = [*mpirun(site, MPI_VARIANTS[name] | speeds), *rank]
        output = site.workers[0].start(command).finish(3600)
        yield from _results("Open MPI", name, cases, output)


def ucc(site: Site, cases: list[Case]) -> Iterator[Result]:
    rank = mpi_rank(site, cases, UCC)
    for name, variant in UCC_VARIANTS.items():
        output = site.workers[0].start([*ucc_mpirun(site, variant), *rank]).finish(3600)
        yield from _results("Open MPI 5 with UCC", name, cases, output)


def mpich(site: Site, cases: list[Case]) -> Iterator[Result]:
    rank = mpi_rank(site, cases, MPICH)
    for name, variant in MPICH_VARIANTS.items():
        output = site.workers[0].start([*mpich_mpirun(site, variant), *rank]).finish(3600)
        yield from _results("MPICH", name, cases, output)


def sumbox_mpi(site: Site, cases: list[Case]) -> Iterator[Result]:
    box = Box(site).start()
    preload = ["-x", f"LD_PRELOAD={built('lib/libsumbox_mpi.so')}"]
    command = [*mpirun(site, {}), *preload, *mpi_rank(site, cases)]
    output = site.workers[0].start(command, box.environment("compare")).finish(3600)
    box.stop()
    yield from _results("sumbox under MPI", site.ports[0]["driver"], cases, output)


SYSTEMS: dict[str, Callable[[Site, list[Case]], Iterator[Result]]] = {
    "sumbox": sumbox,
    "gloo": gloo,
    "mpi": open_mpi,
    "ucc": ucc,
    "mpich": mpich,
    "sumbox-mpi": sumbox_mpi,
    "sumbox-torch": sumbox_torch,
    "sketch": sketch,
}
