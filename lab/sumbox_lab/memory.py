"""Measures the peak memory of the box, and of a worker beyond its tensor, for several sizes."""

import sys

from sumbox_lab import command_line
from sumbox_lab.box import Box, start_ranks
from sumbox_lab.host import Scope, memory_bytes

MIB = 1 << 20


def main(scope: Scope) -> int:
    parser = command_line.network_parser("memory", __doc__, rate="none")
    parser.add_argument("--sizes", type=command_line.parse_sizes, default="32M,1G")
    options = parser.parse_args()
    site = command_line.build_network(scope, options).site

    print("| tensor | box, peak RSS | worker, peak RSS beyond its tensor |\n|---|---|---|")
    for size in options.sizes:
        box = Box(site).start()  # a fresh one, since a peak never falls
        command = [sys.executable, "-m", "sumbox_lab.memory_rank", str(size)]
        ranks = start_ranks(site.workers, command, box.environment("memory"))
        worker = max(int(rank.finish(600)) for rank in ranks)
        peak = memory_bytes(box.process.pid, "VmHWM")
        box.stop()
        print(f"| {command_line.size_text(size)} | {peak / MIB:.1f} MiB | {worker / MIB:.1f} MiB |")
    return 0


if __name__ == "__main__":
    command_line.run(main)
