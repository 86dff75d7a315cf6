"""Whether a fit continues an earlier one: only with the same data and settings."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.storage import SUMMARY
from elmo_cli.tasks.loop import FitState
from elmo_cli.training.checkpoint import FOLDER, Checkpoint, load_newest


def unfinished_folder(out: Path) -> Path:
    """The hidden folder beside `out` that holds a fit's checkpoints until it is finished."""
    return storage.hidden_sibling(out, "unfinished")


def fingerprint(values: Iterable[object]) -> str:
    """A checksum of values whose repr is the same in every process, so not of sets of strings."""
    digest = hashlib.sha256()
    for value in values:
        digest.update(repr(value).encode())
    return digest.hexdigest()[:16]


def is_stopped(out: Path) -> bool:
    """Whether `out` holds the best weights so far of an interrupted fit."""
    return (out / SUMMARY).is_file() and "stopped" in storage.read_json(out / SUMMARY)


def can_resume(out: Path) -> bool:
    return is_stopped(out) and unfinished_folder(out).exists()


def is_done(out: Path, state: FitState) -> bool:
    """Whether `out` is the finished result of this fit. Any other task there is refused, unless it can be resumed."""
    if storage.is_vacant(out) or can_resume(out):
        return False
    if is_stopped(out):
        raise ElmoError(f"{out} holds a stopped fit that has no checkpoint. Start again with --overwrite.")
    if storage.read_json(out / SUMMARY).get("fingerprint") != fingerprint([state.settings, state.data]):
        raise ElmoError(f"{out} holds the task of another fit. Add --overwrite to replace it, or choose another --out.")
    log.warning(f"{out} has already finished.")
    return True


def newest_checkpoint(folder: Path) -> Checkpoint[FitState] | None:
    return load_newest(folder, lambda content, _path: FitState(**content))


def find_checkpoint(out: Path, new: FitState, resume: bool, backend: Backend) -> Checkpoint[FitState] | None:
    """The checkpoint to continue from, or None to start from the beginning."""
    if not resume:
        if unfinished_folder(out).exists():
            log.warning(f"Starting again. To continue the stopped fit of {out} instead, stop now and add --resume.")
        return None
    if not (saved := newest_checkpoint(unfinished_folder(out))):
        log.warning("There is no checkpoint yet: starting from the beginning.")
        return None
    old = saved.run
    # Data comes first, because the defaults of some settings depend on its size.
    changes = [f"other {name}" for name, value in new.data.items() if old.data.get(name) != value]
    pairs = ((key, old.settings.get(key), new.settings.get(key)) for key in new.settings | old.settings)
    changes += [f"{key}={then} (now {now})" for key, then, now in pairs if then != now]
    if changes:
        raise ElmoError(
            f"The fit of {out} was started with {', '.join(changes)}. --resume needs the same files and settings: "
            "repeat the first command, or start again with --overwrite in place of --resume."
        )
    old.warn_if_other_backend(old.as_begun(backend))
    is_finished = any(unfinished_folder(out).glob(f"*/{FOLDER}"))  # a later stage or a fold has checkpoints
    log.warning("Resuming after the stages that had finished." if is_finished else f"Resuming from step {old.step}.")
    return saved
