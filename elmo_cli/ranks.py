"""The processes that torchrun starts, and what they say to one another. A process by itself is a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from elmo_cli.errors import ElmoError

# A process that dies closes its connections, and is missed at once. These are for a machine that falls silent.
_WAIT, _LONG_WAIT = timedelta(minutes=30), timedelta(days=7)

T = TypeVar("T")


def is_launched() -> bool:
    return all(name in os.environ for name in ("RANK", "MASTER_ADDR")) and os.environ.get("WORLD_SIZE", "1") != "1"


def is_follower() -> bool:
    """The first process leads: it alone reads raw text for training, reports and saves."""
    return is_launched() and os.environ["RANK"] != "0"


def allowed_cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def own_device(device: str) -> str:
    """Each process of a machine takes another of its GPUs."""
    if not is_launched() or device not in ("cuda", "auto"):
        return device
    import torch

    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else device


@contextmanager
def _talking() -> Iterator[Any]:
    from torch import distributed

    try:
        yield distributed
    except RuntimeError as error:
        raise ElmoError(
            f"Another process of this run has stopped, or cannot be reached ({str(error).splitlines()[0][-120:]}). "
            "Its own message, if it left one, says why. Training continues from its last checkpoint with --resume."
        ) from None


@dataclass(frozen=True)
class Team:
    """Every member must make the same calls in the same order, but for `send` and `receive`."""

    rank: int = 0
    size: int = 1
    channels: tuple[Any, ...] = ()  # for tensors: one a direction, since the two are trained side by side
    patient: Any = None  # for waiting on the leader's work, which may take hours

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def leaders(self, value: T) -> T:
        """The leader's `value`."""
        box = [value]
        if self.size > 1:
            with _talking() as distributed:
                distributed.broadcast_object_list(box, 0, self.patient)
        return box[0]

    def everyones(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            with _talking() as distributed:
                distributed.all_gather_object(values, value)
        return values

    def add_up(self, tensor: Any, channel: int) -> None:
        """Replace `tensor` by the sum of everyone's."""
        with _talking() as distributed:
            distributed.all_reduce(tensor, group=self.channels[channel])

    def copy(self, tensor: Any, owner: int, channel: int) -> None:
        """Replace `tensor` by that of `owner`."""
        with _talking() as distributed:
            distributed.broadcast(tensor, owner, self.channels[channel])

    def send(self, value: Any) -> None:
        """To the leader."""
        with _talking() as distributed:
            distributed.send_object_list([value], 0, self.patient)

    def receive(self, rank: int) -> Any:
        with _talking() as distributed:
            distributed.recv_object_list(box := [None], rank, self.patient)
        return box[0]


ALONE = Team()


@contextmanager
def joined(device: str) -> Iterator[Team]:
    """Tensors on CUDA go by NCCL, and all else by gloo."""
    if not is_launched():
        yield ALONE
        return
    import torch

    if is_cuda := device.startswith("cuda"):
        torch.cuda.set_device(device)
    with _talking() as distributed:
        distributed.init_process_group("gloo", timeout=_WAIT)
        channels = tuple(distributed.new_group(backend="nccl" if is_cuda else "gloo", timeout=_WAIT) for _ in range(2))
        patient = distributed.new_group(backend="gloo", timeout=_LONG_WAIT)
    team = Team(distributed.get_rank(), distributed.get_world_size(), channels, patient)
    # After an error the connections stay open until the exit, so that its message is out before the others fail.
    yield team
    team.leaders(None)
    distributed.destroy_process_group()
