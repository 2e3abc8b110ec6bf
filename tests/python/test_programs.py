"""Whole programs, started as users start them. Each Python that imports torch costs seconds."""

import os
import re
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import pytest

import sumbox
from sumbox_lab.build import ROOT

SUMBOX_RUN = Path(sys.executable).with_name("sumbox-run")
UNCHANGED_SCRIPT = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    os._exit(1)
if os.fork() == 0:
    sys.exit()
print(type(dist.group.WORLD).__name__, total.item(), os.wait()[1])
"""


def execute(*command, folder=None, **env):
    return subprocess.run(
        command, env=os.environ | env, cwd=folder, capture_output=True, text=True, check=False
    )


def test_the_wheel_is_typed_and_needs_only_the_c_runtime():
    package = resources.files("sumbox")
    assert (package / "py.typed").is_file()
    assert sumbox.version() == metadata.version("sumbox")
    assert "Tag: py3-none-linux" in metadata.distribution("sumbox").read_text("WHEEL")
    dynamic = execute("readelf", "-d", str(package / "libsumbox.so")).stdout
    needed = set(re.findall(r"NEEDED.*\[(\w+)", dynamic))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libgcc_s", "ld"}


def test_a_broken_package_does_not_break_import_torch(tmp_path):
    (tmp_path / "sumbox.py").write_text("raise OSError('not the package')")
    done = execute(sys.executable, "-c", "import torch; print('imported')", folder=tmp_path)
    assert done.stdout == "imported\n"
    assert "not the package" in done.stderr


def test_sumbox_run_takes_an_unchanged_script_through_a_restart_a_fork_and_an_exit(box, tmp_path):
    (tmp_path / "train.py").write_text(UNCHANGED_SCRIPT)
    torchrun = "-m torch.distributed.run --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    flags = "--local-addr 127.0.0.1 --nproc-per-node 2 --max-restarts 1 train.py"
    command = [SUMBOX_RUN, sys.executable, *torchrun.split(), *flags.split()]
    done = execute(*command, folder=tmp_path, **box.environment("run"))
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.split()) == sorted(["SumboxGroup", "2.0", "0"] * 2)


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ([], 2, "usage"),
        (["--verbose", "true"], 2, "usage"),
        (["no-such-program"], 127, "cannot run 'no-such-program'"),
        (["--", "sh", "-c", "echo mine >&2; exit 7"], 7, "mine"),
    ],
)
def test_sumbox_run_reports_its_commands_end(arguments, status, text):
    done = execute(SUMBOX_RUN, *arguments)
    assert (done.returncode, text in done.stderr) == (status, True)


def test_a_quick_part_of_pytorchs_own_suite():
    quick = "CPU|_sum$|^test_(all_gather|broadcast|barrier|send_recv|gather|scatter)(_group)?$"
    script = ROOT / "tests/python/conformance.py"
    done = execute(sys.executable, script, quick, PYTHONPATH=str(ROOT / "lab"))
    assert done.returncode == 0, done.stdout + done.stderr
