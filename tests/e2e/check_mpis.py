"""The tests of libsumbox_mpi.so, under MPICH 5 and Open MPI 5 from conda-forge.

Those are optional, so these tests run only when this file is named.
"""

import pytest

import mpis
from sumbox_lab.mpi import MPICH, UCC, is_installed
from test_mpi import *  # noqa: F403
from test_mpi import prepared

# Their Fortran modules can be read only by the gfortran that conda-forge built them with.
del test_fortran_is_carried_and_its_finalize_closes_the_group  # noqa: F821


@pytest.fixture(scope="module", params=[mpis.MPICH_5, mpis.OPEN_MPI_5], ids=lambda mpi: mpi.name)
def mpi(request, tmp_path_factory):
    if not (is_installed(MPICH) and is_installed(UCC)):
        pytest.skip("run scripts/install-deps peers")
    return prepared(request.param, tmp_path_factory)


@pytest.fixture
def each_mpi(mpi):
    return mpi
