"""These tests use the installed package: scripts/test-python installs it and runs them."""

import pytest

from sumbox_lab.host import Scope
from sumbox_lab.privilege import acquire_namespaces
from sumbox_lab.site import loopback


def pytest_configure():
    acquire_namespaces()


@pytest.fixture
def scope():
    with Scope() as scope:
        yield scope


@pytest.fixture(scope="session")
def box():
    """One box on loopback, which must end cleanly whatever the tests did."""
    from forks import start_box

    with Scope() as scope:
        box = start_box(loopback(scope, 1))
        yield box
        box.stop()
