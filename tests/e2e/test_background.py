"""A group goes on while its callers do something else, also just after one of them has waited."""

import pytest

from cases import Case, windows
from sumbox_lab.host import wait_until


@pytest.mark.parametrize("size", ["one chunk", "several windows"])
def test_a_collective_that_nobody_waits_for_completes(lab, size):
    team, info = lab.joined(lab.box(lab.site(workers=2)))
    team.check([Case(1)])
    batch = team.post([Case(1) if size == "one chunk" else windows(info, 2)])
    wait_until(lambda: all(info["completed"] == 2 for info in team.call("info")), "the results")
    batch.verify(team.call("collect", 0))


def test_a_result_that_lies_unread_is_not_taken_for_lost(lab):
    box = lab.box(lab.site(workers=2))
    team, _ = lab.joined(box)
    team.call("overlap", 200, 0.002)
    # A box that is kept from its CPU causes a few. Every step would cause one.
    assert box.report("jobs")[0]["resent_results"] < 100
