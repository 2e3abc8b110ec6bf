"""Rate policy as an operator sets it. scripts/shares measures how well it holds."""

import signal
import time

import pytest

from cases import Case
from harness import job_report, wait_for_progress
from sumbox_lab.box import new_tenant
from sumbox_lab.host import LabError, wait_until


def two_tenants(lab, **control):
    tenants = [new_tenant("vision", weight=3), new_tenant("speech")]
    site = lab.site(workers=2)
    return lab.box(site, port={"rate": "100mbit"}, tenants=tenants, control=control)


def streaming(lab, box, job, tenant):
    team, _ = lab.joined(box, job, tenant=tenant)
    team.send("stream", 0)
    return team


def rates_of(box, name):
    return next(each for each in box.report("rates")["tenants"] if each["tenant"] == name)


def wait_for_allocation(box, **megabits):
    def is_so():
        tenants = box.report("rates")["tenants"]
        found = {each["tenant"]: each["allocated_bits_per_second"] / 1e6 for each in tenants}
        return found == pytest.approx(megabits, rel=0.01)

    wait_until(is_so, f"an allocation of {megabits}")


def refusal(box, command):
    with pytest.raises(LabError) as error:
        box.control(command)
    return str(error.value)


def test_shares_follow_the_file_and_then_the_operator(lab):
    box = two_tenants(lab)
    teams = [streaming(lab, box, "job", tenant) for tenant in (0, 1)]
    wait_for_allocation(box, vision=73.5, speech=24.5)

    assert "max 20 Mbit/s" in box.control("rate set vision --max 20mbit")
    wait_for_allocation(box, vision=20, speech=78)
    assert "20 Mbit/s (operator)" in box.control("rates")

    def received():
        return sum(job["received_bytes"] for job in box.report("jobs") if job["tenant"] == "vision")

    start, before = time.monotonic(), received()
    time.sleep(1)
    in_flight = 2 * 200_000  # one collective of each rank
    assert 0 < received() - before <= 20e6 / 8 * (time.monotonic() - start) + in_flight

    box.control("rate reset vision")
    wait_for_allocation(box, vision=73.5, speech=24.5)
    for team in teams:
        team.stop_stream()


def test_an_impossible_policy_is_refused_and_changes_nothing(lab):
    box = two_tenants(lab)
    before = box.report("rates")
    assert "above the capacity" in refusal(box, "rate set vision --weight 9 --min 101mbit")
    assert "above max" in refusal(box, "rate set vision --min 20mbit --max 10mbit")
    assert "did you mean vision" in refusal(box, "rate set visin --weight 2")
    assert "gbit" in refusal(box, "rate set vision --max 10gbps")
    assert box.report("rates") == before


def test_policy_survives_kill_9_and_a_damaged_file_is_kept(lab, tmp_path):
    box = two_tenants(lab, state_dir=str(tmp_path))
    box.control("rate set speech --weight 7")
    box.process.destroy()
    speech = rates_of(box.start(), "speech")
    assert (speech["weight"], speech["weight_source"]) == (7, "operator")

    box.stop()
    saved = tmp_path / "policy.yaml"
    damaged = saved.read_bytes()[:-5]
    saved.write_bytes(damaged)
    assert rates_of(box.start(), "speech")["weight"] == 1
    assert str(saved) in box.process.log()
    assert str(saved) in box.control("rates")
    assert saved.read_bytes() == damaged


def test_a_reload_changes_tenants_under_running_jobs(lab):
    box = two_tenants(lab)
    teams = [streaming(lab, box, job, tenant) for tenant, job in enumerate("ab")]
    latecomer = lab.team(box, "late")
    for job in "ab":
        job_report(box, job, lambda report: report["chunks"] > 0)

    box.topology["tenants"] = [new_tenant("vision", weight=1), new_tenant("text")]
    box.topology["ports"][0]["mtu"] = 1500
    box.write_topology()
    answer = box.control("reload")
    assert "1 added, 1 changed, 1 removed" in answer
    assert "restart is needed for ports[0].mtu\n" in answer
    wait_for_allocation(box, vision=49, speech=49, text=0)

    latecomer.send("join")
    assert all("wrong token" in failure.message for failure in latecomer.failures())
    lab.joined(box, "new", tenant=1)[0].check([Case(1000)])
    for team in teams:
        team.stop_stream()


def test_sighup_reloads_and_a_bad_file_changes_nothing(lab):
    box = two_tenants(lab)
    box.topology["tenants"][0]["weight"] = 5
    box.write_topology()
    box.process.send_signal(signal.SIGHUP)
    wait_until(lambda: rates_of(box, "vision")["weight"] == 5, "the new weight")

    box.topology["tenants"][0]["weight"] = 6
    box.topology["tenants"][1]["max"] = "10gbps"
    box.write_topology()
    box.process.send_signal(signal.SIGHUP)
    box.process.wait_for_log("nothing was reloaded")
    assert "tenants[1].max" in refusal(box, "reload")
    assert rates_of(box, "vision")["weight"] == 5


def test_job_kill_ends_one_tenants_job_and_says_so_to_its_ranks(lab):
    box = two_tenants(lab)
    victim, bystander = (streaming(lab, box, "job", tenant) for tenant in (0, 1))
    assert "--tenant" in refusal(box, "job kill job")
    assert "no job" in refusal(box, "job kill other")
    box.control("job kill job --tenant vision")
    for failure in victim.failures():
        assert (failure.status, "operator" in failure.message) == ("aborted", True)
    wait_for_progress(box, "job")
    bystander.stop_stream()
