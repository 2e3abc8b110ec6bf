"""sumboxctl plan, against sums worked by hand and against a real box."""

import json
import subprocess

import pytest

from sumbox_lab.build import program
from sumbox_lab.host import wait_until


def run_plan(flags):
    command = [program("sumboxctl"), "--socket", "/absent", "plan", *flags.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def plan(flags):
    return json.loads(run_plan(f"{flags} --json").stdout)["plan"]


def test_the_gain_is_that_of_one_copy_against_a_rings_two():
    found = plan("--servers 16 --link 25gbit --port 100gbit")
    assert found["ports"] == 4
    assert found["gain"] == pytest.approx(0.98 * 30 / 16)
    # A frame of 9026 bytes on the link carries 8896, and a core takes in 37.8 Gbit/s.
    assert found["speed_bits_per_second"] == pytest.approx(0.98 * 25e9 * 8896 / 9026)
    assert found["cores"] == 11
    assert plan("--servers 16 --link 25gbit --port 100gbit --core 10gbit")["cores"] == 39


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--servers 2 --link 10gbit", "two servers"),
        ("--servers 8 --link 10gbit --jobs 4", "two servers"),
        ("--servers 16 --link 10gbit --ports 8", "ports take in too little"),
        ("--servers 1024 --link 10gbit", "ports take in too little"),
        ("--servers 32 --link 10gbit --core 1gbit", "cores take in too little"),
        ("--servers 8 --link 10gbit --ranks-per-server 6", "3 copies"),
        ("--servers 8 --link 400gbit", "too little in flight"),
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
    found = plan("--servers 4 --jobs 2 --link 1gbit --mtu 1500")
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
