"""sumboxctl plan, against sums worked by hand and against a real box."""

import json
import subprocess

import pytest

from sumbox_lab.build import program
from sumbox_lab.host import wait_until

# In place of the measured figures, so that measuring again changes no test.
FIGURES = {"--core": "40gbit", "--thread-rate": "1tbit", "--threads": "1", "--round-trip": "150"}


def run_plan(flags, figures=FIGURES):
    words = flags.split()
    words += [word for pair in figures.items() if pair[0] not in words for word in pair]
    command = [program("sumboxctl"), "--socket", "/absent", "plan", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def plan(flags, figures=FIGURES):
    return json.loads(run_plan(f"{flags} --json", figures).stdout)["plan"]


def test_the_gain_is_that_of_one_copy_against_a_rings_two():
    found = plan("--servers 16 --link 25gbit --port 100gbit")
    assert found["ports"] == 4
    assert found["gain"] == pytest.approx(0.98 * 30 / 16)
    # A frame of 9026 bytes on the link carries 8896.
    assert found["speed_bits_per_second"] == pytest.approx(0.98 * 25e9 * 8896 / 9026)
    assert found["cores"] == 10
    assert plan("--servers 16 --link 25gbit --port 100gbit --core 10gbit")["cores"] == 39


@pytest.mark.parametrize(
    ("flags", "gigabits"),
    [
        ("--thread-rate 12gbit", 12),
        ("--thread-rate 12gbit --nics 2", 12),
        ("--thread-rate 12gbit --ranks-per-server 4", 4 * 12),
        ("--thread-rate 12gbit --ranks-per-server 6", 2 * 12),  # three copies, of two slices each
        ("--thread-rate 2gbit --ranks-per-server 32", 16 * 2),
        ("--pcie 63gbit", 63 * 8896 / 9026),  # the NIC's slot
        ("--pcie 63gbit --nics 2", 63),  # the GPU's
    ],
)
def test_the_workers_threads_or_pcie_can_be_the_limit(flags, gigabits):
    found = plan(f"--servers 4 --link 100gbit {flags}")
    assert found["limit"] == "workers"
    assert found["speed_bits_per_second"] == pytest.approx(gigabits * 1e9)
    assert found["workers_bits_per_second"] == found["speed_bits_per_second"]


def test_more_threads_carry_more_but_not_in_proportion():
    flags = "--servers 4 --link 100gbit --thread-rate 10gbit"
    one, two, four = (plan(f"{flags} --threads {n}")["speed_bits_per_second"] for n in (1, 2, 4))
    assert one < two < four
    assert four / two < two / one < 2
    assert two / one == pytest.approx(1.44, abs=0.005)  # as docs/performance.md has it
    assert plan(flags, figures={"--core": "40gbit"})["speed_bits_per_second"] == four


def test_it_says_how_much_faster_a_ring_would_be():
    slow = "--servers 4 --link 100gbit --thread-rate 12gbit"
    ideal = 100 * 8896 / 9026 * 4 / 6
    assert f"a ring at its best would be {ideal / 12:.2f} times as fast" in plan(slow)["verdict"]
    assert "a ring would be 2.00 times as fast" in plan(f"{slow} --ring 24gbit")["verdict"]
    assert "would be" not in plan(f"{slow} --ring 12gbit")["verdict"]
    assert "can be 1.50 times as fast" in plan(f"{slow} --ring 8gbit")["verdict"]


def test_pcie_limits_the_ring_too():
    assert plan("--servers 4 --link 100gbit --pcie 63gbit")["gain"] == pytest.approx(6 / 4)


@pytest.mark.parametrize(("transport", "name"), [("kernel", "kernel UDP"), ("dpdk", "DPDK")])
def test_the_measured_figures_follow_the_mtu(transport, name):
    flags = f"--servers 4 --link 400gbit --transport {transport}"
    plans = [plan(f"{flags} --mtu {mtu}", figures={}) for mtu in (1500, 4200, 9000)]
    speeds = [each["workers_bits_per_second"] for each in plans]
    assert speeds[0] < speeds[1] < speeds[2]
    assert plans[0]["cores_needed"] > plans[2]["cores_needed"]
    assumptions = "\n".join(plans[0]["assumptions"])
    assert f"over {name}" in assumptions
    assert "PCIe has not been measured" in assumptions


def test_the_window_follows_the_speed():
    # 1.15 ms of 25 Gbit/s is 390 chunks, and a quarter of the window is in flight.
    assert plan("--servers 4 --link 25gbit")["window"] == 2048
    assert plan("--servers 4 --link 25gbit --ranks-per-server 8")["window"] == 256
    found = plan("--servers 4 --link 400gbit")
    assert (found["window"], found["limit"]) == (4096, "links")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--servers 2 --link 10gbit", "two servers"),
        ("--servers 8 --link 10gbit --jobs 4", "two servers"),
        ("--servers 16 --link 10gbit --ports 8", "ports take in too little"),
        ("--servers 1024 --link 10gbit", "ports take in too little"),
        ("--servers 32 --link 10gbit --core 1gbit", "cores take in too little"),
        ("--servers 8 --link 10gbit --ranks-per-server 6", "3 copies"),
        ("--servers 8 --link 100gbit --round-trip 2000", "too little in flight"),
        ("--servers 8 --link 100gbit --thread-rate 12gbit", "threads carry only 12 Gbit/s"),
        ("--servers 8 --link 100gbit --nics 4 --pcie 100gbit", "PCIe slots carry only"),
        ("--servers 8 --link 10gbit --ring 10gbit", "links allow the box no more"),
    ],
)
def test_it_says_when_there_is_no_gain(flags, reason):
    text = run_plan(flags).stdout
    assert text.startswith("There is no gain")
    assert reason in text.splitlines()[0]
    assert "This assumes" in text


@pytest.mark.parametrize(
    ("flags", "status", "hint"),
    [
        ("--servers 4", 2, "--link"),
        ("--servers 4 --link 10gbps", 2, "write gbit"),
        ("--servers 4 --link unlimited", 2, "1mbit to 10tbit"),
        ("--servers 2.5 --link 1gbit", 2, "whole number"),
        ("--servers 4 --link 1gbit --transport rdma", 2, "kernel or dpdk"),
        ("--servers 9 --link 1gbit --jobs 2", 1, "equal jobs"),
        ("--servers 256 --link 1gbit --ranks-per-server 8", 1, "may have 1024"),
        ("--servers 4096 --link 1gbit --ranks-per-server 8 --jobs 2048", 1, "a box has 4096"),
    ],
)
def test_a_bad_cluster_gets_one_line(flags, status, hint):
    done = run_plan(flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert hint in done.stderr


@pytest.mark.parametrize("mebibytes_short", [0, 1])
def test_the_memory_is_just_what_a_real_box_needs_for_that_window(lab, mebibytes_short):
    found = plan("--servers 4 --jobs 2 --link 5gbit --mtu 1500")
    memory = found["memory_bytes"] - (mebibytes_short << 20)
    box = lab.box(lab.site(workers=2), port={"mtu": 1500}, dataplane={"memory": memory})
    assert found["cores"] == 1  # as this box has
    teams = [lab.joined(box, job)[0] for job in "ab"]
    for team in teams:
        team.send("stream", 0.05)

    def have_their_shares():
        windows = {job["window"] for job in box.report("jobs")}
        return len(windows) == 1 and windows.pop() == found["window"] * (8 - mebibytes_short) // 8

    wait_until(have_their_shares, "both jobs to have the window that the memory allows")
