"""Runs several boxes that serve the same workers."""

import copy
from collections.abc import Sequence

from sumbox_lab.box import Box
from sumbox_lab.build import program
from sumbox_lab.host import Process
from sumbox_lab.site import Site


class Pool:
    """Every box gets the first one's tenants."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self.boxes = list(boxes)
        self.site = boxes[0].site
        for box in boxes[1:]:
            box.topology["tenants"] = copy.deepcopy(boxes[0].topology["tenants"])

    @classmethod
    def on(cls, sites: Sequence[Site]) -> "Pool":
        return cls([Box(site) for site in sites])

    def start(self) -> "Pool":
        """Returns once workers can join every box."""
        for process in [box.launch() for box in self.boxes]:
            process.wait_for_log(" ready")
        return self

    def stop(self) -> None:
        """Raises unless every box that still runs ends cleanly."""
        for box in self.boxes:
            if box.process.returncode is None:
                box.stop()

    def environment(self, job: str, tenant: int = 0) -> dict[str, str]:
        """What a job's workers need, except for their ranks."""
        addresses = ",".join(box.site.listen for box in self.boxes)
        return self.boxes[0].environment(job, tenant) | {"SUMBOX_ADDR": addresses}

    def control(self, *arguments: str) -> Process:
        """Starts sumboxctl on all the boxes."""
        return self.site.box_host.start([program("sumboxctl"), *self.socket_flags(), *arguments])

    def socket_flags(self) -> list[str]:
        """What makes sumboxctl ask every box."""
        return [word for box in self.boxes for word in ("--socket", str(box.socket))]
