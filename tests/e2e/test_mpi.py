"""libsumbox_mpi.so carries an unchanged program's MPI_Allreduce. The program checks the results."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import HERE, sanitizer_environment
from sumbox_lab import build
from sumbox_lab.host import wait_until
from sumbox_lab.mpi import local_mpirun, mpirun

LONG_BYTES = 4 << 18  # the tensor of the program's sums
LIBRARY = build.BUILD / "lib/libsumbox_mpi.so"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if build.option("SUMBOX_MPI") == "OFF":
        pytest.skip("this build leaves MPI out")
    if build.option("SUMBOX_SANITIZE") == "thread":
        pytest.skip("MPI is not built with the thread sanitizer")
    path = tmp_path_factory.mktemp("mpi") / "program"
    subprocess.check_call(["mpicc", "-pthread", HERE / "mpi_program.c", "-o", path])
    return path


def start_box(lab):
    return lab.box(lab.site("socket", 2), dataplane={"memory": "256MiB"})


def launch(box, program, scenes, ranks_per_host=2, last_rank_sets=None, **env):
    """Runs on both workers."""
    script = f'export LD_PRELOAD="$LD_PRELOAD {LIBRARY}"; exec "$@"'
    if last_rank_sets:
        last = 2 * ranks_per_host - 1
        script = f"[ $OMPI_COMM_WORLD_RANK != {last} ] || export {last_rank_sets}; {script}"
    rank = [*sanitizer_environment(), "sh", "-c", script, "sh", program]
    command = [*mpirun(box.site, {}, ranks_per_host), *rank, *scenes.split()]
    return box.site.workers[0].start(command, box.environment("job") | env)


def groups_ended(box):
    """Closed and failed."""
    box.wait_until_idle()
    counters = box.report("status")["counters"]
    return counters["groups_closed"], counters["groups_failed"]


def test_it_exports_only_what_it_replaces(program):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", LIBRARY], text=True)
    assert set(symbols.split()) - {"MPI_Allreduce_c"} == {"MPI_Allreduce", "MPI_Finalize"}


def test_every_communicator_gets_its_own_groups_and_closes_them(lab, program):
    box = start_box(lab)
    launch(box, program, "communicators").finish()
    # The world and its copy combine locally, in three groups each. Each half is one flat group.
    assert groups_ended(box) == (8, 0)
    # Three sums of one copy from each server, and two halves of two ranks.
    assert 1 <= box.received_bytes() / ((3 * 2 + 2 * 2) * LONG_BYTES) < 1.2


def test_every_type_and_op_is_carried(lab, program):
    run = launch(start_box(lab), program, "types", 1, SUMBOX_DEBUG="1")
    run.finish()
    # A chunk for each rank's introduction, for each of 16 types and 4 ops, and for an empty sum.
    assert f"rank 0 is leaving: {2 + 16 * 4 + 1} chunks sent" in run.error_output()


def test_threads_and_messages_under_way(lab, program):
    box = start_box(lab)
    launch(box, program, "threads progress").finish()
    assert groups_ended(box) == (3 * 4, 0)


@pytest.mark.slow
def test_a_program_goes_on_when_its_box_is_killed(lab, program, tmp_path):
    box = start_box(lab)
    run = launch(box, program, "until_stopped", STOP_FILE=str(tmp_path / "stop"))
    wait_until(lambda: box.received_bytes() > 5 * LONG_BYTES, "some sums")
    box.kill()
    box.start()
    wait_until(lambda: box.received_bytes() > 10 * LONG_BYTES, "more sums than were replayed")
    (tmp_path / "stop").touch()
    run.finish()
    assert groups_ended(box) == (3, 0)


def test_all_else_is_left_to_mpi(lab, program):
    box = start_box(lab)
    launch(box, program, "not_carried").finish()
    assert box.report("status")["counters"]["joins"] == 0


def test_mistakes_reach_every_ranks_error_handler(lab, program):
    lines = launch(start_box(lab), program, "errors", 1).finish().splitlines()
    assert sum("ranks disagree" in x and "of 9 " in x and "of 10 " in x for x in lines) == 2
    assert sum("is not in host memory" in line for line in lines) == 2


def test_a_rank_that_cannot_join_is_an_error_or_makes_all_fall_back(lab, program):
    box = start_box(lab)
    cause = "rank 1 (gpu02) cannot join the box"
    failing = launch(box, program, "sum", 1, "SUMBOX_TOKEN=wrong")
    falling_back = launch(box, program, "sum sum", 1, "SUMBOX_TOKEN=wrong", SUMBOX_FALLBACK="Yes")
    assert failing.wait(60) != 0
    assert cause in failing.error_output()
    assert "SUMBOX_FALLBACK=1 would" in failing.error_output()
    falling_back.finish()
    assert falling_back.error_output().count(f"is left to MPI, since {cause}") == 1
    assert box.received_bytes() < LONG_BYTES


def test_a_bad_fallback_setting_is_an_error(lab, program):
    run = launch(start_box(lab), program, "sum", 1, SUMBOX_FALLBACK="maybe")
    assert run.wait(60) != 0
    assert "set SUMBOX_FALLBACK to 0 or 1" in run.error_output()


def test_preloading_mpirun_itself_on_one_machine(lab, program):
    if sanitizer_environment():
        pytest.skip("mpirun would need the sanitizer's runtime too")
    box = lab.box()
    command = [*local_mpirun(lab.scope), "--oversubscribe", "--mca", "btl", "self,vader"]
    env = box.environment("job") | {"LD_PRELOAD": str(LIBRARY)}
    box.site.workers[0].start([*command, "-n", 3, program, "sum"], env).finish()
    assert groups_ended(box) == (1, 0)


def test_the_labs_mpirun_reports_a_daemon_that_cannot_start(lab, program):
    site = lab.site("socket", 2)
    command = mpirun(site, {})
    sessions = Path(command[command.index("orte_tmpdir_base") + 1])
    assert str(sessions) not in mpirun(site, {})
    (sessions / f"ompi.gpu02.{os.getuid()}").touch()  # where the daemon would make its folder
    run = site.workers[0].start([*command, program])
    assert run.wait(60) != 0
    assert "session_dir" in run.error_output()


def jobs_in_log(box):
    box.wait_until_idle()
    return re.findall(r"\(tenant lab, job (.*?)\)", box.process.log())


def test_each_run_has_one_name_of_its_own_or_the_sites(lab, program, tmp_path):
    box = start_box(lab)
    for _ in range(2):
        launch(box, program, "communicators", SUMBOX_JOB="").finish()
    names = set(jobs_in_log(box))
    assert [name[:-6] for name in names] == ["program-"] * 2
    (file := tmp_path / "worker.conf").write_text("SUMBOX_JOB=nightly\n")
    launch(box, program, "sum", 1, SUMBOX_JOB="", SUMBOX_CONFIG=str(file)).finish()
    assert set(jobs_in_log(box)) - names == {"nightly"}


def test_a_program_waits_for_a_box_that_is_starting(lab, program):
    box = start_box(lab)
    box.stop()
    impatient = launch(box, program, "sum", 1, SUMBOX_RECONNECT_TIMEOUT="3")
    patient = launch(box, program, "sum", 1)
    patient.wait_for_log("waiting up to")
    assert impatient.wait(60) != 0
    assert "cannot join the box" in impatient.error_output()
    box.start()
    patient.finish()
