"""Starts networks, boxes and ranks for one test."""

import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from cases import Case, every_kind, per_chunk
from sumbox_lab import build
from sumbox_lab.box import Box, rank_environment
from sumbox_lab.host import wait_until
from sumbox_lab.network import Layout, Network
from sumbox_lab.pool import Pool
from sumbox_lab.privilege import why_no_namespaces
from sumbox_lab.site import loopback
from team import Member, Team

HERE = Path(__file__).parent
SLOW_PORT = {"rate": "200mbit"}
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]


@cache
def sanitizer_environment():
    """Python is not built with clang's sanitizer, so its runtime has to be loaded first."""
    # Clang 14's shared TSan runtime crashes as it loads, and GCC's has the same interface.
    runtimes = {"address": "libclang_rt.asan-x86_64.so", "thread": "libtsan.so"}
    runtime = runtimes.get(build.option("SUMBOX_SANITIZE").split(",")[0])
    if not runtime:
        return []
    path = subprocess.check_output(["clang", f"-print-file-name={runtime}"], text=True).strip()
    return ["env", f"LD_PRELOAD={path} libstdc++.so.6", "ASAN_OPTIONS=detect_leaks=0"]


class Lab:
    def __init__(self, scope):
        self.scope = scope
        self.boxes = []
        self.members = []

    def network(self, driver="af_packet", workers=3, **layout):
        if reason := why_no_namespaces():
            pytest.skip(reason)
        uses_xdp = driver == "af_xdp" or layout.get("xdp_workers")
        if (driver != "socket" or uses_xdp) and build.option("SUMBOX_DPDK") == "OFF":
            pytest.skip("this build has no DPDK")
        if uses_xdp and Path("/proc/self/uid_map").read_text().split()[2] == "1":
            pytest.skip("only real root may load an XDP program")
        if (layout.get("vlan") or layout.get("delay_ms")) and not Path("/dev/net/tun").exists():
            pytest.skip("there is no /dev/net/tun")
        return Network(self.scope, Layout(workers, driver, **layout))

    def site(self, where="loopback", workers=3, **layout):
        """`where` is a driver, for a network of namespaces, or loopback."""
        if where == "loopback":
            return loopback(self.scope, workers)
        return self.network(where, workers, **layout).site

    def configure(self, site=None, port=None, tenants=None, **sections):
        """A box that has not started. `port` and `sections` add keys to its topology."""
        box = Box(site or self.site())
        box.topology["dataplane"]["memory"] = "16MiB"  # for windows that a test soon goes round
        box.topology["reduce"]["engine"] = "cpu"
        box.topology["tenants"] = tenants or box.topology["tenants"]
        for entry in box.topology["ports"]:
            entry.update(port or {})
        for name, keys in sections.items():
            box.topology[name].update(keys)
        return box

    def box(self, site=None, **topology):
        self.boxes.append(self.configure(site, **topology).start())
        return self.boxes[-1]

    def configure_pool(self, sites=2, **topology):
        """Boxes that have not started: one for each site, or so many on loopback."""
        sites = [self.site() for _ in range(sites)] if isinstance(sites, int) else sites
        pool = Pool([self.configure(site, **topology) for site in sites])
        self.boxes += pool.boxes
        return pool

    def pool(self, sites=2, **topology):
        return self.configure_pool(sites, **topology).start()

    def team(self, box, job="job", hosts=None, tenant=0, prefix=(), **env):
        """Ranks that have not joined yet. `box` may be a pool."""
        hosts, team = hosts or box.site.workers, Team()
        command = [*prefix, *sanitizer_environment(), sys.executable, "-S", HERE / "rank.py"]
        for rank, host in enumerate(hosts):
            settings = box.environment(job, tenant) | rank_environment(rank, len(hosts)) | env
            team.append(Member(self.scope, rank, host, host.start(command, settings, piped=True)))
        self.members += team
        return team

    def joined(self, box, job="job", **options):
        """A team that has joined, and what it negotiated."""
        team = self.team(box, job, **options)
        return team, team.join()

    def check_boxes(self):
        """Whatever a test did, its boxes must have survived, free everything, and end cleanly."""
        for member in self.members:
            member.process.destroy()
        for box in self.boxes:
            if hasattr(box, "process") and box.process.returncode is None:
                box.wait_until_idle()
                box.stop()


def job_report(box, name, condition=lambda job: True):
    """Waits for the row of `sumboxctl jobs` with that name, and for it to meet the condition."""

    def look():
        return next((j for j in box.report("jobs") if j["job"] == name and condition(j)), None)

    return wait_until(look, f"sumboxctl jobs to show {name} as expected")


def is_of_a_death(failure):
    """It was the end of a rank's connection that told, and no timeout. The simulator times it."""
    return "died, or exited" in failure.message and "TIMEOUT" not in failure.message


def wait_for_boxes(team, count):
    """Until every rank's group runs on that many."""

    def all_have_them():
        return all(info["boxes"] == count for info in team.call("info"))

    wait_until(all_have_them, f"the group to run on {count} boxes")


@contextmanager
def mid_collective(team):
    """The block runs once a sum in place has overwritten some of its input, with every other kind
    posted behind it. Afterwards all must give the oracle's bits. SLOW_PORT leaves time for it."""
    info = team[0].call("info")
    chunks = 3 * info["window"]
    cases = [Case(chunks * per_chunk(info), in_place=True), *every_kind(len(team), 5000)]
    batch = team.post(cases)
    # A rank sends a window ahead of its results at most.
    enough = info["chunks_sent"] + info["window"] + 10
    wait_until(lambda: team[0].call("info")["chunks_sent"] > enough, "the sum to be under way")
    yield
    batch.verify(team.call("collect"))


def wait_for_progress(box, name):
    chunks = job_report(box, name)["chunks"]
    job_report(box, name, lambda job: job["chunks"] > chunks + 200)
