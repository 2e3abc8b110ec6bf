"""Makes a process group: the ranks meet, join the box, and agree on whether they all could."""

import warnings
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from sumbox._library import Options, SumboxError
from sumbox._member import Member, milliseconds
from sumbox.torch._group import SumboxGroup
from sumbox.torch._job import Job, settings_for
from sumbox.torch._meeting import Meeting, ObjectionError
from sumbox.torch._spare import Spare, address_towards
from sumbox.torch._switches import is_set

# The ranks have just met, so with a box at hand, a longer join is not waiting for a slow one.
_JOIN_SECONDS = 60


@dataclass(frozen=True)
class Request:
    """What the script asked for."""

    backend: str
    options: object


@dataclass
class _World:
    has_fallen_back: bool = False
    job: Job | None = None  # unless another backend has the default group


_world = _World()


def _job_of_subgroup() -> Job:
    if _world.job:
        return _world.job
    store = distributed_c10d._get_default_store()
    return Job.from_word(store.compare_set("sumbox job", "", Job.new().word()).decode())


def _join(meeting: Meeting, local_first: bool) -> Member:
    """Either every rank returns, or every rank raises ObjectionError."""
    box_wait_ms = settings_for(meeting.job.launch).reconnect_timeout_ms
    options = Options(
        launch=meeting.job.launch.encode(),
        job=meeting.job.name,
        key=meeting.key.encode(),
        rank=meeting.rank,
        size=meeting.size,
        timeout_ms=box_wait_ms + milliseconds(_JOIN_SECONDS),
        local_first=local_first,
    )
    member, objection = None, None
    try:
        member = Member.join(options, meanwhile=meeting.raise_objection)
    except ObjectionError:
        pass
    except SumboxError as error:
        objection = str(error)
    try:
        meeting.vote(objection)
    except BaseException:
        if member:
            member.abort("not every rank could join")
            member.close()
        raise
    assert member is not None
    return member


def _join_again(first: Meeting) -> Member | None:
    """A second group on the box, for every rank or for none."""
    timeout = timedelta(seconds=_JOIN_SECONDS)
    meeting = Meeting(first.store, first.rank, first.size, timeout, first.job, False)
    try:
        return _join(meeting, local_first=False)
    except ObjectionError as objection:
        warnings.warn(
            f"sumbox: reduce-scatters will not overlap with all-gathers: {objection}", stacklevel=1
        )
        return None


def create_group(setup: Any, options: object) -> dist.ProcessGroup:
    """torch.distributed calls this on each member of a new group."""
    request = options if isinstance(options, Request) else Request("sumbox", options)
    is_world = not setup.global_ranks_in_group  # the default group, which all others are part of
    job = Job.new() if is_world else _job_of_subgroup()
    place = (setup.store, setup.group_rank, setup.group_size)
    meeting = Meeting(*place, setup.timeout, job, is_set("SUMBOX_FALLBACK"))
    if is_world:
        _world.has_fallen_back, _world.job = False, meeting.job

    def spare() -> Spare:
        address = address_towards(settings_for(job.launch).address.decode(errors="replace"))
        return Spare(setup, meeting.store, request.backend, request.options, address)

    if _world.has_fallen_back:
        return spare().group
    try:
        member = _join(meeting, local_first=True)
    except ObjectionError as objection:
        if not meeting.all_allow_fallback:
            raise dist.DistBackendError(
                f"sumbox: {objection}. To train without the box in such a case, "
                "set SUMBOX_FALLBACK=1 on every rank"
            ) from None
        warnings.warn(f"sumbox: falling back, without the box: {objection}", stacklevel=1)
        _world.has_fallen_back = is_world
        return spare().group

    try:
        name = request.backend if request.backend in ("gloo", "nccl") else "sumbox"
        return SumboxGroup(member, spare(), name, setup.timeout, partial(_join_again, meeting))
    except BaseException as error:
        member.abort(f"it could not make its process group: {error!r}")
        member.close()
        raise
