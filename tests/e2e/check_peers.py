"""The peers from conda-forge run as scripts/compare says that they do.

Those are optional, so these tests run only when this file is named.
"""

import json
import os
import sys

import pytest

from sumbox_lab import mpi, systems
from sumbox_lab.systems import Case

RANKS = 3
CASE = Case(size=3 << 18, warmups=1, iterations=3)
PEERS = {
    "ucc": (mpi.UCC, mpi.ucc_mpirun, systems.UCC_VARIANTS),
    "mpich": (mpi.MPICH, mpi.mpich_mpirun, systems.MPICH_VARIANTS),
}


def site_for(lab, peer):
    if not mpi.is_installed(peer):
        pytest.skip("run scripts/install-deps peers")
    return lab.network("socket", workers=RANKS).site


def bytes_sent(worker):
    [link] = json.loads(worker.shell("ip -json -statistics link show dev eth0"))
    return link["stats64"]["tx"]["bytes"]


@pytest.mark.parametrize("name", PEERS)
def test_every_variant_sends_its_tensors_over_the_links(lab, name):
    peer, mpirun, variants = PEERS[name]
    site = site_for(lab, peer)
    rank = systems.mpi_rank(site, [CASE], peer)
    for label, variant in variants.items():
        before = [bytes_sent(worker) for worker in site.workers]
        site.workers[0].start([*mpirun(site, variant), *rank]).finish()
        for worker, earlier in zip(site.workers, before, strict=True):
            assert bytes_sent(worker) - earlier > CASE.size * CASE.iterations, label


@pytest.mark.parametrize("name", PEERS)
def test_the_ranks_stay_in_one_session_so_that_they_can_yield_to_each_other(lab, name):
    peer, mpirun, _ = PEERS[name]
    site = site_for(lab, peer)
    program = [sys.executable, "-c", "import os; os.write(1, b'%d\\n' % os.getsid(0))"]
    sessions = site.workers[0].start([*mpirun(site, {}), *program]).finish()
    assert sessions.split() == [str(os.getsid(0))] * RANKS


def test_open_mpi_hands_every_sum_to_ucc(lab):
    site = site_for(lab, mpi.UCC)
    command = mpi.ucc_mpirun(site, {"UCC_COLL_TRACE": "info"})
    job = site.workers[0].start([*command, *systems.mpi_rank(site, [CASE], mpi.UCC)])
    job.finish()
    checks = 1
    assert job.error_output().count("float32") == checks + CASE.warmups + CASE.iterations
