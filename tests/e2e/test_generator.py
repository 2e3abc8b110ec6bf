"""Groups too large or too many for the lab's hosts, played by the load generator."""

from dataclasses import replace

import pytest

from sumbox_lab import build
from sumbox_lab.generator import BoxLoadRun, Load
from sumbox_lab.host import LabError

pytestmark = pytest.mark.skipif(
    build.option("SUMBOX_DPDK") == "OFF", reason="this build has no DPDK"
)


@pytest.mark.parametrize(
    "load",
    [
        Load(ranks=1024),
        Load(ranks=3, groups=100, sweep=64, rewrites=True, multicast=False),
    ],
    ids=["1024 ranks", "100 groups"],
)
def test_sums_are_right_and_full_windows_fit_what_was_reserved(lab, load):
    memory = BoxLoadRun(lab.scope, replace(load, chunk_bytes=512, memory="16MiB")).finish()
    assert memory.reserved == memory.predicted
    # All ranks but one have sent every slot's input, which is n - 1 of its n + 2 buffers.
    assert memory.reserved * (load.ranks - 1) / (load.ranks + 2) <= memory.held <= memory.reserved


def test_a_group_that_does_not_fit_is_refused(lab):
    with pytest.raises(LabError, match="a group of 512 ranks needs"):
        BoxLoadRun(lab.scope, Load(ranks=512, memory="1MiB"))
