"""Importing this registers the torch.distributed backend "sumbox". `import torch` does it too.

To follow a collective, read _group, _plans, _pipeline and _work, and _staging for CUDA.
"""

import os

import torch.distributed as dist

if dist.is_available():
    from sumbox.torch._create import create_group
    from sumbox.torch._group import SumboxGroup
    from sumbox.torch._redirect import redirect

    __all__ = ["SumboxGroup", "redirect"]

    dist.Backend.register_backend(
        "sumbox", create_group, extended_api=True, devices=["cpu", "cuda"]
    )
    if os.environ.get("SUMBOX_RUN") == "1":
        redirect()
