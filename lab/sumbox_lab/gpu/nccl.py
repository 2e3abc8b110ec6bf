"""The step that runs the plugin under the NCCL that PyTorch brings, with nothing mocked."""

import json
import sys

from sumbox_lab.box import finish_ranks, start_ranks
from sumbox_lab.gpu.steps import Step, StepContext
from sumbox_lab.host import Command, LabError, lab_program
from sumbox_lab.site import Json

SERVERS = 3  # the fewest that gain from a box


def nccl_plugin(context: StepContext) -> Json:
    box = context.box("cpu", workers=SERVERS)
    device = "cpu" if context.emulated else "cuda"
    # With NCCL's variables from sumbox-run, but not the PyTorch backend, which would take over.
    command: Command = [
        *(sys.executable, "-m", "sumbox.run", "env", "TORCH_DEVICE_BACKEND_AUTOLOAD=0"),
        *lab_program("gpu.nccl_rank", device, context.scope.folder / "store"),
    ]
    # SUMBOX_NCCL, so that no plugin or tuner of this machine keeps the sums from the box.
    env = box.environment("nccl") | {"SUMBOX_NCCL": "1", "OMP_NUM_THREADS": "1"}
    ranks = start_ranks(box.site.workers, command, env)
    figures: Json = json.loads(finish_ranks(ranks).splitlines()[-1])
    figures["bytes_at_the_box"] = box.received_bytes()
    if not context.emulated and figures["bytes_at_the_box"] < SERVERS * figures["large_bytes"]:
        raise LabError(f"NCCL's large sums missed the box: {figures}\n{ranks[0].error_output()}")
    return figures


STEP = Step("nccl plugin", 40, nccl_plugin)
