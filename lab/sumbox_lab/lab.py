"""Builds a test network with boxes on it, runs a command or a shell, and takes it all down."""

import os
import shlex
import subprocess
import sys

from sumbox_lab import command_line
from sumbox_lab.box import start_ranks
from sumbox_lab.build import BUILD
from sumbox_lab.host import Scope, host_dispatch, write_script
from sumbox_lab.network import Network
from sumbox_lab.pool import Pool


def _write_tools(scope: Scope, network: Network, pool: Pool) -> None:
    """`on HOST COMMAND...`, and a sumboxctl that knows the lab's sockets."""
    usage = f"usage: on {'|'.join(network.hosts)} COMMAND..."
    on = host_dispatch(network.hosts.values(), '"$@"')
    write_script(scope.folder / "on", f'{on}; echo "{usage}" >&2; exit 2')
    sumboxctl = shlex.join([f"{BUILD}/bin/sumboxctl", *pool.socket_flags()])
    write_script(scope.folder / "sumboxctl", f'exec {sumboxctl} "$@"')


def main(scope: Scope) -> int:
    parser = command_line.network_parser("lab", __doc__, rate="none")
    add = parser.add_argument
    add("--switch-mtu", type=int, help="default: the hosts' MTU")
    add("--router", choices=["plain", "nat"], help="put the workers behind one")
    add("--delay-ms", type=float, default=0, help="each way, on the box's cables")
    add("--jitter-ms", type=float, default=0, help="either side of the delay")
    add("--vlan", type=int, help="tag the DPDK ports' cables")
    add("--raw-veth", action="store_true", help="leave veth's offloads on towards DPDK ports")
    add("--one-nic", action="store_true", help="with af_xdp: the port shares the box's eth0")
    add("--xdp-workers", type=int, default=0, metavar="N", help="these use DPDK's af_xdp")
    add("--boxes", type=int, default=1, metavar="N", help="in a pool; default: 1")
    rates = command_line.parse_rates
    add("--box-rates", type=rates, default=(), metavar="RATE,...", help="a box for each port rate")
    add("--boxes-on-workers", action="store_true", help="a socket box on each worker's host")
    add("--no-box", action="store_true", help="write $LAB_TOPOLOGY, but do not start sumboxd")
    add("mode", choices=["run", "shell"], help="run: on every worker, as ranks; shell: once, here")
    add("command", nargs="...", help="for shell, by default $SHELL")
    options = parser.parse_args()
    if options.mode == "run" and not options.command:
        parser.error("run needs a command, such as: run sumbox-bench -b 8 -e 1M")

    network = command_line.build_network(scope, options)
    pool = Pool.on(network.sites)
    _write_tools(scope, network, pool)
    env = pool.environment("lab") | {"PATH": f"{scope.folder}:{BUILD}/bin:{os.environ['PATH']}"}
    for number, box in enumerate(pool.boxes, 1):
        suffix = number if number > 1 else ""
        box.write_topology()
        env[f"LAB_TOPOLOGY{suffix}"] = str(box.file)
        if not options.no_box:
            env[f"LAB_PID{suffix}"] = str(box.start().process.pid)

    if options.mode == "shell":
        if not options.command:
            print(f"Hosts: {', '.join(network.hosts)}. Try `on gpu01 ip address`; `exit` ends it.")
        command = options.command or [os.environ.get("SHELL", "sh")]
        return subprocess.run(command, env=os.environ | env, check=False).returncode

    ranks = start_ranks(network.site.workers, options.command, env)
    for rank in ranks:
        rank.wait()
        sys.stdout.write(rank.output())
        sys.stderr.write(rank.error_output())
    return int(any(rank.returncode for rank in ranks))
