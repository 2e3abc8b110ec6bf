"""The MPIs that libsumbox_mpi.so is tested with, and the programs in mpi/ built for each."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from harness import HERE, sanitizer_environment
from sumbox_lab import build, mpi

SOURCES = HERE / "mpi"
# conda's wrappers ask for conda's compilers.
COMPILERS = {
    f"{prefix}_{language}": compiler
    for prefix in ("MPICH", "OMPI")
    for language, compiler in (("CC", "cc"), ("CXX", "c++"), ("FC", "gfortran"))
}


@dataclass
class Mpi:
    name: str
    wrapper: str  # of the compilers, with {} for cc, cxx or fort
    mpirun: Callable
    folder: Path | None = None  # for the programs

    def _run(self, *command):
        env = os.environ | COMPILERS
        if self.wrapper.startswith("/"):  # conda's leave it to conda's linker to record this
            env["LD_RUN_PATH"] = str(Path(self.wrapper).parents[1] / "lib")
        subprocess.run(command, cwd=self.folder, env=env, check=True)

    def _compile(self, language, name, *arguments):
        self._run(self.wrapper.format(language), *arguments, "-o", name)
        return self.folder / name

    @cached_property
    def library(self):
        """For another MPI than the build's, it is built as the manual says."""
        if self.name == "openmpi":
            return build.built("lib/libsumbox_mpi.so")
        folder = Path(f"{build.BUILD}-{self.name}")
        # With the build's flags, ccache has only this library to compile.
        same = ("SUMBOX_QUICK_BUILD", "SUMBOX_WERROR")
        options = [f"-D{name}={build.option(name)}" for name in same]
        options += ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]
        options += ["-DSUMBOX_BOX=OFF", f"-DMPI_C_COMPILER={self.wrapper.format('cc')}"]
        self._run("cmake", "-G", "Ninja", "-S", build.ROOT, "-B", folder, *options)
        self._run("cmake", "--build", folder, "--target", "sumbox_mpi")
        return folder / "lib/libsumbox_mpi.so"

    @cached_property
    def c(self):
        shims = [SOURCES / "device.c", *([SOURCES / "yield.c"] if self.name == "mpich" else [])]
        shared = self._compile("cc", "libshims.so", "-shared", "-fPIC", *shims)
        return [self._compile("cc", "program", "-pthread", SOURCES / "program.c", shared)]

    @cached_property
    def throwing(self):
        flags = ["-std=c++20", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
        return [self._compile("cxx", "throwing", *flags, SOURCES / "throwing.cpp")]

    @cached_property
    def fortran(self):
        in_c = self._compile("cc", "sum_in_c.o", "-c", SOURCES / "sum_in_c.c")
        return [self._compile("fort", "fortran", SOURCES / "program.f90", in_c)]

    @cached_property
    def python(self):
        """mpi4py's wheel suits any MPI, but must find the one that the preload has loaded."""
        loaded = subprocess.check_output(["ldd", self.library], text=True).splitlines()
        path = next(line.split()[2] for line in loaded if line.strip().startswith("libmpi"))
        (self.folder / "libmpi.so.12").symlink_to(path)  # Debian renames MPICH's
        settings = [f"MPI4PY_LIBMPI={path}", f"LD_LIBRARY_PATH={self.folder}"]
        return ["env", *settings, sys.executable, SOURCES / "with_mpi4py.py"]

    def start(self, box, command, ranks_per_host=1, last_rank_runs=":", **env):
        """On every worker. `last_rank_runs` is shell code that may change its environment."""
        last = len(box.site.workers) * ranks_per_host - 1
        script = (
            f'export LD_PRELOAD="$LD_PRELOAD {self.library}"\n'
            f"[ ${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}} != {last} ] || {last_rank_runs}\n"
            'exec "$@"'
        )
        rank = [*sanitizer_environment(), "sh", "-c", script, "sh", *command]
        launcher = self.mpirun(box.site, ranks_per_host=ranks_per_host)
        return box.site.workers[0].start([*launcher, *rank], box.environment("job") | env)


OPEN_MPI = Mpi("openmpi", "mpi{}.openmpi", partial(mpi.mpirun, variant={}))
# Over UCX's TCP, MPICH 4.0 often hangs in MPI_Finalize, also with nothing preloaded.
_mpiexec = partial(mpi.mpich_mpirun, variant={"UCX_TLS": "sm,self"}, mpiexec=Path("mpiexec.mpich"))
MPICH = Mpi("mpich", "mpi{}.mpich", _mpiexec)
MPICH_5 = Mpi("mpich5", f"{mpi.MPICH}/bin/mpi{{}}", partial(mpi.mpich_mpirun, variant={}))
OPEN_MPI_5 = Mpi("openmpi5", f"{mpi.UCC}/bin/mpi{{}}", partial(mpi.ucc_mpirun, variant={}))
