"""The box's package as it is upgraded: the real script and sumboxd, and stand-ins for systemd."""

import subprocess

import pytest

from sumbox_lab.build import ROOT, program

STAND_INS = {
    "systemctl": 'case $1 in is-*) [ "$1" = "is-$STATE" ] ;; esac',
    "runuser": 'shift 3; exec "$@"',
    "deb-systemd-invoke": 'echo "$@"',
}
RESTART = "try-restart sumboxd.service\n"


@pytest.mark.parametrize(
    ("state", "mistake", "status", "printed"),
    [
        ("active", "", 0, RESTART),
        ("active", "mistake: 1", 1, ""),
        ("enabled", "mistake: 1", 1, ""),
        ("unused", "mistake: 1", 0, ""),
    ],
)
def test_an_upgrade_fails_if_the_box_could_not_start(tmp_path, state, mistake, status, printed):
    for name, text in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "box.yaml").write_text((ROOT / "config/loopback.yaml").read_text() + mistake)
    script = (ROOT / "packaging/debian/sumbox-box.postinst").read_text()
    for folder in ("/run/systemd/system", "/etc/sumbox"):
        script = script.replace(folder, str(tmp_path))

    env = {"PATH": f"{tmp_path}:{program('sumboxd').parent}", "STATE": state}
    command = ["/bin/sh", "-c", script, "postinst", "configure", "0.1.0"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (status, printed)
    assert ('unknown key "mistake"' in done.stderr) == (status == 1)
