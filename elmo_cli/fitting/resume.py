"""What an unfinished fit keeps beside its output, and whether a later command continues it."""

import glob
import itertools
import os
import shutil
from pathlib import Path

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log
from elmo_cli.fitting.loop import FitState
from elmo_cli.kernels.backend import Backend
from elmo_cli.training import restarts
from elmo_cli.training.checkpoint import FOLDER, Checkpoint, load_newest


def unfinished_folder(out: Path) -> Path:
    """The hidden folder beside `out` that holds a fit's checkpoints until it is finished."""
    return storage.hidden_sibling(out, "unfinished")


def has_checkpoints(out: Path) -> bool:
    return bool(restarts.steps_saved(unfinished_folder(out)))


def stopped_folder(out: Path, state: FitState) -> Path:
    """Where a stopped fit leaves its best weights: the place of its last stop, or else a new one beside `out`."""
    place = out.resolve()
    for folder in place.parent.glob(f"{glob.escape(place.name)}-stopped-*"):
        if (summary := storage.summary_of(folder)).get("stopped") and summary.get("fingerprint") == state.fingerprint:
            return folder
    names = (place.with_name(f"{place.name}-stopped-{count}") for count in itertools.count(1))
    return next(folder for folder in names if not os.path.lexists(folder))


def clear_up(out: Path, state: FitState) -> None:
    """Remove what a fit that has finished kept along the way."""
    storage.remove_stored_files(stopped_folder(out, state), storage.TASK)
    restarts.discard_earlier(unfinished_folder(out))
    shutil.rmtree(unfinished_folder(out), ignore_errors=True)


def is_done(out: Path, state: FitState) -> bool:
    """Whether `out` is the finished result of this fit. Any other finished task there is refused."""
    summary = storage.summary_of(out)
    if storage.is_vacant(out) or (summary.get("stopped") and has_checkpoints(out)):  # 0.1.0 left a stopped fit there
        return False
    if summary.get("stopped") or summary.get("fingerprint") != state.fingerprint:
        raise ElmoError(f"{out} holds the task of another fit. Add --overwrite to replace it, or choose another --out.")
    log.warning(f"{out} has already finished.")
    if (saved := newest_checkpoint(unfinished_folder(out))) and not _changes(saved.run, state):
        clear_up(out, state)
    return True


def newest_checkpoint(folder: Path) -> Checkpoint[FitState] | None:
    return load_newest(folder, lambda content, _path: FitState(**content))


def _changes(old: FitState, new: FitState) -> list[str]:
    """Data comes first, because the defaults of some settings depend on its size. The number of minutes may change."""
    changes = [f"other {name}" for name, value in new.data.items() if old.data.get(name) != value]
    before = {"min_documents": 0} | old.settings
    pairs = ((key, before.get(key), new.settings.get(key)) for key in new.settings | before)
    differing = ((key, then, now) for key, then, now in pairs if then != now)
    return changes + [
        f"{key}={then} (now {now})" for key, then, now in differing if key != "minutes" or not then or not now
    ]


def find_checkpoint(out: Path, new: FitState, backend: Backend) -> Checkpoint[FitState] | None:
    """The checkpoint to continue from, or None to start from the beginning."""
    if not (saved := newest_checkpoint(unfinished_folder(out))):
        log.warning("There is no checkpoint yet: starting from the beginning.")
        return None
    if changes := _changes(old := saved.run, new):
        raise ElmoError(
            f"The fit of {out} was started with {', '.join(changes)}. --resume needs the same files and settings: "
            "repeat the first command, or start again with --overwrite in place of --resume."
        )
    old.warn_if_other_backend(old.as_begun(backend))
    is_finished = any(unfinished_folder(out).glob(f"*/{FOLDER}"))  # a later stage or a fold has checkpoints
    log.warning("Resuming after the stages that had finished." if is_finished else f"Resuming from step {old.step}.")
    return saved
