"""Workers and boxes of different protocol versions agree on one, or say which to upgrade.

This release speaks only version 2, so the other side is a script.
"""

import json
import socket

import pytest

from cases import Case


def open_stream(lab, connection):
    connection.settimeout(20)
    return lab.scope.enter_context(lab.scope.enter_context(connection).makefile("rw", 1))


def greet(lab, oldest, newest, other_box=None):
    """Makes a rank join a script that offers these versions."""
    listener = lab.scope.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(20)
    addresses = [f"127.0.0.1:{listener.getsockname()[1]}"]
    addresses += [other_box.site.listen] if other_box else []
    team = lab.team(other_box or lab.configure(lab.site(workers=2)))
    team[0].send("join", address=",".join(addresses))
    stream = open_stream(lab, listener.accept()[0])
    challenge = {"min_version": oldest, "max_version": newest, "nonce": "00" * 16}
    print(json.dumps({"type": "challenge", "new_field": 1} | challenge), file=stream, flush=True)
    return team, stream


def test_a_worker_picks_its_own_version_of_those_that_a_newer_box_speaks(lab):
    _, stream = greet(lab, 1, 5)
    join = json.loads(stream.readline())
    assert (join["type"], join["version"]) == ("join", 2)


@pytest.mark.parametrize(
    ("oldest", "newest", "words"),
    [(4, 5, ["4 to 5", "upgrade libsumbox"]), (1, 1, ["version 1", "upgrade the box"])],
)
def test_a_worker_says_which_side_to_upgrade(lab, oldest, newest, words):
    team, _ = greet(lab, oldest, newest)
    failure = team[0].failure()
    assert failure.status == "refused"
    assert all(word in failure.message for word in words), failure.message


@pytest.mark.slow
def test_a_pool_does_without_a_box_that_is_too_new(lab):
    team, _ = greet(lab, 4, 5, lab.box(lab.site(workers=2)))
    team[1].send("join")
    assert team.results()[0]["boxes"] == 1
    team.check([Case()])
    assert "upgrade libsumbox" in team[0].process.log()


def test_a_box_says_which_side_to_upgrade(lab):
    host, port = lab.box().site.listen.split(":")
    join = {"type": "join", "tenant": "lab", "job": "job", "key": "", "rank": 0, "size": 1}
    join |= {"host": "gpu01", "pid": 1, "timeout_ms": 1000, "proof": ""}
    for version, advice in [(1, "upgrade libsumbox"), (9, "upgrade the box")]:
        stream = open_stream(lab, socket.create_connection((host, int(port))))
        challenge = json.loads(stream.readline())
        assert (challenge["min_version"], challenge["max_version"]) == (2, 2)
        print(json.dumps(join | {"version": version}), file=stream, flush=True)
        assert advice in json.loads(stream.readline())["text"]
