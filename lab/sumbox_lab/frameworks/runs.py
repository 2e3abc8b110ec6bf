"""Runs one training program under torchrun, and collects what its ranks recorded."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from sumbox_lab.box import Box
from sumbox_lab.build import BUILD
from sumbox_lab.host import Command, Host, LabError, Process
from sumbox_lab.site import free_port

_SECONDS = 600  # for one run, which may have to compile DeepSpeed's extension or inductor's kernels
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "DS_ACCELERATOR": "cpu",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCH_EXTENSIONS_DIR": str(BUILD / "frameworks-cache/extensions"),
    "TORCHINDUCTOR_CACHE_DIR": str(BUILD / "frameworks-cache/inductor"),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class ProgramError(LabError):
    """A program ended with an error of its own."""


@dataclass(frozen=True)
class Case:
    name: str
    program: str  # a module in programs/, and its arguments
    ranks: int
    compiled: bool


@dataclass(frozen=True)
class Result:
    losses: list[list[float]]  # by rank, then by step
    graphs: int  # that torch.compile made, on the rank with the fewest
    bytes_to_sum: int  # the gradients of all steps and replicas
    bytes_summed: int = 0  # by the box's own count


def _end(torchrun: Process) -> None:
    """Its ranks are in sessions of their own, so only torchrun can end them."""
    torchrun.terminate()
    torchrun.wait()


def _first_error(log: str) -> str:
    errors = re.findall(r"^\[rank\d+\]: ([\w.]*(?:Error|Exception|Failed)\b.*)", log, re.MULTILINE)
    return errors[0][:160] if errors else "torchrun failed"


def _run(host: Host, case: Case, folder: Path, prefix: Command, env: dict[str, str]) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    module, *arguments = case.program.split()
    command: Command = [
        *prefix,
        *("torchrun", "--master-addr", "127.0.0.1", "--master-port", free_port()),
        *("--nproc-per-node", case.ranks, "-m", f"sumbox_lab.frameworks.programs.{module}"),
        folder,
        *arguments,
        *(["--compile"] if case.compiled else []),
    ]
    # Kernels are shared by their source. Graphs are not: each backend must trace its own.
    tag = {"TORCH_COMPILE_CACHE_KEY_TAG": f"{host.scope.folder.name} {prefix}"}
    torchrun = host.start(command, _ENVIRONMENT | tag | env)
    log = folder / "log"
    try:
        status = torchrun.wait(_SECONDS)
    except subprocess.TimeoutExpired:
        raise LabError(f"still ran after {_SECONDS} s: see {log}") from None
    finally:
        _end(torchrun)
        log.write_text(torchrun.log())
    if status != 0:
        raise ProgramError(f"{_first_error(torchrun.log())}: see {log}")
    ranks = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(case.ranks)]
    graphs = min(rank["graphs"] for rank in ranks)
    return Result([rank["losses"] for rank in ranks], graphs, ranks[0]["bytes_to_sum"])


def with_gloo(host: Host, case: Case, folder: Path) -> Result:
    return _run(host, case, folder, (), {})


def with_box(box: Box, case: Case, folder: Path, **settings: str) -> Result:
    def summed() -> int:
        """Engines count only what they reduce, and not broadcasts or gathers."""
        return sum(engine["bytes"] for engine in box.report("status")["engines"])

    before = summed()
    # Each rank stands for a server. By default, ranks on one host would sum in shared memory.
    env = box.environment(case.name) | {"SUMBOX_LOCAL_REDUCE": "0"} | settings
    result = _run(box.site.box_host, case, folder, ["sumbox-run"], env)
    box.wait_until_idle()
    return replace(result, bytes_summed=summed() - before)
