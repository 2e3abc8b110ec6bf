"""Environment variables that turn something on."""

import os

_ON, _OFF = ("1", "true", "on", "yes"), ("", "0", "false", "off", "no")


def is_set(name: str) -> bool:
    value = os.environ.get(name, "")
    if (word := value.strip().lower()) not in _ON + _OFF:
        raise ValueError(f"{name} is {value!r}: set it to 1 or 0")
    return word in _ON


def is_given(name: str) -> bool:
    return bool(os.environ.get(name, "").strip())
