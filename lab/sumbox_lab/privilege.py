"""The right to make namespaces, with or without root."""

import os
import subprocess
import sys
from functools import cache

_USER_NAMESPACE = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
_PROBE = "ip link add type veth && ip link add type bridge"


def _refusal(prefix: list[str]) -> str | None:
    command = [*prefix, "unshare", "--net", "--uts", "--mount", "sh", "-c", _PROBE]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"network namespaces cannot be made: {done.stderr.strip()}" if done.returncode else None


@cache
def why_no_namespaces() -> str | None:
    return _refusal([])


def acquire_namespaces() -> None:
    """Starts this program again as root of a user namespace, where that is needed and helps."""
    if why_no_namespaces() and not _refusal(_USER_NAMESPACE):
        again = [sys.executable, *sys.orig_argv[1:]]
        script = 'ip link set lo up && exec "$@"'
        os.execvp("unshare", [*_USER_NAMESPACE, "sh", "-c", script, "sh", *again])
