"""libsumbox through ctypes, as worker/include/sumbox.h declares it."""

import ctypes
from ctypes import byref, c_char_p, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from sumbox_lab.build import built

# Each in the order of its enum.
STATUSES = (
    "ok timeout invalid unreachable refused mismatch rank_lost box_lost aborted system".split()
)
KINDS = "all_reduce reduce reduce_scatter broadcast all_gather barrier".split()
TYPES = "default float32 float64 float16 bfloat16 int8 uint8 int32 uint32 int64 uint64 bool".split()
OPS = "sum product min max avg".split()


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Sized(ctypes.Structure):
    _fields_ = _fields(c_size_t, "struct_size")

    def __init__(self, **values: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **values)


class _Options(_Sized):
    _fields_ = (
        _fields(c_char_p, "address tenant token job key ifname")
        + _fields(c_uint32, "rank size")
        + _fields(c_int64, "timeout_ms")
        + _fields(c_uint32, "local_first")
    )


class _Collective(_Sized):
    _fields_ = (
        _fields(c_void_p, "input output")
        + _fields(c_uint64, "count")
        + _fields(c_uint32, "kind type op root output_type divisor")
    )


class _Info(_Sized):
    _fields_ = (
        _fields(c_uint32, "rank size chunk_bytes window multicast in_flight_limit")
        + _fields(c_uint64, "completed chunks_sent chunks_resent packets_rejected")
        + _fields(c_uint32, "wire_type boxes")
        + _fields(c_uint64, "regroups")
    )


class SumboxError(Exception):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(built("lib/libsumbox.so")))
    library.sumbox_last_error.restype = c_char_p
    return library


def _check(status: int) -> None:
    if status != 0:
        raise SumboxError(STATUSES[status], _library().sumbox_last_error().decode())


class Group:
    def __init__(self, **options: str | int) -> None:
        """Joins, with the fields of sumbox_options."""
        values = {key: v.encode() if isinstance(v, str) else v for key, v in options.items()}
        self._handle = c_void_p()
        _check(_library().sumbox_join(byref(_Options(**values)), byref(self._handle)))

    def post(self, **collective: int | None) -> int:
        """Takes the fields of sumbox_collective, with the buffers as addresses."""
        ticket = c_uint64()
        _check(
            _library().sumbox_post(self._handle, byref(_Collective(**collective)), byref(ticket))
        )
        return ticket.value

    def wait(self, ticket: int, timeout_ms: int = -1) -> None:
        _check(_library().sumbox_wait(self._handle, c_uint64(ticket), c_int64(timeout_ms)))

    def completion_fd(self) -> int:
        return int(_library().sumbox_completion_fd(self._handle))

    def info(self) -> dict[str, int]:
        info = _Info()
        _check(_library().sumbox_get_info(self._handle, byref(info)))
        return {field[0]: getattr(info, field[0]) for field in _Info._fields_}

    def abort(self, reason: str) -> None:
        _check(_library().sumbox_abort(self._handle, reason.encode()))

    def close(self, timeout_ms: int = 0) -> None:
        _check(_library().sumbox_close(self._handle, c_int64(timeout_ms)))
