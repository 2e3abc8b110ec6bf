"""Ranks of one launch meet, ranks of two never do, and every job has a name of its own."""

import re
import socket
import sys

import pytest

from harness import HERE, sanitizer_environment
from sumbox_lab.box import finish_ranks, new_tenant, rank_environment
from sumbox_lab.build import program
from sumbox_lab.host import wait_until
from sumbox_lab.mpi import mpirun

SUM_ONCE = [*sanitizer_environment(), sys.executable, "-S", HERE / "sum_once.py"]
STEP = {"SLURM_JOB_ID": "4711", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "2"}
MASTER = {"MASTER_ADDR": "localhost", "MASTER_PORT": "29500"}
TORCHRUN = MASTER | {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_RESTART_COUNT": "0"}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "prterun-gpu01-7@1"}


def start(box, rank, value, env, *options, host=0, prefix=()):
    """One of two ranks, with no SUMBOX_JOB unless `env` has one."""
    whole = box.environment("") | rank_environment(rank, 2) | env
    return box.site.workers[host].start([*prefix, *SUM_ONCE, value, *options], whole)


def joins(box):
    return box.report("status")["counters"]["joins"]


def interleave(box, start_first, start_second):
    """Starts A0, B1, A1 and B0, each once the box has the one before. A holds 1, and B 100.
    Returns the jobs' names, once each has got its own sum."""
    ranks = [start_first(0, 1)]
    wait_until(lambda: joins(box) == 1, "the first rank")
    ranks.append(start_second(1, 100))
    wait_until(lambda: joins(box) >= 2, "the second rank")
    names = [job["job"] for job in box.report("jobs")]
    ranks.append(start_first(1, 1))
    wait_until(lambda: joins(box) >= 3, "the third rank")
    ranks.append(start_second(0, 100))
    assert [rank.finish() for rank in ranks] == ["2\n", "200\n"] * 2
    return names


def differ(common, **other):
    return pytest.param(common, common | other, id="-".join([*list(common)[-1:], *other]))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        differ({"SLURM_JOB_ID": "4711"}, SLURM_JOB_ID="4712"),
        differ(STEP, SLURM_STEP_ID="1"),
        differ(STEP, SLURM_RESTART_COUNT="1"),
        differ(STEP | {"SLURM_ARRAY_TASK_ID": "1"}, SLURM_ARRAY_TASK_ID="2"),
        differ(STEP | {"SLURM_CLUSTER_NAME": "east"}, SLURM_CLUSTER_NAME="west"),
        differ(MASTER, MASTER_PORT="29501"),
        differ(MASTER, MASTER_ADDR="198.18.0.9"),
        differ(TORCHRUN, MASTER_ADDR="198.18.0.9"),
        differ(TORCHRUN, TORCHELASTIC_RUN_ID="other"),
        differ(STEP | TORCHRUN, MASTER_PORT="29501"),
        differ(STEP | TORCHRUN, SLURM_JOB_ID="4712"),
        differ(STEP | OPEN_MPI, PMIX_NAMESPACE="prterun-gpu01-8@1"),
        differ(STEP | {"MPI_LOCALNRANKS": "1", "I_MPI_HYDRA_UUID": "a"}, I_MPI_HYDRA_UUID="b"),
        differ({"SUMBOX_LAUNCH": "one"}, SUMBOX_LAUNCH="two"),
    ],
)
def test_two_unnamed_launches_get_their_own_sums_and_names(lab, first, second):
    box = lab.box()
    names = interleave(box, lambda *a: start(box, *a, first), lambda *a: start(box, *a, second))
    assert len(set(names)) == 2


@pytest.mark.parametrize(
    ("first", "second"), [differ(STEP, SLURM_JOB_ID="4712"), differ(MASTER, MASTER_PORT="29501")]
)
def test_two_launches_with_one_name_and_key_do_not_meet(lab, first, second):
    box, name = lab.box(), {"SUMBOX_JOB": "resnet"}
    names = interleave(
        box,
        lambda *a: start(box, *a, first | name, "key=data"),
        lambda *a: start(box, *a, second | name, "key=data"),
    )
    assert names == ["resnet", "resnet"]


@pytest.mark.parametrize("launch", [{}, STEP], ids=["by hand", "one launch"])
@pytest.mark.parametrize("option", ["job", "key"])
def test_a_name_or_a_key_alone_keeps_groups_apart(lab, launch, option):
    box = lab.box()
    names = interleave(
        box,
        lambda *a: start(box, *a, launch, f"{option}=left"),
        lambda *a: start(box, *a, launch, f"{option}=right"),
    )
    if launch and option == "key":
        assert names[0] == names[1]
    else:
        assert sorted(names) == ["left", "right"]


def test_two_runs_of_mpichs_mpiexec_in_one_allocation_do_not_meet(lab):
    def under_proxy(port):
        """A shell with the name and the arguments of Hydra's proxy."""
        proxy = """exec -a hydra_pmi_proxy bash -c 'shift 2; "$@"; exit' proxy "$@" """
        prefix = ["bash", "-c", proxy, "bash", "--control-port", f"gpu01:{port}"]

        def start_rank(rank, value):
            env = {"RANK": "", "WORLD_SIZE": "", "PMI_RANK": str(rank), "PMI_SIZE": "2"}
            return start(box, rank, value, STEP | env | {"MPI_LOCALNRANKS": "1"}, prefix=prefix)

        return start_rank

    box = lab.box()
    assert len(set(interleave(box, under_proxy(40001), under_proxy(40002)))) == 2


def test_two_mpiruns_on_the_same_hosts_do_not_meet(lab, tmp_path):
    box = lab.box(lab.site("socket", 2))

    def run(value, held_rank):
        hold = f"[ $OMPI_COMM_WORLD_RANK != {held_rank} ] || [ -e {tmp_path}/go ]"
        rank = ["sh", "-c", f'until {hold}; do sleep 0.05; done; exec "$@"', "sh", *SUM_ONCE, value]
        return box.site.workers[0].start([*mpirun(box.site, {}), *rank], box.environment(""))

    first = run(1, held_rank=1)
    wait_until(lambda: joins(box) == 1, "the first job")
    second = run(100, held_rank=0)
    wait_until(lambda: joins(box) >= 2, "the second job")
    names = {job["job"] for job in box.report("jobs")}
    (tmp_path / "go").touch()
    assert (first.finish(), second.finish()) == ("2\n2\n", "200\n200\n")
    assert [name[:-6] for name in names] == ["sum_once.py-"] * 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        differ(TORCHRUN, MASTER_ADDR="127.0.1.1"),
        differ(MASTER, MASTER_ADDR=socket.gethostname()),
        differ(STEP | TORCHRUN, SLURM_STEP_ID="1"),
        differ(TORCHRUN, TORCHELASTIC_RESTART_COUNT="1"),
        differ(OPEN_MPI, **STEP, **MASTER),
        differ(STEP | {"SUMBOX_LAUNCH": "together"}, SLURM_JOB_ID="4712", **TORCHRUN),
        # MPI_Init gives a process that was started alone a namespace of its own.
        differ({"SUMBOX_JOB": "by hand", "PMIX_NAMESPACE": "1"}, PMIX_NAMESPACE="2"),
    ],
)
def test_ranks_of_one_launch_meet(lab, first, second):
    box = lab.box()
    ranks = [start(box, 0, 1, first), start(box, 1, 2, second)]
    assert [rank.finish() for rank in ranks] == ["3\n"] * 2


def test_ranks_meet_by_torchruns_variables_if_its_store_is_too_old(lab):
    box = lab.box()
    with socket.create_server(("127.0.0.1", 0)) as store:
        store.settimeout(30)
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.getsockname()[1])}
        env = TORCHRUN | place | {"TORCHELASTIC_USE_AGENT_STORE": "True"}
        ranks = [start(box, rank, 1, env) for rank in range(2)]
        for _ in ranks:
            store.accept()[0].close()
    assert [rank.finish() for rank in ranks] == ["2\n"] * 2


def test_a_port_alone_joins_two_hosts_only_with_a_name(lab):
    box, port = lab.box(lab.site("socket", 2)), {"MASTER_PORT": "29500"}
    interleave(box, lambda *a: start(box, *a, port), lambda *a: start(box, *a, port, host=1))
    ranks = [start(box, rank, 1, port | {"SUMBOX_JOB": "one"}, host=rank) for rank in range(2)]
    assert [rank.finish() for rank in ranks] == ["2\n"] * 2


def test_localhost_is_each_masters_own_address(lab):
    box = lab.box(lab.site("socket", 2))

    def with_master(master):
        address = box.site.workers[master].shell("ip -4 -brief address show eth0").split()[2]

        def start_rank(rank, value):
            env = TORCHRUN | ({"MASTER_ADDR": address.partition("/")[0]} if rank else {})
            return start(box, rank, value, env, host=(master + rank) % 2)

        return start_rank

    interleave(box, with_master(0), with_master(1))


@pytest.mark.parametrize(
    "env",
    [{}, {"SLURM_JOB_ID": "4711", "SLURM_JOB_NODELIST": "gpu01"}],
    ids=["shell", "sbatch's shell"],
)
def test_ranks_that_nothing_tells_from_others_are_refused(lab, env):
    box = lab.box()
    rank = start(box, 0, 1, env)
    assert rank.wait(20) == 1
    assert "set SUMBOX_JOB to a name" in rank.error_output()
    assert joins(box) == 0


def test_sumbox_bench_needs_no_name(lab):
    finish_ranks(lab.box(lab.site(workers=2)).start_bench("", "-b 1K -e 1K -n 1"))


@pytest.mark.parametrize(
    ("env", "title"),
    [
        (MASTER, "sum_once.py"),
        (STEP | {"SLURM_JOB_NAME": "resnet"}, "resnet-4711"),
        (STEP | {"SLURM_JOB_NAME": '-my "big"\x1b run'}, "_my__big__x1b_run-4711"),
        (STEP | {"SLURM_JOB_NAME": "視覚" * 50}, "視覚" * 5 + "_xe8_xa6-4711"),
        (STEP | {"SLURM_ARRAY_JOB_ID": "4700", "SLURM_ARRAY_TASK_ID": "3"}, "sum_once.py-4700_3"),
    ],
)
def test_an_unnamed_job_is_named_for_its_owner_and_killed_alone(lab, env, title):
    box = lab.box()
    ours = [start(box, 0, 1, env), start(box, 1, 1, env, "key=another")]
    wait_until(lambda: joins(box) == 2, "both groups")
    (name,) = {job["job"] for job in box.report("jobs")}
    assert re.fullmatch(re.escape(title) + "-[0-9a-f]{6}", name)

    other = {"MASTER_PORT": "29501"}
    theirs = start(box, 0, 100, other)
    wait_until(lambda: joins(box) == 3, "the other job")
    box.control("job", "kill", name)
    assert [rank.wait(20) for rank in ours] == [1, 1]
    assert [start(box, 1, 100, other).finish(), theirs.finish()] == ["200\n"] * 2


def test_an_owner_can_ask_why_about_a_job_that_it_did_not_name(lab):
    def ask(*job):
        command = [program("sumbox-why"), "--seconds", "0.2", *job]
        asker = box.site.workers[0].start(command, box.environment(""))
        return asker.wait(30), asker.log()

    box = lab.box(tenants=[new_tenant("lab"), new_tenant("rival")])
    ranks = [start(box, 0, 1, box.environment("secret", tenant=1)), start(box, 0, 1, MASTER)]
    wait_until(lambda: joins(box) == 2, "a job of each tenant")
    status, answer = ask()
    assert (status, "rank 1" in answer) == (0, True), answer

    ranks.append(start(box, 0, 1, STEP))
    wait_until(lambda: joins(box) == 3, "a second job")
    status, answer = ask()
    names = answer.strip().partition("has several jobs; give one of: ")[2].split(", ")
    assert (status, len(names), "secret" in answer) == (1, 2, False), answer
    assert [ask(name)[0] for name in names] == [0, 0]
    for rank in ranks:
        rank.destroy()


def test_the_sites_file_names_a_job_as_people_write_it(lab, tmp_path):
    box = lab.box()
    (tmp_path / "token").write_text(box.environment("")["SUMBOX_TOKEN"] + "\r\n", "utf-16")
    lines = [
        "export SUMBOX_JOB='night run' # for the operators",
        f"SUMBOX_TOKEN_FILE={tmp_path}/token # saved by PowerShell",
        "SUMBOX_WIRE=BF16",
        "SUMBOX_LOCAL_REDUCE=false",
        "SUMBOX_DEBUG=off",
        "SUMBOX_DPDK=no",
    ]
    (tmp_path / "worker.conf").write_text("\n".join(lines))
    env = {"SUMBOX_CONFIG": str(tmp_path / "worker.conf"), "SUMBOX_TOKEN": "", "SUMBOX_DEBUG": ""}
    first = start(box, 0, 1, env)
    wait_until(lambda: joins(box) or first.poll(), "the first rank")
    assert [job["job"] for job in box.report("jobs")] == ["night run"], first.log()
    # bf16 has no 257.
    assert [start(box, 1, 256, env).finish(), first.finish()] == ["256\n"] * 2
    assert "is leaving" not in first.error_output()


def test_a_misspelt_setting_is_named_with_its_likely_spelling(lab, tmp_path):
    box = lab.box()
    hint = "SUMBOX_RECONECT_TIMEOUT is not a setting; did you mean SUMBOX_RECONNECT_TIMEOUT?"
    (file := tmp_path / "worker.conf").write_text("\nSUMBOX_RECONECT_TIMEOUT=5\n")
    host, command = box.site.workers[0], [program("sumbox-check")]
    refused = host.start(command, box.environment("") | {"SUMBOX_CONFIG": str(file)})
    assert refused.wait(30) == 1
    assert f"{file}:2: {hint}" in refused.error_output()
    warned = host.start(command, box.environment("") | {"SUMBOX_RECONECT_TIMEOUT": "5"})
    warned.finish()
    assert hint in warned.log()
