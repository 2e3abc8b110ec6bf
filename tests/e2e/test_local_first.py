"""Ranks that share a server combine there first, and callers cannot tell."""

from dataclasses import replace
from pathlib import Path

import pytest

from cases import TYPES_AND_OPS, Case, every_kind, random_inputs
from harness import is_of_a_death, wait_for_progress
from oracle import fold, storage
from sumbox_lab import faults
from sumbox_lab.box import new_tenant
from sumbox_lab.library import KINDS
from sumbox_lab.resources import memory_bytes
from team import Batch

PIECE = 512 * 1024 // 4  # in fp32 elements; the shared ring holds eight


def ranks_on(lab, box, layout, last_rank_sets=None):
    """`layout` has a letter for each rank's server. The ranks have not joined."""
    hosts = [box.site.workers[ord(letter) - ord("a")] for letter in layout]
    prefix = []
    if last_rank_sets:
        script = f'[ $RANK != {len(layout) - 1} ] || export {last_rank_sets}; exec "$@"'
        prefix = ["sh", "-c", script, "sh"]
    return lab.team(box, hosts=hosts, prefix=prefix)


def start(lab, layout, site=None, last_rank_sets=None):
    box = lab.box(site or lab.site("socket", len(set(layout))), dataplane={"memory": "256MiB"})
    return box, ranks_on(lab, box, layout, last_rank_sets)


def joined(lab, layout, site=None):
    box, team = start(lab, layout, site)
    team.join(local_first=1)
    return box, team


def every_type_and_op():
    """Each is just too long to go flat, and does not divide evenly into slices."""
    cases = [
        Case(16384 // storage(element).itemsize + 5, element, op, in_place=index % 2 == 0)
        for index, (element, op) in enumerate(TYPES_AND_OPS)
    ]
    pairs = [("float16", "float32"), ("float32", "bfloat16")]
    return cases + [Case(9001, a, "avg", output_type=b, divisor=24) for a, b in pairs]


def sizes_of_groups(box):
    return sorted(job["size"] for job in box.report("jobs"))


@pytest.mark.parametrize(
    ("layout", "carriers"),
    [
        ("aaaabbbb", [2] * 4),
        ("aaaabb", [2] * 4),
        ("aaaabbb", [2] * 4),
        ("aabbc", [3] * 2),
        ("aaabbb", []),
        ("abab", []),
        pytest.param("aaa", [], marks=pytest.mark.smoke),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_layout_gives_the_oracles_bits(lab, layout, carriers):
    box, team = joined(lab, layout, lab.site() if layout == "aaa" else None)
    assert sizes_of_groups(box) == [*carriers, len(layout)]
    cases = [
        *every_type_and_op(),
        *every_kind(len(layout), 5000),
        Case(0),
        Case(PIECE + 1),  # its last piece leaves slices empty
        Case(9 * PIECE + 7, "bfloat16", "avg", in_place=True),
    ]
    batch = team.post(cases)
    batch.verify(team.call("collect"))
    assert [info["completed"] for info in team.call("info")] == [len(cases)] * len(layout)
    team.call("close")


def test_loss_changes_no_bit_and_a_flat_group_agrees(lab):
    network = lab.network("socket", 2)
    lost = faults.lose(network, 0.01, "udp")
    _, team = joined(lab, "aaaabbb", network.site)
    team.join(key="flat")
    for key in ("", "flat"):
        team.check([*every_type_and_op()[::3], Case(9 * PIECE + 7)], key)
    assert lost.packets() > 0


def link_bytes(host):
    """Sent and received."""
    line = next(row for row in host.shell("cat /proc/net/dev").splitlines() if "eth0" in row)
    counters = line.partition(":")[2].split()
    return int(counters[8]), int(counters[0])


def copies_on_links(team, count):
    hosts = {member.host for member in team}
    before = {host: link_bytes(host) for host in hosts}
    team.check([Case(count, in_place=True)])
    return [
        (now - then) / (4 * count)
        for host in hosts
        for now, then in zip(link_bytes(host), before[host], strict=True)
    ]


def test_each_link_carries_one_copy_each_way_in_bounded_memory(lab):
    network = lab.network("socket", 2, rate=1_000_000_000)
    network.send_single_packets()  # so that every packet's headers count
    _, team = joined(lab, "aaaabbbb", network.site)
    copies = copies_on_links(team, 16 * PIECE)
    print("copies on each link, sent and received:", copies)
    assert all(1 <= copy <= 1.1 for copy in copies), copies
    assert 0 < memory_bytes(team[0].process.pid, "RssShmem") <= 21 << 20


def test_one_rank_can_turn_it_off_for_all(lab):
    _, team = start(lab, "aabb", last_rank_sets="SUMBOX_LOCAL_REDUCE=0")
    team.join(local_first=1)
    assert not team[0].call("is_signalled", 0)
    assert max(copies_on_links(team, PIECE)) >= 2
    assert team[0].call("info")["completed"] == 1


def test_a_setting_that_is_neither_on_nor_off_is_refused(lab):
    _, team = start(lab, "aa", lab.site(), "SUMBOX_LOCAL_REDUCE=maybe")
    team.send("join", local_first=2)
    assert 'local_first is "2"' in team.failures()[0].message
    team[1].send("join", local_first=1)
    assert team[1].failure()[:2] == ("invalid", 'SUMBOX_LOCAL_REDUCE is "maybe": set it to 0 or 1')


def test_collectives_that_share_memory_run_in_order(lab):
    _, team = joined(lab, "aabb")
    count, size = 2 * PIECE, 8 * PIECE
    inputs = random_inputs("float32", 4, count, seed=1)
    # Each step takes the other path, and reads or overwrites what the one before it uses.
    steps = [
        {"input": 0, "output": size, "count": count},
        {"input": size, "output": 0, "count": count, "kind": KINDS.index("broadcast")},
        {"input": 0, "output": 0, "count": count},
        {"input": size - 400, "output": size - 400, "count": 100},
    ]
    for member, values in zip(team, inputs, strict=True):
        memory = bytearray(values.tobytes() * 2)
        member.call("post", [(step, memory) for step in steps])
    once = fold(inputs, "sum", "float32")
    expected = fold([once] * 4, "sum", "float32")
    expected[-100:] = fold([expected[-100:]] * 4, "sum", "float32")
    for memories in team.call("collect"):
        assert memories[0] == expected.tobytes() + once.tobytes()


def test_ranks_that_disagree_get_the_flat_groups_error(lab):
    _, team = start(lab, "aabb")
    common = Case(PIECE)
    for odd in ({"count": PIECE + 1}, {"count": 9}, {"op": "max"}, {"type": "int32"}):
        team.join(local_first=1)
        for member, case in zip(team, [common] * 3 + [replace(common, **odd)], strict=True):
            member.send("run", Batch([case], team).requests(member))
        posted = replace(common, **odd)
        words = [
            f"{team[3].name} posted all_reduce ({posted.op}) of {posted.count} {posted.type}",
            f"posted all_reduce (sum) of {PIECE} float32",
        ]
        for failure in team.failures():
            assert failure.status == "mismatch"
            assert all(word in failure.message for word in words), failure.message
        team.call("__init__", None)  # forgets what was posted


def test_a_late_rank_is_named_and_waited_for(lab):
    _, team = joined(lab, "aabb")
    batch, late = Batch([Case(PIECE)], team), team[3]
    for member in team.without(late):
        member.call("post", batch.requests(member))
    team[0].send("collect", 500)
    assert team[0].failure()[:2] == (
        "timeout",
        f"timed out: collective 1 is waiting for {late.name}",
    )
    assert not team[0].call("is_signalled", 0)
    late.call("post", batch.requests(late))
    assert team[0].call("is_signalled", 10)
    batch.verify(team.call("close"))


def test_a_killed_rank_is_named_by_all_and_leaves_no_file(lab):
    box, team = joined(lab, "aaaabbbb")
    maps = Path(f"/proc/{team[6].process.pid}/maps").read_text().splitlines()
    shared = [line.split(maxsplit=5)[5] for line in maps if line.split()[1] == "rw-s"]
    assert shared == ["/memfd:sumbox (deleted)"]
    assert team[6].call("fork_and_use_group") == (["invalid"] * 4, 0)
    team[6].call("fork_and_linger")
    team.send("stream", 0)
    wait_for_progress(box, "job")
    team[6].process.kill()
    for failure in team.without(team[6]).failures():
        assert failure.status == "rank_lost"
        assert failure.message.startswith(team[6].name)
        assert is_of_a_death(failure)


def test_an_abort_reaches_all(lab):
    _, team = joined(lab, "aabb")
    team.without(team[3]).send("stream", 0)
    team[3].call("abort", "out of data")
    for failure in team.without(team[3]).failures():
        assert failure[:2] == ("aborted", f"{team[3].name} aborted the group: out of data")


def test_a_rank_that_closes_early_is_named(lab):
    _, team = joined(lab, "aabb")
    team[3].call("close")
    batch = Batch([Case(PIECE)], team)
    for member in team.without(team[3]):
        member.send("run", batch.requests(member))
    for failure in team.without(team[3]).failures():
        assert failure.status == "rank_lost"
        assert f"{team[3].name} closed the group" in failure.message


def test_a_box_with_no_room_for_a_slice_fails_every_join(lab):
    box = lab.box(tenants=[new_tenant("lab", max_groups=2)], site=lab.site("socket", 2))
    team = ranks_on(lab, box, "aabb")
    team.send("join", local_first=1)
    assert all("max_groups of 2" in failure.message for failure in team.failures())
