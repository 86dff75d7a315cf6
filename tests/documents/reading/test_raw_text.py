"""Raw text gives the same words however it was marked up, wrapped or littered."""

import random
import re
import textwrap

import pytest
from helpers.random_text import SEEDS, any_lines

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import word_offsets
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.reading.lines import files_in, line_end, line_start, read_lines, visible_files
from elmo_cli.documents.reading.visible import clean
from elmo_cli.documents.reading.wrapping import soft_breaks
from elmo_cli.documents.running import running_text
from elmo_cli.documents.source import AUTOMATIC, Layout
from elmo_cli.errors import ElmoError
from elmo_cli.tokens.splitter import Splitter
from elmo_cli.tokens.words import SPLITS, key_of

MARKS = "\u200e\u200f\u061c\u202b\u202c\u2066\u2069\u2060\ufeff\xad\u200b\u200c\u200d\u034f\u3164\0\x07"
PROSE = (
    "The harbour master opened his ledger at dawn and counted the fishing boats that had returned. "
    "Seven were missing, among them the well-known trawler of Ada Lindqvist, whose brother waited on the pier "
    "until the lighthouse keeper came down with a lamp. Nobody spoke of the storm, for all knew it too well."
)
LEARNED = Splitter({".": 9, "u.s.": 1, "n't": 1, "well": 1, "known": 1}, key_of, generalise=True)
SPLITTERS = {**SPLITS, "learned": LEARNED}


@pytest.fixture
def read(write):
    return lambda name, content, layout=AUTOMATIC: list(running_text(write(name, content), None, layout))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SPLITTERS)
def test_invisible_marks_change_no_word_and_stay_outside_its_offsets(name, seed):
    plain, chance, split = (
        "Zoë isn't in the U.S., says Иван: see www.example.org/a.",
        random.Random(seed),
        SPLITTERS[name],
    )
    for _ in range(20):
        marked = "".join("".join(chance.choices(MARKS, k=chance.choice([0, 0, 1, 2]))) + c for c in plain) + "\u200f"
        words = split(marked)
        assert ["".join(c for c in word if c not in MARKS) for word in words] == split(plain) == list(map(clean, words))
        assert not any(word[0] in MARKS or word[-1] in MARKS for word in words)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SPLITTERS)
def test_words_stand_in_any_text_in_order(name, seed):
    text = "-\n".join(any_lines(seed))
    bounds = word_offsets(text, SPLITTERS[name](text))
    assert all(start < end for start, end in bounds) and len(bounds) > 30


@pytest.mark.parametrize(
    "word", ["می\u200cروم", "क्\u200dष", "അവന്\u200d", "👩\u200d🔬", "❤\ufe0f", "1\ufe0f⃣", "葛\U000e0100"]
)
def test_joiners_and_selectors_that_spell_are_kept(word):
    assert clean(f"\u200f{word}\u200f") == word
    assert SPLITS["unicode"](f"\u200c{word} \u200d") == [word]


def test_a_zero_width_space_ends_a_word_only_in_a_script_without_spaces():
    assert SPLITS["whitespace"]("ខ្ញុំ\u200bទៅ har\u200bbour") == ["ខ្ញុំ", "ទៅ", "har\u200bbour"]


@pytest.mark.parametrize("split", [SPLITS["unicode"], LEARNED])
@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        ("a har-\nbour wall", "a harbour wall"),
        ("a har- \r\n  bour wall", "a harbour wall"),
        ("a har\xad\nbour wall", "a harbour wall"),
        ("well-\nknown, and known well", "well-known, and known well"),
        ("Franco-\nGerman x-\nray 10-\n12", "Franco-German x-ray 10-12"),
        ("tea -\nand cake-\n\nthen", "tea - and cake- then"),
    ],
)
def test_a_word_that_a_line_end_broke_is_one_word(split, broken, whole):
    assert list(map(clean, split(broken))) == split(whole)


@pytest.mark.parametrize("width", [40, 55, 72])
@pytest.mark.parametrize("between", ["\n", "\n\n"])
def test_a_wrapped_corpus_is_read_as_the_unwrapped_one(read, width, between):
    text = between.join([re.sub(r"\n([a-z]{3})([a-z]{3})", r" \1-\n\2", textwrap.fill(PROSE, width))] * 2)
    lines = read("wrapped.txt", text)
    assert " ".join(lines).split() == PROSE.split() * 2
    assert between == "\n" or lines == [PROSE, "", PROSE]
    assert read("wrapped.txt", text, Layout("text")) == text.split("\n")


def test_a_tagger_is_given_the_paragraphs_of_wrapped_text_as_written(write):
    text = textwrap.fill(PROSE, 50)
    documents, _ = read_documents(open_source(write("a.txt", f"{text}\n\n{text}\n")), Wanted(TAGS))
    assert [(d.text, d.place.where) for d in documents] == [(text, "line 1"), ("", "line 8"), (text, "line 9")]


@pytest.mark.parametrize(
    "line", ["Markets fall. Traders blame the rain and", "the same five words here again and again"]
)
def test_lines_that_are_merely_of_one_length_stay_apart(read, line):
    assert read("a.txt", f"{line}\n" * 9) == [line] * 9


def test_only_the_end_of_a_full_line_is_a_soft_break():
    text = "History\nThe patient came in on Friday with Ada\nLindqvist, her sister.\nPlan\nRest"
    assert soft_breaks(text) == {text.index("\nLindqvist")}


def test_a_few_stray_bytes_are_left_out_and_counted(read, caplog):
    lines = [f"línea {number}" for number in range(200)]
    content = "\n".join(lines).encode().replace(b"a 7\n", b"\0a 7\0\n").replace(b"a 90", b"a\xc3 90") + b"\0" * 500
    assert read("a.txt", content) == lines
    assert "left out: 503 (first: line 8)" in caplog.text


def test_half_a_file_in_another_encoding_is_not_taken_for_strays(read):
    with pytest.raises(ElmoError, match="line 11: the byte 0xed"):
        read("a.txt", "línea\n".encode() * 10 + "línea\n".encode("cp1252") * 10)


def test_a_line_keeps_its_characters_and_its_end_for_offsets(write):
    lines = read_lines(write("a.txt", "a\0\r\n\ufeffb\rc\n"), composed=False)
    assert [f"{line_start(line)}|{line}|{line_end(line)}" for line in lines] == ["|a\0|\r\n", "\ufeff|b|\r", "|c|\n"]


HTML = """<!DOCTYPE html>
<html><head><title>Site</title><style>p { color: red }</style><script>if (a < b) go("<p>")</script></head>
<body><nav><a href="/">Home</a></nav><!-- a comment --><h1>Boats</h1>
<p class="x">Tom &amp; Ada sa<b>il</b>ed
home.<p>It rained.</body></html>"""
TEI = """<?xml version="1.0" encoding="UTF-8"?>
<TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader><p>Licence</p></teiHeader><text><body><head>Boats</head>
<p>Tom &amp; <persName>Ada</persName> sai
  <lb break="no"/>led<note><p>a gloss</p></note> <choice><sic>hoem</sic><corr>home</corr></choice>.</p>
<s><w>It</w><w>rained</w><pc>.</pc></s></body></text></TEI>"""
VRT = '<text id="1">\n<s>\nBoats\tN\n</s>\n<s>\nTom\tN\n&amp;\tC\n<ne>\nAda\tN\n</ne>\nsailed\tV\nhome.\tN\n</s>\n'
VRT += "<s>\nIt\tP\nrained.\tV\n</s>\n</text>\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", HTML),
        ("a.txt", HTML),
        ("a.xml", TEI),
        ("a.vrt", VRT),
        ("a.md", "---\ntitle: x\n---\n# Boats\n\nTom & **Ada** [sailed](https://example.org)\nhome.\n\n- It rained.\n"),
        ("wiki_00", '<doc id="1" url="u" title="t">\nBoats\nTom &amp; Ada sailed home.\nIt rained.\n</doc>\n'),
        (
            "a.txt",
            '<h1>\x1b[1;32mBoats\x1b[0m</h1>\nTom &#38;<br />Ada <a href="x">sailed</a> <place>home</place>.\n'
            "<s>It rained.</s>\n",
        ),
        ("a.jsonl", '{"text": "<p>Boats</p>\\nTom &amp; A\\u200eda sailed home.\\nIt\\u0000 rained."}\n'),
    ],
    ids=lambda value: value[:8],
)
def test_only_the_text_of_markup_is_read(read, name, content):
    lines = [line.strip() for line in read(name, content) if line]
    assert lines == ["Boats", "Tom & Ada sailed home.", "It rained."]


def test_angle_brackets_in_plain_text_are_text(read):
    lines = ["<unk> bought <Acme Corp> and <DD> for AT&T", "if a < b and c > d, write to <jo@example.org> &c;"]
    assert read("a.txt", "\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (
            '<?xml version="1.0"?>\n<tmx version="1.4">\n<seg>We sail at dawn</seg>\n</tmx>',
            r"XML or SGML \(<tmx>\).*xmllint",
        ),
        ("<DOC>\n<TEXT>\nWe sail at dawn.\n</TEXT>\n</DOC>", r"XML or SGML \(<DOC>\)"),
        ("<TEI><text><p>We sail</text></TEI>", "not well-formed XML.*line 1"),
        ("\\documentclass{article}\n\\begin{document}\nWe sail.\n", "LaTeX.*pandoc"),
        ("== Boats ==\nA [[boat]] floats.\n", "wiki markup.*pandoc"),
        ("1\n00:00:01,000 --> 00:00:02,000\nWe sail.\n\n2\n00:00:03,000 --> 00:00:04,000\nAt dawn.\n", "subtitles"),
    ],
)
def test_other_markup_is_refused_by_name(read, content, phrase):
    with pytest.raises(ElmoError, match=phrase):
        read("a.txt", content)
    assert read("a.txt", content, Layout("text")) == content.splitlines()


def test_only_residues_are_read_from_fasta(read, caplog):
    assert read("a.fasta", ">p\n1 MK--v.L 10\n11 AC*\n") == ["M K V L A C", ""]
    assert "not residues, left out: 9" in caplog.text


def test_hidden_folders_are_passed_over(write, tmp_path):
    for name in ("c/.ipynb_checkpoints/a.txt", "c/__MACOSX/b/a.txt", "c/b/.git/x", "c/b/a.txt~", "c/b/a.txt"):
        kept = write(name, "text")
    assert files_in([tmp_path / "c"]) == list(visible_files(tmp_path / "c")) == [kept]


@pytest.mark.parametrize(
    "address",
    [
        "https://www.example.org/a-b/c?d=1&e=f#g",
        "FTP://example.org/A_(b)",
        "example7.co.uk",
        "example.com/x",
        "a.b@example.org",
    ],
)
def test_an_address_is_one_word(address):
    assert LEARNED(f"See ({address}), or {address}.") == ["See", "(", address, ")", ",", "or", address, "."]


def test_articles_without_spaces_are_not_taken_for_a_word_on_each_line(read):
    assert read("wiki_00", '<doc id="1" url="u" title="t">\n船\n船在河上。\n</doc>\n') == ["", "船", "船在河上。", ""]
