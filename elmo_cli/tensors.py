"""Files of named tensors, in the safetensors format."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from elmo_cli import storage
from elmo_cli.errors import ElmoError


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with storage.new_file(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would leave the file private to its owner
        try:
            safetensors.torch.save_file(
                {k: v.detach().cpu().contiguous() for k, v in tensors.items()}, partial, metadata
            )
        except safetensors.SafetensorError as error:
            raise ElmoError(f"{path} could not be written ({error}). Check the disk's free space.") from None
        partial.chmod(mode)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(storage.contained(path), "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise storage.damaged(path, error) from None


def check_tensors(found: Mapping[str, Tensor], wanted: Mapping[str, Tensor], path: Path) -> None:
    for name in sorted({*found, *wanted}):
        shapes = [tuple(tensors[name].shape) if name in tensors else "absent" for tensors in (found, wanted)]
        if shapes[0] != shapes[1]:
            raise storage.damaged(path, f"{name} is {shapes[0]}, but by the config it should be {shapes[1]}")
