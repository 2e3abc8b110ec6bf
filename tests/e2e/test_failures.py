"""Every call ends with its result, or with an error that names the cause and the rank."""

import os
import re
import signal
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from cases import Case, assortment
from harness import is_of_a_death, job_report, wait_for_progress
from sumbox_lab import faults
from team import Batch


@contextmanager
def bystander(lab, box, hosts):
    """Another job on the box, which must keep getting right results throughout."""
    team, _ = lab.joined(box, "bystander", hosts=hosts)
    team.send("stream", 0.02)
    wait_for_progress(box, "bystander")
    yield
    wait_for_progress(box, "bystander")
    team.stop_stream()
    assert [info["regroups"] for info in team.call("info")] == [0] * len(team)
    team.call("close")


def roomy_box(lab, site=None):
    return lab.box(site, dataplane={"memory": "128MiB"})


@pytest.mark.parametrize(
    ("common", "odd", "words"),
    [
        pytest.param(Case(1000), {"count": 998}, ["1000", "998"], marks=pytest.mark.smoke),
        (Case(1000), {"count": 0}, ["1000", " 0"]),
        (Case(3_000_000), {"count": 3_000_001}, ["3000000", "3000001"]),
        (Case(), {"type": "bfloat16"}, ["float32", "bfloat16"]),
        (Case(), {"type": "int32"}, ["float32", "int32"]),
        (Case(), {"op": "max"}, ["sum", "max"]),
        (Case(kind="broadcast"), {"root": 2}, ["root 0", "root 2"]),
        (Case(), {"kind": "all_gather"}, ["reduce", "gather"]),
        (Case(), {"kind": "barrier"}, ["reduce", "barrier"]),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, list) else "",
)
def test_ranks_that_disagree_all_see_both_sides(lab, common, odd, words):
    box = lab.box()
    team, _ = lab.joined(box)
    team.check([Case()])
    for member, case in zip(team, [common, replace(common, **odd), common], strict=True):
        member.send("run", Batch([case], team).requests(member))
    for failure in team.failures():
        assert failure.status == "mismatch"
        assert all(word in failure.message for word in [team[1].name, *words]), failure.message


def test_ranks_that_disagree_about_the_size_of_the_group(lab):
    box = lab.box(lab.site("socket"))
    first, second, _ = lab.team(box)
    first.send("join")
    job_report(box, "job")
    second.send("join", rank=1, size=5)
    for failure in (first.failure(), second.failure()):
        assert failure.status == "mismatch"
        assert all(word in failure.message for word in [second.name, "3", "5"]), failure.message


@pytest.mark.parametrize("where", ["af_packet", pytest.param("loopback", marks=pytest.mark.smoke)])
def test_a_killed_rank_is_named_at_once(lab, where):
    box = roomy_box(lab, lab.site(where, rate=200_000_000))
    with bystander(lab, box, box.site.workers[:2]):
        team, _ = lab.joined(box)
        team.send("stream", 0)
        wait_for_progress(box, "job")
        team[2].process.kill()
        for failure in team.without(team[2]).failures():
            assert failure.status == "rank_lost"
            assert team[2].name in failure.message
            assert is_of_a_death(failure)


def test_with_no_rank_timeout_a_cut_off_rank_is_given_up_when_it_is_noticed(lab):
    network = lab.network(rate=200_000_000)
    box = roomy_box(lab, network.site)
    with bystander(lab, box, box.site.workers[:2]):
        team, _ = lab.joined(box, SUMBOX_RECONNECT_TIMEOUT="3", SUMBOX_RANK_TIMEOUT="0")
        team.send("stream", 0)
        wait_for_progress(box, "job")
        faults.link_down(network, team[2].host)
        for failure in team.without(team[2]).failures():
            assert failure.status == "rank_lost"
            assert team[2].name in failure.message
            assert "given up after 0 s" in failure.message
        assert team[2].failure().status == "box_lost"


def test_a_rank_whose_data_alone_is_blocked_does_not_hang_the_group(lab):
    network = lab.network(rate=200_000_000)
    box = lab.box(network.site)
    team, _ = lab.joined(box, SUMBOX_RECONNECT_TIMEOUT="2", SUMBOX_RANK_TIMEOUT="0")
    team.send("stream", 0)
    wait_for_progress(box, "job")
    faults.Rule(network, "ip saddr 198.18.0.3 meta l4proto udp", "drop")
    for failure in team.without(team[2]).failures():
        assert team[2].name in failure.message
    assert team[2].failure().status != "timeout"


# 12 seconds is longer than it takes to declare a silent rank dead.
@pytest.mark.parametrize("seconds", [12, pytest.param(60, marks=pytest.mark.slow)])
def test_a_late_rank_is_waited_for_and_shown(lab, seconds):
    box = roomy_box(lab)
    with bystander(lab, box, box.site.workers[:2]):
        team, _ = lab.joined(box)
        batch, late = Batch([Case(500_000)], team), team[1]
        began = time.monotonic()
        for member in team.without(late):
            member.send("run", batch.requests(member))
        job_report(box, "job", lambda job: job["late_ranks"] == [1])
        time.sleep(seconds)

        job = job_report(box, "job", lambda job: job["late_ranks"] == [1])
        assert seconds < job["late_seconds"] < time.monotonic() - began
        assert all(member.is_waiting() for member in team)
        late.send("run", batch.requests(late))
        batch.verify(team.results())
        job_report(box, "job", lambda job: job["late_ranks"] == [])


@pytest.mark.smoke
def test_ranks_that_never_join_are_listed(lab):
    box = roomy_box(lab, lab.site(workers=5))
    with bystander(lab, box, box.site.workers[:2]):
        team = lab.team(box)
        present = team.without(team[1]).without(team[3])
        present.send("join", timeout_ms=3000)
        job_report(box, "job", lambda job: (job["state"], job["late_ranks"]) == ("joining", [1, 3]))
        for failure in present.failures():
            assert re.findall(r"rank (\d)", failure.message) == ["1", "3"], failure.message


def test_a_rank_claimed_twice_is_refused_naming_both(lab):
    box = lab.box(lab.site("socket"))
    team = lab.team(box, hosts=box.site.workers[:2])
    impostor = lab.team(box, hosts=box.site.workers[:0:-1])[0]
    team[0].send("join")
    job_report(box, "job")
    impostor.send("join")
    failure = impostor.failure()
    assert failure.status == "refused"
    for member in (team[0], impostor):
        assert member.host.name in failure.message
        assert str(member.process.pid) in failure.message

    team[1].send("join")
    team.check(assortment(team.results()[0]))


@pytest.mark.smoke
def test_abort_fails_every_rank_with_the_reason(lab):
    team, _ = lab.joined(lab.box())
    batch, others = Batch([Case(500_000)], team), team.without(team[1])
    for member in others:
        assert not member.call("is_signalled", 0)
        member.call("post", batch.requests(member))
    team[1].call("abort", "out of data")
    assert others.call("is_signalled", 20) == [True, True]
    others.send("collect")
    team[1].send("run", batch.requests(team[1]))
    for failure in team.failures():
        assert failure.status == "aborted"
        assert "out of data" in failure.message
    others.send("collect")  # the verdict stands
    assert all(team[1].name in failure.message for failure in others.failures())


def test_a_rank_that_closes_too_early_is_named(lab):
    team, _ = lab.joined(lab.box())
    team.check([Case()])
    batch, others = Batch([Case()], team), team.without(team[2])
    team[2].send("close")
    for member in others:
        member.send("run", batch.requests(member))
    for failure in others.failures():
        assert failure.status == "rank_lost"
        assert team[2].name in failure.message


def test_a_job_can_run_again_under_the_same_name_after_a_failure(lab):
    box = roomy_box(lab)
    team, _ = lab.joined(box)
    team.send("stream", 0)
    team[0].process.kill()
    team.without(team[0]).failures()
    team, info = lab.joined(box)
    team.check(assortment(info))


def test_a_forked_child_cannot_use_or_disturb_the_group(lab):
    team, info = lab.joined(lab.box())
    team.check([Case()])
    batch = Batch([Case(500_000)], team)
    team[0].call("post", batch.requests(team[0]))
    assert team[0].call("fork_and_use_group") == (["invalid"] * 4, 0)
    for member in team.without(team[0]):
        member.call("post", batch.requests(member))
    batch.verify(team.call("collect"))
    team.check(assortment(info))


def test_a_forked_child_does_not_hide_the_death_of_its_parent(lab):
    team, _ = lab.joined(lab.box())
    child = team[0].call("fork_and_linger")
    team.check([Case()])
    team.send("stream", 0)
    team[0].process.kill()
    for failure in team.without(team[0]).failures():
        assert team[0].name in failure.message
        assert is_of_a_death(failure)
    os.kill(child, signal.SIGKILL)  # raises if it was not alive
