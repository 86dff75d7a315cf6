"""A file to the lines that `elmo embed` gives vectors for."""

from collections.abc import Iterator

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.document import Document, Split, Tally
from elmo_cli.documents.files import table_in
from elmo_cli.documents.formats.base import describe, format_named
from elmo_cli.documents.reading.visible import clean
from elmo_cli.documents.running import has_documents, has_sequences, row_texts, sentences_in
from elmo_cli.documents.source import PLAIN, Source
from elmo_cli.embed.writers import Line
from elmo_cli.errors import ElmoError, log
from elmo_cli.tokens.tokenizer import UNKNOWN, Tokenizer
from elmo_cli.tokens.words import is_unsplit


def _knows_only_lower_case(tokenizer: Tokenizer) -> bool:
    """True of a model that 0.1.0 trained on lower-case FASTA, which it read as it was written."""

    def cost(residue: str) -> tuple[bool, int]:
        ids = tokenizer.encode_words([[residue]])[0][0]
        return UNKNOWN in ids, len(ids)

    return all(cost(residue.lower()) < cost(residue) for residue in "ACG")


def lines_of(source: Source, split: Split, tokenizer: Tokenizer) -> Iterator[Line]:
    """Rows line up with the file's lines, unless it has none or the user names its format or a column."""
    if has_sequences(source):
        log.warning(f"Reading {describe(source)}: a record is a line, and a residue a word. --format text does not.")
        return _proteins(sentences_in(source)[0], _knows_only_lower_case(tokenizer))
    is_asked = source.layout.text or source.layout.format not in ("auto", PLAIN)
    if is_asked and has_documents(source):
        sentences = (document.split(split).words for document in sentences_in(source)[0])
        composed = ([clean(word) or word for word in words] for words in sentences)
        return (Line(" ".join(words), words) for words in composed)
    if is_asked or source.records is not None or source.is_workbook:
        return _split(map(" ".join, row_texts(table_in(source, Wanted()))), split)
    if source.format != PLAIN:
        raise ElmoError(
            f"{source.name} looks like {format_named(source.format).description}. Add --format {source.format} to "
            "embed its text alone, or --format text to embed each whole line."
        )
    return _split(source.lines, split)


def _proteins(records: Iterator[Document], lower: bool) -> Iterator[Line]:
    seen = set[str]()
    with Tally() as tally:
        for record in records:
            if (name := str(record.fields["id"])) in seen:
                tally.add("records whose id came before, which only their order tells apart", record.place)
            seen.add(name)
            residues = record.text.lower() if lower else record.text
            yield Line(residues, list(residues), name)


def _split(texts: Iterator[str], split: Split) -> Iterator[Line]:
    number, unsplit, first = 0, 0, 0
    for number, text in enumerate(map(clean, texts), 1):
        words = list(split(text))
        if len(words) == 1 and is_unsplit(words[0]):
            unsplit, first = unsplit + 1, first or number
        yield Line(text, words)
    if unsplit:
        log.warning(
            f"{unsplit:,} of {number:,} lines (first: line {first}) have no spaces, so each is one word with one "
            "vector. For one vector per character, add --split characters; for Chinese, --split unicode does too."
        )
