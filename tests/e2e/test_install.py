"""An installed sumbox serves programs that are built against it."""

import ctypes
import os
import re
import shutil
import subprocess

import pytest

from sumbox_lab.box import finish_ranks, start_ranks
from sumbox_lab.build import BUILD, ROOT, built
from sumbox_lab.library import api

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


@pytest.mark.parametrize("role", ["box", "worker"])
def test_the_sysctl_file_raises_the_socket_buffers_and_yields_to_a_sites_own(prefix, role):
    [file] = (prefix / "lib/sysctl.d").glob(f"*{role}.conf")
    settings = [line for line in file.read_text().splitlines() if not line.startswith("#")]
    assert settings == [f"net.core.{limit}_max = {32 << 20}" for limit in ("rmem", "wmem")]
    assert file.name < "00-a.conf"  # the last file by name wins
    assert file.name in (ROOT / f"packaging/debian/sumbox-{role}.install").read_text()


def test_the_library_exports_what_its_header_declares_and_nothing_else():
    header = (ROOT / "worker/include/sumbox.h").read_text()
    declared = re.findall(r"^SUMBOX_API .*?(sumbox_\w+)\(", header, re.MULTILINE)
    symbols = output("nm", "--dynamic", "--defined-only", built("lib/libsumbox.so"))
    exported = [name for _, kind, name in map(str.split, symbols.splitlines()) if kind != "A"]
    assert sorted(name.partition("@")[0] for name in exported) == sorted(declared)


def test_pythons_structs_and_enums_are_the_headers(tmp_path):
    facts = [f"SUMBOX_{each.name} == {each}" for each in (*api.Status, *api.Kind)]
    facts += [f"SUMBOX_{name.upper()} == {value}" for name, value in (api.TYPES | api.OPS).items()]
    for struct in (api.Options, api.Settings, api.Collective, api.Info):
        name = f"sumbox_{struct.__name__.lower()}"
        facts.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
        for field, kind in struct._fields_:
            facts.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            facts.append(f"sizeof((({name}*)0)->{field}) == {ctypes.sizeof(kind)}")
    checks = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    (source := tmp_path / "facts.c").write_text(f"#include <sumbox.h>\n{checks}")
    output("cc", "-fsyntax-only", "-I", ROOT / "worker/include", source)


def test_the_library_needs_neither_dpdk_nor_cuda():
    assert not re.search(r"librte|libcuda", output("ldd", built("lib/libsumbox.so")))
