"""Measures an all-reduce on a default box, alone and beside another tenant's idle groups."""

import time
from statistics import median

from sumbox_lab import command_line
from sumbox_lab.box import Box, new_tenant, start_ranks
from sumbox_lab.host import Scope, lab_program, wait_until
from sumbox_lab.tables import heading, row


def milliseconds_for_a_sum(box: Box) -> float:
    report = box.bench_report("busy", "-b 32M -e 32M -n 10 -w 2 --placement in")
    return float(report["results"][0]["in_place"]["time_us"]) / 1000


def beside_idle_groups(box: Box, groups: int) -> float:
    command = lab_program("idle_rank", groups)
    ranks = start_ranks(box.site.workers[:2], command, box.environment("idle", tenant=1))
    wait_until(lambda: all("idle" in rank.output() for rank in ranks), "the idle groups", 600)
    time.sleep(4)  # until the last of them counts as idle
    milliseconds = milliseconds_for_a_sum(box)
    for rank in ranks:
        rank.destroy()
    box.wait_until_idle()
    return milliseconds


def main(scope: Scope) -> None:
    parser = command_line.network_parser("idle-groups", __doc__, rate="1gbit")
    parser.add_argument("--groups", type=int, default=300, help="of 2 ranks; default: 300")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    options = parser.parse_args()
    box = Box(command_line.build_network(scope, options).site)
    box.topology["tenants"].append(new_tenant("idle"))
    box.start()

    print(heading("alone, mean ms", "beside them", "speed kept", align="r"))
    kept = []
    for _ in range(options.rounds):
        alone, beside = milliseconds_for_a_sum(box), beside_idle_groups(box, options.groups)
        kept.append(alone / beside)
        print(row(f"{alone:.1f}", f"{beside:.1f}", f"{kept[-1]:.3f}"), flush=True)
    print(f"\nThe median is {median(kept):.3f}.")
    box.stop()
