"""Times an fp32 all-reduce of NVIDIA's own NCCL, with host code in the place of its kernels:
through the box, in a ring over the plugin's sockets, and in a ring over NCCL's own sockets."""

import statistics

from sumbox_lab import command_line, tables
from sumbox_lab.box import Box
from sumbox_lab.host import Scope
from sumbox_lab.mocked_nccl import NcclJob, plugin_environment


def main(scope: Scope) -> int:
    parser = command_line.network_parser("nccl-compare", __doc__, rate="1gbit")
    add, between = parser.add_argument, command_line.between
    add("--sizes", type=command_line.parse_sizes, default="4,64K,256K,1M,32M", help="%(default)s")
    add("--rounds", type=between(1, 100), default=3, help="in which the ways take turns")
    add("--threads", type=between(0, 16), default=0, help="NCCL_SOCKET_NTHREADS, for both rings")
    add("--rings-only", action="store_true", help="leave out the sums through the box")
    options = parser.parse_args()

    site = command_line.build_network(scope, options).site
    box = Box(site).start()
    stock = {"NCCL_SOCKET_NTHREADS": str(options.threads), "NCCL_NET": "Socket"}
    plugin = plugin_environment(stock) | box.environment("nccl") | {"SUMBOX_FORCE": "1"}
    ways = {
        "box": ("collnet_chain", plugin),
        "plugin's sockets": ("ring", plugin | {"NCCL_ALGO": "Ring"}),
        "NCCL's sockets": ("ring", stock),
    }
    if options.rings_only:
        del ways["box"]
    jobs = {way: NcclJob(site.workers, env).init() for way, (_, env) in ways.items()}

    titles = ["size", *ways, "plugin's sockets over NCCL's"]
    with_link = "box" in ways and options.rate
    print(tables.heading(*titles, *(["box over the link"] if with_link else []), align="r"))
    for size in options.sizes:
        iterations = min(max((32 << 20) // size, 2), 100)
        times: dict[str, list[float]] = {way: [] for way in ways}
        for _ in range(options.rounds):
            for way, (algorithm, _env) in ways.items():
                ranks = jobs[way].call("time", algorithm=algorithm, size=size, count=iterations)
                times[way] += map(statistics.mean, zip(*ranks, strict=True))
        median = {way: statistics.median(each) for way, each in times.items()}
        ratios = [median["NCCL's sockets"] / median["plugin's sockets"]]
        if with_link:
            ratios.append(8 * size / median["box"] / options.rate)
        cells = [f"{1e3 * seconds:.3g} ms" for seconds in median.values()]
        cells += [f"{ratio:.3f}" for ratio in ratios]
        print(tables.row(command_line.size_text(size), *cells), flush=True)
    for job in jobs.values():
        job.call("destroy")
    return 0
