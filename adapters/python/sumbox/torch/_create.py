"""Makes a group: the ranks find each other, join the box, and agree on what it is to carry."""

import warnings
from dataclasses import dataclass

import torch.distributed as dist
from torch.distributed import distributed_c10d

from sumbox import _nccl
from sumbox._handle import GroupHandle
from sumbox._library import SumboxError
from sumbox.torch._job import Job
from sumbox.torch._meeting import Meeting
from sumbox.torch._native import NativeBackends
from sumbox.torch._placement import Placement, Profile, exchange_profiles
from sumbox.torch._rendezvous import JoinError
from sumbox.torch._router import Router
from sumbox.torch._setup import Setup
from sumbox.torch._usage import usage
from sumbox.torch._work import backend_error
from sumbox.torch.gpu import _cuda


class LeftToNccl(Exception):
    """The box would speed up none of the group's calls, so it is to be NCCL's own."""


@dataclass
class World:
    """What the default group has settled for all the others."""

    job: Job | None = None  # unless another backend has the default group
    profiles: list[Profile] | None = None
    has_fallen_back: bool = False
    may_split_natively: bool = True  # no part of it would use the box

    def reset(self) -> None:
        vars(self).update(vars(World()))


world = World()


def _job_of(setup: Setup) -> Job:
    if not setup.global_ranks:
        return Job.new()
    if world.job:
        return world.job
    if dist.get_backend() == "fake":  # its store keeps nothing
        return Job.new()
    store = distributed_c10d._get_default_store()
    return Job.decode(store.compare_set("sumbox job", "", Job.new().encode()).decode())


def _is_for_nccl(setup: Setup, placement: Placement) -> bool:
    return setup.request.is_nccl_alone and placement.has_nccl and not placement.takes_gpu_calls()


def _has_nccl(setup: Setup) -> bool:
    return setup.request.allows_nccl and _cuda.Runtime.has_nccl()


def _without_box(meeting: Meeting) -> dist.ProcessGroup:
    setup = meeting.setup
    if setup.request.is_nccl_alone and _has_nccl(setup):
        raise LeftToNccl
    native = NativeBackends(setup, meeting.boxes, _has_nccl(setup))
    native.start_nccl(setup.request.device)
    return native.group


def _join(meeting: Meeting) -> tuple[GroupHandle, list[Profile]]:
    setup = meeting.setup
    # Shared memory is for CPU tensors, and takes up to 16 more groups on the box.
    handle = meeting.join(local_first=not setup.request.is_nccl_alone or not _has_nccl(setup))
    try:
        return handle, exchange_profiles(handle, meeting.is_forced, setup.timeout.total_seconds())
    except BaseException as error:
        handle.abort(str(error) or type(error).__name__)
        handle.close()
        if isinstance(error, SumboxError):
            raise backend_error(error) from None
        raise


def _announce(meeting: Meeting, placement: Placement) -> None:
    setup, paths = meeting.setup, []
    if not (setup.request.is_nccl_alone and placement.has_nccl):
        paths.append("CPU collectives go through the box, and the rest of their calls to Gloo")
    if _cuda.Runtime.has_nccl():
        paths.append(placement.describe())
    job = meeting.job.name.decode(errors="replace")
    usage.start(
        setup.rank,
        f"job {job!r} has the box at {meeting.boxes!r} (ranks: {setup.size}, servers: "
        f"{placement.servers}). {'. '.join(paths)}.",
    )


def _route(meeting: Meeting, handle: GroupHandle, placement: Placement) -> Router:
    try:
        native = NativeBackends(meeting.setup, meeting.boxes, placement.has_nccl)
        return Router(meeting, handle, native, placement)
    except BaseException as error:
        handle.abort(f"it could not make its process group: {error!r}")
        handle.close()
        raise


def create_router(setup: Setup) -> Router:
    """For a group that stands apart from torch's default group, and has no fallback."""
    _nccl.stand_down()
    meeting = Meeting(setup, world.job or Job.new())
    try:
        handle, profiles = _join(meeting)
    except JoinError as failure:
        raise backend_error(failure) from None
    placement = Placement(profiles, setup.request.allows_nccl, setup.outlives_ranks)
    _announce(meeting, placement)
    return _route(meeting, handle, placement)


def create(setup: Setup) -> Router | dist.ProcessGroup:
    """On each rank of a group that torch is making. After a fallback it is a plain one."""
    _nccl.stand_down()
    is_world = not setup.global_ranks
    if world.profiles and not is_world:
        members = [world.profiles[rank] for rank in setup.global_ranks]
        if _is_for_nccl(setup, Placement(members, setup.request.allows_nccl)):
            usage.groups_left_to_nccl += 1
            raise LeftToNccl

    meeting = Meeting(setup, _job_of(setup))
    if is_world:
        world.job = meeting.job
    if world.has_fallen_back:
        return _without_box(meeting)
    try:
        handle, profiles = _join(meeting)
    except JoinError as failure:
        if not meeting.all_allow_fallback:
            raise backend_error(
                f"{failure}. To train without the box in such a case, "
                "set SUMBOX_FALLBACK=1 on every rank"
            ) from None
        warnings.warn(f"sumbox: falling back, without the box: {failure}", stacklevel=1)
        world.has_fallen_back = is_world
        return _without_box(meeting)

    _announce(meeting, placement := Placement(profiles, setup.request.allows_nccl))
    is_for_nccl = _is_for_nccl(setup, placement)
    if is_world:
        world.profiles = profiles
        world.may_split_natively = is_for_nccl and placement.servers == 1
    if not is_for_nccl:
        return _route(meeting, handle, placement)
    handle.close()
    usage.groups_left_to_nccl += 1
    raise LeftToNccl
