"""Makes a process as slow as on a busy host, however fast this one is."""

import signal
import threading
import time
from contextlib import contextmanager


@contextmanager
def stuttering(process, stopped, running):
    """While the block runs, the process is stopped and let run in turns, for so many seconds."""
    done = threading.Event()

    def stutter():
        while not done.wait(running):
            process.send_signal(signal.SIGSTOP)
            time.sleep(stopped)
            process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=stutter)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
