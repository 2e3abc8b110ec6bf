"""The other collectives, and the ways to drive them."""

import json

import pytest

from cases import ELEMENTS, Case, every_kind, per_chunk, windows
from sumbox_lab import faults
from sumbox_lab.box import finish_ranks
from sumbox_lab.library import KINDS
from team import Batch, Team


@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize("driver", ["af_packet", "socket"])
def test_every_kind_under_loss(lab, driver, ranks):
    network = lab.network(driver, ranks)
    lost = faults.lose(network, 0.02, "udp")
    team, info = lab.joined(lab.box(network.site))
    chunk = per_chunk(info)
    for count in (0, 1, chunk - 1, chunk, chunk + 1, 50 * chunk + 3):
        team.check(every_kind(ranks, count))
    assert lost.packets() > 0


@pytest.mark.smoke
def test_every_kind_takes_every_type_and_root(lab):
    team, _ = lab.joined(lab.box())
    for root, element in enumerate(ELEMENTS):
        cases = [Case(3001, element, "max", "reduce", root % 3)]
        cases += [Case(3001, element, kind="broadcast", root=root % 3)]
        cases += [Case(3001, element, "min", "reduce_scatter")]
        team.check([*cases, Case(3001, element, kind="all_gather")])


@pytest.mark.smoke
def test_many_collectives_in_flight(lab):
    team, info = lab.joined(lab.box())
    cases = [case for count in range(0, 5000, 500) for case in every_kind(3, count)]
    batch = team.post([*cases, windows(info, 2)])
    batch.verify(team.call("collect"))
    assert [info["completed"] for info in team.call("info")] == [len(cases) + 1] * 3


@pytest.mark.smoke
def test_many_groups_in_one_process_do_not_wait_for_each_other(lab):
    box = lab.box()
    team = lab.team(box)
    keys = [f"group {index}" for index in range(8)]
    for key in keys:
        team.join(key=key)
    assert sorted(job["key"] for job in box.report("jobs")) == keys

    # The ranks post to the groups in opposite orders.
    batch = Batch([Case(20_000 + index) for index in range(len(keys))], team)
    steps = [1, -1, 1]
    for member, step in zip(team, steps, strict=True):
        for key, request in list(zip(keys, batch.requests(member), strict=True))[::step]:
            member.call("post", [request], key)
    batch.verify([got[::step] for got, step in zip(team.call("collect"), steps, strict=True)])


def test_a_subgroup_beside_its_parent(lab):
    team, _ = lab.joined(lab.box())
    pair = Team([team[2], team[0]])
    for rank, member in enumerate(pair):
        member.send("join", key="pair", rank=rank, size=2)
    pair.results()
    pair.check(every_kind(2, 5000), key="pair")
    pair.call("close", key="pair")
    team.check(every_kind(3, 5000))


@pytest.mark.smoke
def test_the_completion_descriptor_tells_when_a_collective_ends(lab):
    team, _ = lab.joined(lab.box())
    first, batch = team[0], Batch([Case(50_000)], team)
    assert not first.call("is_signalled", 0)
    first.call("post", batch.requests(first))
    assert not first.call("is_signalled", 0.2)
    first.send("collect", 0)
    assert first.failure().status == "timeout"

    for member in team.without(first):
        member.call("post", batch.requests(member))
    assert first.call("is_signalled", 20)
    assert not first.call("is_signalled", 0)
    batch.verify([first.call("collect", 0), *team.without(first).call("collect")])


def test_a_barrier_waits_for_the_last_rank(lab):
    team, _ = lab.joined(lab.box())
    batch, early = Batch([Case(kind="barrier")], team), team.without(team[1])
    for member in early:
        member.call("post", batch.requests(member))
    early.send("collect", 300)
    assert [failure.status for failure in early.failures()] == ["timeout"] * 2
    team[1].call("post", batch.requests(team[1]))
    batch.verify(team.call("collect"))


@pytest.mark.smoke
def test_close_finishes_what_was_posted_and_frees_the_group(lab):
    box = lab.box()
    team, info = lab.joined(box)
    batch = Batch([windows(info, 1)], team)
    for member in team:
        member.call("post", batch.requests(member))
    batch.verify(team.call("close"))
    box.wait_until_idle()


@pytest.mark.parametrize(
    "change",
    [{"kind": 99}, {"type": 99}, {"op": 99}, {"kind": 3, "root": 3}, {"type": 11, "op": 4}],
)
def test_a_bad_argument_leaves_the_group_unharmed(lab, change):
    team, _ = lab.joined(lab.box())
    (fields, memory), _ = Case().prepare(3)[0]
    team[0].send("post", [(fields | change, memory)])
    assert team[0].failure().status == "invalid"
    team.check([Case()])


@pytest.mark.smoke
@pytest.mark.parametrize("kind", KINDS)
def test_the_benchmark_runs_each_collective(lab, kind):
    ranks = lab.box().start_bench(
        "bench", f"--collective {kind} -b 96 -e 96K -f 32 -n 3 -w 1 --json"
    )
    report = json.loads(finish_ranks(ranks, 60))
    assert (report["collective"], report["ranks"], report["wrong"]) == (kind, 3, 0)
    if kind != "barrier":
        assert [row["size"] for row in report["results"]] == [96, 3072, 98304]
    assert all(row["out_of_place"]["median_us"] > 0 for row in report["results"])


def test_the_benchmark_prints_the_table_of_nccl_tests_on_rank_0(lab):
    ranks = lab.box().start_bench("bench", "-b 8 -e 32 -f 2 -n 2 -w 1 -d half -o max -c 1")
    text = finish_ranks(ranks, 60)
    rows = [line.split() for line in text.splitlines() if line.strip() and line[0] != "#"]
    assert [row[:4] for row in rows] == [[f"{n}", f"{n // 2}", "half", "max"] for n in (8, 16, 32)]
    assert all(word in text for word in ("algbw", "busbw", "#wrong", "Out of bounds values : 0 OK"))
    assert [rank.output() for rank in ranks[1:]] == ["", ""]
