"""Environment variables that turn something on."""

import os


def is_set(name: str) -> bool:
    value = os.environ.get(name) or "0"
    if value not in ("0", "1"):
        raise ValueError(f"{name} is {value!r}: set it to 1 or 0")
    return value == "1"
