"""scripts/frameworks is too slow for CI, but each way in which it can fail is checked here."""

import math
from dataclasses import replace

import pytest

from sumbox_lab.frameworks.judge import fault
from sumbox_lab.frameworks.runs import Result

GLOO = Result(losses=[[4.0, 3.0], [4.5, 2.0]], graphs=2, bytes_to_sum=1000)
BOX = replace(GLOO, losses=[[4.0, 3.0000005], [4.5, 2.0]], bytes_summed=1000)
CONTROL = replace(BOX, losses=[[4.0, 3.001], [4.5, 2.0]])


def test_rounding_passes():
    assert fault(GLOO, BOX, CONTROL, compiled=True) is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"losses": [[4.0, 3.0], [4.5, 2.0001]]}, "differ from Gloo's"),
        ({"losses": [[4.0, 3.0], [4.5, math.nan]]}, "differ from Gloo's"),
        ({"bytes_summed": 999}, "not summed by the box"),
        ({"graphs": 3}, "made 3 graphs, but 2 with Gloo"),
    ],
)
def test_a_run_that_differs_fails(change, reason):
    assert reason in fault(GLOO, replace(BOX, **change), CONTROL, compiled=True)


def test_losses_that_ignore_the_sums_fail():
    assert "do not show an error" in fault(GLOO, BOX, BOX, compiled=True)


def test_a_compiled_case_needs_a_graph():
    runs = [replace(run, graphs=0) for run in (GLOO, BOX, CONTROL)]
    assert fault(*runs, compiled=False) is None
    assert "no graph" in fault(*runs, compiled=True)
