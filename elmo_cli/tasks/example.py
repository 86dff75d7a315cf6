"""An example of any task: the texts that the language models read, and what is known about them."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise
from sys import intern
from typing import Any, NamedTuple

from elmo_cli.errors import ElmoError
from elmo_cli.text.columns import WORDS_NAMES, Columns, as_text, is_words
from elmo_cli.text.source import Source
from elmo_cli.text.tables import plain_name
from elmo_cli.text.words import word_offsets

Split = Callable[[str], list[str]]
Record = dict[str, Any]  # a JSON object

_STOPS = ".!?…。！？؟।"
_CLOSERS = {*"\"')]”’»」』", "''", *_STOPS}


class Text(NamedTuple):
    """Words, and the user's own string in which they stand in order."""

    string: str
    words: tuple[str, ...]

    def offsets(self) -> list[tuple[int, int]]:
        """Where each word starts and ends in the string, in code points."""
        return word_offsets(self.string, self.words)

    def sentence_lengths(self) -> list[int]:
        """In words. A sentence ends at a full stop or the like, with the brackets and quotes that close on it."""
        offsets, starts, ended = self.offsets(), [0], False
        for place, word in enumerate(self.words):
            gap = self.string[offsets[place - 1][1] : offsets[place][0]] if place else ""
            closes = word in _CLOSERS and not (gap and word in "\"'")
            if place and (gap.count("\n") > 1 or (ended and not closes and (gap or not word.isascii()))):
                starts.append(place)
            ended = not word.strip(_STOPS) or (ended and closes)
        return [end - start for start, end in pairwise([*starts, len(self.words)]) if end > start]

    def quote(self, offsets: Sequence[tuple[int, int]], first: int, past: int) -> Record:
        """The words from `first` up to `past`, as a prediction shows them."""
        start, end = offsets[first][0], offsets[past - 1][1]
        return {"text": self.string[start:end], "start": start, "end": end, "start_word": first, "end_word": past}


def text_of(value: Any, split: Split = str.split) -> Text:
    """From a string to split, or from a list of words."""
    try:
        if isinstance(value, Mapping | Set):
            raise TypeError
        words = tuple(map(intern, map(str.__str__, split(value) if isinstance(value, str) else value)))
        string = value if isinstance(value, str) else " ".join(words)
        string.encode()
    except (TypeError, UnicodeError):
        raise ElmoError(f"{str(value)[:40]!r} is not text. Give a string or a list of strings.") from None
    return Text(string, words)


@dataclass(slots=True)
class Example:
    place: str  # in its file, for messages
    texts: list[Text]
    gold: Any = None  # of the task's own kind; None if it is not known
    group: str = ""  # examples of one document or article are held out together
    kept: Record = field(default_factory=dict)  # from the input, for the output
    other_columns: Record = field(default_factory=dict)  # of its row; they follow the prediction's own keys

    @property
    def size(self) -> int:
        return sum(len(text.words) for text in self.texts)

    @property
    def count(self) -> int:
        """Of what the user counts as examples: questions that share a passage are read together."""
        return max(len(self.texts) - 1, 1)

    @property
    def is_blank(self) -> bool:
        return not all(text.words for text in self.texts)


class Reading(NamedTuple):
    """How a reader is to read."""

    split: Split
    labelled: bool = True  # if not, labels may be missing
    usual: Columns | None = None  # of the training file


class Dataset(NamedTuple):
    examples: Iterable[Example]  # which may be read as they are asked for
    columns: Columns | None = None


def value_of(record: Record, names: Iterable[str]) -> Any:
    """That of the first of `names` that the record has, however it is spelled."""
    plain = {plain_name(key): value for key, value in record.items()}
    return next((plain[name] for name in map(plain_name, names) if plain.get(name) is not None), None)


def text_in(source: Source, place: str, record: Record, reading: Reading, keys: Sequence[str] = ()) -> Text:
    """A JSON record's words; or, where no labels have to line up with them, its text."""
    words, string = value_of(record, keys or source.layout.text or WORDS_NAMES), value_of(record, ["text"])
    if is_words(words):
        return aligned(text_of(words), string)
    if reading.labelled or not isinstance(raw := string if words is None else words, str):
        raise source.error(
            place,
            f'a list of strings is needed under "words" or "tokens", and the keys are: {", ".join(record)}. '
            "Name another key with --text-column.",
        )
    return text_of(raw, reading.split)


def aligned(text: Text, string: Any) -> Text:
    """The same words as they stand in `string`, if that is where they come from."""
    if isinstance(string, str) and "".join(string.split()) == "".join(text.string.split()):
        try:
            (found := Text(string, text.words)).offsets()
        except ValueError:  # a word that holds another kind of space than the string does
            return text
        return found
    return text


def as_id(value: Any) -> Any:
    """A data set's id may be of a type that JSON lacks."""
    return value if isinstance(value, str | int | None) else as_text(value).strip('"')


def id_of(record: Record) -> Record:
    return {} if (found := value_of(record, ["id"])) is None else {"id": as_id(found)}
