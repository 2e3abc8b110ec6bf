"""What the box refuses, and what it keeps to itself."""

import base64
import socket
import stat
import sys
import time
from contextlib import suppress

import pytest

from cases import Case, assortment
from sumbox_lab.box import new_tenant
from sumbox_lab.host import wait_until

CAPTURE = """
import socket, sys
every_frame = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
every_frame.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
print("capturing", flush=True)
while True:
    print(every_frame.recv(65536).hex(), flush=True)
"""


def connect(lab, box):
    host, port = box.site.listen.split(":")
    return lab.scope.enter_context(socket.create_connection((host, int(port)), timeout=20))


def read_until_closed(connection):
    """Returns all that the box said. Raises where it keeps the connection."""
    deadline, said = time.monotonic() + connection.gettimeout(), b""
    with suppress(ConnectionResetError):
        while more := connection.recv(4096):
            assert time.monotonic() < deadline
            said += more
    return said.decode()


def refusal(member):
    member.send("join", timeout_ms=600_000)  # a refusal that waited for it would count as a hang
    failure = member.failure()
    assert failure.status == "refused", failure.message
    return failure.message


def test_the_token_is_in_no_packet_and_no_log(lab):
    network = lab.network(mtu=1500)
    capture = network.switch.start([sys.executable, "-c", CAPTURE])
    capture.wait_for_log("capturing")
    box = lab.box(network.site)
    token = box.topology["tenants"][0]["token"]
    team, _ = lab.joined(box, "first-job", SUMBOX_DEBUG="1")
    team.check([Case(10)])
    reports = [box.control(name, "--json") for name in ("status", "jobs", "ports", "rates")]
    mistyped = lab.team(box, "last-job", SUMBOX_TOKEN=token + "x", SUMBOX_DEBUG="1")[0]
    logs = [refusal(mistyped), box.process.log(), *reports]
    logs += [member.process.error_output() for member in (*team, mistyped)]

    capture.wait_for_log(b"last-job".hex())
    assert b"first-job".hex() in capture.output()  # so the capture saw the joins
    text = token.encode()
    for form in (text, text.hex().encode(), base64.b64encode(text)[:40], bytes.fromhex(token)):
        assert form.hex() not in capture.output()
    assert [log for log in logs if token in log] == []


def test_one_tenants_token_does_not_admit_another(lab):
    tenants = [new_tenant("vision"), new_tenant("speech")]
    box = lab.box(tenants=tenants)
    assert "token" in refusal(lab.team(box, SUMBOX_TOKEN=tenants[1]["token"])[0])
    assert "token" in refusal(lab.team(box, prefix=["env", "-u", "SUMBOX_TOKEN"])[0])
    assert box.report("jobs") == []


@pytest.mark.parametrize(("limit", "value"), [("max_groups", 1), ("max_connections", 3)])
def test_a_tenant_at_its_limit_is_refused_and_others_are_not(lab, limit, value):
    tenants = [new_tenant("small", **{limit: value}), new_tenant("other")]
    box = lab.box(tenants=tenants, dataplane={"memory": "256MiB"})
    first, _ = lab.joined(box, "first")
    second = lab.team(box, "second")
    assert limit in refusal(second[0])
    lab.joined(box, tenant=1)[0].check([Case()])

    first.call("close")
    wait_until(lambda: box.report("status")["groups"] == 1, "the first group to end")
    second.join()
    second.check([Case()])


def test_max_memory_bounds_what_a_tenant_reserves(lab):
    box = lab.box(
        tenants=[new_tenant("small", max_memory="4MiB"), new_tenant("tiny", max_memory=1024)]
    )
    assert "max_memory" in refusal(lab.team(box, tenant=1)[0])
    team, info = lab.joined(box)
    team.check(assortment(info, chunks=500))
    assert 0 < box.report("status")["memory_reserved_bytes"] <= 4 << 20
    assert info["window"] == 64


def test_a_full_box_refuses_a_group_and_keeps_the_others(lab):
    box = lab.box(lab.site(workers=2), dataplane={"memory": "2MiB"})
    team, info = lab.joined(box)
    team[0].send("join", key="huge", rank=0, size=1024)
    failure = team[0].failure()
    assert failure.status == "refused"
    assert "memory" in failure.message
    team.check(assortment(info))


def test_connections_over_the_limit_are_refused(lab):
    box = lab.box(control={"max_connections": 3})
    team, _ = lab.joined(box)
    assert "max_connections" in read_until_closed(connect(lab, box))
    assert "connections" in refusal(lab.team(box, "extra")[0])
    team.check([Case()])


@pytest.mark.smoke
@pytest.mark.parametrize(
    "message",
    [b"x" * 4097, b"GET / HTTP/1.1\r\n\r\n", b"{}\n", b"[" * 4000 + b"\n", b"\xff\x00\n"],
    ids=["too long", "http", "empty", "nested", "binary"],
)
def test_a_bad_message_ends_only_its_own_connection(lab, message):
    box = lab.box()
    team, _ = lab.joined(box)
    connection = connect(lab, box)
    connection.sendall(message)
    assert "expected a sumbox join" in read_until_closed(connection)
    team.check([Case()])


def test_stalled_clients_delay_nobody_and_are_dropped(lab):
    box = lab.box()
    stalled = [connect(lab, box) for _ in range(50)]
    for connection in stalled[::2]:
        connection.sendall(b'{"half a mess')
    admin = lab.scope.enter_context(socket.socket(socket.AF_UNIX))
    admin.connect(str(box.socket))

    team, info = lab.joined(box)
    team.check(assortment(info))
    assert box.report("status")["connections"] == 53  # so all this happened while they stalled
    for connection in stalled:
        assert "no join came" in read_until_closed(connection)
    team.check([Case()])


def test_the_admin_socket_is_for_its_owner_and_group(lab):
    box = lab.configure()
    lab.boxes.append(box.start(["sh", "-c", 'umask 0; exec "$@"', "sh"]))
    assert stat.S_IMODE(box.socket.stat().st_mode) == 0o660
