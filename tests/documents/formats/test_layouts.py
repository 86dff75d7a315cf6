"""The layouts of real data sets give the same documents as a clean file, or a refusal that names the cause."""

import csv
import io
import json
import random
import re

import pytest
from helpers.reading import as_tuples, examples_in

from elmo_cli import ElmoError
from elmo_cli.documents.annotations.answers import ANSWERS, Answer
from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.marks import marked
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import Document, Span
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.rows.records import record_of
from elmo_cli.documents.running import running_text
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.documents.tags import UNKNOWN

SENTENCES = [
    [("Ulla", "B-PER"), ("Brandt", "I-PER"), ("rows", "O")],
    [("Leave", "O"), ("Hestvik", "B-LOC")],
    [("Hestvik", "B-ORG"), ("Ferries", "I-ORG"), ("sank", "O"), ("Ulla", "B-PER")],
    [("Rain", "O")],
    [("We", "O"), ("saw", "O"), ("Tarn", "B-LOC")],
]


def table(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def lines(sentences, row, before=lambda _number: "", after="\n"):
    """`row` is given the numbers of the sentence and of the word, the word and its tag."""
    return "".join(
        before(s) + "".join(row(s, w, *pair) + "\n" for w, pair in enumerate(sentence, 1)) + after
        for s, sentence in enumerate(sentences, 1)
    )


def cells(sentences, row):
    return [row(s, w, *pair) for s, sentence in enumerate(sentences, 1) for w, pair in enumerate(sentence, 1)]


def halves(sentences):
    return [[list(half) for half in zip(*sentence, strict=True)] for sentence in sentences]


def pos(word):
    return "NNP" if word.istitle() else "VB"


TAGGED = {
    "plain.conll": lambda d: lines(d, lambda s, w, word, tag: f"{word}\t{tag}"),
    "spaces.txt": lambda d: lines(d, lambda s, w, word, tag: f"{word} {pos(word)} {tag}"),
    "commas.conll": lambda d: "\n".join(table(sentence) for sentence in d),
    "tag-first.txt": lambda d: lines(d, lambda s, w, word, tag: f"{tag}\t{word}"),
    "header.tsv": lambda d: "Token\tLabel\n" + lines(d, lambda s, w, word, tag: f"{word}\t{tag}"),
    "title.tsv": lambda d: "Exported\n\nword\ttag\n" + lines(d, lambda s, w, word, tag: f"{word}\t{tag}"),
    "counted.tsv": lambda d: lines(d, lambda s, w, word, tag: f"{w}\t{word}\t{tag}", lambda s: f"#\tpage{s}\t2020\n"),
    "counted-unbroken.tsv": lambda d: lines(d, lambda s, w, word, tag: f"{w}\t{word}\t{tag}", after=""),
    "ids.tsv": lambda d: lines(d, lambda s, w, word, tag: f"{s - 1}\t{word}\t{tag}", after=""),
    "named-ids.txt": lambda d: lines(d, lambda s, w, word, tag: f"s{s} {w} {word} {tag}", after=""),
    "offsets.tsv": lambda d: lines(d, lambda s, w, word, tag: f"{s}-{w}\t{9 * w}-{9 * w + 5}\t{word}\t{tag}"),
    "lemma-last.conll": lambda d: lines(d, lambda s, w, word, tag: f"{word}\t{tag}\t{word.lower()}"),
    "constant-last.conll": lambda d: lines(d, lambda s, w, word, tag: f"{word}\t{tag}\t_"),
    "ids.csv": lambda d: table([["sentence_id", "words", "labels"], *cells(d, lambda s, w, *pair: [s, *pair])]),
    "first-id.csv": lambda d: table(
        [
            ["Sentence #", "Word", "POS", "Tag"],
            *cells(d, lambda s, w, a, b: [f"Sentence: {s}" * (w == 1), a, pos(a), b]),
        ]
    ),
    "indexed.csv": lambda d: table(
        [["", "tag", "word", "sent"], *([n, *row] for n, row in enumerate(cells(d, lambda s, w, a, b: [b, a, s])))], ";"
    ),
    "python-lists.csv": lambda d: table([["tokens", "ner_tags"], *([str(a), str(b)] for a, b in halves(d))]),
    "numpy-lists.csv": lambda d: table(
        [["tokens", "tags"], *([f"[{' '.join(map(repr, half))}]" for half in pair] for pair in halves(d))]
    ),
    "strings.csv": lambda d: table([["text", "labels"], *([" ".join(a), " ".join(b)] for a, b in halves(d))]),
    "lists.jsonl": lambda d: "".join(json.dumps({"tokens": a, "tags": b}) + "\n" for a, b in halves(d)),
    "words.json": lambda d: json.dumps(cells(d, lambda s, w, a, b: {"sentence_id": s, "words": a, "labels": b})),
    "plus.conllup": lambda d: (
        "# global.columns = ID FORM UPOS OWN:NE MISC\n"
        + lines(d, lambda s, w, word, tag: f"{w}\t{word}\t{pos(word)}\t{tag}\t_", lambda s: f"# sent_id = {s}\n")
    ),
}


def expected(sentences):
    return [("|".join(words), tags) for words, tags in halves(sentences)]


@pytest.mark.parametrize("name", TAGGED)
def test_every_layout_of_tagged_words_gives_the_same(write, name):
    assert as_tuples(examples_in("tag", write(name, TAGGED[name](SENTENCES)))) == expected(SENTENCES)


WORDS = [
    "the",
    "Oslo",
    "a",
    "#",
    "#tag",
    '"',
    ",",
    "12",
    "1",
    "3.5",
    "O",
    "text",
    "l'eau",
    "été",
    "北京",
    "-",
    "_",
    "(",
    "=",
]
TAG_SETS = [
    ["O", "O", "B-X", "I-X", "B-Y"],
    ["NOUN", "VERB", "DET", "."],
    ["O", "O", "PER"],
    ["H", "E", "C"],
    ["0", "1"],
]


@pytest.mark.parametrize("name", TAGGED)
def test_any_tagged_data_reads_back_or_is_refused(write, name):
    read = 0
    for seed in range(40):
        chance = random.Random(seed)
        words, tags = [*WORDS, *(f"w{chr(97 + n)}" for n in range(26))], TAG_SETS[seed % len(TAG_SETS)]
        data = [
            [(chance.choice(words), chance.choice(tags)) for _ in range(chance.randint(1, 9))]
            for _ in range(chance.choice([4, 12, 60]))
        ]
        try:
            found = as_tuples(examples_in("tag", write(name, TAGGED[name](data))))
        except ElmoError as error:
            assert re.search(r"(line|record) \d+", str(error))
        else:
            assert found == expected(data), seed
            read += 1
    assert read >= 20


CLASSIFIED = {
    "plain.csv": lambda d: table([("text", "label"), *d]),
    "bare.csv": table,
    "label-first.tsv": lambda d: table((row[::-1] for row in d), "\t"),
    "numbered.csv": lambda d: table((n, *row) for n, row in enumerate(d)),
    "pandas.csv": lambda d: table([("", 0, 1), *((n, *row) for n, row in enumerate(d))]),
    "foreign.csv": lambda d: table([("Satz", "Klasse"), *d], ";"),
    "worded.csv": lambda d: table([("Review text", "Sentiment label"), *d]),
    "survey.csv": lambda d: table([("What did you make of the ferry?", "Which of these fits best?"), *d]),
    "titled.csv": lambda d: "Ferry survey, spring\n\n" + table([("ID", "Class", "Text")] + [(7, b, a) for a, b in d]),
    "comments.tsv": lambda d: "# saved in spring\n# by a script\n" + table([("text", "label"), *d], "\t"),
    "empty-rows.csv": lambda d: table([("text", "label"), *(row for pair in d for row in (pair, ("", "")))]),
    "rows.jsonl": lambda d: "".join(json.dumps({"body": text, "y": label}) + "\n" for text, label in d),
    "fasttext.txt": lambda d: "".join(f"__label__{label} {text}\n" for text, label in d),
}


@pytest.mark.parametrize("name", CLASSIFIED)
def test_any_classified_data_reads_back_or_is_refused(write, name):
    read = 0
    for seed in range(40):
        chance = random.Random(seed)
        labels = [["spam", "ham"], ["0", "1", "2"], ["pos", "neg", "neg", "neg", "so-so"]][seed % 3]
        data = [
            (" ".join(chance.choices(WORDS, k=chance.randint(2, 9))), chance.choice(labels))
            for _ in range(chance.choice([8, 20, 60]))
        ]
        try:
            found = as_tuples(examples_in("classify", write(name, CLASSIFIED[name](data))))
        except ElmoError as error:
            assert re.search(r"line \d+", str(error))
        else:
            assert found == [(text.replace(" ", "|"), label) for text, label in data], seed
            read += 1
    assert read >= 30


def rows_of(row, **options):
    return lines(SENTENCES, row, **options)


def strings(row):
    return [row(" ".join(words), " ".join(tags)) for words, tags in halves(SENTENCES)]


MORE_TAGGED = {
    "sentences.iob": table(strings(lambda a, b: [a, b]), "\t"),
    "tags-before.tsv": table(strings(lambda a, b: [b, a]), "\t"),
    "slots.tsv": table([["utterance", "slots", "intent"], *strings(lambda a, b: [a, b, "go"])], "\t"),
    "commas.csv": table([["sentence", "word_labels"], *strings(lambda a, b: [a, b.replace(" ", ",")])]),
    "unknown-keys.json": json.dumps([{"id": 1, "bio": b, "toks": a} for a, b in halves(SENTENCES)]),
    "restarting-ids.tsv": rows_of(lambda s, w, a, b: f"d{s // 2}\t{s % 2}\t{a}\t{b}", after=""),
    "id-last.tsv": rows_of(lambda s, w, a, b: f"{a}\t{b}\t{s}", after=""),
    "lettered-ids.csv": table([["post_id", "word", "tag"], *cells(SENTENCES, lambda s, w, *p: [chr(96 + s), *p])]),
    "stray-blank.csv": "sentence,word,tag\n" + rows_of(lambda s, w, a, b: f"{s},{a},{b}" + "\n,," * (w == 1), after=""),
    "counter-second.conll": rows_of(lambda s, w, a, b: f"{a}\t{w}\t{b}"),
    "scores.conll": rows_of(lambda s, w, a, b: f"{a}\t{b}\t0.{90 + w}"),
    "offsets-last.conll": rows_of(lambda s, w, a, b: f"{a}\t{b}\t{40 * s + 7 * w}"),
    "id-comments.conll": rows_of(lambda s, w, a, b: f"{a}\t{b}", before=lambda s: f"# id a{s}\tdomain=x\n"),
    "number-comments.conll": rows_of(lambda s, w, a, b: f"{a} {b}", before=lambda s: f"# {s}\n"),
    "header-comment.tsv": "word\ttag\n" + rows_of(lambda s, w, a, b: f"{a}\t{b}", before=lambda s: f"# id = {s}\n"),
    "quoted.tsv": rows_of(lambda s, w, a, b: f'{w}\t"{a}"\t"{b}"'),
}


@pytest.fixture
def read(write):
    return lambda task, name, content, **layout: as_tuples(examples_in(task, write(name, content), **layout))


@pytest.mark.parametrize("name", MORE_TAGGED)
def test_ids_scores_comments_and_quotes_are_neither_words_nor_tags(read, name):
    assert read("tag", name, MORE_TAGGED[name]) == expected(SENTENCES)


def test_a_quotation_mark_as_a_word(read):
    found = [('"|a|"b"', ["O", "B-X", "O"])]
    assert read("tag", "a.conll", '"\tO\na\tB-X\n"b"\tO\n') == found
    assert read("tag", "a.conll", '""""\tO\na\tB-X\n"""b"""\tO\n') == found
    with pytest.raises(ElmoError, match="line 3: this word runs on"):
        read("tag", "a.csv", 'word,tag\na,B-X\n",O\nb,O\n",O\n')


def test_null_is_a_tag_that_is_not_known(read):
    record = {"words": ["a", "b", "c"], "tags": ["X", None, -100]}
    assert read("tag", "a.jsonl", json.dumps(record)) == [("a|b|c", ["X", UNKNOWN, UNKNOWN])]


def test_a_hash_that_has_a_tag_is_a_word(read):
    assert read("tag", "a.conll", "# O\na B-X\n\n#b\tO\n") == [("#|a", ["O", "B-X"]), ("#b", ["O"])]


def test_a_tag_is_read_by_its_number_where_sentences_differ_in_width(read):
    text = rows_of(lambda s, w, word, tag: f"{w} {word} {tag}" + " _" * (7 + s % 3))
    assert read("tag", "a.conll", text, label="3") == expected(SENTENCES)
    with pytest.raises(
        ElmoError, match=r"line 2: this row has 12 columns where the others have 11. It starts with '2'"
    ):
        read("tag", "a.conll", text.replace("Brandt", "van Brandt"), label="3")
    with pytest.raises(ElmoError, match="columns where the others have"):
        read("tag", "a.conll", text, label="-1")


def test_tags_joined_to_their_words_are_refused_by_name(read):
    with pytest.raises(ElmoError, match="tags joined to its words"):
        read("tag", "a.txt", "We/PRP row/VB\nGo/VB\nIt/PRP sank/VB ./.\n")


def test_unknown_names_above_words_and_their_tags_are_a_header(read, caplog):
    assert read("tag", "a.conll", "Wort Wortart\n" + "der ART\nHund NN\n\n" * 3) == [("der|Hund", ["ART", "NN"])] * 3
    assert "line 1 is read as a header" in caplog.text
    assert read("tag", "a.conll", "Ach ITJ\n" + "der ART\nHund NN\n\n" * 3)[0][0] == "Ach|der|Hund"


TEXTS = [(f"the ferry was {word} today", ["good", "bad"][n % 2]) for n, word in enumerate("abcdefgh")]
RECORDS = [{"text": text, "label": label} for text, label in TEXTS]
MORE_CLASSIFIED = {
    "file-names.csv": table([("document", "abstract", "label"), *((f"d{n}.txt", *r) for n, r in enumerate(TEXTS))]),
    "notes.csv": table([("title", "label", "comment"), *((*r, "ask Jo about it" * (r == TEXTS[0])) for r in TEXTS)]),
    "target.csv": table([("text", "target", "mood"), *((a, a[14], b) for a, b in TEXTS)]),
    "french.csv": table([("Texte du client", "Catégorie"), *TEXTS], ";"),
    "long-title.csv": table([("Report", "spring"), ("Author", "Jo"), (), ("text", "label"), *TEXTS]),
    "wrapped.json": json.dumps({"version": 1, "examples": RECORDS}),
    "by-id.json": json.dumps({f"r{n}": record for n, record in enumerate(RECORDS)}),
    "by-column.json": json.dumps({key: dict(enumerate(r[key] for r in RECORDS)) for key in ("label", "text")}),
    "split.json": json.dumps({"columns": ["text", "label"], "data": TEXTS}),
}


@pytest.mark.parametrize("name", MORE_CLASSIFIED)
def test_a_name_counts_only_if_the_values_fit_it_and_rows_may_be_wrapped(read, name):
    assert read("classify", name, MORE_CLASSIFIED[name]) == [(a.replace(" ", "|"), b) for a, b in TEXTS]


@pytest.mark.parametrize("task", ["classify", "pair", "regress"])
def test_comments_with_gaps_could_be_remarks_on_a_longer_text(read, task):
    rows = [(text, n % 2, f"ask Jo {n}" * bool(n % 4)) for n, (text, _) in enumerate(TEXTS)]
    with pytest.raises(ElmoError, match=r"which column has the text.*Feedback.*Comment.*--text-column"):
        read(task, "a.csv", table([("Feedback", "Rank", "Comment"), *rows]))


def test_fasttexts_labels_in_a_tables_cells_end_at_the_delimiter(read):
    assert read("classify", "a.csv", table((f"__label__{b}", a) for a, b in TEXTS))[1] == (
        "the|ferry|was|b|today",
        "__label__bad",
    )


def test_ids_are_not_labels_and_objects_are_not_text(read):
    with pytest.raises(ElmoError, match="which column has the label"):
        read("classify", "a.csv", table([("index", "text"), *((n, text) for n, (text, _) in enumerate(TEXTS))]))
    with pytest.raises(ElmoError, match="is not text"):
        read("classify", "a.json", json.dumps({"label": "x", "text": RECORDS}))


def test_remembered_positions_do_not_make_a_label_one_of_two_texts(write):
    source = open_source(write("a.csv", table((label, text, text) for text, label in TEXTS)))
    assert read_documents(source, Wanted(LABEL, 2, True, Columns([0, 1], 2, None, 3)))[1][:2] == ([1, 2], 0)


@pytest.mark.parametrize("start", [4, "4", 4.0, "4.0"])
def test_an_answers_start_may_be_written_in_any_way(read, start):
    record = {"question": "q", "context": "a b a"}
    for answer in ({"answers": [{"text": "a", "answer_start": start}]}, {"answer": "a", "answer_start": start}):
        assert read("qa", "a.jsonl", json.dumps(record | answer))[0][-1] == [(["a"], [(2, 2)])]


def test_remembered_positions_choose_between_two_columns_of_prose(write):
    source = open_source(write("a.csv", table((text, text, label) for text, label in TEXTS)))
    assert read_documents(source, Wanted(LABEL, training_columns=Columns([1], 2, None, 3)))[1].text == [1]


def test_a_column_of_the_same_kinds_in_other_places_is_not_nested(read):
    text = rows_of(lambda s, w, word, tag: f"{word} {'B-LOC' if tag == 'O' else 'O'} {tag}")
    assert read("tag", "a.conll", text) == expected(SENTENCES)


def test_a_last_column_that_looks_like_ids_does_not_cut_sentences_that_have_breaks(read):
    text = rows_of(lambda s, w, word, tag: f"{word} {tag} page{s + (w > 1)}")
    assert read("tag", "a.conll", text) == expected(SENTENCES)


def test_one_of_several_wrapped_lists_is_not_chosen_in_silence(read):
    with pytest.raises(ElmoError, match=r"train.*test"):
        read("classify", "a.json", json.dumps({"train": RECORDS, "test": RECORDS}))


def test_words_that_are_also_column_names_do_not_make_a_header(read):
    text = "Two two O\nlong long O\nWords word B-X\n"
    assert read("tag", "a.conll", text) == [("Two|long|Words", ["O", "O", "B-X"])]


def test_mentions_of_one_entity_nest(read):
    text = "d 0 0 a (1\nd 0 1 b (1\nd 0 2 c 1)\nd 0 3 d 1)\n"
    assert sorted(read("coref", "a", text)[0][-1][0]) == [(0, 4), (1, 3)]


def test_a_nested_column_gives_way_to_the_outer_one_and_is_named(read, caplog):
    text = lines(SENTENCES, lambda s, w, word, tag: f"{w}\t{word}\t{tag}\t{'B-LOC' if tag == 'B-ORG' else 'O'}")
    assert read("tag", "a.tsv", text) == expected(SENTENCES)
    assert "other columns that could be tags: 4" in caplog.text and "label from column 3" in caplog.text
    assert read("tag", "a.tsv", text, label="4")[2][1] == ["B-LOC", "O", "O", "O"]


def test_chunks_before_entities_are_not_taken_for_an_outer_column(read):
    text = lines(SENTENCES, lambda s, w, word, tag: f"{word} {'B-VP' if tag == 'O' else tag[:2] + 'NP'} {tag}")
    assert read("tag", "a.conll", text) == expected(SENTENCES)


def test_two_plausible_readings_are_both_shown_and_the_flags_settle_it(read):
    text = lines(SENTENCES, lambda s, w, word, tag: f"{word} {tag} {pos(word)}")
    with pytest.raises(ElmoError, match=r"(?s)--label 2: 'Ulla' is tagged 'B-PER'.*--label 3: 'Ulla' is tagged 'NNP'"):
        read("tag", "a.conll", text)
    assert read("tag", "a.conll", text, label="2") == expected(SENTENCES)
    text = "DET the\nNOUN cat\n\nDET a\nNOUN dog\nVERB ran\n"
    with pytest.raises(ElmoError, match=r"--text-column 2 --label 1: 'the' is tagged 'DET'"):
        read("tag", "a.conll", text)
    assert read("tag", "a.conll", text, label="1")[0] == ("the|cat", ["DET", "NOUN"])


def test_webanno_spans_become_tags(read):
    text = (
        "#FORMAT=WebAnno TSV 3.3\n#T_SP=x.y.NamedEntity|identifier|value\n\n\n#Text=Ulla Brandt Bo _\n"
        "1-1\t0-4\tUlla\t*[1]\tPER[1]\t\n1-2\t5-11\tBrandt\t*[1]\tPER[1]\t\n1-3\t12-14\tBo\t*\tPER\t\n"
        "1-4\t15-16\t\\_\t_\t_\t\n\n#Text=A B\n2-1\t17-18\tA\t*\tOTH\\_x\t\n2-2\t19-20\tB\t*\tOTH\\_x\t\n"
    )
    tags = ["B-PER", "I-PER", "B-PER", "O"]
    assert read("tag", "a.tsv", text) == [("Ulla|Brandt|Bo|_", tags), ("A|B", ["B-OTH_x"] * 2)]


def test_a_key_in_misc_can_be_the_label(read):
    def row(_s, w, word, tag):
        return f"{w}\t{word}\t_\tX" + "\t_" * 5 + ("\t_" if tag == "O" else f"\tSpaceAfter=No|name={tag}")

    assert read("tag", "a.conllu", lines(SENTENCES, row), label="name") == expected(SENTENCES)


@pytest.mark.parametrize(
    ("row", "after", "warning"),
    [
        (lambda s, w, word, tag: f"en:{word}\t{tag}", "\n", "every word starts with 'en:'"),
        (lambda s, w, word, tag: f"{word}\t{tag}", "", "has no sentence breaks"),
        (lambda s, w, word, tag: f"{word.replace('sank', '')}\t{tag}", "\n", "word is empty.*: 1 .first: line 10"),
        (lambda s, w, word, tag: f"{word.replace('sank', '')} {tag}", "\n", "word is empty.*: 1 .first: line 10"),
    ],
)
def test_oddities_are_read_with_a_warning(read, caplog, row, after, warning):
    assert sum(len(tags) for _, tags in read("tag", "a.conll", lines(SENTENCES, row, after=after))) == 13
    assert re.search(warning, caplog.text)


def test_a_first_row_that_could_be_a_header_stops_and_the_flags_settle_it(read):
    text = "Ring me soon,spam\n" + "see you at noon,ham\nlate again today,ham\n" * 2
    with pytest.raises(ElmoError, match=r"--header, the first example is 'see you.*--no-header, it is 'Ring me"):
        read("classify", "a.csv", text)
    assert [len(read("classify", "a.csv", text, header=header)) for header in (True, False)] == [4, 5]


def test_a_string_of_tags_as_long_as_its_sequence_tags_each_character(read):
    text = "id\tsequence\tlabels\np1\tMKVLAAGIVGLL\tCCHHHHHHEEEC\np2\tGSHMKKLVAEA\tCCCCHHHHHHC\n"
    assert read("tag", "a.tsv", text)[1] == ("|".join("GSHMKKLVAEA"), list("CCCCHHHHHHC"))


def test_brat_is_refused_by_name(read):
    with pytest.raises(ElmoError, match="brat"):
        read("tag", "a.ann", "T1\tPER 0 4\tUlla\nT2\tLOC 9 16\tHestvik\n")


def test_half_an_emoji_is_read_with_a_warning(read, caplog):
    text = '{"text": "a \\ud83d\\ude00", "label": 1}\n{"text": "b \\ud83d", "label": 2}\n'
    assert read("classify", "a.jsonl", text) == [("a|😀", "1"), ("b|\ufffd", "2")]
    assert "U+FFFD: 1 (first: line 2)" in caplog.text


@pytest.mark.parametrize(
    ("task", "record", "names"),
    [
        ("tag", {"words": ["a"], "tags": ["B-X"], "spans": [{"start": 0, "end": 1, "label": "Y"}]}, '"spans".*"tags"'),
        ("tag", {"words": ["a"], "tags": ["B-X"], "spans": []}, '"spans".*"tags"'),
        ("qa", {"question": "q", "context": "a b", "answer": "b", "answers": {"text": ["a"]}}, '"answer".*"answers"'),
        ("coref", {"words": ["a", "b"], "clusters": [[[0, 0]]], "mentions": [[{"end_word": 2}]]}, '"mentions".*"clus'),
    ],
)
def test_two_forms_of_a_prediction_that_disagree_are_refused(read, task, record, names):
    with pytest.raises(ElmoError, match=f"line 1: {names}"):
        read(task, "a.jsonl", json.dumps(record | {"confidence": 1, "confidences": [1]}))


def test_a_predictions_mark_tells_which_form_was_corrected(write):
    def corrected(document, annotation, **changes):
        path = write("a.jsonl", json.dumps(record_of(marked(document, annotation), annotation) | changes))
        return next(read_documents(open_source(path), Wanted(annotation, 1 + bool(document.second), True))[0])

    tagged = Document("Ulla", ("Ulla",), confidences=[1], spans={Span(0, 1, "LOC"): 1}, annotations={"tags": ["B-LOC"]})
    assert TAGS.of(corrected(tagged, TAGS, tags=["B-PER"])) == ["B-PER"]
    with pytest.raises(ElmoError, match='only "tags" is read'):
        corrected(tagged, TAGS, spans=[])
    asked = Document(
        "Ulla rows", second=Document("Who?"), confidences=[1], annotations={"answers": [Answer("rows", 5)]}
    )
    assert ANSWERS.of(corrected(asked, ANSWERS, answer="Ulla")) == [Answer("Ulla")]
    assert ANSWERS.of(corrected(asked, ANSWERS, answers={"text": ["Ulla"]})) == [Answer("Ulla")]


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("a.txt", "vitamin B-12\nvitamin B-6\n", ["vitamin B-12", "vitamin B-6"]),
        ("a.txt", "die S-Bahn\ndie U-Bahn\n", ["die S-Bahn", "die U-Bahn"]),
        (
            "a",
            '<doc id="1" title="A">\nA\nIt is.\n</doc>\n<doc id="2">\nB\n</doc>\n',
            ["", "A", "It is.", "", "", "B", ""],
        ),
        ("a.fasta", ">a\nmkV\n", ["M K V", ""]),
        ("a.csv", TAGGED["ids.csv"](SENTENCES[:2]), ["Ulla Brandt rows", "Leave Hestvik"]),
        ("a.tsv", TAGGED["ids.tsv"](SENTENCES[:2]), ["Ulla Brandt rows", "Leave Hestvik"]),
        ("a.txt", TAGGED["tag-first.txt"](SENTENCES[:2]), ["Ulla Brandt rows", "Leave Hestvik"]),
    ],
)
def test_running_text(write, name, text, found):
    assert list(running_text(write(name, text), None, Layout())) == found
