"""Each kind of annotation judges a prediction against the truth, and a new kind needs little code."""

import pytest

from elmo_cli.documents.annotations.answers import ANSWERS, Answer
from elmo_cli.documents.annotations.base import Annotation, Wanted
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES, Frame
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES, Token, Tree, Word
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import Document, Range, Span
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.rows.records import record_of
from elmo_cli.errors import ElmoError

WORDS = Document("Ida met Bo", ("Ida", "met", "Bo"))
MET = Span(1, 2, "V")


def tree(*heads, upos="X", confidences=()):
    words = [
        Word(form, upos=upos if form == "Bo" else "X", head=head, deprel="dep:sub")
        for form, head in zip(WORDS.words, heads, strict=True)
    ]
    return [Tree(words, [Token(*bounds) for bounds in WORDS.offsets()], confidences=confidences)]


# The truth, the prediction with its other fields, and the mistakes as (true, predicted, confidence, bounds).
CASES = {
    "label": (LABEL, "a", "b", {"probabilities": {"a": 0.3, "b": 0.7}}, [("a", "b", 0.7, None)]),
    "labels": (
        LABELS,
        ["a", "b"],
        ["b", "c"],
        {"probabilities": {"a": 0.25, "b": 0.9, "c": 0.6}},
        [(None, "c", 0.6, None), ("a", None, 0.75, None)],
    ),
    "value": (VALUE, 2.0, 2.5, {}, [("2", "2.5", None, None)]),
    "plain tags": (TAGS, "NVN", "NVV", {"confidences": [1, 1, 0.5]}, [("N", "V", 0.5, (8, 10))]),
    "prefixed tags": (
        TAGS,
        ["B-P", "O", "B-P"],
        ["B-L", "O", "O"],
        {"spans": {Span(0, 1, "L"): 0.5}},
        [("P", "L", 0.5, (0, 3)), ("P", None, None, (8, 10))],
    ),
    "bare kinds": (TAGS, "MMO", "MMO", {"spans": {Span(0, 2, "M"): 0.5}}, []),
    "bare prefixes": (TAGS, "BIB", "BIO", {"spans": {Span(0, 2, ""): 0.5}}, [("", None, None, (8, 10))]),
    "ranges": (
        RANGES,
        [Range(0, 3, "P")],
        [Range(0, 2, "P", 0.5)],
        {},
        [(None, "P", 0.5, (0, 2)), ("P", None, None, (0, 3))],
    ),
    "frames": (
        FRAMES,
        [Frame(MET, [Span(0, 1, "A0")])],
        [Frame(MET, [Span(0, 1, "A1")], [0.5])],
        {},
        [("A0 of met", "A1 of met", 0.5, (0, 3))],
    ),
    "right answer": (ANSWERS, [Answer("Bo"), Answer("the ida.")], [Answer("Ida", 0)], {"confidences": [0.5]}, []),
    "wrong answer": (ANSWERS, [], [Answer("Bo", 8)], {"confidences": [0.5]}, [("", "Bo", 0.5, (8, 10))]),
    "clusters": (CLUSTERS, [[(0, 1), (2, 3)]], [[(0, 1)], [(2, 3)]], {}, [("Ida", "Bo", None, (8, 10))]),
    "trees": (
        TREES,
        tree(2, 0, 2),
        tree(3, 0, 2, upos="SYM", confidences=[0.5, 1, 1]),
        {},
        [("dep of met (2)", "dep of Bo (3)", 0.5, (0, 3)), ("upos X", "upos SYM", None, (8, 10))],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_mistakes_are_found_with_their_confidences_and_places(case):
    annotation, truth, prediction, fields, expected = CASES[case]
    outcomes = annotation.outcomes(annotation.put(WORDS, truth), annotation.put(WORDS, prediction, **fields))
    assert [outcome[:4] for outcome in outcomes if not outcome.is_right] == expected


def test_putting_one_annotation_leaves_the_others_and_the_original():
    both = LABEL.put(TAGS.put(WORDS, "NVN"), "a")
    assert (LABEL.of(both), TAGS.of(both), LABEL.of(WORDS)) == ("a", "NVN", None)
    assert LABEL.put(both, None) == TAGS.put(WORDS, "NVN")


class Year(Annotation):
    def from_cell(self, cell, place):
        if not str(cell).isdecimal():
            raise place.error("this is no year.")
        return int(cell)


def test_a_new_kind_is_read_and_written_by_overriding_one_method(write):
    year, rows = Year("year"), "year,text,shelf\n1911,Ida sailed far,a\n1920,Bo rowed home,b\n"
    documents = list(read_documents(open_source(write("a.csv", rows)), Wanted(year, labelled=True))[0])
    assert record_of(documents[1], year) == {"shelf": "b", "text": "Bo rowed home", "year": 1920}
    with pytest.raises(ElmoError, match="line 4: this is no year"):
        list(read_documents(open_source(write("b.csv", f"{rows}soon,Jo swam out,c")), Wanted(year, labelled=True))[0])
