"""A rank's memory and descriptors follow its use, and a rank that runs out of either says so."""

import resource
from pathlib import Path

import pytest

from cases import Case
from sumbox_lab import build
from sumbox_lab.host import wait_until
from sumbox_lab.resources import memory_bytes

KIB, MIB = 1 << 10, 1 << 20
MOST_BYTES_WHEN_IDLE = 200 * KIB  # for each group
LARGE = Case(3 * MIB, in_place=True)

without_sanitizer = pytest.mark.skipif(
    bool(build.option("SUMBOX_SANITIZE")), reason="a sanitizer keeps memory of its own"
)


def descriptors(member):
    """What each leads to, by its number."""
    links = Path(f"/proc/{member.process.pid}/fd").iterdir()
    return {int(link.name): str(link.readlink()) for link in links}


def resident_bytes(member, kind="RssAnon"):
    return memory_bytes(member.process.pid, kind)


def pair(lab):
    box = lab.box(lab.site(workers=2), dataplane={"memory": "256MiB"})
    # With a fixed threshold, malloc gives the test's own tensors back as soon as they are freed.
    return lab.team(box, MALLOC_MMAP_THRESHOLD_="131072")


def wait_for_growth_below(member, before, limit):
    what = f"the rank to hold less than {limit // KIB} KiB more than before"
    wait_until(lambda: resident_bytes(member) - before < limit, what)


@without_sanitizer
@pytest.mark.parametrize("local_first", [0, 1])
def test_100_idle_groups_take_little_more_than_their_sockets(lab, local_first):
    team = pair(lab)
    rank = team[0]
    team.join(local_first=local_first)  # this one pays for what the process has once
    bytes_before, descriptors_before = resident_bytes(rank), descriptors(rank)
    for key in map(str, range(100)):
        team.join(key=key, local_first=local_first)
        team.check([Case(1)], key)

    new = [to for number, to in descriptors(rank).items() if number not in descriptors_before]
    sockets = [to for to in new if to.startswith("socket:")]
    assert len(sockets) <= 100 * 4  # control, two paths and multicast
    assert len(new) - len(sockets) <= 100 * (2 + local_first)  # epoll, a timer, and the doorbell
    wait_for_growth_below(rank, bytes_before, 100 * MOST_BYTES_WHEN_IDLE)


@without_sanitizer
def test_groups_that_go_idle_give_back_the_memory_of_a_large_sum(lab):
    team, keys = pair(lab), "abcde"
    team.join()
    team.check([Case(1)])
    before = resident_bytes(team[0])
    for key in keys:
        team.join(key=key)
    for _ in range(2):
        for key in keys:
            team.check([LARGE], key)
        team.call("nothing")  # so that the ranks let go of the last order's tensor
        wait_for_growth_below(team[0], before, len(keys) * 512 * KIB)


def test_an_idle_local_first_group_gives_back_its_shared_memory(lab):
    team = pair(lab)
    team.join(local_first=1)
    for _ in range(2):
        team.check([LARGE])
        wait_until(lambda: ring_bytes(team[0]) == 4 * KIB, "all but the ring's counters to go")


def ring_bytes(member):
    """What the ring takes of the host's memory, whichever ranks have it in their page tables."""
    process = Path(f"/proc/{member.process.pid}")
    (line,) = (each for each in (process / "maps").open() if "memfd:sumbox" in each)
    try:
        return (process / "map_files" / line.split()[0]).stat().st_blocks * 512
    except PermissionError:  # only real root may look there
        return resident_bytes(member, "RssShmem")


def failures_under_rising_limits(lab, kind, limit_for, local_first=0, host="127.0.0.1"):
    """Rank 1 of a new pair joins with ever more room until it can. Returns its failures so far."""
    box, failures = lab.box(lab.site(workers=2)), []
    address = f"{host}:{box.site.listen.rpartition(':')[2]}"
    for room in range(60):
        team = lab.team(box, f"job{room}", SUMBOX_ADDR=address)
        team[1].call("join", key="loads the library", rank=0, size=1)
        limit = limit_for(team[1], room)
        resource.prlimit(team[1].process.pid, kind, (limit, limit))
        team.send("join", local_first=local_first)
        _, failure = team[1]._reply()
        for member in team:
            member.process.destroy()
        if failure is None:
            return failures
        failures.append(failure[:2])
    raise AssertionError(f"no limit was enough: {failures[-1]}")


@without_sanitizer
@pytest.mark.parametrize(("local_first", "host"), [(0, "localhost"), (1, "127.0.0.1")])
def test_a_rank_that_is_out_of_descriptors_says_so(lab, local_first, host):
    def limit_for(member, room):
        return len(descriptors(member)) + room

    failures = failures_under_rising_limits(
        lab, resource.RLIMIT_NOFILE, limit_for, local_first, host
    )
    assert len(failures) > 5
    assert "Too many open files" in failures[0][1]  # it could not even read its settings
    assert [f for f in failures[1:] if f[0] != "system" or "out of descriptors" not in f[1]] == []


@without_sanitizer
def test_a_rank_that_is_out_of_memory_says_so(lab):
    def limit_for(member, room):
        return memory_bytes(member.process.pid, "VmSize") + (1 + 2 * room) * MIB

    failures = failures_under_rising_limits(lab, resource.RLIMIT_AS, limit_for)
    assert len(failures) > 1
    assert [f for f in failures if f[0] != "system" or "out of memory" not in f[1]] == []
