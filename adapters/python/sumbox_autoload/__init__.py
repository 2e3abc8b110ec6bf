"""What `import torch` runs to find the backend "sumbox".

An exception here would break `import torch` for every program in the environment. So this stands
outside the package `sumbox`, which may be broken, or hidden by a user's file of the same name.
"""

import importlib
import os
import sys


def load() -> None:
    try:
        importlib.import_module("sumbox.torch")
    except Exception as error:
        fallback = os.environ.get("SUMBOX_FALLBACK", "").strip().lower()
        if os.environ.get("SUMBOX_RUN") == "1" and fallback not in ("1", "true", "on", "yes"):
            raise  # this program was told to use the box
        # Not warnings.warn, which raises under -W error.
        print(f'sumbox: the torch backend "sumbox" did not load: {error!r}', file=sys.stderr)
