"""One rank, in its own process. A test calls the methods of Rank through its standard streams.

A request is the fields of a sumbox_collective, with offsets for addresses, and the memory that
they point into. The reply is that whole memory, so a stray write shows too.
"""

import ctypes
import os
import select
import time
from array import array
from multiprocessing.connection import Connection

from sumbox_lab.library import OPS, TYPES, Group, SumboxError


def address_of(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Rank:
    def __init__(self, orders):
        self.orders = orders
        self.groups = {}
        self.posted = []  # (group, ticket, memory)

    def join(self, key="", **options):
        self.groups[key] = Group(key=key, **options) if key else Group(**options)
        return self.info(key)

    def info(self, key=""):
        return self.groups[key].info()

    def abort(self, reason):
        self.groups[""].abort(reason)

    def close(self, key="", timeout_ms=0):
        """Returns the memories of what was posted and never waited for."""
        self.groups.pop(key).close(timeout_ms)
        return [memory for _, _, memory in self.posted]

    def post(self, requests, key=""):
        for fields, memory in requests:
            base = address_of(memory)
            buffers = {n: base + fields[n] for n in ("input", "output") if fields[n] is not None}
            group = self.groups[key]
            self.posted.append((group, group.post(**fields | buffers), memory))

    def collect(self, timeout_ms=-1):
        for group, ticket, _ in self.posted:
            group.wait(ticket, timeout_ms)
        memories, self.posted = [memory for _, _, memory in self.posted], []
        return memories

    def run(self, requests, key=""):
        """One at a time."""
        memories = []
        for request in requests:
            self.post([request], key)
            memories += self.collect()
        return memories

    def overlap(self, steps, pause):
        """Each step computes between two posts, and only then waits."""
        group, tensors = self.groups[""], [array("f", [1]), array("f", [1])]
        for _ in range(steps):
            for where in map(address_of, tensors):
                ticket = group.post(input=where, output=where, count=1)
                time.sleep(pause)
            group.wait(ticket)

    def is_signalled(self, seconds):
        """Whether the completion descriptor becomes readable in that time. Clears it."""
        descriptor = self.groups[""].completion_fd()
        readable = select.select([descriptor], [], [], seconds)[0]
        return bool(readable and os.read(descriptor, 8))

    def stream(self, pause):
        """Sums and checks until any rank gets another order. Returns when each sum ended."""
        group, info = self.groups[""], self.info()
        rank, size, count = info["rank"], info["size"], 50_000
        ended = []
        while True:
            step = len(ended)
            tensor = array("i", [step + rank]) * count
            tensor[0] = self.orders.poll(pause)
            where = address_of(tensor)
            group.wait(
                group.post(input=where, output=where, count=count, type=TYPES.index("int32"))
            )
            ended.append(time.monotonic())
            assert tensor[1:] == array("i", [step * size + sum(range(size))]) * (count - 1)
            if tensor[0]:
                return ended

    def nothing(self):
        pass

    def reduce_repeats(self, pattern, expected, repeats):
        """Sums bytes that are too many to pass to the test, and counts the right repeats."""
        group, tensor = self.groups[""], bytearray(pattern) * repeats
        where = address_of(tensor)
        fields = {"count": len(tensor), "type": TYPES.index("uint8"), "op": OPS.index("sum")}
        group.wait(group.post(input=where, output=where, **fields))
        starts = range(0, len(tensor), len(pattern))
        return sum(tensor.startswith(expected, start) for start in starts)

    def fork_and_use_group(self):
        """Returns the statuses of a child's calls on the group, and its exit status."""
        group, (reader, writer) = self.groups[""], os.pipe()
        if (child := os.fork()) == 0:
            for call in (group.post, lambda: group.wait(1), lambda: group.abort("x"), group.close):
                try:
                    call()
                    os.write(writer, b"ok ")
                except SumboxError as error:
                    os.write(writer, f"{error.status} ".encode())
            ctypes.CDLL(None).exit(0)  # runs the library's destructors, unlike os._exit
        os.close(writer)
        status = os.waitpid(child, 0)[1]
        return os.read(reader, 1000).decode().split(), status

    def fork_and_join(self):
        """Returns why a child could not join."""
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                Group(key="child")
            except SumboxError as error:
                os.write(writer, error.message.encode())
            os._exit(0)
        os.close(writer)
        os.waitpid(child, 0)
        return os.read(reader, 1000).decode()

    def fork_and_linger(self):
        """Leaves a child that lives until the test ends."""
        if (child := os.fork()) == 0:
            hangup = select.poll()
            hangup.register(0, select.POLLHUP)
            hangup.poll()
            os._exit(0)
        return child


def main():
    orders, replies = Connection(0, writable=False), Connection(1, readable=False)
    rank = Rank(orders)
    while True:
        method, arguments, options = orders.recv()
        try:
            replies.send((getattr(rank, method)(*arguments, **options), None))
        except SumboxError as error:
            replies.send((None, (error.status, error.message, time.monotonic())))


if __name__ == "__main__":
    main()
