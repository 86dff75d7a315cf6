"""Writing that never leaves half a result, and the versioned JSON that names each kind of folder."""

import glob
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from elmo_cli.errors import ElmoError

DATA, MODEL, TOKENIZER, CHECKPOINT = "elmo-data", "elmo-model", "elmo-tokenizer", "elmo-checkpoint"
TASK = "elmo-task"
VERSIONS = {DATA: 1, MODEL: 2, TOKENIZER: 1, CHECKPOINT: 2, TASK: 1}  # the newest; all before them are read too
MANIFESTS = {DATA: "data.json", MODEL: "config.json", TOKENIZER: "tokenizer.json", TASK: "task.json"}
_NAMES = {DATA: "token data", MODEL: "a model", TOKENIZER: "a tokenizer", CHECKPOINT: "a checkpoint", TASK: "a task"}


def stamp(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": kind, "version": VERSIONS[kind], **content}


def unstamp(kind: str, text: str | bytes, where: Path) -> dict[str, Any]:
    """Parse JSON that `stamp` marked, and return it without the mark."""
    try:
        content = json.loads(text)
    except ValueError as error:
        raise damaged(where, error) from None
    if not isinstance(content, dict) or content.pop("format", None) != kind:
        raise ElmoError(f"{where} does not describe {_NAMES[kind]} that elmo wrote. Check the path.")
    version = content.pop("version", None)
    if version not in range(1, VERSIONS[kind] + 1):
        raise ElmoError(
            f"{where} has format version {version}, and this elmo reads up to {VERSIONS[kind]}. Upgrade elmo."
        )
    return content


def damaged(path: Path, cause: object) -> ElmoError:
    return ElmoError(f"{path} is damaged ({cause}). Restore it from a copy, or make it again.")


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    write_text(folder / MANIFESTS[kind], json.dumps(stamp(kind, content), indent=1, ensure_ascii=False) + "\n")


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / MANIFESTS[kind]
    if not folder.exists():
        raise ElmoError(f"{folder} does not exist. Give the folder of {_NAMES[kind]}.")
    if not path.is_file():
        found = f"it is {_NAMES[other]}" if (other := kind_of(folder)) else f"it has no {path.name}"
        raise ElmoError(f"{folder} is not {_NAMES[kind]}: {found}. Check the path.")
    return unstamp(kind, path.read_bytes(), path)


def kind_of(folder: Path) -> str | None:
    """DATA, MODEL or TASK for a folder that elmo wrote, of any version, and None for anything else."""
    for kind in (DATA, MODEL, TASK):
        try:
            if json.loads((folder / MANIFESTS[kind]).read_bytes())["format"] == kind:
                return kind
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return None


def _sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.{role}")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the name `path` once the block has ended well."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _sibling(path, "partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with new_file(path) as partial:
        partial.write_bytes(content)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which takes the name `path` once the block has ended well."""
    path = path.resolve()
    partial = _sibling(path, "partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        replace_folder(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def replace_folder(new: Path, path: Path) -> None:
    old = _sibling(path, "old")
    if path.exists():
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)


def is_vacant(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def check_folder_output(path: Path, kind: str, overwrite: bool, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, to replace something that the user would miss."""
    if path.resolve() == Path.cwd():
        raise ElmoError(f"The output {path} is the current folder. Name a folder of its own with --out.")
    if is_vacant(path):
        return
    if kind_of(path) != kind:
        raise ElmoError(
            f"{path} already exists and is not {_NAMES[kind]}, so even --overwrite leaves it alone. "
            "Choose another --out."
        )
    for source in inputs:
        if source.resolve().is_relative_to(path.resolve()):
            raise ElmoError(f"Replacing {path} would delete the input {source}. Choose another --out.")
    if not overwrite:
        resume = "--resume to continue it, " if kind == MODEL else ""
        raise ElmoError(f"{path} already exists. Add {resume}--overwrite to replace it, or choose another --out.")


def check_file_output(path: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if str(path) == "-":
        raise ElmoError("This output cannot go to standard output (-). Name a file.")
    if not path.exists():
        return
    if not path.is_file():
        raise ElmoError(f"The output {path} already exists and is not a plain file. Choose another name.")
    if any(
        source.exists() and (path.samefile(source) or source.resolve() in path.resolve().parents) for source in inputs
    ):
        raise ElmoError(f"The output {path} is also an input. Choose another name.")
    if not overwrite:
        raise ElmoError(f"{path} already exists. Add --overwrite to replace it, or choose another name.")


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Keep other commands off an output, and clear away what a killed one left half written there."""
    place = path.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(place.with_name(f".{place.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ElmoError(f"Another elmo is writing {path}. Wait for it, stop it, or choose another --out.") from None
    try:
        remove_partials(place)
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def remove_partials(path: Path) -> None:
    """The caller holds a claim that covers `path`."""
    left = list(path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"))
    if kind_of(path):
        left += [*path.rglob(f".*.{'?' * 8}.partial"), *path.rglob(".tmp??????")]  # ours, and safetensors'
    for partial in left:
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink()
