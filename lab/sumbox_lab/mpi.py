"""Starts Open MPI jobs on a site's workers."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from sumbox_lab.host import Scope, host_dispatch, write_script
from sumbox_lab.site import Site


def local_mpirun(scope: Scope) -> list[str]:
    """The start of an mpirun command that shares no files with any other.

    Open MPI 4 keeps the sessions of a host's jobs in one folder. Each mpirun and daemon removes
    that folder whenever it finds it empty, which is fatal to another that has just made it. A
    daemon that has detached by then dies unseen, and its mpirun waits for ever.
    """
    sessions = tempfile.mkdtemp(prefix="mpi-", dir=scope.folder)
    flags = ["--allow-run-as-root", "--leave-session-attached"]
    return ["mpirun", *flags, "--mca", "orte_tmpdir_base", sessions]


def mpirun(site: Site, variant: Mapping[str, int], ranks_per_host: int = 1) -> list[str]:
    """The start of a command for the first worker, which runs a program on all of them, once."""
    scope = site.box_host.scope
    ssh = host_dispatch(site.workers, 'sh -c "$*"') + "; exit 1"
    settings = {
        "plm_rsh_agent": write_script(scope.new_file(".sh"), ssh),
        "plm_rsh_no_tree_spawn": 1,
        "if_base_do_not_resolve": 1,  # the lab has no DNS
        "rtc": "^hwloc",  # its daemons would share one memory-mapped file
        "pml": "ob1",
        "btl": "tcp,self",
        "btl_tcp_if_include": ",".join(site.nics),
        "mpi_yield_when_idle": 1,  # there are more ranks than cores
        "coll_tuned_use_dynamic_rules": 1,
        **variant,
    }
    hosts = ",".join(f"{host.name}:{ranks_per_host}" for host in site.workers)
    command = [*local_mpirun(scope), "--bind-to", "none", "--host", hosts]
    for key, value in settings.items():
        command += ["--mca", key, str(value)]
    return command


def compile_program(site: Site, source: Path) -> Path:
    program = site.box_host.scope.folder / source.stem
    site.workers[0].start(["mpicc", "-O2", source, "-o", program]).finish()
    return program
