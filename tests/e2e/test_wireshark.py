"""tshark, with the dissector, reads what real jobs sent."""

import json
import os
import re
import subprocess
from itertools import pairwise

import numpy as np

import oracle
from cases import ELEMENTS, Case, per_chunk
from harness import job_report
from sumbox_lab import faults
from sumbox_lab.build import ROOT
from sumbox_lab.host import wait_until
from sumbox_lab.library import KINDS, OPS, TYPES

PROTOCOL = (ROOT / "docs/protocol.md").read_text()
DISSECTOR = ROOT / "packaging/wireshark/sumbox.lua"
CONTRIBUTION, RESULT, QUERY, RESEND, WAITING, GAP, PROBE, PROBE_REPLY, NOTE = range(1, 10)
END = b"the capture has all that came before this"


class Capture:
    """Of a worker's link."""

    def __init__(self, host):
        self.host, self.file = host, host.scope.new_file(".pcapng")
        self.process = host.start(
            ["dumpcap", "-i", "eth0", "-B", 32, "-q", "-f", "tcp or udp", "-w", self.file]
        )
        self.process.wait_for_log("File: ")

    def stop(self, box):
        address = box.site.listen.partition(":")[0]
        self.host.shell(f"bash -c 'echo {END.decode()} >/dev/udp/{address}/7400'")
        wait_until(lambda: END in self.file.read_bytes(), "the capture to catch up")
        self.process.terminate()
        self.process.finish()
        return self.file


def tshark(file, *arguments):
    # Later versions run no script for root, and in this namespace it is nobody.
    command = ["unshare", "--user"] if os.getuid() == 0 else []
    command += ["tshark", "-n", "-X", f"lua_script:{DISSECTOR}", "-r", file, *arguments]
    # Or a worker's random port may be another protocol's.
    command += ["-oudp.try_heuristic_first:TRUE", "-otcp.try_heuristic_first:TRUE"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Lua" not in done.stdout + done.stderr
    return done.stdout


def as_list(value):
    return value if isinstance(value, list) else [value]


def fields_of(tree):
    flat = tree | tree.get("sumbox.payload_tree", {})
    texts = {name.removeprefix("sumbox."): text for name, text in flat.items()}
    numbers = {name: int(text) for name, text in texts.items() if str(text).isdigit()}
    return texts | numbers | {name: as_list(texts.get(name, [])) for name in ("value", "late_rank")}


def dissect(file):
    """Each sumbox packet's fields, and the names of the messages on TCP."""
    packets, messages = [], []
    layers = "frame ip sumbox sumbox_control _ws.lua.error"
    for frame in json.loads(tshark(file, "-T", "json", "--no-duplicate-keys", "-J", layers)):
        found = frame["_source"]["layers"]
        messages += [m["sumbox_control.type"] for m in as_list(found.get("sumbox_control", []))]
        origin = {"frame": found["frame"]["frame.number"], "source": found["ip"]["ip.src"]}
        packets += [fields_of(tree) | origin for tree in as_list(found.get("sumbox", []))]
    return packets, messages


def of_type(packets, number, **fields):
    return [p for p in packets if p.get("type") == number and fields.items() <= p.items()]


def test_a_job_s_packets_read_as_what_it_sent_and_got(lab):
    box = lab.box(lab.site("socket", workers=2), control={"listen": "198.18.0.100:7555"})
    box.site.listen = "198.18.0.100:7555"  # not the usual port, so it must know them by their looks
    capture = Capture(box.site.workers[1])
    team, info = lab.joined(box)
    group = box.report("jobs")[0]["group"]
    cases = [Case(8, element, OPS[index % 4]) for index, element in enumerate(ELEMENTS)]
    cases += [Case(7, "float16", "avg", output_type="float32", divisor=24)]
    cases += [Case(6, kind="reduce", root=1), Case(20 * per_chunk(info, "float32") + 5)]
    team.check(cases)
    job_report(box, "job", lambda job: job["window"] > 4)  # so that a second time it is batched
    team.check(cases[-1:])
    team.call("close")
    packets, messages = dissect(capture.stop(box))

    assert [*dict.fromkeys(messages)][:3] == ["challenge", "join", "welcome"]
    assert {"start", "leave", "closed"} <= set(messages)
    assert "sumbox.foreign" in str(packets.pop())
    assert {p["group"] for p in packets} == {group}
    assert all(p["sender"] == ("rank" if p["source"] == "198.18.0.2" else "box") for p in packets)

    for sequence, case in enumerate(cases):
        (request, memory), _ = case.prepare(2)[1]
        sent, result = (of_type(packets, n, sequence=sequence)[0] for n in (CONTRIBUTION, RESULT))
        for packet in (sent, result):
            assert (KINDS[packet["kind"]], OPS[packet["op"]]) == (case.kind, case.op)
            assert TYPES[packet["input"]] == case.type
            assert TYPES[packet["output"]] == (case.output_type or case.type)
            assert (packet["count"], packet["root"]) == (case.count, case.root)
            assert case.divisor in (None, packet["argument"])
        assert result["value"] == []  # it is encrypted
        element = case.type
        given = np.frombuffer(memory, oracle.storage(element), min(case.count, 8), request["input"])
        if element in oracle.FLOATS:
            shown = oracle.narrow(np.array([float(text) for text in sent["value"]]), element)
            np.testing.assert_equal(oracle.widen(shown, element), oracle.widen(given, element))
        else:
            assert [int(text) for text in sent["value"]] == given.tolist()

    # The long one left in batches, which are one frame each.
    pieces = of_type(packets, CONTRIBUTION, count=cases[-1].count, rank=1)
    assert len({p["frame"] for p in pieces}) < len(pieces)
    whole = [(i * info["chunk_bytes"] // 4, info["chunk_bytes"]) for i in range(20)]
    assert sorted({(p["offset"], p["length"]) for p in pieces}) == [
        *whole,
        (cases[-1].count - 5, 20),
    ]


def test_loss_a_late_rank_and_a_failure_show(lab):
    network = lab.network("socket", workers=3, mtu=1500)
    box = lab.box(network.site)
    capture = Capture(network.site.workers[0])
    team, info = lab.joined(box)
    faults.lose(network, 0.1, "udp")
    team.check([Case(200 * per_chunk(info, "float32"))])
    answers = faults.Rule(network, f"oifname gpu01 udp length > 72 @th,76,4 {WAITING}")
    team.without(team[2]).post([Case()])
    wait_until(lambda: answers.packets() > 1, "the box to say who is late")
    network.switch.shell("nft flush ruleset")
    notes = faults.Rule(network, f"oifname gpu01 udp length > 72 @th,76,4 {NOTE}")
    box.control("job kill job")
    wait_until(notes.packets, "the box to send the failure as a note")
    file = capture.stop(box)
    packets, _ = dissect(file)

    assert {p["sender"] for p in of_type(packets, GAP)} == {"box", "rank"}
    assert of_type(packets, RESULT, rank=65535, tally=16)
    assert of_type(packets, WAITING, late_rank=["2"])
    for number in (CONTRIBUTION, RESULT):
        assert all("sumbox.loss" in str(p) for p in of_type(packets, number, repair=1))
        assert of_type(packets, number, repair=1)
    [note, *_] = of_type(packets, NOTE, sender="box")
    assert note["sumbox_control"]["sumbox_control.type"] == "failure"

    # As a capture of headers alone would have it.
    subprocess.run(["editcap", "-s", "128", file, file.with_suffix(".cut")], check=True)
    listing = tshark(file.with_suffix(".cut"), "-V", "-P", "-Y", "udp && sumbox.sequence == 7")
    assert re.search(r"sumbox \d+ group \d+, rank 0: contribution #7 \(all_reduce, ", listing)
    assert f"Bytes of payload: {info['chunk_bytes']}" in listing


def test_the_dissector_has_the_manual_s_layout():
    documented = set()
    packets = PROTOCOL.partition("## Packets")[2].partition("\n## ")[0]
    for at, sizes in re.findall(r"^\| (\d+) \| ([\d, ]+) \|", packets, re.MULTILINE):
        ends = np.cumsum([int(at), *map(int, sizes.split(","))])
        documented |= {(int(a), int(b - a)) for a, b in pairwise(ends)}
    rows = re.findall(r"at = (\d+), bytes = (\d+)(.*)", DISSECTOR.read_text())
    # The manual gives the parts of the box's last 8 bytes in words.
    fields = {(int(at), int(n)) for at, n, rest in rows if int(at) < 56 or "box" not in rest}
    assert fields == documented
