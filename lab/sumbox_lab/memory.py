"""Measures the peak memory of the box, and of a worker beyond its tensor, for several sizes."""

from sumbox_lab import command_line
from sumbox_lab.box import Box, start_ranks
from sumbox_lab.host import Scope, lab_program
from sumbox_lab.resources import MIB, memory_bytes
from sumbox_lab.tables import heading, row


def main(scope: Scope) -> None:
    parser = command_line.network_parser("memory", __doc__, rate="none")
    parser.add_argument("--sizes", type=command_line.parse_sizes, default="32M,1G")
    options = parser.parse_args()
    site = command_line.build_network(scope, options).site

    print(heading("tensor", "box, peak RSS", "worker, peak RSS beyond its tensor", align="l"))
    for size in options.sizes:
        box = Box(site).start()  # a fresh one, since a peak never falls
        command = lab_program("memory_rank", size)
        ranks = start_ranks(site.workers, command, box.environment("memory"))
        worker = max(int(rank.finish(600)) for rank in ranks)
        peak = memory_bytes(box.process.pid, "VmHWM")
        box.stop()
        print(row(command_line.size_text(size), f"{peak / MIB:.1f} MiB", f"{worker / MIB:.1f} MiB"))
