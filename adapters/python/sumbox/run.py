"""sumbox-run: runs a command whose PyTorch process groups go through the box."""

import os
import signal
import sys

_USAGE = """\
usage: sumbox-run COMMAND [ARGUMENT...]

Runs a PyTorch program that asks for "nccl" or "gloo" through the box, unchanged:

    SUMBOX_ADDR=box:7400 sumbox-run torchrun --nproc-per-node 8 train.py

With SUMBOX_FALLBACK=1, ranks that cannot all reach the box warn and use what they asked for.
The package sumbox must be installed for the Python that the command runs."""


def main() -> int:
    command = sys.argv[1:]
    if command[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if command[:1] == ["--"]:
        command = command[1:]
    if not command or not command[0] or command[0].startswith("-"):
        print(_USAGE, file=sys.stderr)
        return 2

    # `import torch` loads sumbox.torch, which reads SUMBOX_RUN.
    environment = os.environ | {"SUMBOX_RUN": "1", "TORCH_DEVICE_BACKEND_AUTOLOAD": "1"}
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"error: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(main())
