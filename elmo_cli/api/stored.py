"""What `Elmo` and `Task` share: each is loaded from a folder."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from elmo_cli.api import types
from elmo_cli.arguments import Count, PathLike, checked
from elmo_cli.errors import ElmoError

if TYPE_CHECKING:
    from elmo_cli.kernels.backend import Backend


def _stamp(folder: Path) -> set[tuple[str, int]]:
    return {(path.name, path.stat().st_mtime_ns) for path in folder.glob("*.safetensors")}


class Stored:
    folder: Path | None = None
    _when_loaded: set[tuple[str, int]] | None = None

    @classmethod
    @checked
    def load(
        cls,
        path: PathLike,
        *,
        backend: types.BackendName = "auto",
        precision: types.Precision = "auto",
        device: types.Device = "cpu",
        threads: Count | None = None,
    ) -> Self:
        """Open a folder, or `hf://owner/name`."""
        from elmo_cli.kernels.choose import choose_backend

        chosen = choose_backend(backend, precision, str(device), threads, stored=cls._precision_in(Path(path)))
        return cls._open(Path(path), chosen, precision == "auto")

    @classmethod
    def _precision_in(cls, path: Path) -> str:
        """Known before loading, it spares the compiling of kernels for another."""
        return "fp32"

    @classmethod
    def _open(cls, path: Path, backend: "Backend", is_auto: bool = False) -> Self:
        """`is_auto` if the user left the precision to the folder."""
        from elmo_cli import hub

        with backend.pool():  # without it, torch would start a thread for each core, whatever `threads` is
            loaded = cls._read(path, backend)
        if is_auto:
            loaded._take_stored_precision()
        loaded.folder = hub.local(path).absolute()
        loaded._when_loaded = _stamp(loaded.folder)
        with suppress(ElmoError):  # a damaged one is reported when it is asked for
            _ = loaded.summary  # now, since another fit may replace the folder
        return loaded

    def _unchanged_folder(self) -> Path | None:
        """None if other weights have been put there since these were loaded."""
        return self.folder if self.folder and _stamp(self.folder) == self._when_loaded else None

    @classmethod
    def _read(cls, path: Path, backend: "Backend") -> Self:
        raise NotImplementedError

    def _take_stored_precision(self) -> None:
        """A model has none."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What the command that made the folder printed with `--json`."""
        from elmo_cli.storage import SUMMARY, read_json

        return read_json(self.folder / SUMMARY) if self.folder and (self.folder / SUMMARY).exists() else {}

    def _files(self) -> list[Path]:
        """The files that elmo wrote in the folder, which no output may replace."""
        from elmo_cli import storage

        return storage.stored_files(self.folder) if self.folder else []
