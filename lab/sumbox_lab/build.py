"""Where the built programs are."""

import os
from pathlib import Path

from sumbox_lab.host import LabError

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("SUMBOX_BUILD", "build")


def built(path: str) -> Path:
    if not (BUILD / path).exists():
        raise LabError(f"{BUILD / path} is missing: build it, or set SUMBOX_BUILD to your build")
    return BUILD / path


def program(name: str) -> Path:
    return built(f"bin/{name}")


def option(name: str) -> str:
    """The value that a CMake option had for this build."""
    lines = built("CMakeCache.txt").read_text().splitlines()
    return next(line.partition("=")[2] for line in lines if line.startswith(f"{name}:"))
