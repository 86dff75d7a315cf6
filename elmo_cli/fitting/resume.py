"""What an unfinished fit keeps beside its output, and whether a later command continues it."""

import glob
import itertools
import os
import shutil
from pathlib import Path

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log
from elmo_cli.fitting.state import FitState, newest_checkpoint
from elmo_cli.training import restarts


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


def is_done(out: Path, state: FitState, saved: FitState | None) -> bool:
    """Whether `out` is the finished result of this fit. Any other finished task there is refused."""
    summary = storage.summary_of(out)
    if storage.is_vacant(out) or (summary.get("stopped") and saved):  # 0.1.0 left a stopped fit there
        return False
    if summary.get("stopped") or summary.get("fingerprint") != state.fingerprint:
        raise ElmoError(f"{out} holds the task of another fit. Add --overwrite to replace it, or choose another --out.")
    log.warning(f"{out} has already finished.")
    if saved and not _changes(saved, state):
        clear_up(out, state)
    return True


def saved_state(out: Path) -> FitState | None:
    """Of some stage of the unfinished fit. All have the same settings and data."""
    stages = restarts.stages_saved(unfinished_folder(out))
    saved = newest_checkpoint(stages[0]) if stages else None
    return saved.run if saved else None


def _changes(old: FitState, new: FitState) -> list[str]:
    """Data comes first, because the defaults of some settings depend on its size. The number of minutes may change."""
    changes = [f"other {name}" for name in new.data | old.data if old.data.get(name) != new.data.get(name)]
    for key in new.settings | old.settings:
        then, now = old.settings.get(key), new.settings.get(key)
        if then != now and not (key == "minutes" and then and now):
            changes.append(f"{key}={then} (now {now})")
    return changes


def check_same_fit(out: Path, old: FitState, new: FitState) -> None:
    if changes := _changes(old, new):
        raise ElmoError(
            f"The fit of {out} was started with {', '.join(changes)}. --resume needs the same files and settings: "
            "repeat the first command, or start again with --overwrite in place of --resume."
        )
    if len(restarts.stages_saved(unfinished_folder(out))) > 1:
        log.warning("Resuming after the stages that had finished.")
    else:
        log.warning(f"Resuming from step {old.step}.")
