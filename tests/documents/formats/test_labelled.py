"""Reading labelled files."""

import json

import pytest
from helpers.commands import TINY
from helpers.reading import as_tuples, examples_in

from elmo_cli import ElmoError
from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.document import Document
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.running import running_text
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.tokens.words import SPLITS


@pytest.fixture
def read(write):
    return lambda task, name, content, **layout: as_tuples(examples_in(task, write(name, content), **layout))


def conllu(*rows):
    return "".join(f"{n}\t{form}\t_\t{upos}\tx{upos}\t_\t0\t_\t_\t_\n" for n, form, upos in rows) + "\n"


def test_document_marks_are_not_sentences(read):
    text = "-DOCSTART- -X- O\n\nEU NN I-ORG\n# # O\n\n# # O\nb NN O\n\n-DOCSTART- -X- O\nc NN O"
    assert read("tag", "eng.train", text) == [("EU|#", ["I-ORG", "O"]), ("#|b", ["O", "O"]), ("c", ["O"])]


def test_conllu_ranges_empty_nodes_and_comments_are_not_words(read):
    text = "# text = du\n" + conllu(("1-2", "du", "_"), (1, "de", "ADP"), (2, "le", "DET"), ("2.1", "x", "_"))
    assert read("tag", "a.txt", text) == [("de|le", ["ADP", "DET"])]
    assert (
        read("tag", "a.txt", text, label="XPOS")
        == read("tag", "a.txt", text, label="5")
        == [("de|le", ["xADP", "xDET"])]
    )


@pytest.mark.parametrize("word", ["26 000", "26\xa0000"])
def test_a_word_may_hold_a_space(read, word):
    expected = [(f"{word}|ans", ["NUM", "NOUN"])]
    assert read("tag", "a.conll", f"{word}\tNUM\nans\tNOUN\n") == expected
    assert read("tag", "a.conllu", conllu((1, word, "NUM"), (2, "ans", "NOUN"))) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.conll", "# sent_id = 1\nJo   B-PER \nran O\r\n\r\n\r\n"),
        ("a.tsv", "word\ttag\nJo\tB-PER\t\nran\tO"),
        ("a", "1 Jo B-PER\n2 ran O\n"),
        ("a.jsonl", '{"id": 4, "tokens": ["Jo", "ran"], "ner_tags": ["B-PER", "O"]}'),
        ("a.json", '[\n{"words": ["Jo", "ran"],\n "entities": ["B-PER", "O"]}\n]'),
    ],
)
def test_every_form_of_tagged_file_gives_the_same(read, name, text):
    assert read("tag", name, text) == [("Jo|ran", ["B-PER", "O"])]


ROWS = [('a|"good",|film', "NA"), ("bad|film", "1.0"), ("so|so", "NA"), ("not|again|please", "1.0")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'text,label\n"a ""good"", film",NA\nbad film,1.0\nso so,NA\nnot again please,1.0\n'),
        (
            "a.csv",
            '\ufeffReviews;\n\nCLASS ; Text\nNA;"a ""good"",\nfilm"\n;\n1.0 ; bad film\nNA;so so\n1.0;not again please',
        ),
        ("a.csv", '"NA","a ""good"", film"\n"1.0","bad film"\n"NA","so so"\n"1.0","not again please"\n'),
        ("a.txt", 'avis\tnote\na "good", film\tNA\nbad film\t1.0\nso so\tNA\nnot again please\t1.0\n'),
        (
            "a.txt",
            '__label__NA a "good", film\n__label__1.0\tbad film\n\nso so __label__NA\n__label__1.0 not again please',
        ),
        (
            "a",
            "".join(
                json.dumps({"id": 1, "body": t.replace("|", " "), "y": 1.0 if y == "1.0" else y}) + "\n"
                for t, y in ROWS
            ),
        ),
    ],
)
def test_every_form_of_table_gives_the_same(read, name, text):
    assert read("classify", name, text) == ROWS


def test_quotation_marks_in_unquoted_tsv_are_text(read):
    text = 'a\t"so it starts\nb\tand so" it ends\na\t"Jaws" is good\n'
    assert [row[0] for row in read("classify", "a.tsv", text)] == ['"so|it|starts', 'and|so"|it|ends', '"Jaws"|is|good']


def test_unclear_columns_are_listed_and_the_flags_cure_it(read):
    text = "n,first,second,score,verdict\n" + "".join(
        f"{n},a b c {n},d e f {n},{n % 2},{'xy'[n % 2]}\n" for n in range(6)
    )
    with pytest.raises(ElmoError, match=r"4 score.*5 verdict.*--label"):
        read("pair", "a.csv", text)
    assert read("pair", "a.csv", text, label="verdict")[1] == ("a|b|c|1", "d|e|f|1", "y")
    assert read("classify", "a.csv", text, label="-1")[1] == ("a|b|c|1|d|e|f|1", "y")
    assert read("classify", "a.csv", text, label="4", text=("Second", "2"))[1] == ("d|e|f|1|a|b|c|1", "1")


@pytest.mark.parametrize(
    ("task", "name", "text", "phrase"),
    [
        ("tag", "a", "a O\nb O\nc\nd O\n", "line 3: this row has 1 column where"),
        ("tag", "a", "a\nb\n", "line 1: it is not clear which column has the tags"),
        ("tag", "a.conllu", conllu((1, "a", "X")) + "1\tb\tX\n", "line 3: CoNLL-U needs"),
        ("tag", "a.jsonl", '{"words": ["a"], "tags": ["O"]}\n{"words": ["a"], "tags": []}', "line 2: .*list of 1 tag,"),
        ("tag", "a.jsonl", '{"words": [1], "tags": ["O"]}', "line 1: a list of strings is needed"),
        ("classify", "a.csv", "text,label\na,x\nb, c,y\nd,x\n", "line 3: this row has 3 columns"),
        ("classify", "a.csv", 'label,text\nx,"a\ny,b\nx,c\n', "line 2: a quotation mark"),
        ("classify", "a.csv", 'label,text\nx,"a\ny,b " c\nx,c\n', "line 2: a quotation mark"),
        ("classify", "a.csv", "text\na\nb\n", "line 2: it is not clear which column has the label"),
        ("classify", "a.csv", "text,label\n", "is empty"),
        ("classify", "a.jsonl", '{"text": "a", "label": 1}\n{"text": "b",}\n', "line 2: this is not valid JSON"),
        ("classify", "a.jsonl", '{"text": "a", "label": ["x", "y"]}', "can have one"),
        ("classify", "a", "__label__a __label__b both\n", "line 1: it has 2 labels"),
        ("srl", "a", "a - (A0*\nb b (V*)\n", "line 2, column 3: .V opens before"),
        ("srl", "a", "b b (V*)\na - (A0*\nc - *\n", "line 2, column 3: the bracket .A0 is never closed"),
        ("srl", "a", "b b (V*)\na - *)\n", "line 2, column 3: this bracket closes"),
        ("coref", "a", "d 0 0 a (1)\nd 0 1 b (2\nd 0 2 c -\n", "line 2: the bracket .2 is never closed"),
        ("coref", "a", "d 0 0 a -\nd 0 1 b 2)\n", "line 2: 2. closes a mention"),
        ("coref", "a.jsonl", '{"sentences": [["a"]], "clusters": [[[0, 1]]]}', "line 1: .*from 0 to 0"),
        ("qa", "a.jsonl", '{"question": "a", "text": "b"}', 'line 1: .*"question" or the "context"'),
        *((task, "a", "\n", "is empty") for task in ("tag", "classify", "pair", "srl", "qa", "coref")),
    ],
)
def test_a_fault_is_named_with_its_place(read, task, name, text, phrase):
    with pytest.raises(ElmoError, match=f"{name}.*{phrase}"):
        read(task, name, text)


def test_rows_without_a_label_or_text_are_counted(read, caplog):
    assert len(read("classify", "a.csv", "text,label\na,x\nb,\n,y\nc,y\nd,\n")) == 2
    assert (
        "no label, left out: 2 (first: line 3)" in caplog.text and "no text, left out: 1 (first: line 4)" in caplog.text
    )


def test_conll_2012_gives_roles_and_clusters(read, caplog):
    text = (
        "#begin document (d); part 000\n"
        "d 0 0 Jo NNP (TOP(S(NP*) - - - Al (PERSON) (ARG0*) (0)\nd 0 1 fed VBD (VP* feed 01 1 Al * (V*) -\n"
        "d 0 2 her PRP$ (NP* - - - Al * (ARG1* (1|(0)\nd 0 3 cat NN *))) - - - Al * *) 1)\n\n"
        "d 0 0 It PRP (TOP* - - - Al * (1)\nd 0 1 . . *) - - - Al * -\n\n#end document\n"
        "#begin document (d); part 001\nd 1 0 Hi UH (TOP*) - - - Al * -\n\n#end document\n"
    )
    frame = ((1, 2, "V"), [(0, 1, "ARG0"), (2, 4, "ARG1")], (), "feed")
    assert read("srl", "a", text) == [("Jo|fed|her|cat", [frame]), ("It|.", ()), ("Hi", ())]
    assert read("coref", "a", text) == [("Jo|fed|her|cat|It|.", [[(0, 1), (2, 3)], [(2, 4), (4, 5)]]), ("Hi", [])]
    assert "documents with no mentions: 1 (first: line 12)" in caplog.text


def test_answers_are_found_in_the_passages_own_characters(read, caplog):
    context = "Cafe\u0301  😀 in Paris, not Paris"
    answers = [{"text": "Paris", "answer_start": start} for start in (12, 22)] + [{"text": "Rome", "answer_start": 0}]
    qas = [{"question": "Where", "answers": [answer]} for answer in answers] + [{"question": "Who", "answers": []}]
    (found,) = read(
        "qa", "a.json", json.dumps({"data": [{"paragraphs": [{"context": context, "qas": qas}]}]}, indent=1)
    )
    assert found[-1] == [(["Paris"], [(3, 3)]), (["Paris"], [(5, 5)]), (["Rome"], []), ([], [])]
    assert "nearest place that has them: 1 (first: record 1, paragraph 1, question 2)" in caplog.text
    assert (
        "not in their passage, scored but not learned from: 1 (first: record 1, paragraph 1, question 3)" in caplog.text
    )


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("eng.train", "-DOCSTART- O\n\nJo I-PER\nran O\n\nOh O\n\n-DOCSTART- O\n\nNo O\n", ["Jo ran", "Oh", "", "No"]),
        ("a", "Jo NNP B-PER\nran VBD O\n\nSo RB O\nthen RB O\n", ["Jo ran", "So then"]),
        ("a.conllu", conllu((1, "de", "ADP"), (2, "le", "DET")), ["de le"]),
        ("a.txt", "__label__1 a b\n__label__2 c\n", ["a b", "", "c", ""]),
        ("a.txt", "id\tpremise\thypothesis\tlabel\n1\ta b\tc d\tyes\n", ["a b", "c d", ""]),
        ("a.csv", "3,the first title,and its long body\n", ["the first title", "and its long body", ""]),
        ("a.jsonl", '{"tokens": ["a", "b"], "tags": ["O", "O"]}', ["a b", ""]),
        ("a.txt", "the cat sat\nthe dog sat\n\nthe cow sat\nthe hen sat\n", None),
        ("a.txt", "M K V\nM A L\n\nM K L\nM V V\n", None),
        ("a.txt", "\tIt was, they said, late.\n\tIt is, we say, early.\n", None),
    ],
)
def test_a_corpus_is_a_labelled_files_text_and_plain_text_is_left_alone(write, name, text, lines):
    path = write(name, text)
    assert list(running_text(path, None, Layout())) == (lines or text.splitlines())
    assert list(running_text(path, None, Layout("text"))) == text.splitlines()


def test_adapting_to_a_labelled_file_equals_adapting_to_its_text(elmo, model, write, tmp_path):
    files = write("task.conll", "The O\nheron B-BIRD\nwades O\n\n" * 60), write("task.txt", "The heron wades\n" * 60)
    runs = [
        elmo("train", file, "--from", model, "--steps", 3, *TINY, "-o", tmp_path / file.suffix[1:]) for file in files
    ]
    assert "as CoNLL columns" in runs[0].err and "Reading" not in runs[1].err
    assert (tmp_path / "conll/weights.safetensors").read_bytes() == (tmp_path / "txt/weights.safetensors").read_bytes()


def test_sentences_end_at_stops_with_what_closes_on_them():
    text = Document('He said "No." She ran!? (It cost 3.5.) A title\n\nLast one').split(SPLITS["unicode"])
    assert text.sentence_lengths() == [6, 4, 6, 2, 2]


POS = [("the det", "cat noun", "sat verb"), ("a det", "dog noun"), ("we pron", "ran verb", "far adv", "off adv")]
POS += [("it pron", "ate verb", "fish noun"), ("he pron", "hid verb")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jo works at IBM\nAl flew to USA\n", "text"),
        ("> who said that\nOK\n", "text"),
        ("-DOCSTART-\nJo ran home\nAl sat\nWe saw them go\n", "text"),
        ("ACG CGT GTA\nTTG TGA GAC\nCCA CAT ATG\n", "text"),
        ("".join(f"the {a} saw a cat\n" * n + "\n" for n, a in enumerate("abcdefgh", 1)), "text"),
        ("\n\n".join("\n".join(sentence) for sentence in POS), "conll"),
        (">one\nMKVLA\n", "fasta"),
    ],
)
def test_a_format_needs_good_evidence(write, text, expected):
    assert open_source(write("a.txt", text)).format == expected


def test_a_header_names_conll_columns_and_is_not_text(read, write):
    text = "sent word ner note\n1 Jo B-PER x\n1 ran O x\n"
    assert read("tag", "a.conll", text) == [("Jo|ran", ["B-PER", "O"])]
    assert list(running_text(write("a.conll", text), None, Layout())) == ["Jo ran"]


def test_a_header_is_known_by_its_names_and_a_guess_is_announced(read, caplog):
    assert read("classify", "a.csv", "text,label\ntext,x\nb,label\n") == [("text", "x"), ("b", "label")]
    assert "is read as a header" not in caplog.text
    assert len(read("classify", "a.csv", "great,neutral\n" + "a,x\nb,y\n" * 3)) == 6
    assert "line 1 is read as a header" in caplog.text


def test_remembered_positions_give_way_to_what_is_in_the_columns(write):
    source = open_source(write("a.csv", "101,a really good film\n102,not good at all\n"))
    assert read_documents(source, Wanted(LABEL, training_columns=Columns([0], 1, None, 2)))[1].text == [1]


def test_what_a_reader_passes_over_is_counted_or_refused(read, caplog):
    assert len(read("srl", "a", "a - (A0*) (A1*)\nb b * (V*)\n")[0][1]) == 1
    assert "with no (V*, left out: 1 (first: line 1, column 3)" in caplog.text
    assert read("tag", "a.conll", "#love\nit O\nis O\n") == [("it|is", ["O", "O"])]
    assert "read as comments: 1 (first: line 1)" in caplog.text
    with pytest.raises(ElmoError, match="has no predicates"):
        read("srl", "a", "a -\nb -\n")
    with pytest.raises(ElmoError, match="line 2: '1' is not a mention's bracket"):
        read("coref", "a", "d 0 0 a (1)\nd 0 1 b 1\n")


def test_questions_in_a_spreadsheet(read, caplog):
    assert read("qa", "a.csv", "question,context,answer\nWho?,Then Jo ran,Jo\n")[0][-1] == [(["Jo"], [(1, 1)])]
    assert "answer_start" not in caplog.text
