"""What scripts/compare makes of the times that it measures."""

import json
import math
import sys
from dataclasses import asdict

from sumbox_lab import compare, plots
from sumbox_lab.systems import Result, mean, median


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


def setting(rate: int | None, mtu: int = 9000) -> plots.Setting:
    return plots.Setting(4, f"{rate or 'unshaped'} links, socket, MTU {mtu}", rate)


def test_a_curve_of_gains_joins_runs_that_differ_only_in_their_rate():
    ours = timed("sumbox", 100, 200)
    others = [timed("sketch", 10, 10), timed("sumbox under MPI", 20, 20), timed("Gloo", 900, 900)]
    sweeps = {
        setting(10**9): [ours, timed("MPICH", 150, 400), *others],
        setting(None): [ours, timed("MPICH", 50, 50)],
        setting(2 * 10**9, mtu=1500): [ours, timed("MPICH", 70, 70)],
        setting(4 * 10**9): [ours],
    }
    curve = (4, 1000, "socket, MTU 9000")
    assert plots.gains(sweeps, median) == {curve: {1: 1.5, math.inf: 0.5}}
    assert plots.gains(sweeps, mean) == {curve: {1: 2, math.inf: 0.25}}


def test_files_without_a_mean_are_plotted(tmp_path, monkeypatch):
    results = [
        {"system": system, "variant": "", "size": 4096, "median_us": 100}
        for system in ("sumbox", "Gloo")
    ]
    files = {rate: tmp_path / f"{rate}.json" for rate in (10**9, None)}
    for rate, file in files.items():
        file.write_text(json.dumps({"setting": asdict(setting(rate)), "results": results}))
    monkeypatch.setattr(sys, "argv", ["plot", *map(str, files.values()), "--out", str(tmp_path)])
    plots.main()
    assert [file.name for file in tmp_path.glob("*.png")] == ["gain.png"]
