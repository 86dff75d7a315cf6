"""Stored folders: their versioned manifests, and atomic writes that keep inputs and the user's own files."""

import glob
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock, Timeout

from elmo_cli.errors import ElmoError, log

T = TypeVar("T")

DATA, MODEL, TOKENIZER, CHECKPOINT = "elmo-data", "elmo-model", "elmo-tokenizer", "elmo-checkpoint"
TASK = "elmo-task"
VERSIONS = {DATA: 1, MODEL: 2, TOKENIZER: 1, CHECKPOINT: 2, TASK: 2}  # the newest; all before them are read too
MANIFESTS = {DATA: "data.json", MODEL: "config.json", TOKENIZER: "tokenizer.json", TASK: "task.json"}
_NAMES = {DATA: "token data", MODEL: "a model", TOKENIZER: "a tokenizer", CHECKPOINT: "a checkpoint", TASK: "a task"}
SUMMARY = "summary.json"  # written last: a model that has it is a finished run
_MAX_BYTES = 256 << 20
_TOKEN_GLOB = "[0-9a-f]" * 8  # the random part of a temporary name

# What elmo writes in each kind of folder, as regular expressions. Anything else there is the user's, and is kept.
_DATA_FILES = r"tokenizer\.(json|model)|(data|sources|progress)\.json|(train|valid)-\d{5,}\.npy"
_SAVED_MODEL = r"tokenizer\.(json|model)|(config|summary)\.json|weights\.safetensors|README\.md"
_MODEL_FILES = rf"{_SAVED_MODEL}|metrics\.jsonl|curves\.html|checkpoints/step-\d{{10}}\.safetensors"
_TASK_FILES = r"(task|vocabulary|summary)\.json|metrics\.jsonl|head\.safetensors|report\.html"
_OWN_FILES = {DATA: _DATA_FILES, MODEL: _MODEL_FILES, TASK: _TASK_FILES}


def stamp(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": kind, "version": VERSIONS[kind], **content}


def unstamp(kind: str, text: str | bytes, where: Path) -> dict[str, Any]:
    """Parse JSON, check the format and version that `stamp` added, and return the rest."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(where, error) from None
    if not isinstance(content, dict) or content.pop("format", None) != kind:
        raise ElmoError(f"{where} does not describe {_NAMES[kind]} that elmo wrote. Check the path.")
    version = content.pop("version", None)
    if type(version) is not int or version not in range(1, VERSIONS[kind] + 1):
        raise ElmoError(
            f"{where} has format version {version}, and this elmo reads up to {VERSIONS[kind]}. Upgrade elmo."
        )
    return content


class Damaged(ElmoError):
    """A stored file is not as it was written."""


def damaged(path: Path, cause: object) -> Damaged:
    return Damaged(f"{path} is damaged ({str(cause)[:300]}). Restore it from a copy, or make it again.")


def contained(path: Path, folder: Path | None = None) -> Path:
    """Return `path`, or refuse it if it is a link out of its folder: a downloaded model is not trusted."""
    home, place = (folder or path.parent).resolve(), Path(os.path.realpath(path))
    # The Hub's cache links from a repository's `snapshots` to its `blobs`, or to those that all repositories share.
    caches = (above.parent for above in home.parents[:2] if above.match("models--*/snapshots"))
    homes = [home, *(own / "blobs" for repository in caches for own in (repository, repository.parent))]
    if not any(map(place.is_relative_to, homes)):
        raise ElmoError(f"{path} is a link that leads out of its folder. If you trust it, put a copy in its place.")
    if not (place.is_file() or place.is_dir()):
        raise damaged(path, "it is not a plain file" if place.exists() else "it is missing")
    return path


def read_bytes(path: Path) -> bytes:
    """Read a manifest, a tokenizer or another small file of a stored folder."""
    if (size := contained(path).stat().st_size) > _MAX_BYTES:
        raise damaged(path, f"it has {size:,} bytes, and the limit is {_MAX_BYTES:,}")
    return path.read_bytes()


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from None


def parse(content: object, schema: type[T], where: Path) -> T:
    """Convert the JSON `content` of the file `where` to `schema`, a dataclass or other type that msgspec can check."""
    try:
        return msgspec.convert(content, schema)
    except msgspec.ValidationError as error:
        raise damaged(where, error) from None


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    write_text(folder / MANIFESTS[kind], json.dumps(stamp(kind, content), indent=1, ensure_ascii=False) + "\n")


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / MANIFESTS[kind]
    if not folder.exists():
        raise ElmoError(f"{folder} does not exist. Give the folder of {_NAMES[kind]}.")
    if not path.is_file():
        found = f"it is {_NAMES[other]}" if (other := kind_of(folder)) else f"it has no {path.name}"
        raise ElmoError(f"{folder} is not {_NAMES[kind]}: {found}. Check the path.")
    return unstamp(kind, read_bytes(path), path)


def kind_of(folder: Path) -> str | None:
    """DATA, MODEL or TASK for a folder that elmo wrote, of any version, and None for anything else."""
    for kind in (DATA, MODEL, TASK):
        with suppress(OSError, ElmoError, KeyError, TypeError):
            if read_json(folder / MANIFESTS[kind])["format"] == kind:
                return kind
    return None


def _sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.{role}")


@contextmanager
def new_files(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield temporary paths, and rename them to `paths` if the block succeeds.

    The first is removed before the renames and renamed last, so if it exists, all are from the same run.
    """
    places = [path.resolve() for path in paths]
    places[0].parent.mkdir(parents=True, exist_ok=True)
    partials = [_sibling(place, "partial") for place in places]
    try:
        yield partials
        for partial in partials:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        if places[1:]:
            places[0].unlink(missing_ok=True)
        for partial, place in reversed(list(zip(partials, places, strict=True))):
            partial.replace(place)
    except OSError as error:
        if error.filename is None or Path(error.filename) in partials:
            error.filename = str(paths[0])
        raise
    finally:
        for partial in partials:
            partial.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    with new_files([path]) as (partial,):
        yield partial


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with new_file(path) as partial:
        partial.write_bytes(content)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder, and rename it to `path` if the block succeeds."""
    path = path.resolve()
    partial = _sibling(path, "partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        replace_folder(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def replace_folder(new: Path, path: Path) -> None:
    """Put `new` at `path`, and carry the user's files over. If this is killed, the next `claim` loses nothing."""
    old = _sibling(path, "old")
    if path.exists():
        path.rename(old)
    try:
        new.rename(path)
    finally:
        if old.exists():
            _finish_replacing(old, path)


def _finish_replacing(old: Path, path: Path) -> None:
    """Finish a replacement if the new folder has arrived at `path`, and undo it if not."""
    if kind := kind_of(path):
        remove_own_files(old, kind)
    if old.exists():
        _merge(old, path)


def _merge(source: Path, target: Path) -> None:
    """Move `source` to `target` without replacing anything."""
    if not os.path.lexists(target):
        source.rename(target)
    elif all(path.is_dir() and not path.is_symlink() for path in (source, target)):
        for entry in list(source.iterdir()):
            _merge(entry, target / entry.name)
        source.rmdir()
    else:
        kept = target.with_name(f"{target.stem}-{secrets.token_hex(2)}{target.suffix}")
        _merge(source, kept)
        log.warning(f"The new output has a {target.name} too, so yours is now {kept}.")


def _files_in(folder: Path) -> Iterator[Path]:
    """At any depth. Links to folders are not followed."""
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def own_files(folder: Path, kind: str | None = None) -> list[Path]:
    """The files that elmo wrote for the model, task or token data in `folder`."""
    if not (kind := kind or kind_of(folder)):
        return []
    pattern = _OWN_FILES[kind]
    if kind == MODEL and (folder / "tokens/sources.json").exists():  # the encoded corpus of an unfinished run
        pattern += f"|tokens/({_DATA_FILES})"
    if kind == TASK and not _matches(folder / MANIFESTS[TASK], rb'.*"baseline": true'):
        pattern += f"|model/({_SAVED_MODEL})"
    named = (path for path in _files_in(folder) if re.fullmatch(pattern, path.relative_to(folder).as_posix()))
    # A model card ends by asking for the model's licence. Once the user has filled that in, the card is theirs.
    blank_card = rb"---\s+library_name: elmo-cli.*for the model and for its text\.\s*\Z"
    return [path for path in named if path.name != "README.md" or _matches(path, blank_card)]


def _matches(path: Path, pattern: bytes) -> bool:
    """Whether `path` is a file whose first megabyte starts with a match of `pattern`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(1 << 20), re.DOTALL))


def remove_own_files(folder: Path, kind: str) -> None:
    """Remove the files that elmo wrote, and the folders that this leaves empty."""
    for path in own_files(folder, kind):
        path.unlink()
        for parent in path.relative_to(folder).parents:
            with suppress(OSError):
                (folder / parent).rmdir()


def is_vacant(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def check_folder_output(path: Path, kind: str, overwrite: bool, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, to replace something that the user would miss."""
    if path.resolve() == Path.cwd():
        raise ElmoError(f"The output {path} is the current folder. Name a folder of its own with --out.")
    place = path.resolve()
    unfinished = [place.with_name(f".{place.name}.{role}") for role in ("replacement", "unfinished")]
    replaced = [*own_files(path), *(file for folder in unfinished for file in _files_in(folder))]
    for source in inputs:
        # A corpus folder may hold the output, since reading it passes over the folders that elmo wrote.
        if source.resolve() not in place.parents and is_input(replaced, [source]):
            raise ElmoError(f"Replacing {path} would delete the input {source}. Choose another --out.")
    if is_vacant(path):
        return
    if kind_of(path) != kind:
        raise ElmoError(
            f"{path} already exists and is not {_NAMES[kind]}, so even --overwrite leaves it alone. "
            "Choose another --out."
        )
    if not overwrite:
        resume = "--resume to continue it, " if (path / "checkpoints").exists() else ""
        raise ElmoError(f"{path} already exists. Add {resume}--overwrite to replace it, or choose another --out.")


def is_input(paths: Iterable[Path], inputs: Iterable[Path]) -> bool:
    """Whether any of `paths` is read as one of `inputs`: by any name, in a folder, or as standard input."""

    def identities(files: Iterable[Path]) -> Iterator[tuple[int, int]]:
        for file in files:
            with suppress(OSError):  # what is not there cannot be lost
                status = os.fstat(0) if str(file) == "-" else file.stat()
                yield status.st_dev, status.st_ino

    existing = set(identities(paths))
    read = (file for source in inputs for file in (_files_in(source) if source.is_dir() else [source]))
    return bool(existing) and not existing.isdisjoint(identities(read))


def check_file_output(path: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if str(path) == "-":
        raise ElmoError("This output cannot go to standard output (-). Name a file.")
    if not path.exists():
        return
    if not path.is_file():
        raise ElmoError(f"The output {path} already exists and is not a plain file. Choose another name.")
    if is_input([path], inputs):
        raise ElmoError(f"The output {path} is also an input. Choose another name.")
    if not overwrite:
        raise ElmoError(f"{path} already exists. Add --overwrite to replace it, or choose another name.")


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Lock an output against other commands, and clean up after any that was killed while writing it."""
    if re.match("hf:/", path.as_posix()):
        raise ElmoError("An output cannot be on the Hub. Write it to a folder, and upload that with: hf upload")
    place = path.resolve()
    if not place.name:
        raise ElmoError(f"The output {path} is the root of the disk. Name a file or a folder with --out.")
    place.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(place.with_name(f".{place.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ElmoError(f"Another elmo is writing {path}. Wait for it, stop it, or choose another --out.") from None
    except OSError as error:
        raise ElmoError(f"{path} cannot be written: {error.strerror}. Choose another --out.") from None
    try:
        remove_partials(place)
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def remove_partials(path: Path) -> None:
    """Recover from a killed write of `path`, on which the caller holds a claim."""
    hidden = f".{glob.escape(path.name)}.{_TOKEN_GLOB}"
    for old in path.parent.glob(f"{hidden}.old"):
        _finish_replacing(old, path)
    _remove(path.parent.glob(f"{hidden}.partial"))
    if kind_of(path):
        remove_partials_within(path)


def remove_partials_within(folder: Path) -> None:
    """Other subfolders are left alone: a running command may be writing a task in one."""
    for place in (folder, folder / "checkpoints", folder / "tokens"):
        ours = place.glob(f".*.{_TOKEN_GLOB}.partial")
        _remove(path for path in ours if path.is_file() or path.name.startswith(".tokens."))
        # safetensors' own temporary files: empty, zeros, or a header's length and then its JSON.
        _remove(path for path in place.glob(".tmp??????") if _matches(path, rb'\Z|\0{8}|.{4}\0{4}\{"'))


def _remove(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
