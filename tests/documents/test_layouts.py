"""The layouts of real data sets give the same documents as a clean file, or a refusal that names the cause."""

import csv
import io
import json
import random
import re

import pytest
from reading import as_tuples, examples_in

from elmo_cli import ElmoError
from elmo_cli.documents.running import running_text
from elmo_cli.documents.source import Layout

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


@pytest.fixture
def read(write):
    return lambda task, name, content, **layout: as_tuples(examples_in(task, write(name, content), **layout))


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
        ("tag", {"words": ["a"], "tags": ["B-X"], "spans": [{"start": 0, "end": 1, "label": "X"}]}, None),
        ("qa", {"question": "q", "context": "a b", "answer": "b", "answers": {"text": ["a"]}}, '"answer".*"answers"'),
        ("coref", {"words": ["a", "b"], "clusters": [[[0, 0]]], "mentions": [[{"end_word": 2}]]}, '"mentions".*"clus'),
        ("coref", {"words": ["a", "b"], "clusters": [[[0, 0]]], "mentions": [[{"end_word": 1}]]}, None),
    ],
)
def test_a_prediction_corrected_in_only_one_of_its_two_forms_is_noticed(read, caplog, task, record, names):
    read(task, "a.jsonl", json.dumps(record))
    assert re.search(names, caplog.text) if names else "disagree" not in caplog.text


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
