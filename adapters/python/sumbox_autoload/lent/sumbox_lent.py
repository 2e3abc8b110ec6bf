"""Lends sumbox-run's own copy of the package to a Python that lacks it.

Its whole folder of packages cannot go on the path, since that would bring its NumPy and torch too.
The entry point is in an egg-info, because a wheel may hold no second dist-info.
"""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path

_PACKAGES = str(Path(__file__).parents[2])


def load() -> None:
    if importlib.util.find_spec("sumbox_autoload") is None:
        sys.meta_path.insert(0, _Finder())
    importlib.import_module("sumbox_autoload").load()


class _Finder:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in ("sumbox", "sumbox_autoload"):
            return None
        return importlib.machinery.PathFinder.find_spec(name, [_PACKAGES])
