"""A cable between two tap devices that delays frames, and acts as a switch's tagged port.

It stands in for netem and 802.1Q devices, which the kernels of many VMs lack.
"""

import fcntl
import heapq
import os
import random
import select
import struct
import sys
import time
from contextlib import suppress

_TUNSETIFF = 0x400454CA
_IFF_TAP_NO_PI = 0x1002
_MACS = 12  # the tag follows the two addresses
_TAGGED = 0x8100


def _open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP_NO_PI))
    return tap


def _tag(frame: bytes, vlan: int) -> bytes:
    return frame[:_MACS] + struct.pack("!HH", _TAGGED, vlan) + frame[_MACS:]


def _untag(frame: bytes, vlan: int) -> bytes | None:
    kind, control = struct.unpack_from("!HH", frame, _MACS)
    if kind != _TAGGED or control & 0xFFF != vlan:
        return None
    return frame[:_MACS] + frame[_MACS + 4 :]


def relay(outer: int, inner: int, delay: float, jitter: float, vlan: int) -> None:
    travelling: list[tuple[float, int, bytes]] = []  # by arrival time
    while True:
        pause = max(0.0, travelling[0][0] - time.monotonic()) if travelling else None
        for source in select.select([outer, inner], [], [], pause)[0]:
            received = os.read(source, 65536)
            frame = (_untag if source == outer else _tag)(received, vlan) if vlan else received
            if frame:
                arrival = time.monotonic() + delay + random.uniform(-jitter, jitter)
                heapq.heappush(travelling, (arrival, inner if source == outer else outer, frame))
        while travelling and travelling[0][0] <= time.monotonic():
            _, target, frame = heapq.heappop(travelling)
            with suppress(OSError):  # a tap that is down loses the frame
                os.write(target, frame)


if __name__ == "__main__":
    outer_name, inner_name, delay_ms, jitter_ms, vlan_id = sys.argv[1:]
    taps = _open_tap(outer_name), _open_tap(inner_name)
    print("relaying", flush=True)
    relay(*taps, float(delay_ms) / 1e3, float(jitter_ms) / 1e3, int(vlan_id))
