"""Users' own kernels: building one, installing it, and calling it by name."""

import hashlib
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from cases import Case
from harness import wait_for_boxes
from sumbox_lab import build
from sumbox_lab.build import BUILD, ROOT, built, program
from sumbox_lab.host import wait_until
from sumbox_lab.library import TYPES

SECOND_LARGEST = "kernels/second_largest.so"
GAUSSIANS = "kernels/merge_gaussians.so"
DIVIDE, LOOP, STRAY, RECURSE, CRAWL = range(1001, 1006)  # as by_hand.cpp has them
SOURCE = """
#include <cmath>
#include <span>
#include <sumbox/kernel.hpp>
struct Pair { float low, high; };
double helper(double x) { return std::cbrt(x * x * x); }
struct Kernel {
  using Element = Pair;
  using Scalar = float;
  template <class Ranks>
  static SUMBOX_PORTABLE Pair reduce(const Ranks& ranks) { return {LOW, ranks[1].high}; }
  static Pair reference(std::span<const Pair> ranks) {
    return {ranks[0].low, float(helper(ranks[1].high))};
  }
};
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def by_hand(folder, file="touchy.so", **macros):
    defines = [f"-D{name}={value}" for name, value in macros.items()]
    source = ROOT / "tests/kernels/by_hand.cpp"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", *defines, source]
    subprocess.run([*command, "-o", folder / file], check=True)
    return folder / file


@pytest.fixture(scope="module")
def touchy(tmp_path_factory):
    return by_hand(tmp_path_factory.mktemp("kernels"))


def with_kernels(*files, **more):
    return {"reduce": {"kernels": [str(file) for file in files], **more}}


def request(kernel, values, **fields):
    place = {"input": 0, "output": 0, "count": values.size, "type": TYPES.index(values.dtype.name)}
    return [(place | {"kernel": kernel.encode()} | fields, bytearray(values.tobytes()))]


def call(team, kernel, rows):
    """Each rank sends its row. Returns the result, which all must share."""
    for member, row in zip(team, rows, strict=True):
        member.send("run", request(kernel, row))
    [result] = {bytes(memory) for [memory] in team.results()}
    return np.frombuffer(result, rows.dtype)


def refusal(team, kernel, values, **fields):
    team.send("run", request(kernel, values, **fields))
    [(status, message)] = {failure[:2] for failure in team.failures()}
    assert status == "invalid"
    return message


def check_second_largest(team, count=100_003):
    rows = np.random.default_rng(count).normal(size=(len(team), count)).astype(np.float32)
    rows[:, 20_000:40_000] = 0  # chunks that travel as headers alone
    rows[0, :9000] = 0
    assert np.array_equal(call(team, "second_largest", rows), np.sort(rows, axis=0)[-2] + 1)


def test_the_installed_command_builds_a_kernel_that_a_box_runs(lab, tmp_path):
    part = BUILD / "apps/sumbox-kernel"
    run("cmake", "--install", part, "--prefix", tmp_path / "first").check_returncode()
    command = (tmp_path / "first").rename(tmp_path / "moved") / "bin/sumbox-kernel"
    source = tmp_path / 'my "files"' / "Pairs.cpp"
    source.parent.mkdir()
    text = SOURCE.replace("LOW", "ranks[0].low").replace("\n", "\r\n")
    source.write_text(text, encoding="utf-16")
    done = run(command, source, "--name", "pairs", "--cpu-only", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    digest = hashlib.sha256((tmp_path / "pairs.so").read_bytes()).hexdigest()
    facts = f"pairs: records of 2 float32, up to 1024 ranks, for the CPU alone, SHA-256 {digest}"
    assert facts in done.stdout

    box = lab.box(**with_kernels(tmp_path / "pairs.so"))
    (tmp_path / "pairs.so").write_bytes(b"replaced under a running box")
    rows = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert call(lab.joined(box)[0], "pairs", rows).tolist() == [0, 5, 2, 7]
    assert digest[:12] in box.control("status")


@pytest.mark.parametrize(
    ("low", "complaint"),
    [
        ("ranks[0].high", "fails its self-check: with 2 ranks, reduce() gives"),
        ("std::exp(ranks[0].low)", "reduce() calls expf;"),
        ("ranks[0].lwo", "pairs.cpp:11:"),
    ],
)
def test_a_kernel_that_is_wrong_does_not_replace_the_last_good_one(tmp_path, low, complaint):
    (tmp_path / "pairs.cpp").write_text(SOURCE.replace("LOW", low))
    (tmp_path / "pairs.so").write_text("the last")
    done = run(program("sumbox-kernel"), "pairs.cpp", "--cpu-only", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "pairs.so").read_text()) == (1, "the last")
    assert complaint in done.stderr


def from_source(folder, name, element, members):
    """`element` defines Value. `members` are a function `of(ranks)`, and any others."""
    (folder / f"{name}.cpp").write_text(f"""
#include <random>
#include <span>
#include <sumbox/kernel.hpp>
{element}
struct Kernel {{
  using Element = Value;
  {members}
  template <class Ranks> static Ranks::Value reduce(const Ranks& ranks) {{ return of(ranks); }}
  static Element reference(std::span<const Element> ranks) {{ return of(ranks); }}
}};""")
    return run(program("sumbox-kernel"), f"{name}.cpp", "--cpu-only", cwd=folder)


def test_a_kernel_sees_what_the_ranks_sent_and_nothing_else(lab, tmp_path):
    divides = """static int sample(std::mt19937_64& random) { return 1 + random() % 9; }
      static auto of(const auto& ranks) { return ranks[0] / ranks[1]; }"""
    picks = """using Scalar = float;
      static Element sample(std::mt19937_64& random) { return {1, float(1 + random() % 9)}; }
      static Element of(const auto& ranks) {
        return {ranks[uint32_t(ranks[0].rank)].value, ranks[1].value / ranks[0].value};
      }"""
    for kernel in (
        ("divides", "using Value = int;", divides),
        ("picks", "struct Value { float rank = 7, value = 7; };", picks),
    ):
        done = from_source(tmp_path, *kernel)
        assert done.returncode == 0, done.stderr
    team, _ = lab.joined(lab.box(**with_kernels(tmp_path / "divides.so", tmp_path / "picks.so")))

    # No zeros fill up the last vector.
    assert call(team, "divides", np.array([[8], [2], [1]], np.int32)).tolist() == [4]
    # Zeros, which travel as a header alone, are not the record's defaults. 0 / 0 is the one NaN.
    assert call(team, "picks", np.zeros((3, 2), np.float32)).view("u4").tolist() == [0, 0x7FC00000]
    # Past the last rank there are zeros, and not the inputs of the next chunk.
    rows = np.tile(np.float32([3, 5]), (3, 20_000))
    assert np.array_equal(call(team, "picks", rows), np.tile([0, 1], 20_000))


def test_a_record_with_padding_is_refused(tmp_path):
    first = "static Element of(const auto& ranks) { return ranks[0]; }"
    done = from_source(tmp_path, "gaps", "struct Value { double value; int rank; };", first)
    assert (done.returncode, "without padding" in done.stderr) == (1, True)


def test_the_command_refuses_what_it_cannot_build(tmp_path):
    for name in ("median.cpp", "Mine.cpp", "mine.cpp"):
        (tmp_path / name).write_text(SOURCE)
    for arguments, complaint in {
        "median.cpp": "is that of a built-in operator; give another with --name",
        "Mine.cpp": "must be 1 to 64 of a-z",
        "absent.cpp": "No such file",
        "mine.cpp -o mine.cpp": "it will not replace mine.cpp",
        "mine.cpp -o no/mine.so": "cannot write no/mine.so",
        "mine.cpp --cxx no-such-compiler": "cannot run no-such-compiler",
        "mine.cpp --nvcc ./nvcc": "--nvcc names ./nvcc, which is no program",
    }.items():
        done = run(program("sumbox-kernel"), *arguments.split(), cwd=tmp_path)
        assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr


def test_a_bad_library_stops_the_box_and_its_check_with_the_cause(lab, tmp_path, touchy):
    def file(name, contents):
        (tmp_path / name).write_bytes(contents)
        return tmp_path / name

    good = touchy.read_bytes()
    os.truncate(file("large.so", good), 65 << 20)
    os.mkfifo(tmp_path / "pipe.so")
    cases = {
        "No such file": [tmp_path / "absent.so"],
        "Is a directory": [tmp_path],
        "not a regular file": [tmp_path / "pipe.so"],
        "larger than 64 MiB": [tmp_path / "large.so"],
        "not a shared library (ELF)": [file("source.so", SOURCE.encode())],
        "not a shared library for x86-64": [file("arm.so", good[:18] + b"\xb7" + good[19:])],
        "cut short": [file("half.so", good[: len(good) // 2])],
        "no symbol sumbox_kernel_library": [by_hand(tmp_path, "a.so", SYMBOL="other")],
        "version 2 of the kernel ABI": [by_hand(tmp_path, "b.so", VERSION=2)],
        "width or its number of ranks is out of range": [by_hand(tmp_path, "c.so", WIDTH=129)],
        "reduce() gives 3 and reference() 2": [by_hand(tmp_path, "d.so", ERROR=1)],
        "reduce() divided an integer by zero": [by_hand(tmp_path, "e.so", SAMPLE=DIVIDE)],
        "is named 'touchy' too": [touchy, file("again.so", good)],
    }
    box = lab.configure()
    for complaint, files in cases.items():
        box.topology["reduce"]["kernels"] = [str(each) for each in files]
        box.write_topology()
        for flags in ([], ["--check"]):
            done = run(program("sumboxd"), "--config", box.file, *flags, timeout=60)
            assert done.returncode == 1
            assert f"sumboxd: cannot use the kernel {files[-1]}: " in done.stderr
            assert complaint in done.stderr


def test_the_check_names_each_kernel_and_warns_of_a_file_that_anyone_can_replace(lab, touchy):
    file = shutil.copy(touchy, lab.scope.new_file(".so"))
    file.chmod(0o666)
    box = lab.configure(**with_kernels(file.name, engine="cuda"))  # beside the topology
    box.write_topology()
    report = run(program("sumboxd"), "--config", box.file, "--check").stdout
    assert "kernel touchy: int32, up to" in report
    assert f"chmod o-w {file}" in report
    assert "it has no code for CUDA" in report
    assert ("the systemd service cannot see" in report) >= str(file).startswith("/tmp/")


@pytest.mark.parametrize("engine", ["cpu", "cuda"])
def test_a_pool_runs_a_kernel_as_one_whatever_else_its_boxes_have(lab, monkeypatch, engine):
    if engine == "cuda":
        if not (BUILD / "bin/emulated/sumboxd").exists() or build.option("SUMBOX_CUDA") == "OFF":
            pytest.skip("this build has no CUDA engine")
        monkeypatch.setattr("sumbox_lab.box.Box.daemon", "emulated/sumboxd")
    pool = lab.configure_pool(**with_kernels(built(SECOND_LARGEST), engine=engine))
    pool.boxes[1].topology["reduce"]["kernels"] = [
        str(built(GAUSSIANS)),
        str(built(SECOND_LARGEST)),
    ]
    team, _ = lab.joined(pool.start(), SUMBOX_WIRE="bf16")  # which must not round for a kernel
    wait_for_boxes(team, 2)
    check_second_largest(team)
    check_second_largest(team, 1)

    for box in pool.boxes:
        status = box.report("status")
        assert status["engines"][-1]["actual_share"] == 1
        speeds = {each["name"]: each for each in status["operators"]}
        for name in ("median", "second_largest"):
            assert speeds[name][f"{'gpu' if engine == 'cuda' else 'cpu'}_bytes_per_second"] > 0


def test_a_call_that_cannot_run_says_why_and_leaves_the_group_whole(lab, tmp_path):
    wide = by_hand(tmp_path, NAME='"wide"', WIDTH=128)
    box = lab.box(port={"mtu": 576}, **with_kernels(built(SECOND_LARGEST), built(GAUSSIANS), wide))
    team, _ = lab.joined(box)
    floats, doubles = np.ones(21, np.float32), np.ones(22)

    known = "the box has merge_gaussians, second_largest, wide"
    assert refusal(team, "second", floats) == f"there is no kernel 'second': {known}"
    assert "takes and gives float64, and not float32" in refusal(team, "merge_gaussians", floats)
    assert "records of 21 values, and 22" in refusal(team, "merge_gaussians", doubles)
    assert "and not float16" in refusal(team, "second_largest", floats, output_type=3)
    assert "in place of the op" in refusal(team, "second_largest", floats, op=2)
    assert "not for broadcast" in refusal(team, "second_largest", floats, kind=3)
    assert "records of 512 bytes, and this group's chunks have 448" in refusal(team, "wide", floats)
    check_second_largest(team, 1000)

    alone, _ = lab.joined(box, "alone", hosts=box.site.workers[:1])
    assert "a group of one rank" in refusal(alone, "second_largest", floats)


def test_ranks_that_call_different_kernels_find_out(lab, touchy, tmp_path):
    team, _ = lab.joined(lab.box(**with_kernels(touchy, by_hand(tmp_path, NAME='"other"'))))
    for member in team:
        member.send("run", request("other" if member.rank else "touchy", np.ones(4, np.int32)))
    start = hashlib.sha256(touchy.read_bytes()).hexdigest()[:4]
    for failure in team.failures():
        assert f"(the kernel whose SHA-256 starts with {start}) of 4 int32" in failure.message


def test_boxes_whose_copies_differ_are_named(lab, touchy, tmp_path):
    pool = lab.configure_pool(**with_kernels(touchy, built(SECOND_LARGEST)))
    pool.boxes[1].topology["reduce"]["kernels"] = [str(by_hand(tmp_path, SAMPLE=2))]
    team, _ = lab.joined(pool.start())
    wait_for_boxes(team, 2)
    first, second = (box.site.listen for box in pool.boxes)

    message = refusal(team, "touchy", np.ones(4, np.int32))
    digest = hashlib.sha256(touchy.read_bytes()).hexdigest()[:12]
    assert f"differ: the box at {first} has SHA-256 {digest}, and the box at {second}" in message
    message = refusal(team, "second_largest", np.ones(4, np.float32))
    assert message.startswith(f"the box at {second} lacks the kernel 'second_largest'")
    team.check([Case(1000)])


@pytest.mark.parametrize("has_gone_on", [False, True])
def test_no_rank_waits_for_one_that_was_refused_a_moment_before(lab, touchy, has_gone_on):
    pool = lab.configure_pool(**with_kernels(touchy))
    lacking, other = pool.boxes
    lacking.topology["reduce"]["kernels"] = []
    team, _ = lab.joined(pool.start())
    wait_for_boxes(team, 2)
    first, *rest = team
    rows = np.ones((3, 4), np.int32)
    first.send("run", request("touchy", rows[0]))
    assert "lacks the kernel 'touchy'" in first.failure().message
    if has_gone_on:
        team.check([Case(1000)])

    lacking.kill()
    if has_gone_on:
        wait_for_boxes(team, 1)
        assert np.array_equal(call(team, "touchy", rows), rows.sum(axis=0))
        return
    wait_until(lambda: "was refused the kernel" in other.process.log(), "the box to end the job")
    for member in rest:
        member.send("run", request("touchy", rows[0]))
        # The second is for a rank that the end reached before the new boxes did.
        reasons = "was refused the kernel 'touchy' while|lacks the kernel 'touchy'"
        assert re.search(reasons, member.failure().message)


def test_a_job_fails_over_only_to_a_box_with_its_own_copy(lab, touchy, tmp_path):
    pool = lab.configure_pool(**with_kernels(touchy))
    first, standby = pool.boxes
    first.start()
    team, _ = lab.joined(pool)
    rows = np.arange(30_000, dtype=np.int32).reshape(3, -1) % 1000
    assert np.array_equal(call(team, "touchy", rows), rows.sum(axis=0))

    standby.topology["reduce"]["kernels"] = [str(by_hand(tmp_path, SAMPLE=2))]
    standby.start()
    first.kill()
    for member, row in zip(team, rows, strict=True):
        member.send("run", request("touchy", row))
    complaint = "the copies of the kernel 'touchy' differ: this job uses SHA-256"
    wait_until(lambda: any(complaint in member.process.log() for member in team), "the warning")
    assert all(member.is_waiting() for member in team)

    standby.kill()
    standby.topology["reduce"]["kernels"] = [str(touchy)]
    standby.start()
    for [memory] in team.results():
        assert np.array_equal(np.frombuffer(memory, np.int32), rows.sum(axis=0))


def test_data_that_breaks_a_kernel_ends_that_job_and_no_other(lab, touchy):
    box = lab.box(**with_kernels(touchy))
    others, _ = lab.joined(box, "others")
    for trigger, cause in {
        DIVIDE: "divided an integer by zero",
        LOOP: "did not return within half a second",
        STRAY: "used memory that is not its own",
        RECURSE: "used memory that is not its own",
        CRAWL: "held up its lane for half a second",
    }.items():
        team = lab.team(box, f"job{trigger}", hosts=box.site.workers[:2])
        team.join()
        team.send("run", request("touchy", np.full(200_000, trigger, np.int32)))
        for failure in team.failures():
            assert failure.status == "aborted"
            assert f"the kernel 'touchy' {cause}" in failure.message
        assert call(others, "touchy", np.ones((3, 5), np.int32)).tolist() == [3] * 5
    assert box.report("status")["counters"]["failed_batches"] == 0  # its alert blames a GPU


def test_a_slow_kernel_is_held_to_the_ranks_that_it_can_serve_or_refused(tmp_path):
    slow = run(program("sumbox-kernel"), by_hand(tmp_path, DELAY=200)).stdout
    assert 2 <= int(slow.partition("up to ")[2].split()[0]) < 1024
    slower = run(program("sumbox-kernel"), by_hand(tmp_path, DELAY=100_000)).stderr
    assert "it is too slow" in slower or "did not return" in slower
