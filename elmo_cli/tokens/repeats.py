"""Reading each line of a corpus once. A model learns a repeated line by heart, and a held-out copy flatters it."""

import sqlite3
from collections.abc import Iterable, Iterator

from elmo_cli.errors import ElmoError
from elmo_cli.tokens.words import LONG_NUMBER

SHORTEST_REPEAT = 20  # characters; a shorter line, such as "Yes." or a heading, recurs by nature


class SeenLines:
    """Hashes of lines, whatever their case and spacing. Past 64 MB, SQLite keeps them in a temporary file."""

    def __init__(self) -> None:
        self._database, self.repeats = sqlite3.connect(""), 0
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -64000; CREATE TABLE seen (hash INTEGER PRIMARY KEY)"
        )

    def close(self) -> None:
        self._database.close()

    def _add(self, line: str) -> bool:
        """Whether the line is new, or too short to tell."""
        key = line.replace(" ", "") if line.isprintable() else "".join(line.split())
        if len(key) < SHORTEST_REPEAT and not LONG_NUMBER.search(key):
            return True
        try:
            return self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (hash(key.casefold()),)).rowcount > 0
        except sqlite3.OperationalError as error:
            raise ElmoError(
                f"A temporary file cannot be written ({error}). Set TMPDIR to a folder with room."
            ) from None

    def noting(self, lines: Iterable[str]) -> Iterator[str]:
        """All the lines."""
        for line in lines:
            self._add(line)
            yield line

    def new(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines that were not seen before."""
        for line in lines:
            if self._add(line):
                yield line
            else:
                self.repeats += 1
