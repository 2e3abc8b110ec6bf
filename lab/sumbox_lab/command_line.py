"""What the lab's commands share: their options and their results' files."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, get_args

from sumbox_lab import faults
from sumbox_lab.host import Scope
from sumbox_lab.layout import Cabling, Driver, Layout
from sumbox_lab.network import Network

N = TypeVar("N", int, float)


def parse_rate(text: str) -> int | None:
    if text == "none":
        return None
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mg])bit", text.lower()):
        rate = round(float(match[1]) * {"m": 1e6, "g": 1e9}[match[2]])
        if 1e6 <= rate <= 100e9:
            return rate
    raise argparse.ArgumentTypeError(f"{text!r} is not a rate from 1mbit to 100gbit, or none")


def parse_rates(text: str) -> tuple[int | None, ...]:
    return tuple(parse_rate(word) for word in text.split(","))


def parse_sizes(text: str) -> list[int]:
    """Comma-separated sizes in bytes, each a whole number of fp32 elements."""
    sizes = []
    for word in text.upper().split(","):
        match = re.fullmatch(r"(\d+)([KMG]?)", word.strip())
        size = int(match[1]) * 1024 ** ["", "K", "M", "G"].index(match[2]) if match else 0
        if not 4 <= size <= 4 << 30 or size % 4:
            raise argparse.ArgumentTypeError(f"{word!r} is not a multiple of 4 from 4 to 4G")
        sizes.append(size)
    return sizes


def between(low: N, high: N) -> Callable[[str], N]:
    """An argument's type: a number in that range, and of the type of `low`."""

    def number(text: str) -> N:
        if not low <= (value := type(low)(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not from {low:g} to {high:g}")
        return value

    return number


def parse_percent(text: str) -> float:
    return between(0.0, 100.0)(text.removesuffix("%"))


def size_text(size: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size % scale == 0:
            return f"{size // scale} {unit}"
    return f"{size} B"


def network_parser(name: str, description: str | None, rate: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"scripts/{name}", description=description)
    add = parser.add_argument
    add("--workers", type=int, default=4, help="default: 4")
    add("--driver", choices=get_args(Driver), default="af_packet", help="default: af_packet")
    add("--ports", type=int, default=1, help="of the box; default: 1")
    add("--rate", type=parse_rate, default=rate, help=f"of each worker's link; default: {rate}")
    add("--rails", type=parse_rates, default=(), metavar="RATE,...", help="of each worker's NICs")
    add("--cabling", choices=get_args(Cabling), default="subnets", help="default: subnets")
    add("--port-rate", type=parse_rate, help="into each of the box's ports; default: none")
    add("--mtu", type=int, help="default: 9000, or 3000 for af_xdp")
    add("--loss", type=parse_percent, default=0, metavar="PERCENT", help="of packets, each way")
    return parser


def build_network(scope: Scope, options: argparse.Namespace) -> Network:
    """Options that are named as Layout's fields set them."""
    fields = {key: value for key, value in vars(options).items() if key in Layout.__annotations__}
    network = Network(scope, Layout(**fields))
    if options.loss:
        faults.lose(network, options.loss / 100)
    return network


def write_results(folder: Path, name: str, text: str, record: object, *also: str) -> None:
    """Prints the text, and writes it and the record. `also` are the caller's own files there."""
    (folder / f"{name}.md").write_text(text)
    (folder / f"{name}.json").write_text(json.dumps(record, indent=2) + "\n")
    *files, last = f"{name}.md", f"{name}.json", *also
    print(f"{text}\nWrote {', '.join(files)} and {last} in {folder}")
