"""Starting a run again without losing the unfinished one, whose hidden `folder` the new run takes over."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from elmo_cli.errors import ElmoError
from elmo_cli.training.checkpoint import FOLDER, load_newest, newest_first


def stages_saved(folder: Path) -> list[Path]:
    """The folder of each stage of the run that has a checkpoint."""
    return sorted(place.parent for place in folder.rglob(FOLDER) if newest_first(place.parent))


def steps_saved(folder: Path) -> list[int]:
    """The step of the newest checkpoint of each stage of the run."""
    return [int(newest_first(stage)[0].stem.removeprefix("step-")) for stage in stages_saved(folder)]


def _aside(folder: Path) -> Path:
    return folder.with_suffix(".superseded")


def set_aside(folder: Path) -> None:
    folder.rename(_aside(folder))


def discard_earlier(folder: Path) -> None:
    """Once the new run has finished."""
    shutil.rmtree(_aside(folder), ignore_errors=True)


def _is_behind(new: Path, old: Path) -> bool:
    """Whether `new` is the same run as `old` and is behind it, as when the command was only repeated."""
    with suppress(ElmoError):
        stages = (min(stages_saved(folder), default=folder) for folder in (new, old))
        runs = (load_newest(stage, lambda saved, _: (saved["settings"], saved["data"])) for stage in stages)
        first, second = (saved and saved.run for saved in runs)
        return first == second and sum(steps_saved(new)) < sum(steps_saved(old))
    return False


def _settle(folder: Path) -> None:
    old = _aside(folder)
    if not steps_saved(folder) or (old.exists() and _is_behind(folder, old)):
        shutil.rmtree(folder, ignore_errors=True)
        if old.exists():
            old.rename(folder)
    discard_earlier(folder)


@contextmanager
def earlier_work_kept(folder: Path) -> Iterator[None]:
    """Restore a run that was set aside if the new one saves no checkpoint, or is behind it."""
    _settle(folder)  # in case the last command was killed
    try:
        yield
    finally:
        _settle(folder)
