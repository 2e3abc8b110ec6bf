"""The box as an operator sees it."""

import json
import os
import signal
import time

import pytest

from cases import Case, assortment, per_chunk, windows
from harness import job_report, wait_for_progress
from sumbox_lab.box import new_tenant
from sumbox_lab.resources import cpu_seconds


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_dpdk_port_answers_arp_and_ping(lab, driver):
    site = lab.site(driver, workers=1)
    lab.box(site)
    address = site.ports[0]["address"].partition("/")[0]
    assert address not in site.box_host.shell("ip address")  # so it is not the kernel that answers
    assert " 2 received" in site.workers[0].shell(f"ping -c 2 -i 0.2 -W 5 -s 2000 {address}")


@pytest.mark.parametrize(("multicast", "copies"), [("auto", 1), ("off", 4)])
@pytest.mark.parametrize("driver", ["af_packet", "af_xdp", "socket"])
def test_with_multicast_each_result_is_sent_once(lab, driver, multicast, copies):
    box = lab.box(lab.site(driver, workers=4), port={"multicast": multicast})
    team, info = lab.joined(box)
    team.check([Case(1000 * per_chunk(info))])
    assert box.copies_of_each_result(4) == pytest.approx(copies, rel=0.1)


@pytest.mark.parametrize(
    ("where", "ports"),
    [
        ("af_packet", 2),
        ("af_xdp", 2),
        ("socket", 2),
        pytest.param("loopback", 1, marks=pytest.mark.smoke),
    ],
)
def test_several_ports_groups_and_lanes_at_once(lab, where, ports):
    cores = sorted(os.sched_getaffinity(0))[:2]
    box = lab.box(
        lab.site(where, workers=4, ports=ports),
        dataplane={"cores": cores, "memory": "24MiB"},
        tenants=[new_tenant("vision"), new_tenant("speech")],
    )
    teams = [lab.team(box, job, tenant=tenant) for job, tenant in (("a", 0), ("b", 0), ("a", 1))]
    infos = [team.join() for team in teams]
    batches = [
        team.post([*assortment(info), windows(info, 2, op=op)])
        for team, info, op in zip(teams, infos, ("sum", "min", "avg"), strict=True)
    ]
    for team, batch in zip(teams, batches, strict=True):
        batch.verify(team.call("collect"))

    status = box.report("status")
    assert (status["lanes"], status["groups"]) == (len(cores), 3)
    assert [port["received_bytes"] > 1_000_000 for port in box.report("ports")] == [True] * ports


@pytest.mark.parametrize("where", ["af_packet", "af_xdp", "loopback"])
def test_an_idle_box_and_idle_workers_sleep(lab, where):
    box = lab.box(lab.site(where, workers=2))
    team, _ = lab.joined(box)
    team.check([Case(100_000)])
    pids = [box.process.pid, team[0].process.pid]
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(2)
    used = [cpu_seconds(pid) - start for pid, start in zip(pids, before, strict=True)]
    assert max(used) < 0.2


@pytest.mark.parametrize("where", ["af_packet", pytest.param("loopback", marks=pytest.mark.smoke)])
def test_sigterm_tells_the_workers_and_exits_cleanly(lab, where):
    box = lab.box(lab.site(where))
    team, _ = lab.joined(box, SUMBOX_RECONNECT_TIMEOUT="0.2")
    team.send("stream", 0)
    wait_for_progress(box, "job")
    box.stop()
    for failure in team.failures():
        assert failure.status == "box_lost"
        assert "stop" in failure.message or "shut" in failure.message
    assert not box.socket.exists()


@pytest.mark.parametrize("where", ["af_xdp", "loopback"])
def test_without_failover_a_killed_box_fails_its_workers_and_can_start_again(lab, where):
    box = lab.box(lab.site(where))
    team, _ = lab.joined(box, SUMBOX_RECONNECT_TIMEOUT="0")
    team.send("stream", 0)
    wait_for_progress(box, "job")
    box.process.send_signal(signal.SIGKILL)
    box.process.wait()
    assert [failure.status for failure in team.failures()] == ["box_lost"] * 3

    team, info = lab.joined(box.start())
    team.check(assortment(info))


@pytest.mark.smoke
def test_sumboxctl_reports_a_job_in_json(lab):
    box = lab.box(port={"rate": "2gbit"})
    team, info = lab.joined(box, "resnet")
    team.check([Case(100 * per_chunk(info))])

    job = job_report(box, "resnet", lambda job: (job["chunks"], job["window"]) == (100, 4))
    assert (job["tenant"], job["state"], job["size"], job["late_ranks"]) == (
        "lab",
        "running",
        3,
        [],
    )
    assert job["chunk_bytes"] == info["chunk_bytes"]
    assert [(rank["rank"], rank["host"], rank["pid"], rank["port"]) for rank in job["ranks"]] == [
        (member.rank, member.host.name, member.process.pid, "p0") for member in team
    ]

    job = job_report(box, "resnet", lambda job: job["memory_bytes"] < 200_000)  # it is idle
    status = json.loads(box.control("status", "--json"))
    assert status["version"] == 1
    status = status["status"]
    assert (status["groups"], status["connections"], status["engine"][:3]) == (1, 3, "cpu")
    assert status["listen"] == box.site.listen
    assert 0 <= (16 << 20) - status["memory_bytes"] < 10_000  # it is a whole number of buffers
    assert 0 < status["memory_reserved_bytes"] == job["memory_bytes"] <= 16 << 20

    [port] = box.report("ports")
    assert (port["name"], port["driver"], port["link_up"], port["ranks"]) == (
        "p0",
        "socket",
        True,
        3,
    )
    assert port["received_bytes"] >= 3 * 100 * info["chunk_bytes"]


def test_sumboxctl_prints_tables(lab):
    box = lab.box()
    lab.joined(box, "resnet")
    expected = {
        "status": [box.site.listen, "cpu"],
        "jobs": ["resnet", "lab", "running"],
        "ports": ["p0", "socket", "127.0.0.1"],
        "rates": ["resnet", "lab"],
    }
    for command, words in expected.items():
        table = box.control(command)
        assert [word for word in words if word not in table] == [], table
        assert not table.startswith("{")


def test_a_hostile_name_stays_text(lab):
    box = lab.box()
    team = lab.team(box, 'a"b\\\x1b[2J\nforged line')
    team.join()
    assert box.report("jobs")[0]["job"].startswith('a"b\\')
    for text in (box.control("jobs"), box.control("rates"), box.process.log()):
        assert "\x1b[2J" not in text
        assert "\nforged" not in text


def test_auto_says_which_engine_it_chose_and_why(lab):
    box = lab.box(reduce={"engine": "auto"})
    status = box.report("status")
    assert status["engine_reason"]
    assert status["engine_reason"] in box.process.log()
