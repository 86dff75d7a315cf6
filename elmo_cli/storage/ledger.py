"""A folder of many outputs, with a record of what each was made from, by which a stopped batch goes on."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from elmo_cli.errors import ElmoError

LEDGER = ".elmo-outputs.jsonl"  # lines of a name and three checksums: the run, the input and the output
_SECTOR = 512  # bytes, which a disk writes all or none of


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class Ledger:
    """`run` is a checksum of all but the input that an output depends on. The caller holds a claim on the folder.

    Nothing is flushed to the disk, which would take longer than predicting. After a power cut, checksums tell.
    """

    def __init__(self, folder: Path, run: str, overwrite: bool) -> None:
        path, self.folder, self._run, self._overwrite = folder / LEDGER, folder, run, overwrite
        if folder.is_file():
            raise ElmoError(f"{folder} is a file, and a folder is needed. Choose another --out.")
        folder.mkdir(exist_ok=True)
        self._entries, content = defaultdict[str, list[list[str]]](list), path.read_bytes() if path.exists() else b""
        for line in content.splitlines():
            with suppress(ValueError, TypeError):  # cut short
                name, run, source, output = json.loads(line)
                self._entries[name].append([run, source, output])
        self._file = path.open("ab", buffering=0)
        self._file.write(b"" if content[-1:] in b"\n" else b"\n")

    def close(self) -> None:
        self._file.close()

    def _content(self, name: str) -> bytes | None:
        path = self.folder / name
        return path.read_bytes() if path.is_file() else None

    def check_run(self, names: Iterable[str]) -> None:
        for name in () if self._overwrite else names:
            if (entries := self._entries.get(name)) and entries[-1][0] != self._run and (self.folder / name).exists():
                raise ElmoError(
                    f"{self.folder} has the predictions of another task, or of other options (first: {name}). "
                    "Add --overwrite to replace them, even those that you edited, or choose another --out."
                )

    def is_done(self, name: str, source: str) -> bool:
        """If not, an output that is out of date and has not been edited is removed, even if no new one will come."""
        if not (entries := self._entries.get(name)) or (content := self._content(name)) is None:
            return False
        made_from = [entry[:2] for entry in entries if entry[2] == checksum(content)]
        if made_from and [self._run, source] not in made_from:
            (self.folder / name).unlink()
        return [self._run, source] in made_from

    def write(self, name: str, source: str, content: bytes) -> bool:
        """A file in the way is replaced if it is this one, or what a power cut left. False if a person edited it."""
        path, found, entries = self.folder / name, self._content(name), self._entries.get(name)
        is_cut = found and (found.endswith(b"\0") or len(found) % _SECTOR == 0)
        if found and found != content and not (is_cut and content.startswith(found.rstrip(b"\0"))):
            if not entries:
                raise ElmoError(f"{path} is in the way, and elmo did not write it. Move it, or choose another --out.")
            if entries[-1][:2] == [self._run, source]:
                return False
            if not self._overwrite:
                raise ElmoError(f"{path} is out of date, but has been edited. Move it, or add --overwrite.")
        self._file.write(json.dumps([name, self._run, source, checksum(content)]).encode() + b"\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(".elmo.partial")
        try:
            partial.write_bytes(content)
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        return True
