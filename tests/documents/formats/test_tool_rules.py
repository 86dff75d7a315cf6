"""What doccano, INCEpTION, brat and spaCy write and accept, by the rules in their own source."""

import json
import random
import re
from dataclasses import replace

import pytest
from helpers.labelled import as_jsonl
from helpers.reading import covered, read, written

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import PREDICTED, Document, Range
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.source import Columns
from elmo_cli.documents.tags import UNKNOWN
from elmo_cli.errors import ElmoError

PIECES = ["Jo", "a_b", "[x]", "p|q;", "*", "->", "C:\\tmp\\", "\\n", "😀", "e\u0301", "北京", "𝒳y"]
GAPS = [" ", " ", "  ", "\t", "\n", "\r\n"]
ODD_LABELS = ["PER", "Body Part", "Body_Part", "人名", "地名", "[relations]", "---", "a|b\\", "*", "#x"]


def odd_documents(count=40):
    chance = random.Random(0)
    for _ in range(count):
        text, ranges = "", []
        for piece in chance.choices(PIECES, k=6):
            text += chance.choice(GAPS) * bool(text) + piece
            ranges += [Range(len(text) - len(piece), len(text), chance.choice(ODD_LABELS))] * chance.randrange(2)
        yield Document(text, annotations={"ranges": ranges})


def substring(text, start, end):
    """As Java and JavaScript cut a string."""
    return text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


def spans_in(documents):
    return [[(d.text[start:end], label) for start, end, label, _ in RANGES.of(d)] for d in documents]


@pytest.mark.parametrize(
    ("format", "name"), [("brat", "a"), ("doccano", "a.jsonl"), ("spacy", "a.spacy"), ("webanno", "a.tsv")]
)
def test_odd_texts_and_labels_come_back_with_a_predictions_mark(tmp_path, format, name):
    documents = [
        replace(d, fields={"id": f"d{n:02}", PREDICTED: "elmo-0123abcd"}) for n, d in enumerate(odd_documents())
    ]
    back = read(written(tmp_path / name, format, documents))
    assert [(d.text, RANGES.of(d), d.fields) for d in back] == [(d.text, RANGES.of(d), d.fields) for d in documents]


def test_pubtator_and_conllu_carry_a_predictions_mark(tmp_path):
    document = Document(
        "Jo ran", ("Jo", "ran"), fields={PREDICTED: "elmo-0123abcd"}, annotations={"tags": ["B-PER", "O"]}
    )
    for format, annotation in (("pubtator", RANGES), ("conllu", TREES)):
        (back,) = read(written(tmp_path / f"a.{format}", format, [document], TAGS), annotation)
        assert back.fields[PREDICTED] == "elmo-0123abcd"


def test_doccano_gets_utf16_units(tmp_path):
    documents = list(odd_documents())
    rows = map(json.loads, written(tmp_path / "a.jsonl", "doccano", documents).read_text("utf-8").splitlines())
    assert [[(substring(r["text"], a, b), label) for a, b, label in r["label"]] for r in rows] == spans_in(documents)


def test_a_doccano_project_that_counts_grapheme_clusters_is_read_and_written_so(write, tmp_path):
    """In doccano's splitter, मुं ब ई are three clusters and so are शि क् षा. The second text alone would be a tie."""
    rows = [{"text": "शिक्षा मुंबई में", "label": [[4, 7, "LOC"]]}, {"text": "ที่นี่ลพบุรี", "label": [[2, 6, "LOC"]]}]
    found, columns = read_documents(open_source(write("a.jsonl", as_jsonl(rows))), Wanted(RANGES, labelled=True))
    documents = [replace(document, project=columns.project) for document in found]
    assert spans_in(documents) == [[("मुंबई", "LOC")], [("ลพบุรี", "LOC")]]
    assert (
        list(map(json.loads, written(tmp_path / "b.jsonl", "doccano", documents).read_text("utf-8").splitlines()))
        == rows
    )
    assert covered(write("c.jsonl", as_jsonl([rows[0] | {"label": [[7, 12, "LOC"]]}]))) == [[("मुंबई", "LOC")]]


def test_offsets_that_fit_two_ways_are_settled_by_the_file_or_refused(write):
    clear, tie = {"text": "🎉 Jo ran", "label": [[3, 5, "P"]]}, {"text": "🎉 我在北京工作", "label": [[5, 7, "L"]]}
    assert covered(write("a.jsonl", as_jsonl([tie, clear])))[0] == [("北京", "L")]
    assert covered(write("b.jsonl", as_jsonl([tie | {"Comments": []}] * 2)))[0] == [("北京", "L")]
    with pytest.raises(ElmoError, match=r"line 1: a span is '京工' if .* '北京' if .*--format json .*--format doccano"):
        read(path := write("c.jsonl", as_jsonl([tie, tie])))
    assert [covered(path, format=format)[0][0][0] for format in ("json", "doccano")] == ["京工", "北京"]


def test_inception_finds_each_word_and_span_at_its_offsets(tmp_path):
    """It joins the #Text lines, undoes only backslashes and control characters in them, and ignores the word column."""
    documents, text, spans = list(odd_documents()), "", {}
    for line in written(tmp_path / "a.tsv", "webanno", documents).read_bytes().decode().split("\n")[2:]:
        if line.startswith("#Text="):
            text += re.sub(r"\\[\\tnrfb]", lambda escape: json.loads(f'"{escape[0]}"'), line[6:]) + "\n"
        elif line:
            _, offsets, word, cell, _ = line.split("\t")
            start, end = map(int, offsets.split("-"))
            assert substring(text, start, end) == word
            if cell != "_":
                label, _, number = cell.rpartition("[")
                spans.setdefault(number, [start, end, re.sub(r"\\([\\\[\]|_;*]|->)", r"\1", label)])[1] = end
    assert text == "".join(f"{document.text}\n" for document in documents)
    found = [(substring(text, start, end), label) for start, end, label in spans.values()]
    assert found == [span for expected in spans_in(documents) for span in expected]


def webanno(layers, *sentences):
    return (
        "\n\n".join(["#FORMAT=WebAnno TSV 3.3\n" + "".join(f"#T_SP=x.{layer}\n" for layer in layers), *sentences])
        + "\n"
    )


def test_inceptions_words_are_not_escaped_and_a_span_without_a_value_is_not_outside(write):
    first = "#Text=Bo ran D:\\\\new\n1-1\t0-2\tBo\t*\tPER\t\n1-2\t3-6\tran\t_\t_\t\n1-3\t7-13\tD:\\new\t*\tDIR\t"
    second = "#Text=Bo Lyon\n2-1\t14-16\tBo\t*\tPER\t\n\t\t\n2-2\t17-21\tLyon\t*\t*\t"
    path = write("a.tsv", webanno(["NamedEntity|identifier|value"], first, second))
    assert [(d.text, RANGES.of(d)) for d in read(path)] == [
        ("Bo ran D:\\new", [Range(0, 2, "PER"), Range(7, 13, "DIR")]),
        ("Bo Lyon", None),
    ]
    assert [(d.words, TAGS.of(d)) for d in read(path, TAGS)] == [
        (("Bo", "ran", "D:\\new"), ["B-PER", "O", "B-DIR"]),
        (("Bo", "Lyon"), ["B-PER", UNKNOWN]),
    ]


def test_a_layer_without_features_names_its_spans_and_two_layers_need_a_choice(write):
    path = write(
        "a.tsv",
        webanno(
            ["Drug|", "Person|kind"],
            "#Text=Bo took zinc\n1-1\t0-2\tBo\t_\tPER\t\n1-2\t3-7\ttook\t_\t_\t\n1-3\t8-12\tzinc\t*\t_\t",
        ),
    )
    with pytest.raises(ElmoError, match=r"Drug span.*Person kind.*--label"):
        read(path)
    assert covered(path, label="Drug span") == covered(path, label="1") == [[("zinc", "Drug")]]


def test_brat_gets_a_distinct_type_of_its_own_characters_for_each_label(tmp_path):
    folder = written(tmp_path / "out", "brat", odd_documents())
    config = [line for line in (folder / "annotation.conf").read_text("ascii").splitlines() if line[0] != "#"]
    assert [line for line in config if line[0] == "["] == ["[entities]", "[relations]", "[events]", "[attributes]"]
    types = config[1 : config.index("[relations]")]
    assert len(set(types)) == len(ODD_LABELS) and all(
        re.fullmatch("[a-zA-Z0-9_-]+", name) and name.strip("-") for name in types
    )
    assert {line.split()[1] for path in folder.glob("*.ann") for line in path.read_text("utf-8").splitlines()} == {
        *types
    }
    assert "Body Part" in (folder / "visual.conf").read_text("utf-8")


def test_brats_hidden_folders_are_passed_over_and_a_text_alone_is_not_labelled(write):
    for name in ("b/a", "b/.ipynb_checkpoints/a-checkpoint"):
        write(f"{name}.txt", "Jo ran")
        write(f"{name}.ann", "T1\tPER 0 2\tJo\n")
    documents = read(write("b/z.txt", "Al ran").parent)
    assert [(d.text, RANGES.of(d)) for d in documents] == [("Jo ran", [Range(0, 2, "PER")]), ("Al ran", None)]


def test_what_spacy_holds_as_missing_is_not_labelled(tmp_path):
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    docs = [Doc(Vocab(), ["Jo", "ran"], ents=tags) for tags in (["B-PER", "O"], ["O", "O"], ["B-PER", None], None)]
    docs[0].cats, docs[1].cats = {"a": 1.0}, {"a": 0.0}
    docs[1].spans["verbs"] = [docs[1].char_span(3, 6, "V")]
    DocBin(docs=docs).to_disk(path := tmp_path / "a.spacy")
    assert [RANGES.of(d) for d in read(path, label="ents")] == [[Range(0, 2, "PER")], [], None, None]
    assert [RANGES.of(d) for d in read(path, label="verbs")] == [None, [Range(3, 6, "V")], None, None]
    as_fitted = Wanted(RANGES, labelled=True, training_columns=Columns([0], 1, ["text", "verbs"], 2))
    assert [RANGES.of(d) for d in read_documents(open_source(path), as_fitted)[0]][:2] == [None, [Range(3, 6, "V")]]
    assert [LABELS.of(d) for d in read(path, LABELS)] == [["a"], [], None, None]
    assert [TAGS.of(d) for d in read(path, TAGS)][1:] == [["O", "O"], ["B-PER", UNKNOWN], [UNKNOWN, UNKNOWN]]


def test_spacy_gets_the_tokens_that_its_own_alignment_gives(tmp_path):
    import spacy

    documents = [replace(d, text=f"{d.text}{end}") for d in odd_documents(8) for end in ("", " ", "  ")]
    documents += [Document(text, annotations={"ranges": []}) for text in (" a", "", " ", "\n")]
    docs = (
        spacy.tokens.DocBin().from_disk(written(tmp_path / "a.spacy", "spacy", documents)).get_docs(spacy.vocab.Vocab())
    )
    for doc, document in zip(docs, documents, strict=True):
        words, spaces = [token.text for token in doc], [bool(token.whitespace_) for token in doc]
        assert (words, spaces) == spacy.util.get_words_and_spaces(words, document.text)
        assert [(entity.start_char, entity.end_char, entity.label_, 1) for entity in doc.ents] == RANGES.of(document)
