"""The variables that make NCCL load sumbox's plugin, and the switch that turns it off."""

import os
from collections.abc import Mapping
from pathlib import Path

PLUGIN = Path(__file__).with_name("nccl") / "libnccl-net-sumbox.so"


def environment(current: Mapping[str, str]) -> dict[str, str]:
    """What to add to `current` for a command that may use NCCL.

    The plugin passes on to the net plugin that it displaces, and says so if another of the site's
    settings keeps it from the box.
    """
    site = {name: value for name, value in (_from_files(current) | dict(current)).items() if value}
    added = {}

    # NCCL 2.20 takes a name and no path. The folder has nothing else in it.
    path = current.get("LD_LIBRARY_PATH", "")
    if str(PLUGIN.parent) not in path.split(":"):
        added["LD_LIBRARY_PATH"] = f"{path}:{PLUGIN.parent}" if path else str(PLUGIN.parent)

    first, *others = site.get("NCCL_NET_PLUGIN", "").split(",")
    if Path(first).name not in ("sumbox", PLUGIN.name):
        added["NCCL_NET_PLUGIN"] = ",".join(["sumbox", *others])
        if first:
            added["SUMBOX_SITE_NCCL_NET_PLUGIN"] = first
        if site.get("NCCL_COLLNET_ENABLE") == "1":
            added["SUMBOX_SITE_NCCL_COLLNET_ENABLE"] = "1"

    defaults = {
        "NCCL_COLLNET_ENABLE": "1",
        "NCCL_TUNER_PLUGIN": PLUGIN.name,
        # Or NCCL 2.28 forgets the plugin once a process has destroyed all its communicators.
        "NCCL_NET_PLUGIN_REF_COUNT": "1",
    }
    return added | {name: value for name, value in defaults.items() if name not in site}


def stand_down() -> None:
    """Keeps the NCCL communicators that this process creates from now on away from the box."""
    os.environ["SUMBOX_NCCL"] = "0"

    # NCCL gets the site's plugin back, which it would lose in silence if sumbox's did not load,
    # as after a script has replaced LD_LIBRARY_PATH.
    first, *others = os.environ.get("NCCL_NET_PLUGIN", "").split(",")
    if first != "sumbox":
        return
    del os.environ["NCCL_NET_PLUGIN"]
    if sites := os.environ.pop("SUMBOX_SITE_NCCL_NET_PLUGIN", ""):
        others.insert(0, sites)
    if others:
        os.environ["NCCL_NET_PLUGIN"] = ",".join(others)
    if not os.environ.pop("SUMBOX_SITE_NCCL_COLLNET_ENABLE", ""):
        os.environ.pop("NCCL_COLLNET_ENABLE", "")
    if os.environ.get("NCCL_TUNER_PLUGIN") == PLUGIN.name:
        del os.environ["NCCL_TUNER_PLUGIN"]


def _from_files(current: Mapping[str, str]) -> dict[str, str]:
    """NCCL's own files, which the environment overrides. As there, the first value counts."""
    settings: dict[str, str] = {}
    for file in (current.get("NCCL_CONF_FILE") or "~/.nccl.conf", "/etc/nccl.conf"):
        try:
            lines = Path(file).expanduser().read_text(errors="surrogateescape").splitlines()
        except (OSError, RuntimeError):  # or a user who has no home
            continue
        for name, _, value in (line.partition("=") for line in lines):
            settings.setdefault(name, value)
    return settings
