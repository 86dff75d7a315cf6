"""Raw text to token data: the work of `elmo tokenize`."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log
from elmo_cli.text import vocabulary
from elmo_cli.text.read import STDIN, files_in, read_corpus
from elmo_cli.text.running import running_text
from elmo_cli.text.shards import DOCUMENT_END, Counts, Stream, TokenData, open_data, write_description, write_split
from elmo_cli.text.source import AUTOMATIC, Layout
from elmo_cli.text.tokenizer import END, Tokenizer, load_tokenizer

_SAMPLE_CHARACTERS = 12_000_000  # that a piece vocabulary is learned from
_STRETCH = 20_000  # characters that a sample takes in a row


def tokenize(
    sources: Sequence[Path],
    out: Path,
    *,
    valid: Path | None = None,
    unit: str | None = None,
    vocab_size: int | None = None,
    tokenizer_from: Path | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    layout: Layout = AUTOMATIC,
) -> TokenData:
    """Encode text files into the folder `out`, with a new tokenizer or that of `tokenizer_from`."""
    with storage.claim(out):
        storage.check_folder_output(out, storage.DATA, overwrite, [*sources, *([valid] if valid else [])])
        tokenizer = load_tokenizer(tokenizer_from) if tokenizer_from else None
        if tokenizer:
            check_choices(tokenizer, unit, vocab_size, tokenizer_from)
        files, valid_files = list_inputs(sources, valid)
        with storage.new_folder(out) as folder:
            write_data(folder, files, valid_files, encoding, tokenizer or learner(unit, vocab_size), layout=layout)
    return open_data(out)


def is_data(sources: Sequence[Path]) -> bool:
    return len(sources) == 1 and storage.kind_of(sources[0]) == storage.DATA


def list_inputs(sources: Sequence[Path], valid: Path | None) -> tuple[list[Path], list[Path]]:
    files, valid_files = files_in(sources), files_in([valid] if valid else [])
    if (files + valid_files).count(STDIN) > 1:
        raise ElmoError("Standard input (-) is named twice, and can be read only once. Save the text to a file.")
    return files, valid_files


def check_choices(tokenizer: Tokenizer, unit: str | None, size: int | None, owner: Path | None) -> None:
    """Refuse settings that an existing tokenizer would have to ignore."""
    if unit not in (None, tokenizer.unit) or size not in (None, tokenizer.size):
        raise ElmoError(
            f"{owner} has a tokenizer of {tokenizer.size:,} {tokenizer.unit}s, which cannot change. "
            "Leave out the unit and the vocabulary size, or start from the raw text."
        )


def check_same_tokenizer(found: Tokenizer, data: Path, wanted: Tokenizer, model: Path | None) -> None:
    if found.fingerprint != wanted.fingerprint:
        raise ElmoError(
            f"{data} was encoded with another tokenizer ({found.size:,} {found.unit}s) than that of {model} "
            f"({wanted.size:,} {wanted.unit}s). Give the raw text instead, or encode it again with: "
            f"elmo tokenize CORPUS --tokenizer {model} --out NEW_DATA"
        )


Learner = Callable[[Iterable[str], int], Tokenizer]  # from the corpus's lines and its size in characters


def learner(unit: str | None, size: int | None) -> Learner:
    """How to learn a vocabulary. Without a `size`, it suits the corpus."""

    def learn(lines: Iterable[str], characters: int) -> Tokenizer:
        if unit == "word":
            return vocabulary.learn_words(lines, size)
        sample = list(_sample(lines, _SAMPLE_CHARACTERS / characters))
        return vocabulary.learn_pieces(sample, size, vocabulary.default_pieces(characters))

    return learn


def _sample(lines: Iterable[str], share: float) -> Iterator[str]:
    """Evenly spaced stretches of the text. A very long line is cut, so that one line can be a corpus."""
    if share >= 1:
        yield from lines
        return
    owed, filled, taking = 0.0, 0, True
    for line in lines:
        for start in range(0, len(line) + 1, 4 * _STRETCH):
            part = line[start : start + 4 * _STRETCH]
            if taking:
                yield part
            filled += len(part) + 1
            if filled >= _STRETCH:
                owed += filled * (share - taking)
                filled, taking = 0, owed >= 0
                if taking:
                    yield ""  # the text jumps here, so a new document starts


def _read(files: Sequence[Path], encoding: str | None, layout: Layout) -> Iterator[str]:
    return read_corpus(files, encoding, partial(running_text, layout=layout))


def _reread(spool: IO[str]) -> Iterator[str]:
    spool.seek(0)
    return (line[:-1] for line in spool)


def write_data(
    folder: Path,
    files: Sequence[Path],
    valid_files: Sequence[Path],
    encoding: str | None,
    source: Tokenizer | Learner,
    most_characters: int = 0,
    layout: Layout = AUTOMATIC,
) -> None:
    """Fill `folder` with token data. A corpus of more than `most_characters`, unless that is 0, is sampled."""
    texts = {"train": files, "valid": valid_files}
    lines = {name: _read(paths, encoding, layout) for name, paths in texts.items() if paths}
    # The text is needed more than once, and a pipe can be read only once.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=folder) as spool:
        characters = sum(spool.write(line + "\n") for line in lines.get("train", ()))
        tokenizer = source if isinstance(source, Tokenizer) else source(_reread(spool), characters)
        if characters:
            if (share := (most_characters or characters) / characters) < 1:
                log.warning(
                    f"The corpus has more text than this budget can read, so {share:.0%} of it is taken, from all "
                    "over. --set most_characters=0 encodes all of it."
                )
            lines["train"] = _sample(_reread(spool), share)
        splits = {name: write_split(folder, name, text, tokenizer) for name, text in lines.items()}
    write_description(folder, tokenizer, splits)
    for name, split in splits.items():
        if split.counts.unknown:
            log.warning(
                f"{split.counts.unknown:,} of the {split.counts.words:,} {name} words are not in the vocabulary "
                "and became <unk>. Pieces (--unit piece) lose no text."
            )


def _decoded(stream: Stream, tokenizer: Tokenizer) -> Iterator[str]:
    line: list[int] = []
    for index in islice(chain.from_iterable(chunk.tolist() for chunk in stream.chunks()), 1, None):
        if index > END:
            line.append(index)
            continue
        yield tokenizer.decode(line)
        line = []
        if index == DOCUMENT_END:
            yield ""


def lines_to_score(
    sources: Sequence[Path], encoding: str | None, tokenizer: Tokenizer, model: Path, layout: Layout = AUTOMATIC
) -> tuple[Iterator[str], Counts | None]:
    """The lines of text files or of token data, and for data the counts of its original text."""
    if not is_data(sources):
        return _read(list_inputs(sources, None)[0], encoding, layout), None
    data = open_data(sources[0])
    check_same_tokenizer(data.tokenizer, sources[0], tokenizer, model)
    name = "valid" if "valid" in data.splits else "train"
    if name == "valid":
        log.warning(f"Scoring the validation text of {sources[0]}.")
    return _decoded(data.streams[name], tokenizer), data.splits[name].counts
