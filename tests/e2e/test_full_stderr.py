"""A stderr that nobody reads holds up no rank and no box."""

import fcntl
import os
import sys
from contextlib import suppress

import pytest

from cases import Case
from harness import sanitizer_environment
from sumbox_lab.box import start_ranks
from sumbox_lab.host import wait_until


class FullPipe:
    def __init__(self, scope):
        self.path = scope.folder / "stderr"
        os.mkfifo(self.path)
        self._end = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        scope.callback(os.close, self._end)
        self._text = b""
        # Runs the command that follows with this pipe as its stderr.
        self.prefix = ["sh", "-c", 'exec "$@" 2>"$0"', self.path]

    def fill(self):
        with suppress(BlockingIOError):
            while True:
                os.write(self._end, b"x")
        return self

    def wait_for(self, text):
        def has_come():
            with suppress(BlockingIOError):
                self._text += os.read(self._end, fcntl.fcntl(self._end, fcntl.F_GETPIPE_SZ))
            return text.encode() in self._text

        wait_until(has_come, f"{text!r} on stderr")


def run_pair(lab, program, prefix=()):
    """Runs Python on two ranks that have SUMBOX_DEBUG set, and waits for both to succeed."""
    box = lab.box(lab.site(workers=2))
    program = "import ctypes, fcntl, os, signal\nfrom sumbox_lab.library import Group\n" + program
    command = [*prefix, *sanitizer_environment(), sys.executable, "-S", "-c", program]
    ranks = start_ranks(box.site.workers, command, box.environment("job") | {"SUMBOX_DEBUG": "1"})
    for rank in ranks:
        rank.finish(30)
    return ranks


def test_a_job_outlives_a_restart_of_the_box_while_a_rank_cannot_warn(lab):
    box, pipe = lab.box(lab.site(workers=2)), FullPipe(lab.scope).fill()
    team = lab.team(box, prefix=pipe.prefix)
    team.join()
    box.kill()
    batch = team.post([Case()])
    team.send("collect", 2000)  # it tries the box several times meanwhile, and warns
    assert [failure.status for failure in team.failures()] == ["timeout", "timeout"]
    box.start()
    batch.verify(team.call("collect"))
    pipe.wait_for("sumbox: warning: cannot reach the box")


def test_joining_forking_closing_and_exiting_do_not_wait_for_stderr(lab):
    program = """
import warnings
warnings.simplefilter("ignore")  # from 3.12, Python itself would write of a fork beside threads
flags = fcntl.fcntl(2, fcntl.F_GETFL)
group = Group()
if (child := os.fork()) == 0:
    ctypes.CDLL(None).exit(0)
assert os.waitpid(child, 0)[1] == 0
group.wait(group.post(kind=5))
group.close()
assert fcntl.fcntl(2, fcntl.F_GETFL) == flags
"""
    run_pair(lab, program, FullPipe(lab.scope).fill().prefix)


def test_a_stderr_without_a_reader_raises_no_sigpipe(lab):
    program = """
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
reader, writer = os.pipe()
os.dup2(writer, 2)
os.close(reader)
Group().close()
"""
    run_pair(lab, program)


@pytest.mark.parametrize("ending", ["", "os._exit(0)"])
def test_the_last_line_before_the_exit_appears(lab, ending):
    for number, rank in enumerate(run_pair(lab, f"Group().close()\n{ending}")):
        assert f"sumbox: rank {number} is leaving" in rank.error_output()


def test_a_box_that_cannot_log_serves_jobs_and_stops(lab):
    box, pipe = lab.configure(lab.site(workers=2)), FullPipe(lab.scope)
    box.launch(pipe.prefix)
    pipe.wait_for(" ready")
    pipe.fill()
    team = lab.team(box)
    for key in "abc":
        team.join(key=key)
        team.check([Case()], key)
        team.call("close", key)
    box.wait_until_idle()
    box.stop()
