"""An installed sumbox serves programs that are built against it."""

import os
import re
import shutil
import subprocess

import pytest

from sumbox_lab.box import finish_ranks, start_ranks
from sumbox_lab.build import BUILD, ROOT, built

EXAMPLE = ROOT / "examples/all_reduce.c"
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(example C)
find_package(sumbox REQUIRED)
add_executable(example all_reduce.c)
target_link_libraries(example PRIVATE sumbox::sumbox)
"""


def output(*command, **env):
    return subprocess.check_output(command, env=os.environ | env, text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the install, so that nothing can rely on where it was put."""
    folder = tmp_path_factory.mktemp("install")
    output("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def run_example(lab, program):
    box = lab.box()
    printed = finish_ranks(start_ranks(box.site.workers, [program], box.environment("example")), 60)
    assert printed == "rank 0 of 3: 6 12 18 24\n"


def test_the_example_builds_with_the_cmake_package(lab, prefix, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    output("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path / "build")
    run_example(lab, tmp_path / "build/example")


def test_the_example_builds_with_pkg_config(lab, prefix, tmp_path):
    [folder] = prefix.rglob("pkgconfig")
    flags = output(
        "pkg-config", "--cflags", "--libs", "sumbox", PKG_CONFIG_PATH=str(folder)
    ).split()
    strict = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output(
        "cc", *strict, EXAMPLE, *flags, f"-Wl,-rpath,{folder.parent}", "-o", tmp_path / "example"
    )
    run_example(lab, tmp_path / "example")


def test_installed_programs_run_from_any_prefix(prefix):
    for name in ("sumboxd", "sumboxctl", "sumbox-bench"):
        assert name in output(prefix / "bin" / name, "--help")
    assert str(prefix) in output("ldd", prefix / "bin/sumbox-bench")


def test_the_library_exports_what_its_header_declares_and_nothing_else():
    header = (ROOT / "worker/include/sumbox.h").read_text()
    declared = re.findall(r"^SUMBOX_API .*?(sumbox_\w+)\(", header, re.MULTILINE)
    symbols = output("nm", "--dynamic", "--defined-only", built("lib/libsumbox.so"))
    exported = [name for _, kind, name in map(str.split, symbols.splitlines()) if kind != "A"]
    assert sorted(name.partition("@")[0] for name in exported) == sorted(declared)


def test_the_library_needs_neither_dpdk_nor_cuda():
    assert not re.search(r"librte|libcuda", output("ldd", built("lib/libsumbox.so")))
