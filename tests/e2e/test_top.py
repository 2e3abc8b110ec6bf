"""sumboxctl top, and the load in sumboxctl ports."""

import json
import signal

import pytest

from harness import job_report
from sumbox_lab.build import program
from terminal import Terminal

ALTERNATE_SCREEN, USUAL_SCREEN, HOME = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H"


@pytest.mark.smoke
def test_top_measures_a_job_on_a_slow_port(lab):
    box = lab.box(port={"rate": "20mbit"})
    team, _ = lab.joined(box, "res\x1b[2Jnet")
    team.send("stream", 0)
    job_report(box, "res\x1b[2Jnet", lambda job: job["chunks"] > 10)

    top = box.report("top")
    [tenant], [job], [port], [core] = (top[key] for key in ("tenants", "jobs", "ports", "cores"))
    assert top["seconds"] >= 1
    assert (tenant["name"], tenant["jobs"], job["ranks"]) == ("lab", 1, 3)
    assert 0 < port["load"] < 1.2
    assert port["load"] == pytest.approx(port["received_bits_per_second"] / 20e6, 0.1)
    assert job["received_bits_per_second"] == pytest.approx(port["received_bits_per_second"], 0.1)
    assert sum(rail["received_bits_per_second"] for rail in top["rails"]) == pytest.approx(
        job["received_bits_per_second"]
    )
    assert 0 < core["load"] <= 1

    for text in (box.control("top", "--seconds", "0.1"), box.control("ports")):
        assert "\x1b" not in text
        rows = [line.split() for line in text.splitlines()]
        assert ["CPU", "LANES", "LOAD"] in rows
        assert [team[0].host.name, "lo", "p0"] in [row[:3] for row in rows]


def live_top(lab, box, lines):
    command = [program("sumboxctl"), "--socket", box.socket, "top", "--seconds", "0.1"]
    terminal = Terminal(lab.scope, command, lines=lines)
    terminal.wait_for(HOME, times=3)
    return terminal


@pytest.mark.parametrize("ending", ["q", "\x03", "terminate", "box stops"])
def test_a_live_top_gives_the_terminal_back(lab, ending):
    box = lab.box()
    terminal = live_top(lab, box, 50)
    assert terminal.shown().startswith(ALTERNATE_SCREEN)
    if ending == "terminate":
        terminal.process.send_signal(signal.SIGTERM)
    elif ending == "box stops":
        box.stop()
    else:
        terminal.type(ending)
    assert terminal.process.wait(20) == (ending == "box stops")
    terminal.wait_for(USUAL_SCREEN)
    assert terminal.modes() == terminal.first_modes


def test_a_live_top_fits_the_terminal(lab):
    box = lab.box(lab.site(workers=2))
    team = lab.team(box)
    for job in range(8):
        team.call("join", key=str(job), job=f"job{job}")
    assert len(json.loads(box.control("top", "--json", "--seconds", "0.1"))["top"]["jobs"]) == 8
    frame = live_top(lab, box, 20).shown().split(HOME)[2]
    assert frame.count("\n") < 20
    assert [word for word in ("job0", "more", "CPU", "QUEUE") if word not in frame] == []
