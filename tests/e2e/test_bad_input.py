"""Each mistake gets one line that names the fix."""

import socket
import sys
from pathlib import Path

import pytest

from cases import Case, assortment
from harness import WITHOUT_CAPABILITIES
from sumbox_lab.build import ROOT, program
from sumbox_lab.host import wait_until

TOPOLOGY = """\
version: 1
control:
  listen: 127.0.0.1:7400
ports:
  - name: p0
    driver: af_packet
    device: absent0
    address: 198.18.0.200/24
    mtu: 9000
    rate: 10gbit
"""


def complaint(process):
    """The last line of a program that has to fail, which must be its only error."""
    assert process.wait(30) > 0
    *earlier, last = process.log().strip().splitlines()
    assert [line for line in earlier if "info" not in line] == []
    return last


def run(lab, *command):
    return lab.site().box_host.start([program(command[0]), *command[1:]])


@pytest.mark.parametrize("flags", [["--check"], []])
@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("mtu:", "mut:", 9, ["mut", "mtu"]),
        ("    mtu: 9000", "    name: p1", 9, ["name"]),
        ("0.200/24", "0.300/24", 8, ["address", "198.18.0.300"]),
        ("10gbit", "10gbps", 10, ["rate", "gbit"]),
        ("9000", "90000", 9, ["mtu", "9216"]),
        ("version: 1", "version: 7", 1, ["version", "1"]),
    ],
)
def test_a_mistake_in_the_topology(lab, tmp_path, flags, old, new, line, words):
    file = tmp_path / "box.yaml"
    file.write_text(TOPOLOGY.replace(old, new))
    _, place, hint = complaint(run(lab, "sumboxd", "--config", file, *flags)).partition(
        f"box.yaml:{line}:"
    )
    assert place
    assert all(word in hint for word in words), hint


@pytest.mark.parametrize(
    "text",
    [
        TOPOLOGY,
        "\ufeff" + TOPOLOGY.replace("\n", "\r\n"),
        TOPOLOGY.replace("10gbit", "10 Gbit").replace("9000", '"9000"'),
        TOPOLOGY.replace("10gbit", "&fast 2.5gbit")
        + "servers: [{name: a, links: [{address: 198.18.0.1, rate: *fast}]}]",
    ],
    ids=["plain", "windows", "spaces and quotes", "anchor"],
)
def test_check_passes_on_a_machine_that_lacks_the_ports(lab, tmp_path, text):
    (tmp_path / "box.yaml").write_bytes(text.encode())
    assert run(lab, "sumboxd", "--config", tmp_path / "box.yaml", "--check").wait(30) == 0


def test_a_missing_topology(lab):
    assert "absent.yaml" in complaint(run(lab, "sumboxd", "--config", ROOT / "absent.yaml"))


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_missing_interface(lab, driver):
    line = complaint(lab.configure(lab.site(driver, 1), port={"device": "eth9"}).launch())
    assert "eth9" in line
    assert "eth1" in line  # the one that exists


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_missing_privileges(lab, driver):
    line = complaint(lab.configure(lab.site(driver, 1)).launch(WITHOUT_CAPABILITIES))
    assert "CAP_NET_RAW" in line.upper()


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_a_taken_port(lab, kind):
    box = lab.configure()
    host, port = box.site.listen.split(":")
    with socket.socket(type=kind) as owner:
        owner.bind((host, int(port)))
        if kind == socket.SOCK_STREAM:
            owner.listen()
        line = complaint(box.launch())
    assert port in line
    assert "another" in line


def test_a_second_box_does_not_take_over_the_admin_socket(lab):
    first = lab.box()
    second = lab.configure(control={"admin_socket": str(first.socket)})
    assert str(first.socket) in complaint(second.launch())
    assert first.report("status")["listen"] == first.site.listen


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a GPU")
def test_cuda_without_a_gpu(lab):
    line = complaint(lab.configure(reduce={"engine": "cuda"}).launch())
    assert "cuda" in line.lower()
    assert "cpu" in line or "auto" in line


def test_sumboxctl_without_a_box(lab, tmp_path):
    line = complaint(run(lab, "sumboxctl", "--socket", tmp_path / "absent.sock", "status"))
    assert "absent.sock" in line
    assert "sumboxd" in line


def test_an_unreachable_box(lab):
    box = lab.configure(lab.site(workers=2))
    member = lab.team(box)[0]
    member.send("join", timeout_ms=500)
    failure = member.failure()
    assert failure.status == "unreachable"
    assert box.site.listen in failure.message
    assert "SUMBOX_ADDR" in failure.message or "sumboxd" in failure.message

    for bench in box.start_bench("job", "--timeout 1"):
        assert bench.wait(20) == 1
        waiting, error = bench.error_output().splitlines()
        assert "waiting up to 1 s for a box" in waiting
        assert box.site.listen in error


def test_the_bench_says_that_one_rank_measures_no_box(lab):
    [bench] = lab.configure(lab.site(workers=1)).start_bench("job", "-b 8 -e 1K")
    assert "Out of bounds values : 0 OK" in bench.finish()
    assert "never reaches the box" in bench.error_output()


@pytest.mark.parametrize(
    ("env", "status", "word"),
    [
        ({"SUMBOX_TOKEN": "wrong"}, "refused", "token"),
        ({"SUMBOX_TENANT": "nobody"}, "refused", "tenant"),
        ({"SUMBOX_ADDR": "127.0.0.1:99999"}, "invalid", "127.0.0.1:99999"),
        ({"SUMBOX_IFNAME": "absent0"}, "invalid", "absent0"),
        ({"RANK": "2"}, "invalid", "rank"),
        ({"WORLD_SIZE": "many"}, "invalid", "WORLD_SIZE"),
    ],
)
def test_a_wrong_worker_setting(lab, env, status, word):
    member = lab.team(lab.box(), **env | {"WORLD_SIZE": env.get("WORLD_SIZE", "2")})[0]
    member.send("join", timeout_ms=5000)
    failure = member.failure()
    assert failure.status == status
    assert word in failure.message


def test_a_token_file_may_end_in_a_newline(lab, tmp_path):
    box = lab.box()
    (tmp_path / "token").write_text(box.topology["tenants"][0]["token"] + "\r\n")
    team, _ = lab.joined(
        box, prefix=["env", "-u", "SUMBOX_TOKEN"], SUMBOX_TOKEN_FILE=str(tmp_path / "token")
    )
    team.check([Case()])


SEND_RUBBISH = """
import random, socket, sys, time
sender = socket.socket(type=socket.SOCK_DGRAM)
for size in [0, 1, 63, 64, 65, 200, 1400] * 10:
    sender.sendto(random.Random(size).randbytes(size), (sys.argv[1], int(sys.argv[2])))
    time.sleep(0.001)
"""


@pytest.mark.parametrize("where", ["af_packet", pytest.param("loopback", marks=pytest.mark.smoke)])
def test_malformed_packets_raise_named_counters_and_harm_nobody(lab, where):
    box = lab.box(lab.site(where))
    team, info = lab.joined(box)

    def drops():
        port = {
            name: n for name, n in box.report("ports")[0]["drops"].items() if "other" not in name
        }
        return port | box.report("status")["drops"]

    before = drops()
    target = [box.site.ports[0]["address"].partition("/")[0], box.site.listen.partition(":")[2]]
    box.site.workers[0].start([sys.executable, "-c", SEND_RUBBISH, *target]).finish()
    wait_until(lambda: sum(drops().values()) - sum(before.values()) >= 70, "70 counted drops")
    raised = [name for name, count in drops().items() if count > before.get(name, 0)]
    assert len(raised) >= 2  # too short is not the same cause as not ours
    team.check(assortment(info))
