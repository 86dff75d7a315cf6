"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def hidden_sibling(path: Path, suffix: str) -> Path:
    """`.NAME.suffix` beside `path`, or beside what it links to."""
    place = path.resolve()
    return place.with_name(f".{place.name}.{suffix}")


def temporary_sibling(path: Path, role: str) -> Path:
    return hidden_sibling(path, f"{secrets.token_hex(4)}.{role}")


@contextmanager
def new_files(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield temporary paths, and rename them to `paths` if the block succeeds.

    The first is removed before the renames and renamed last, so if it exists, all are from the same run.
    """
    places = [path.resolve() for path in paths]
    places[0].parent.mkdir(parents=True, exist_ok=True)
    partials = [temporary_sibling(place, "partial") for place in places]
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
