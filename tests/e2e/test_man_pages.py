"""The man pages, as man shows them, against the programs."""

import os
import re
import subprocess
import sys

import pytest

from sumbox_lab.build import BUILD, ROOT, built, program

SOURCES = ROOT / "packaging/man"
RUN = [sys.executable, ROOT / "adapters/python/sumbox/run.py"]
PROGRAMS = [file.name.partition(".")[0] for file in sorted(SOURCES.glob("*.[18].md"))]
FLAG = r"(?<![\w-])--?[a-z][\w-]*"


def output(*command):
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C.UTF-8"})


def shown(page):
    assert not output("mandoc", "-T", "lint", "-W", "warning", page)
    return re.sub(".\b", "", output("mandoc", "-T", "utf8", "-O", "width=1000", page))


def all_help(*command):
    text = output(*command, "--help")
    words = re.findall(r"^  (\w+)", text.partition("Subcommands:")[2], re.MULTILINE)
    return text + "".join(all_help(*command, word) for word in words)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_page_has_its_program_s_flags_and_commands_and_no_others(name, tmp_path):
    [source] = SOURCES.glob(f"{name}.[18].md")
    if name == "sumbox-run":  # pip makes this one
        page, helped = tmp_path / source.stem, all_help(*RUN)
        output(sys.executable, "-B", SOURCES / "render.py", "1", source, page, *RUN)
    else:
        page, helped = built(f"packaging/man/{source.stem}"), all_help(program(name))
    text = shown(page)

    offered = re.findall(FLAG, " ".join(re.findall(r"^  (-\S+)", helped, re.MULTILINE)))
    terms = re.findall(r"^\.TP\n(\\fB\\%\\-.*)", page.read_text(), re.MULTILINE)
    listed = re.findall(FLAG, re.sub(r"\\f.|\\%|\\", "", " ".join(terms)))
    assert set(listed) - {"--version"} == set(offered) - {"-h", "--help", "--version"}
    for command in re.findall(r"^[Uu]sage: ([a-z -]*[a-z])", helped, re.MULTILINE):
        assert command in text
    assert not re.search(r"`|\]\(|{{|^ *\|", text, re.MULTILINE)


def test_every_installed_program_has_a_page(tmp_path):
    output("cmake", "--install", BUILD, "--prefix", tmp_path)
    pages = {page.stem for page in tmp_path.glob("share/man/man[18]/*")}
    assert pages == {file.name for file in (tmp_path / "bin").iterdir()}


def test_the_topology_s_page_has_every_key():
    """test_schema.py holds the schema's keys against the reader's."""
    schema = (ROOT / "config/topology.schema.json").read_text()
    keys = re.findall(r'"(\w+)": {\s*"description"', schema)
    text = shown(built("packaging/man/sumbox.yaml.5"))
    assert len(keys) > 30
    assert not [key for key in keys if not re.search(rf"\b{key}\b", text)]


def test_the_workers_page_has_the_variables_that_the_library_reads():
    readers = (
        "worker/runtime/settings worker/runtime/variables adapters/nccl/usage adapters/mpi/job"
    )
    sources = "".join((ROOT / f"{name}.cpp").read_text() for name in readers.split())
    read = re.findall(r'\((?:[\w.]+, )*"(SUMBOX_[A-Z_]+)"', sources)
    text = shown(built("packaging/man/sumbox-worker.conf.5"))
    terms = re.findall(r"^ +((?:SUMBOX_\w+(?:, )?)+)$", text, re.MULTILINE)
    assert set(", ".join(terms).split(", ")) == set(read)
    assert set(re.findall(r"SUMBOX_\w+", (ROOT / "config/worker.conf").read_text())) <= set(read)
