"""Fewer bytes on the wire: SUMBOX_WIRE, and chunks of zeros."""

import json

import numpy as np
import pytest

import oracle
from cases import Case, per_chunk
from sumbox_lab import faults
from sumbox_lab.box import finish_ranks, start_ranks
from sumbox_lab.build import program
from sumbox_lab.library import TYPES
from team import Batch
from test_local_first import start

WIRES = {"bf16": "bfloat16", "fp16": "float16"}


def received_bytes(box):
    return box.report("ports")[0]["received_bytes"]


def all_reduce(team, inputs):
    """The ranks' common sum of these fp32 arrays."""
    fields = {"input": 0, "output": 0, "count": len(inputs[0])}
    for member, values in zip(team, inputs, strict=True):
        member.send("run", [(fields, bytearray(values.tobytes()))])
    [total] = {bytes(memory) for [memory] in team.results()}
    return np.frombuffer(total, np.float32)


@pytest.mark.smoke
@pytest.mark.parametrize("name", WIRES)
def test_sums_of_fp32_are_rounded_and_nothing_else_is(lab, name):
    team, info = lab.joined(lab.box(), SUMBOX_WIRE=name)
    assert TYPES[info["wire_type"]] == WIRES[name]
    full = per_chunk(info, WIRES[name])
    rounded = [
        Case(count, op=op, kind=kind, root=2, in_place=op == "sum", wire=WIRES[name])
        for kind in ("all_reduce", "reduce", "reduce_scatter")
        for op in ("sum", "avg")
        for count in (0, 1, full, 7 * full + 1)
    ]
    odd_values = [(0.0, 0.0, 0.0), (-0.0, -0.0, -0.0), (65520.0, -1.0, 0.0), (4e4, 4e4, 4e4)]
    rounded += [
        Case(9001, op=op, values=values, wire=WIRES[name])
        for values in odd_values
        for op in ("sum", "avg")
    ]
    exact = [
        *(Case(9001, op=op) for op in ("product", "min", "max")),
        *(Case(9001, kind=kind) for kind in ("broadcast", "all_gather", "barrier")),
        *(Case(9001, element) for element in ("float64", "float16", "bfloat16", "int32")),
        Case(9001, "float32", output_type="bfloat16"),
        Case(9001, "float16", output_type="float32"),
    ]
    batch = team.post(rounded + exact)
    batch.verify(team.call("collect"))


@pytest.mark.parametrize(
    ("name", "unit", "tiny"), [("bf16", 2**-8, 2**-134), ("fp16", 2**-11, 2**-25)]
)
def test_half_the_bytes_give_a_sum_within_the_documented_bound(lab, name, unit, tiny):
    box = lab.box(lab.site(workers=5))
    team, _ = lab.joined(box, SUMBOX_WIRE=name)
    rng, shape = np.random.default_rng(1), (len(team), 400_000)
    inputs = (rng.standard_normal(shape) * 2.0 ** rng.integers(-30, 11, shape[1])).astype("f4")
    before = received_bytes(box)
    total = all_reduce(team, inputs)
    assert (received_bytes(box) - before) / inputs.nbytes < 0.53

    error = abs(total - inputs.sum(0, dtype="f8"))
    bound = 2.01 * unit * abs(inputs).sum(0, dtype="f8") + 1.01 * (len(team) + 1) * tiny
    assert 0.6 < (error / bound).max() <= 1


def test_loss_changes_no_rounded_bit(lab):
    network = lab.network("socket")
    lost = faults.lose(network, 0.02, "udp")
    team, _ = lab.joined(lab.box(network.site), SUMBOX_WIRE="bf16")
    team.check([Case(1_000_003, in_place=True, wire="bfloat16")])
    assert lost.packets() > 0


def test_a_local_first_group_rounds_each_servers_sum(lab):
    box = lab.box(lab.site("socket", 2), dataplane={"memory": "256MiB"})
    hosts = [host for host in box.site.workers for _ in range(2)]
    team = lab.team(box, hosts=hosts, SUMBOX_WIRE="bf16")
    team.join(local_first=1)
    inputs = np.random.default_rng(2).standard_normal((4, 200_001)).astype("f4")
    servers = [inputs[0] + inputs[1], inputs[2] + inputs[3]]
    assert (
        all_reduce(team, inputs).tobytes()
        == oracle.fold_on_wire(servers, "sum", "bfloat16").tobytes()
    )
    # Partial sums of 16-bit floats are fp32 too, and must stay so.
    team.check([Case(1000, wire="bfloat16"), Case(90_001, "float16", output_type="float32")])


@pytest.mark.parametrize(
    ("layout", "element"), [("ab", "float32"), ("aa", "float32"), ("ab", "bfloat16")]
)
def test_ranks_that_disagree_about_the_wire_are_told_so(lab, layout, element):
    _, team = start(lab, layout, last_rank_sets="SUMBOX_WIRE=bf16")
    team.join(local_first=1)
    for member, case in zip(team, [Case(90_000, element), Case(90_000)], strict=True):
        member.send("run", Batch([case], team).requests(member))
    for failure in team.failures():
        assert failure.status == "mismatch"
        words = f"{team[1].name} posted all_reduce (sum) of 90000 float32 under SUMBOX_WIRE=bf16"
        assert words in failure.message
        assert failure.message.count("SUMBOX_WIRE") == 1


def test_the_site_file_sets_the_wire_and_any_other_value_is_an_error(lab):
    box, file = lab.box(lab.site(workers=2)), lab.scope.new_file(".conf")
    file.write_text("SUMBOX_WIRE=fp16\n")
    for settings, wire in (({}, "float16"), ({"SUMBOX_WIRE": "fp32"}, "float32")):
        _, info = lab.joined(box, wire, SUMBOX_CONFIG=str(file), **settings)
        assert TYPES[info["wire_type"]] == wire
    team = lab.team(box, SUMBOX_WIRE="int8")
    team.send("join")
    failure, _ = team.failures()
    assert failure.status == "invalid"
    assert 'SUMBOX_WIRE is "int8": set it to bf16 or fp16' in failure.message


def test_the_benchmark_expects_rounded_sums(lab):
    box = lab.box()
    command = [program("sumbox-bench"), *"-b 64K -e 64K -w 0 -n 1 -o all --json".split()]
    env = box.environment("bench") | {"SUMBOX_WIRE": "fp16"}
    assert json.loads(finish_ranks(start_ranks(box.site.workers, command, env)))["wrong"] == 0


def test_chunks_of_zeros_travel_as_headers_both_ways(lab):
    box = lab.box(lab.site(workers=2), port={"multicast": "off"})
    team, info = lab.joined(box)
    inputs = np.zeros((2, 500, per_chunk(info)), "f4")
    inputs[0, ::10, -1], inputs[1, ::20, 0] = 1.5, -0.0
    inputs = inputs.reshape(2, -1)
    [before] = box.report("ports")
    assert all_reduce(team, inputs).tobytes() == oracle.fold(inputs, "sum", "float32").tobytes()
    [after] = box.report("ports")
    for counter, payloads in (("received_bytes", 0.075), ("sent_bytes", 0.1)):
        assert payloads < (after[counter] - before[counter]) / inputs.nbytes < payloads + 0.03
