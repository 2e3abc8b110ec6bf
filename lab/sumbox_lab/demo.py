"""Runs a box and 4 workers on this machine, and prints the benchmark's table."""

from sumbox_lab.box import Box, finish_ranks
from sumbox_lab.host import LabError, Scope
from sumbox_lab.layout import Layout
from sumbox_lab.network import Network
from sumbox_lab.site import loopback

WORKERS = 4


def main(scope: Scope) -> None:
    try:
        site = Network(scope, Layout(workers=WORKERS, rate=10**9)).site
        print(f"A box with a DPDK port (af_packet), and {WORKERS} workers on 1 Gbit/s links,")
        print("each in its own network namespace. The links allow an algbw of 0.125 GB/s.\n")
    except LabError as error:
        site = loopback(scope, WORKERS)
        print(f"No DPDK port: {error}.")
        print(f"A box with a socket port, and {WORKERS} workers, on loopback.\n")

    box = Box(site).start()
    print("Summing from 8 bytes to 32 MiB of fp32...\n", flush=True)
    print(finish_ranks(box.start_bench("demo", "-b 8 -e 32M -f 4 -n 10 -w 2 -d float -o sum -c 1")))
    print(box.control("ports"))
    print(f"The box sent {box.copies_of_each_result(WORKERS):.2f} copies of each result.")
    box.stop()
