"""What scripts/compare makes of the times that it measures."""

import pytest

from sumbox_lab.systems import Result

pytest.importorskip("matplotlib", reason="run scripts/install-deps compare")
from sumbox_lab import compare


def timed(system: str, median_us: float, mean_us: float, variant: str = "default") -> Result:
    return Result(system, variant, 1000, median_us, p99_us=999, mean_us=mean_us)


def cells(results: list[Result], system: str) -> dict[str, str]:
    """That system's row of the table, by the columns' titles."""
    lines = compare.table(results, rate=10**8).splitlines()
    titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    [row] = (row for row in rows if row[1] == system)
    return dict(zip(titles, row, strict=True))


def test_the_mean_is_held_against_the_best_mean_of_any_variant():
    peers = [timed("Open MPI", 150, 800, "erratic"), timed("Open MPI", 190, 200, "steady")]
    row = cells([timed("sumbox", 100, 160), *peers], "sumbox")
    assert (row["median µs"], row["of link"], row["× best peer"]) == ("100", "0.800", "1.50")
    assert (row["mean µs"], row["mean of link"]) == ("160", "0.500")
    assert row["mean × best peer"] == "1.25"
    assert "of sketch" not in row


def test_the_sketch_is_a_yardstick_and_not_a_peer():
    sketches = [timed("sketch", 70, 70, "4"), timed("sketch", 50, 50, "8")]
    row = cells([timed("sumbox", 100, 100), timed("Gloo", 200, 200), *sketches], "sumbox")
    assert (row["× best peer"], row["of sketch"]) == ("2.00", "0.50")
