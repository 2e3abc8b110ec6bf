"""A host with no token learns no result, and changes none."""

import re
import sys
from array import array

from cases import Case, assortment
from harness import HERE
from sumbox_lab.host import wait_until
from sumbox_lab.library import TYPES


def small_sum(value):
    memory = bytearray(array("i", [value]) * 256)
    return [({"input": 0, "output": 0, "count": 256, "type": TYPES.index("int32")}, memory)]


def test_a_host_that_joins_the_multicast_learns_no_sum_and_changes_none(lab):
    site = lab.site("socket", workers=3)
    box = lab.box(site)
    team, info = lab.joined(box, hosts=site.workers[:2])
    assert info["multicast"]
    [multicast] = re.findall(r"239\.19[2-5]\.\d+\.\d+", site.workers[0].shell("ip maddr"))
    port = site.ports[0]["address"].partition("/")[0]
    command = [sys.executable, HERE / "outsider.py", "198.18.0.3", multicast, port, 60]
    outsider = site.workers[2].start(command)
    outsider.wait_for_log("listening")

    def rejected():
        return team[0].call("info")["packets_rejected"]

    def heard():
        return outsider.output().split()

    # The switch takes a moment to learn of a new listener.
    wait_until(lambda: team.call("run", small_sum(21)) and heard(), "the outsider to hear a result")
    right = bytes(array("i", [42]) * 256)
    for _ in range(3):
        before, earlier = rejected(), len(heard())
        team[0].call("post", small_sum(20))  # it waits, while the forgeries come
        wait_until(lambda: rejected() > before + 2, "forged results")  # noqa: B023
        team[1].call("post", small_sum(22))
        assert team.call("collect") == [[right], [right]]
        wait_until(lambda: len(heard()) > earlier, "the outsider to hear it")  # noqa: B023

    assert right[:16].hex() not in outsider.output()
    assert len(set(heard())) == len(heard())  # nor can it tell that the sums were equal
    team.check(assortment(info))


def test_a_rank_with_a_token_does_not_trust_a_box_without_one(lab):
    box = lab.box(lab.site("socket", workers=2), control={"auth": "none"})
    lab.joined(box)[0].check([Case()])  # the box has this token, though it asks for none

    member = lab.team(box, "other", SUMBOX_TOKEN="another")[0]
    member.send("join")
    failure = member.failure()
    assert failure.status == "refused"
    assert "does not show that it knows" in failure.message


def test_a_box_on_loopback_needs_no_token_whatever_a_rank_has(lab):
    box = lab.box(control={"auth": "none"})
    lab.joined(box, SUMBOX_TOKEN="another")[0].check([Case()])
