"""Decides whether a program trained through the box as it did with Gloo."""

import math

from sumbox_lab.frameworks.runs import Result

TOLERANCE = 5e-6  # ten units in the last place of an fp32 loss of about 4


def difference(one: Result, other: Result) -> float:
    """The largest in any rank's loss at any step, or NaN if a loss is not finite."""
    gaps = [
        abs(mine - theirs)
        for ranks in zip(one.losses, other.losses, strict=True)
        for mine, theirs in zip(*ranks, strict=True)
    ]
    return max(gaps) if all(map(math.isfinite, gaps)) else math.nan


def fault(gloo: Result, box: Result, control: Result, compiled: bool) -> str | None:
    """`control` went through the box too, with its sums rounded to bf16."""
    if not difference(gloo, box) <= TOLERANCE:
        return "the losses differ from Gloo's"
    if box.bytes_summed < box.bytes_to_sum:
        return "some gradients were not summed by the box"
    if not difference(gloo, control) > TOLERANCE:
        return "the losses do not show an error in the box's sums"
    if box.graphs != gloo.graphs:
        return f"torch.compile made {box.graphs} graphs, but {gloo.graphs} with Gloo"
    if compiled and not box.graphs:
        return "torch.compile made no graph"
    return None
