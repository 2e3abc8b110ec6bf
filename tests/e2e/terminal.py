"""A program on a pseudo-terminal of its own."""

import os
import select
import subprocess
import termios

from sumbox_lab.host import wait_until


class Terminal:
    def __init__(self, scope, command, environment=None, lines=50):
        self.descriptor, theirs = os.openpty()
        scope.callback(os.close, self.descriptor)
        scope.callback(os.close, theirs)
        termios.tcsetwinsize(theirs, (lines, 500))
        self.first_modes = self.modes()
        self.process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "setsid", "--ctty", *command],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=(environment or os.environ) | {"TERM": "xterm"},
        )
        scope.callback(self.process.wait)
        scope.callback(self.process.kill)
        self._shown = b""

    def modes(self):
        return termios.tcgetattr(self.descriptor)

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def shown(self):
        while select.select([self.descriptor], [], [], 0)[0]:
            self._shown += os.read(self.descriptor, 65536)
        return self._shown.decode(errors="replace")

    def wait_for(self, text, times=1):
        wait_until(lambda: self.shown().count(text) >= times, f"the terminal to show {text!r}")
