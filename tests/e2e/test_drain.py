"""sumboxctl drain moves jobs off a box, for an upgrade."""

import json
from urllib.request import ProxyHandler, build_opener

import pytest

from cases import Case
from harness import SLOW_PORT, mid_collective, wait_for_boxes
from sumbox_lab.pool import Pool
from sumbox_lab.site import free_port


def test_a_job_with_another_box_moves_off(lab):
    pool = lab.pool(port=SLOW_PORT)
    box = pool.boxes[0]
    team, _ = lab.joined(pool)
    wait_for_boxes(team, 2)
    with mid_collective(team):
        assert "empty: the box may be stopped" in box.control("drain", "--seconds", "20")
    wait_for_boxes(team, 1)
    status = box.report("status")
    assert (status["draining"], status["counters"]["groups_failed"]) == (True, 0)
    assert "1/2 up" in pool.control("status").finish()


@pytest.mark.smoke
def test_a_job_with_no_other_box_stays_and_new_ones_are_refused(lab):
    metrics = f"127.0.0.1:{free_port()}"
    box = lab.box(lab.site(workers=2), control={"metrics": metrics})
    team, _ = lab.joined(box, "old\nline")
    drain = Pool([box]).control("drain", "--seconds", "0")
    assert drain.wait(20) == 1
    assert "job old\\x0aline of tenant lab stays: it has no other box" in drain.output()
    assert box.control("status").startswith("The box is draining")
    with build_opener(ProxyHandler({})).open(f"http://{metrics}/metrics") as page:
        assert b"\nsumbox_draining 1\n" in page.read()
    team.check([Case()])

    late = lab.team(box, "new")
    late.send("join")
    failure, _ = late.failures()
    assert failure.status == "refused"
    assert "drain --cancel" in failure.message

    box.control("drain", "--cancel")
    assert not box.report("status")["draining"]
    late.join()


@pytest.mark.slow
def test_a_rolling_upgrade(lab):
    pool = lab.pool(lab.network(boxes=3).sites)
    team, _ = lab.joined(pool)
    wait_for_boxes(team, 3)
    team.send("stream", 0.01)
    for box in pool.boxes:
        box.control("drain", "--seconds", "20")
        box.stop()
        box.start()
    assert len(team.stop_stream()) > 10
    wait_for_boxes(team, 3)


@pytest.mark.slow
def test_a_job_stays_on_a_pool_that_drains_whole_and_returns_to_a_box_that_cancels(lab):
    pool = lab.pool()
    team, _ = lab.joined(pool)
    wait_for_boxes(team, 2)
    drain = pool.control("drain", "--all", "--seconds", "3", "--json")
    assert drain.wait(20) == 1
    replies = [box["reply"] for box in json.loads(drain.output())["boxes"]]
    assert {job["job"] for reply in replies for job in reply["jobs"]} == {"job"}
    team.check([Case(100_000)])

    pool.boxes[1].control("drain", "--cancel")
    pool.boxes[0].wait_until_idle()
    team.check([Case(100_000)])
    pool.control("drain", "--cancel").finish()
    wait_for_boxes(team, 2)


@pytest.mark.slow
def test_a_job_returns_to_a_drained_box_when_its_last_other_one_dies(lab):
    pool = lab.pool(port=SLOW_PORT)
    team, _ = lab.joined(pool)
    pool.boxes[0].control("drain", "--seconds", "20")
    with mid_collective(team):
        pool.boxes[1].kill()
