"""The test network does what the other tests take it to do."""

import signal
import sys
from pathlib import Path

import pytest

from sumbox_lab import faults
from sumbox_lab.build import ROOT
from sumbox_lab.host import wait_until

# Each hundred datagrams have a socket, whose buffer holds them however late they are read.
RECEIVE = """
import select, socket
receivers = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(20)]
for index, receiver in enumerate(receivers):
    receiver.bind(("", 9000 + index))
print("listening", flush=True)
while True:
    for receiver in select.select(receivers, [], [])[0]:
        print(int(receiver.recv(1000)), flush=True)
"""

# Bursts of 10 datagrams, each handed to the kernel as one packet (UDP_SEGMENT).
SEND = """
import socket, time
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.setsockopt(socket.IPPROTO_UDP, 103, 100)
for first in range(0, 2000, 10):
    burst = b"".join(b"%100d" % (first + i) for i in range(10))
    sender.sendto(burst, ("198.18.0.100", 9000 + first // 100))
    time.sleep(0.003)
"""


def numbers_that_arrive(network, expected):
    """Once `expected()` have, socket by socket."""
    receiver = network.site.box_host.start([sys.executable, "-c", RECEIVE])
    receiver.wait_for_log("listening")
    network.site.workers[0].start([sys.executable, "-c", SEND]).finish()
    wait_until(lambda: receiver.output().count("\n") > expected(), "the datagrams")
    numbers = map(int, receiver.output().split("\n")[1:-1])
    return sorted(numbers, key=lambda number: number // 100)


def test_loss_hits_single_packets_at_the_given_rate(lab):
    network = lab.network("socket", workers=1)
    lost = faults.lose(network, 0.2)
    arrived = numbers_that_arrive(network, lambda: 2000 - lost.packets())
    assert 280 < lost.packets() < 520
    assert len({number // 10 for number in arrived}) > 190  # not whole bursts


def test_jitter_reorders(lab):
    network = lab.network("socket", workers=1, delay_ms=3, jitter_ms=2)
    arrived = numbers_that_arrive(network, lambda: 1000)
    assert arrived != sorted(arrived)


def test_each_box_of_a_pool_can_be_cut_off_alone(lab):
    network = lab.network("socket", workers=1, boxes=2)
    pool = lab.pool(network.sites)

    def answers(box):
        address, port = box.site.listen.split(":")
        connect = f"import socket; socket.create_connection(('{address}', {port}), 2)"
        return pool.site.workers[0].start([sys.executable, "-S", "-c", connect]).wait(20) == 0

    faults.cut_off(network, network.hosts["box2"])
    assert [answers(box) for box in pool.boxes] == [True, False]
    faults.reconnect(network, network.hosts["box2"])
    wait_until(lambda: answers(pool.boxes[1]), "the second box to be back")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_running(lab, tmp_path, number):
    host = lab.network("socket", workers=1).switch
    command = [ROOT / "scripts/lab", "--no-box", "--workers", 2, "run", "sleep", 1000]
    process = host.start(command, {"TMPDIR": str(tmp_path)})

    def children():
        pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return pids if len(pids) == 6 else None  # four hosts and two ranks

    def runs(pid):
        try:
            return "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    pids = wait_until(children, "the lab to start")
    process.send_signal(number)
    process.wait(20)
    wait_until(lambda: not any(map(runs, pids)), "its processes to end")
    assert number == signal.SIGKILL or list(tmp_path.iterdir()) == []
