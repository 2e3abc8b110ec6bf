"""Warns when a command under sumbox-run does not use the box, whatever the reason.

The command takes over sumbox-run's process, so another one is left to watch. libsumbox sends it a
datagram at each join, and it ends at the first.
"""

import os
import secrets
import select
import signal
import socket
from dataclasses import dataclass
from typing import NoReturn

_WARN_AFTER_SECONDS = 600
_CAUSES = (
    "That is expected if all its ranks run on other hosts or in containers. Otherwise it made no "
    "group that the box could serve, or it dropped its environment"
)


@dataclass(frozen=True)
class Watcher:
    name: str

    @property
    def address(self) -> str:
        return f"\0sumbox-run-{self.name}"

    def dismiss(self) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"", self.address)


def start_watcher() -> Watcher:
    watcher = Watcher(secrets.token_hex(16))
    ended, while_running = os.pipe()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receipts:
        receipts.bind(watcher.address)
        # It is a grandchild, so that the command does not find a child that it never started.
        if (child := os.fork()) == 0:
            if os.fork() == 0:
                os.close(while_running)
                _watch(receipts, ended)
            os._exit(0)
    os.waitpid(child, 0)
    os.close(ended)
    os.set_inheritable(while_running, True)
    return watcher


def _watch(receipts: socket.socket, ended: int) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.closerange(0, 2)
        ready = select.select([receipts.fileno(), ended], [], [], _WARN_AFTER_SECONDS)[0]
        if receipts.fileno() not in ready:
            when = "has ended" if ready else f"has run for {_WARN_AFTER_SECONDS // 60} minutes"
            text = f"the command {when}, and no process on this host joined the box. {_CAUSES}"
            os.write(2, f"sumbox-run: warning: {text}.\n".encode())
    finally:
        os._exit(0)
