"""The processes of a distributed run, and the messages between them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from elmo_cli.errors import ElmoError

# A process that dies closes its connections, which is noticed at once. These timeouts are for a machine that hangs.
_TIMEOUT, _LONG_TIMEOUT = timedelta(minutes=30), timedelta(days=7)

T = TypeVar("T")


def _rank_and_size() -> tuple[int, int]:
    """From torchrun's variables, or srun's. Without MASTER_ADDR, the tasks of an srun are separate jobs."""
    for rank, size in (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")):
        if {rank, size, "MASTER_ADDR"} <= os.environ.keys():
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def is_launched() -> bool:
    """Whether this process is one of several."""
    return _rank_and_size()[1] > 1


def is_follower() -> bool:
    """Whether this process's rank is above 0. Only rank 0 reads raw text for training, reports and saves."""
    return _rank_and_size()[0] > 0


def allowed_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def process_device(device: str) -> str:
    """This process's device: each process on a machine takes a different GPU."""
    if not is_launched() or device not in ("cuda", "auto"):
        return device
    import torch

    local_rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID", "0"))
    # With one visible GPU, as srun's --gpus-per-task leaves, that one is this process's.
    return f"cuda:{local_rank % torch.cuda.device_count()}" if torch.cuda.is_available() else device


@contextmanager
def _distributed() -> Iterator[Any]:
    """`torch.distributed`, with a lost connection turned into an ElmoError."""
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
    """The process group, of size 1 by default. All ranks must make the same collective calls in the same order."""

    rank: int = 0
    size: int = 1
    channels: tuple[Any, ...] = ()  # process groups for tensors: one per direction, since the two train in parallel
    slow_group: Any = None  # a process group with a long timeout, for waiting on rank 0's work

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """Rank 0's `value`."""
        box = [value]
        if self.size > 1:
            with _distributed() as distributed:
                distributed.broadcast_object_list(box, 0, self.slow_group)
        return box[0]

    def all_gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            with _distributed() as distributed:
                distributed.all_gather_object(values, value)
        return values

    def all_reduce(self, tensor: Any, channel: int) -> None:
        """Replace `tensor` by its sum over all ranks."""
        with _distributed() as distributed:
            distributed.all_reduce(tensor, group=self.channels[channel])

    def broadcast_tensor(self, tensor: Any, owner: int, channel: int) -> None:
        """Replace `tensor` by that of rank `owner`."""
        with _distributed() as distributed:
            distributed.broadcast(tensor, owner, self.channels[channel])

    def send(self, value: Any) -> None:
        """Send `value` to rank 0, which must call `receive`."""
        with _distributed() as distributed:
            distributed.send_object_list([value], 0, self.slow_group)

    def receive(self, rank: int) -> Any:
        box = [None]
        with _distributed() as distributed:
            distributed.recv_object_list(box, rank, self.slow_group)
        return box[0]


ALONE = Team()


@contextmanager
def joined(device: str) -> Iterator[Team]:
    """Connect to the other processes, if there are any. CUDA tensors are sent by NCCL, and all else by gloo."""
    rank, size = _rank_and_size()
    if size == 1:
        yield ALONE
        return
    import torch

    os.environ.setdefault("MASTER_PORT", "29500")  # torchrun's default, which srun does not set
    if is_cuda := device.startswith("cuda"):
        torch.cuda.set_device(device)
    with _distributed() as distributed:
        distributed.init_process_group("gloo", rank=rank, world_size=size, timeout=_TIMEOUT)
        transport = "nccl" if is_cuda else "gloo"
        channels = tuple(distributed.new_group(backend=transport, timeout=_TIMEOUT) for _ in range(2))
        slow_group = distributed.new_group(backend="gloo", timeout=_LONG_TIMEOUT)
    team = Team(rank, size, channels, slow_group)
    # After an error the connections stay open until the exit, so that its message is out before the others fail.
    yield team
    team.broadcast(None)
    distributed.destroy_process_group()
