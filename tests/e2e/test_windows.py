"""The box's memory follows use."""

import sys

import pytest

from cases import Case, windows
from harness import job_report
from sumbox_lab.box import new_tenant, start_ranks
from sumbox_lab.host import wait_until

DEFAULT_MEMORY = {"memory": "512MiB"}


def test_an_idle_group_gives_its_window_back_and_gets_it_again(lab):
    box = lab.box()
    team, info = lab.joined(box)
    for _ in range(2):
        team.send("stream", 0)
        job_report(box, "job", lambda job: job["window"] == info["window"])
        team.stop_stream()
        least = (3 + 2) * 4 * (9000 - 28)
        job_report(box, "job", lambda job: (job["window"], job["memory_bytes"]) == (4, least))  # noqa: B023
        assert box.report("status")["buffers_held"] == 0
        team.check([windows(info, 2)])


@pytest.mark.parametrize("groups", [300, pytest.param(1000, marks=pytest.mark.slow)])
def test_one_tenants_idle_groups_take_nothing_from_another(lab, groups):
    tenants = [new_tenant("idle"), new_tenant("busy")]
    box = lab.box(lab.site(workers=2), tenants=tenants, dataplane=DEFAULT_MEMORY)
    command = [sys.executable, "-m", "sumbox_lab.idle_rank", groups]
    idlers = start_ranks(box.site.workers, command, box.environment("idle"))
    wait_until(lambda: all("idle" in rank.output() for rank in idlers), "the idle groups", 150)
    assert box.report("status")["groups"] == groups

    team, info = lab.joined(box, "busy", tenant=1)
    assert info["window"] == 4096
    team.send("stream", 0.01)
    job_report(box, "busy", lambda job: job["window"] == 4096)
    team.stop_stream()
    team.check([Case(1_000_000)])
    for rank in idlers:
        rank.destroy()


def test_busy_tenants_share_the_memory_by_weight(lab):
    box = lab.box(
        lab.site(workers=2),
        tenants=[new_tenant("a", weight=3), new_tenant("b")],
        dataplane={"memory": "12MiB"},
    )
    teams = [lab.joined(box, job, tenant=tenant)[0] for tenant, job in enumerate("ab")]

    def wait_for_windows(*wanted):
        def have_them():
            return tuple(job["window"] for job in box.report("jobs")) == wanted

        wait_until(have_them, f"windows of {wanted}")

    # 1,196 of the 1,402 buffers can be lent, at 4 for each chunk. Windows are rounded down.
    teams[1].send("stream", 0.01)
    wait_for_windows(4, 256)
    teams[0].send("stream", 0.01)
    wait_for_windows(224, 64)
    box.control("rate set b --weight 9")
    wait_for_windows(64, 224)
    teams[1].stop_stream()
    wait_for_windows(256, 4)
    teams[0].stop_stream()
