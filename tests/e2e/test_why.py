"""Each cause that `why` names, provoked on a real box.

The rates are far below what the CPU allows, so that a busy machine does not become the cause.
"""

import json
import os
from contextlib import contextmanager

import pytest

from cases import Case
from harness import job_report
from stutter import stuttering
from sumbox_lab.box import new_tenant, start_ranks
from sumbox_lab.build import program
from sumbox_lab.faults import Rule


def why(box, job="job"):
    return json.loads(box.control("why", job, "--seconds", "2", "--json"))["why"]


def check_names(box, least_share=0.5, **expected):
    answer = why(box)
    shares = [each["share"] for each in answer["findings"] if each | expected == each]
    assert sum(shares) >= least_share, answer["message"]
    assert sum(each["share"] for each in answer["findings"]) == pytest.approx(1, 0.1)
    return answer["message"]


@contextmanager
def bulk(box, job="job", tenant=0, prefix=()):
    command = [*prefix, program("sumbox-bench"), *"-b 4M -e 4M -n 100000 -c 0".split()]
    ranks = start_ranks(box.site.workers, command, box.environment(job, tenant))
    try:
        job_report(box, job, lambda job: job["chunks"] > 50)
        yield ranks
    finally:
        for rank in ranks:
            rank.destroy()


def test_the_job_itself(lab):
    box = lab.box()
    team, _ = lab.joined(box)
    assert "no collective" in check_names(box, 1, cause="job")
    team.send("stream", 0.3)
    assert "collectives a second" in check_names(box, cause="job")


def test_a_rank_that_is_late_on_every_step(lab):
    """By far more than a busy machine delays the others. tests/sim has a rank that is 2 ms late."""
    box = lab.box()
    team, _ = lab.joined(box)
    for member in team:
        member.send("stream", 0.3 if member.rank == 1 else 0.15)
    check_names(box, 0.25, cause="late_rank", rank=1, host=team[1].host.name)


def test_a_rank_that_does_not_join_and_then_does_not_send(lab):
    box = lab.box()
    team = lab.team(box)
    others = team.without(team[2])
    others.send("join")
    job_report(box, "job", lambda job: job["late_ranks"] == [2])
    assert "rank 2 to join" in check_names(box, cause="late_rank", rank=2)
    team[2].call("join")
    others.results()
    others.post([Case(10)])
    assert f"{team[2].name} to send" in check_names(box, 0.9, cause="late_rank", rank=2)


def test_a_workers_link_that_is_slower_than_it_reports(lab):
    site = lab.site("af_packet")
    site.workers[1].shell("tc qdisc add dev eth0 root tbf rate 30mbit burst 16k limit 4m")
    box = lab.box(site)
    with bulk(box):
        check_names(box, cause="worker_link", rank=1, host="gpu02", nic="eth0")


def test_a_box_port(lab):
    box = lab.box(port={"rate": "50mbit"})
    with bulk(box):
        check_names(box, cause="box_port", port="p0")


def test_loss_on_one_rail(lab):
    network = lab.network()
    network.send_single_packets()
    box = lab.box(network.site)
    with bulk(box):
        Rule(network, "ip saddr 198.18.0.3 meta l4proto udp numgen random mod 100 < 8", "drop")
        check_names(box, cause="loss", rank=2, host="gpu03", nic="eth0", port="p0")


def test_a_tenants_max(lab):
    box = lab.box(tenants=[new_tenant("vision", max="40mbit")])
    with bulk(box):
        assert "max 40 Mbit/s" in check_names(box, cause="policy")


def test_a_tenants_max_on_a_host_that_wakes_a_rank_late(lab):
    box = lab.box(tenants=[new_tenant("vision", max="40mbit")])
    with bulk(box) as ranks, stuttering(ranks[1], stopped=0.015, running=0.002):
        assert "max 40 Mbit/s" in check_names(box, 0.8, cause="policy")


def test_the_cores_of_a_box_that_shares_one_with_its_workers(lab):
    on_one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    box = lab.configure(port={"mtu": 1500})
    lab.boxes.append(box.start([*on_one_core, "nice", "-n", "19"]))
    with bulk(box, prefix=on_one_core):
        check_names(box, cause="box_cores")


def ask_as_owner(box, *arguments, status=0, tenant=0, **settings):
    command = [program("sumbox-why"), "--seconds", "0.6", *arguments]
    asker = box.site.workers[0].start(command, box.environment("job", tenant) | settings)
    assert asker.wait(30) == status, asker.log()
    assert status == 0 or asker.log().count("\n") == 1
    return asker.log()


def test_an_owner_learns_of_its_share_and_nothing_of_the_other_tenant(lab):
    tenants = [new_tenant("vision"), new_tenant("rival", weight=3)]
    box = lab.box(lab.site(workers=2), port={"rate": "40mbit"}, tenants=tenants)
    with bulk(box), bulk(box, "secret", tenant=1):
        check_names(box, cause="policy", port="p0")
        text = ask_as_owner(box)
        assert text.startswith("Job job of tenant vision")
        answer = ask_as_owner(box, "--json", "job", SUMBOX_JOB="another")
        assert json.loads(answer)["why"].keys() == why(box).keys()
        assert "its share of box port p0" in text + answer
        assert "rival" not in text + answer
        assert "secret" not in text + answer

        hidden, absent = (ask_as_owner(box, job, status=1) for job in ("secret", "absent"))
        assert hidden == absent.replace("absent", "secret")
        assert "wrong token" in ask_as_owner(box, "secret", status=1, SUMBOX_TENANT="rival")
        assert "needs a token" in ask_as_owner(box, status=1, SUMBOX_TOKEN="")
        assert "--seconds" in ask_as_owner(box, "--seconds", "nan", status=2)
