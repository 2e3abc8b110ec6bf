"""Usage: MODULE [ARGUMENT...]. Runs its main(), and takes the lab down however that ends."""

import importlib
import signal
import sys

from sumbox_lab.host import LabError, Scope
from sumbox_lab.privilege import acquire_namespaces

acquire_namespaces()
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda received, _: sys.exit(128 + received))
try:
    with Scope() as scope:
        sys.exit(importlib.import_module(f"sumbox_lab.{sys.argv.pop(1)}").main(scope))
except LabError as error:
    sys.exit(f"error: {error}")
