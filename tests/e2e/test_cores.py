"""Lanes that follow the load from core to core, in a real box."""

import os
import time

import pytest

from cases import assortment, windows
from stutter import stuttering
from sumbox_lab.host import wait_until
from sumbox_lab.resources import cpu_seconds

CPUS = sorted(os.sched_getaffinity(0))[:2]
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="there is one CPU")


def cores(box):
    return box.report("status")["cores"]


def lanes(box):
    return [core["lanes"] for core in cores(box)]


@pytest.mark.parametrize(
    "where", ["af_packet", "af_xdp", pytest.param("loopback", marks=pytest.mark.smoke)]
)
def test_lanes_gather_when_idle_and_spread_under_load_with_the_same_bits(lab, where):
    box = lab.box(lab.site(where, workers=3), dataplane={"cores": CPUS})
    team, info = lab.joined(box)
    wait_until(lambda: lanes(box) == [[0, 1], []], "the lanes to gather")
    before = cores(box)
    assert sorted(core["cpu"] for core in before) == CPUS

    def sum_and_look():
        batch = team.post([windows(info, 2), *assortment(info)])
        batch.verify(team.call("collect"))
        second = cores(box)[1]
        return all(second[key] > before[1][key] for key in ("moves", "busy_seconds"))

    load, _ = lab.joined(box, "load")
    load.send("stream", 0)
    # A small machine's workers cannot keep a core 80% busy, so the box is made slower: each stop
    # in the middle of a turn makes that turn last for ten reviews.
    with stuttering(box.process, stopped=0.05, running=0.01):
        wait_until(sum_and_look, "the second core to take a lane and work", seconds=120)
    assert load.stop_stream()


def test_lanes_gather_in_the_middle_of_a_job_that_is_held_to_a_low_rate(lab):
    box = lab.box(dataplane={"cores": CPUS}, port={"rate": "5mbit"})
    team, _ = lab.joined(box)
    team.send("stream", 0)
    wait_until(lambda: cores(box)[0]["moves"], "the lanes to gather")
    assert team.stop_stream()


def test_polling_cores_keep_their_lanes_and_never_sleep(lab):
    box = lab.box(dataplane={"cores": CPUS, "scheduling": "polling"})
    team, info = lab.joined(box)
    team.check(assortment(info))
    before = cpu_seconds(box.process.pid)
    wait_until(lambda: cpu_seconds(box.process.pid) > before + 0.5, "the cores to spin", 60)
    time.sleep(max(0, 1.2 - box.report("status")["uptime_seconds"]))
    assert lanes(box) == [[0], [1]]
