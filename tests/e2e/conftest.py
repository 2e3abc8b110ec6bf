import os

import pytest

from sumbox_lab.build import ROOT
from sumbox_lab.host import Scope
from sumbox_lab.privilege import acquire_namespaces

pytest.register_assert_rewrite("harness", "team")

from harness import Lab  # noqa: E402


def pytest_configure():
    os.environ["PYTHONPATH"] = str(ROOT / "lab")  # for the programs that tests start
    acquire_namespaces()


@pytest.fixture
def lab():
    with Scope() as scope:
        lab = Lab(scope)
        try:
            yield lab
            lab.check_boxes()
        finally:
            # pytest shows this only for a test that failed.
            for process in scope.processes:
                if log := process.error_output():
                    print(f"--- {process.label}\n{log[-4000:]}")
