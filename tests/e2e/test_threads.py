"""A rank that shares its work between threads gives the same bits."""

from pathlib import Path

import pytest

from cases import Case, assortment, per_chunk
from sumbox_lab import faults
from sumbox_lab.host import wait_until


def helpers(member):
    tasks = Path(f"/proc/{member.process.pid}/task").iterdir()
    return sum((task / "comm").read_text() == "sumbox-helper\n" for task in tasks)


def sum_until_shared(team, info, threads):
    """A pass is shared only once the box has lent the group a wide window."""

    def has_shared():
        team.check([Case(600 * per_chunk(info))])
        return all(helpers(member) == threads - 1 for member in team)

    wait_until(has_shared, "every rank to start its helpers", 120)


@pytest.mark.parametrize("where", [pytest.param("loopback", marks=pytest.mark.smoke), "memif"])
def test_results_by_unicast(lab, where):
    team, info = lab.joined(lab.box(lab.site(where)), SUMBOX_THREADS="3")
    sum_until_shared(team, info, 3)
    team.check(assortment(info, chunks=200))
    team.call("close")
    assert [helpers(member) for member in team] == [0] * len(team)


def test_results_by_multicast_with_loss(lab):
    network = lab.network("socket")
    team, info = lab.joined(lab.box(network.site), SUMBOX_THREADS="4")
    sum_until_shared(team, info, 4)
    assert all(each["multicast"] for each in team.call("info"))
    faults.lose(network, 0.01, "udp")
    team.check(assortment(info, chunks=300))


def test_a_link_of_10_gbit_gets_no_helpers(lab):
    team, info = lab.joined(lab.box(lab.site("socket")))
    team.check([Case(600 * per_chunk(info))] * 3)
    assert [helpers(member) for member in team] == [0] * len(team)
