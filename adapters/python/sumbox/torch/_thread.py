"""The package's background threads."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from sumbox.torch._compiler import opaque

Task = Callable[[], None]

CLOSE_SECONDS = 30.0  # for collectives that are unfinished at the end


@opaque
class Thread:
    """Runs tasks in order. Unlike an executor's thread, it does not hold up the process's exit."""

    def __init__(self, name: str, is_lazy: bool) -> None:
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=f"sumbox {name}", daemon=True)
        self._unstarted = threading.Lock()  # whoever takes it starts the thread
        if not is_lazy:
            self._start()

    def add(self, task: Task) -> None:
        self._tasks.put(task)
        self._start()

    def is_current(self) -> bool:
        return threading.get_ident() == self._thread.ident

    def stop(self) -> None:
        self._tasks.put(None)
        if self._thread.is_alive() and not self.is_current():
            self._thread.join(CLOSE_SECONDS)

    def _start(self) -> None:
        if self._unstarted.acquire(blocking=False):
            self._thread.start()

    def _run(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # it holds tensors
