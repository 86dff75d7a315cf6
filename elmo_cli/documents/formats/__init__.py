"""The one table of formats. It imports none of them, so that `elmo --help` can list their names at once.

To add a format, write a module that ends in `FORMAT = Format(...)`, as base.py describes, and give it a line here.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    reads: bool = True  # whether --format offers it
    writes: bool = True  # whether --out-format does


# Where a file fits several, the first wins.
FORMATS = {
    "webanno": Entry(f"{__name__}.webanno"),
    "fasta": Entry(f"{__name__}.fasta", writes=False),
    "pubtator": Entry(f"{__name__}.pubtator"),
    "label-studio": Entry(f"{__name__}.label_studio"),
    "doccano": Entry(f"{__name__}.doccano"),
    "json": Entry(f"{__name__}.json"),
    "fasttext": Entry(f"{__name__}.fasttext", writes=False),
    "conll": Entry(f"{__name__}.conll"),
    "csv": Entry(f"{__name__}.delimited"),
    "tsv": Entry(f"{__name__}.tsv", reads=False),
    "conllu": Entry(f"{__name__}.conllu"),
    "props": Entry(f"{__name__}.props", reads=False),
    "brat": Entry(f"{__name__}.brat"),
    "spacy": Entry(f"{__name__}.spacy"),
    "text": Entry(f"{__name__}.text", writes=False),
}

INPUT_NAMES = ("auto", *sorted(name for name, entry in FORMATS.items() if entry.reads))
OUTPUT_NAMES = ("auto", *sorted(name for name, entry in FORMATS.items() if entry.writes))
