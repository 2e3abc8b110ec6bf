"""Makes a process group: the ranks find each other, join the box, and agree on the outcome."""

import warnings
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from sumbox._handle import GroupHandle, milliseconds
from sumbox._library import Options, SumboxError
from sumbox.torch._group import SumboxGroup
from sumbox.torch._job import Job, settings_for
from sumbox.torch._native import NativeBackends, address_towards
from sumbox.torch._rendezvous import JoinError, Rendezvous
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
    return Job.decode(store.compare_set("sumbox job", "", Job.new().encode()).decode())


def _join(rendezvous: Rendezvous, local_first: bool) -> GroupHandle:
    """Either every rank returns, or every rank raises JoinError."""
    box_wait_ms = settings_for(rendezvous.job.launch).reconnect_timeout_ms
    options = Options(
        launch=rendezvous.job.launch.encode(),
        job=rendezvous.job.name,
        key=rendezvous.key.encode(),
        rank=rendezvous.rank,
        size=rendezvous.size,
        timeout_ms=box_wait_ms + milliseconds(_JOIN_SECONDS),
        local_first=local_first,
    )
    handle, failure = None, None
    try:
        handle = GroupHandle.join(options, meanwhile=rendezvous.raise_failure)
    except JoinError:
        pass
    except SumboxError as error:
        failure = str(error)
    try:
        rendezvous.vote(failure)
    except BaseException:
        if handle:
            handle.abort("not every rank could join")
            handle.close()
        raise
    assert handle is not None
    return handle


def _join_again(first: Rendezvous) -> GroupHandle | None:
    """A second group on the box, for every rank or for none."""
    timeout = timedelta(seconds=_JOIN_SECONDS)
    rendezvous = Rendezvous(first.store, first.rank, first.size, timeout, first.job, False)
    try:
        return _join(rendezvous, local_first=False)
    except JoinError as failure:
        warnings.warn(
            f"sumbox: reduce-scatters will not overlap with all-gathers: {failure}", stacklevel=1
        )
        return None


def create_group(setup: Any, options: object) -> dist.ProcessGroup:
    """torch.distributed calls this on each rank of a new group."""
    request = options if isinstance(options, Request) else Request("sumbox", options)
    is_world = not setup.global_ranks_in_group  # the default group, which all others are part of
    job = Job.new() if is_world else _job_of_subgroup()
    place = (setup.store, setup.group_rank, setup.group_size)
    rendezvous = Rendezvous(*place, setup.timeout, job, is_set("SUMBOX_FALLBACK"))
    if is_world:
        _world.has_fallen_back, _world.job = False, rendezvous.job

    def native() -> NativeBackends:
        address = address_towards(settings_for(job.launch).address.decode(errors="replace"))
        return NativeBackends(setup, rendezvous.store, request.backend, request.options, address)

    if _world.has_fallen_back:
        return native().group
    try:
        handle = _join(rendezvous, local_first=True)
    except JoinError as failure:
        if not rendezvous.all_allow_fallback:
            raise dist.DistBackendError(
                f"sumbox: {failure}. To train without the box in such a case, "
                "set SUMBOX_FALLBACK=1 on every rank"
            ) from None
        warnings.warn(f"sumbox: falling back, without the box: {failure}", stacklevel=1)
        _world.has_fallen_back = is_world
        return native().group

    try:
        name = request.backend if request.backend in ("gloo", "nccl") else "sumbox"
        return SumboxGroup(handle, native(), name, setup.timeout, partial(_join_again, rendezvous))
    except BaseException as error:
        handle.abort(f"it could not make its process group: {error!r}")
        handle.close()
        raise
