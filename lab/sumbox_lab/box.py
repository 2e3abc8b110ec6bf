"""Runs sumboxd on a site, and sumbox-bench on its workers."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

from sumbox_lab.build import program
from sumbox_lab.host import Command, Host, Process, wait_until
from sumbox_lab.site import Json, Site


def new_tenant(name: str, **limits: object) -> Json:
    return {"name": name, "token": secrets.token_hex(16), **limits}


class Box:
    """Change `topology` before start() for anything but the defaults."""

    daemon = "sumboxd"  # or "emulated/sumboxd", whose GPUs are the tests' fake ones
    process: Process

    def __init__(self, site: Site) -> None:
        self.site = site
        self.file = site.box_host.scope.new_file(".yaml")
        self.socket = self.file.with_suffix(".sock")
        self.topology: Json = {
            "version": 1,
            "control": {"listen": site.listen, "admin_socket": str(self.socket), "auth": "token"},
            "dataplane": {},
            "reduce": {"engine": "auto"},
            "ports": [dict(port) for port in site.ports],
            "servers": site.servers,
            "tenants": [new_tenant("lab")],
        }

    def write_topology(self) -> None:
        sections = {name: section for name, section in self.topology.items() if section}
        self.file.write_text(json.dumps(sections, indent=2))  # JSON is YAML too

    def launch(self, prefix: Command = ()) -> Process:
        self.write_topology()
        command = [*prefix, program(self.daemon), "--config", self.file]
        self.process = self.site.box_host.start(command)
        return self.process

    def start(self, prefix: Command = ()) -> "Box":
        """Returns once workers can join."""
        self.launch(prefix).wait_for_log(" ready")
        return self

    def stop(self) -> None:
        """Raises unless the box ends cleanly."""
        self.process.terminate()
        self.process.finish(20)

    def kill(self) -> None:
        """As kill -9 does. start() brings it back."""
        self.process.destroy()

    def control(self, *arguments: str) -> str:
        """What sumboxctl prints."""
        return self.site.box_host.shell(
            f"'{program('sumboxctl')}' --socket '{self.socket}' {' '.join(arguments)}"
        )

    def report(self, name: str) -> Any:
        return json.loads(self.control(name, "--json"))[name]

    def wait_until_idle(self) -> None:
        def holds_nothing() -> bool:
            status = self.report("status")
            return not any(
                status[key] for key in ("groups", "buffers_held", "memory_reserved_bytes")
            )

        wait_until(holds_nothing, "the box to free every group and its memory")

    def environment(self, job: str, tenant: int = 0) -> dict[str, str]:
        """What a job's workers need, except for their ranks."""
        entry = self.topology["tenants"][tenant]
        return {
            "SUMBOX_ADDR": self.site.listen,
            "SUMBOX_TENANT": entry["name"],
            "SUMBOX_TOKEN": entry["token"],
            "SUMBOX_JOB": job,
        }

    def start_bench(self, job: str, flags: str, hosts: Sequence[Host] = ()) -> list[Process]:
        command: Command = [program("sumbox-bench"), *flags.split()]
        return start_ranks(hosts or self.site.workers, command, self.environment(job))

    def bench_report(self, job: str, flags: str) -> Any:
        """What sumbox-bench measures. It fails if any element is wrong."""
        return json.loads(finish_ranks(self.start_bench(job, f"{flags} --json")))

    def received_bytes(self) -> int:
        return sum(port["received_bytes"] for port in self.report("ports"))

    def copies_of_each_result(self, ranks: int) -> float:
        """Bytes sent so far, over one rank's share of the bytes received.

        For all-reduces among `ranks` ranks this is 1 with multicast, and `ranks` without.
        """
        ports = self.report("ports")
        sent = sum(port["sent_bytes"] for port in ports)
        return float(ranks * sent / sum(port["received_bytes"] for port in ports))


def rank_environment(rank: int, size: int) -> dict[str, str]:
    return {"RANK": str(rank), "WORLD_SIZE": str(size)}


def start_ranks(
    hosts: Sequence[Host], command: Command, env: dict[str, str], piped: bool = False
) -> list[Process]:
    return [
        host.start(command, env | rank_environment(rank, len(hosts)), piped)
        for rank, host in enumerate(hosts)
    ]


def finish_ranks(ranks: Sequence[Process], seconds: float = 600) -> str:
    """Waits for every rank to succeed, and returns what the first printed."""
    outputs = [rank.finish(seconds) for rank in ranks]
    return outputs[0]
