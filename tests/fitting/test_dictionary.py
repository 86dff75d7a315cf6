"""`fit --dictionary`: reading the terms, matching them, and learning how far to trust them."""

import random
import shutil
import string
import unicodedata

import numpy as np
import openpyxl
import pytest
from helpers import labelled
from helpers.labelled import SMALL

from elmo_cli import ElmoError, Task
from elmo_cli.documents.document import from_words
from elmo_cli.fitting.terms import read_dictionary
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.rarity import Rarity

NAMES = ["".join(random.Random(n).choices(string.ascii_lowercase, k=8)) for n in range(600)]
ROWS = [("Crohn's disease", "ILL"), ("cancer, breast", "ILL"), ("Ọka", "TOWN"), ("Aba", "TOWN"), ("gout", "")]
CLEAN = "".join(f"{term}\t{label}".strip() + "\n" for term, label in ROWS)


def table(pattern):
    return "".join(pattern.format(term, label, number) + "\n" for number, (term, label) in enumerate(ROWS))


@pytest.fixture
def read(write):
    return lambda content, name="terms.txt": read_dictionary(write(name, content), None, ["ILL", "TOWN"])


def found_in(dictionary, *texts):
    found = dictionary.matches([text.split() for text in texts])
    return list(zip(found.starts.tolist(), found.ends.tolist(), found.are_strict.tolist(), strict=True))


@pytest.mark.parametrize(
    ("term", "text", "expected"),
    [
        ("Crohn's disease", "has crohn ’s Disease", [(1, 4, True)]),
        ("Crohn 's disease", "Crohn's disease", [(0, 2, True)]),
        ("Crohn's disease", "CROHNS DISEASE", [(0, 2, False)]),
        ("non-small", "- non - small - non–small nonsmall", [(1, 4, True), (5, 6, True), (6, 7, False)]),
        ("AS", "AS as As has", [(0, 1, True), (1, 2, False), (2, 3, False)]),
        ("Ọka", unicodedata.normalize("NFD", "Ọka Oka"), [(0, 1, True), (1, 2, False)]),
        ("İzmir", "IZMIR", [(0, 1, False)]),
        ("北京大学", "在 北 京 大 学 北京 大学 北京大学生", [(1, 5, True), (5, 7, True)]),
        ("กรุงเทพ", "ไป กรุง เทพ", [(1, 3, True)]),
        ("breast cancer", "breast . cancer", []),
        ("gout", "- '", []),
    ],
)
def test_a_term_matches_whole_words_however_they_are_written(read, term, text, expected):
    assert found_in(read(term), text) == expected


def test_matches_in_many_texts_are_those_of_a_plain_search(read):
    chance = random.Random(0)
    terms = {"".join(chance.choices("abc", k=chance.randint(2, 7))) for _ in range(60)}
    texts = [chance.choices(["a", "b", "c", "ab"], k=chance.randint(1, 9)) for _ in range(1000)]
    expected, at = [], 0
    for words in texts:
        runs = ((i, j) for i in range(len(words)) for j in range(i + 1, len(words) + 1))
        expected += [(at + i, at + j) for i, j in runs if "".join(words[i:j]) in terms]
        at += len(words)
    assert at > 4096 and [run[:2] for run in found_in(read("\n".join(terms)), *map(" ".join, texts))] == expected


def test_overlapping_terms_all_show_and_the_outermost_give_their_labels(read):
    dictionary = read("new york\tTOWN\nyork\tILL\nyork flu\tILL\nAS\tILL\nAS\tTOWN\n")
    features = dictionary.features([["New", "York", "flu", "as", "ever"]])
    # 3 is an inner term's only word; 5, 6 and 7 an outer one's first, last and only word; 8 more is strict.
    expected = [[5, 13, 17], [3, 5, 6, 11, 13, 14, 16, 17], [6, 14, 16], [7, 16, 17], []]
    assert [np.flatnonzero(row).tolist() for row in features] == expected


def test_training_mostly_hides_a_term_that_only_one_document_has(read):
    train = [Example([from_words(["gout", NAMES[n], "flu" if n else "pox"])], ()) for n in range(30)]
    dictionary, texts = read("gout\npox\nmumps").for_training(Rarity(train, 2, False)), [["gout", "pox", "mumps"]] * 500
    shown = dictionary.features(texts, np.random.default_rng(0)).any(1).reshape(-1, 3).mean(0)
    assert shown == pytest.approx([0.97, 0.1, 1], abs=0.04) and dictionary.features(texts).any(1).all()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", CLEAN.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.tsv", "\ufeffTerm\tLabel\n\t\n" + CLEAN + CLEAN),
        ("a.txt", CLEAN.replace("\tILL", " \t b-ill").replace("TOWN", "I-Town", 1)),
        ("a.csv", table('"{}",{}')),
        ("a.csv", "Begriff;Art\n" + table("{};{}")),
        ("a.csv", "Our list;;\n;;\nid;type;name\n" + table("{2};{1};{0}")),
        ("a.tsv", table("{2}\t{1}\t{0}")),
        ("a.tsv", table("MESH:D0{2}\t{0}\t{1}")),
        ("a.csv", "Our list, March\n\nid,type,name\n" + table('{2},{1},"{0}"')),
        ("a.csv", "Town,Type\n" + table('"{}",{}')),
        ("a.txt", table('"{}",{}')),
        ("a.txt", table("{} | {}")),
    ],
)
def test_files_as_users_save_them_give_the_same_dictionary(read, name, content):
    assert read(content, name).as_bytes() == read(CLEAN).as_bytes()


def test_a_workbook_gives_the_same_dictionary(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [("term", "label"), *ROWS]:
        book.active.append([None, *row])
    book.save(tmp_path / "a.xlsx")
    assert read_dictionary(tmp_path / "a.xlsx", None, ["ILL", "TOWN"]).as_bytes() == read(CLEAN).as_bytes()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{term},city"),
        ("", "city,{term}"),
        ("", "{n},{term}"),
        ("", "Q{n},{term}"),
        ("id,label\n", "Q{n},{term}"),
        ("", "1011{n},zip"),
        ("", "BRCA{n},gene"),
    ],
)
def test_the_terms_are_told_from_ids_and_from_labels_that_training_lacks(read, header, row):
    pattern = "{term}" if "term" in row else row.split(",")[0]
    rows, terms = ([each.format(n=n, term=NAMES[n]) for n in range(6)] for each in (row, pattern))
    assert read(header + "\n".join(rows), "a.csv").as_bytes() == read("\n".join(terms)).as_bytes()


def test_two_numbers_with_a_new_label_are_terms(read):
    assert found_in(read("10115\tzip\n20095\tzip"), "zip 20095") == [(1, 2, True)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("{},{}"), "line 2: .* 'cancer' may be part of a term"),
        (table("{}"), "line 2: .* 'cancer' may be part of a term"),
        ("ILL,TOWN\ngout,Aba\npox,Kano\n", "line 1: there is a column for each label"),
    ],
)
def test_a_table_that_would_lose_terms_is_refused(read, content, message):
    with pytest.raises(ElmoError, match=message):
        read(content, "a.csv")


def test_a_few_terms_may_have_labels_and_each_term_counts_once(read):
    dictionary = read("flu\npox\nmumps\nKano\nAba,TOWN\nAba,ILL\n", "a.csv")
    assert (dictionary.size, dictionary.width) == (5, 18)


def test_a_match_ignores_strokes_hooks_and_points(read):
    assert found_in(read("Łódź\nƘano\nשָׁלוֹם"), "Lodz Kano שלום") == [(0, 1, False), (1, 2, False), (2, 3, False)]


def test_a_first_row_like_the_others_is_no_header(read):
    assert found_in(read("type\tILL\nAba\tTOWN"), "type Aba") == [(0, 1, True), (1, 2, True)]
    assert found_in(read("Jo\tname\nAl\tname"), "Jo Al") == [(0, 1, True), (1, 2, True)]
    assert read("kind\ngood\nfair").as_bytes() == read("good\nkind\nfair").as_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no terms"), ("\n \t\n--\n", "no terms"), ("term\tlabel\n", "no terms"), ('{"pattern": "gout"}', "JSON")],
)
def test_a_file_without_terms_is_refused(read, content, message):
    with pytest.raises(ElmoError, match=message):
        read(content)


def test_other_labels_are_evidence_unless_they_are_ids(read, caplog):
    assert read("Aba\tcity\nAba\tTOWN\nKano\tcity\n" + "x" * 201).width == 18
    assert "training lacks ('city' 2)" in caplog.text and "left out: 1 (first: line 4)" in caplog.text
    many = read("".join(f"drug {n}\tD{n}\n" for n in range(3000)) + "gout\tILL")
    assert (len(many.terms), many.width) == (3001, 17) and "over 100 labels" in caplog.text


@pytest.mark.parametrize(("labels", "width"), [(100, 116), (101, 16)])
def test_a_term_without_a_label_does_not_count_towards_the_most_labels(read, labels, width):
    assert read("gout\n" + "".join(f"drug {n}\tkind{n % labels}\n" for n in range(3000))).width == width


def sentences(numbers):
    """Nothing but a list tells the even names, which are drugs, from the odd ones."""
    return [(["The", "cat", "sees", NAMES[n], "."], ["O", "O", "O", "O" if n % 2 else "B-DRUG", "O"]) for n in numbers]


@pytest.fixture(scope="module")
def listed(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("listed")
    (folder / "train.conll").write_text(labelled.as_conll(sentences(range(300))))
    (folder / "terms.txt").write_text("\n".join(NAMES[::2]))
    settings = {"hidden": 16, "epochs": 6, "threads": 1, "dictionary": folder / "terms.txt"}
    Task.fit(model, folder / "train.conll", task="tag", out=folder / "task", **settings)
    (folder / "terms.txt").unlink()
    return folder / "task"


def test_the_task_finds_listed_names_that_it_never_saw_and_stores_none(listed):
    records = Task.load(listed, threads=1).predict([words for words, _ in sentences(range(300, 600))])
    of_listed, of_unlisted = np.reshape([bool(record["spans"]) for record in records], (-1, 2)).mean(0)
    assert of_listed > 0.9 and of_unlisted < 0.6
    stored = b"".join(path.read_bytes() for path in listed.iterdir() if path.is_file())
    assert not any(name.encode() in stored for name in NAMES[300:320])


def test_an_unlisted_name_keeps_a_chance_if_the_list_may_be_made_from_the_training_names(model, write, tmp_path):
    """Training hides 90% of the drugs' matches, so 0.45 / 0.95 of the names without one are drugs."""
    train, terms = write("a.conll", labelled.as_conll(sentences(range(300)))), write("terms", "\n".join(NAMES[::2]))
    settings = {"hidden": 16, "epochs": 6, "threads": 1, "dictionary": terms, "span_threshold": 0.25}
    task = Task.fit(model, train, task="tag", out=tmp_path / "task", **settings)
    assert np.mean([bool(row["spans"]) for row in task.predict([w for w, _ in sentences(range(301, 600, 2))])]) > 0.9


@pytest.mark.parametrize("damage", [lambda old: old[:-1] + bytes([old[-1] ^ 1]), lambda old: old[:50], None])
def test_a_damaged_dictionary_is_refused(listed, tmp_path, damage):
    path = shutil.copytree(listed, tmp_path / "task") / "dictionary.safetensors"
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(ElmoError, match=r"dictionary\.safetensors is damaged"):
        Task.load(path.parent)


@pytest.mark.parametrize(
    ("task", "records", "flags"),
    [
        ("spans", labelled.nested(20), ["--baseline"]),
        ("qa", labelled.questions(20), []),
        ("classify", [{"text": text, "label": label} for text, label in labelled.classified(30)], ["--head", "linear"]),
    ],
)
def test_other_tasks_learn_from_the_matches(elmo, model, write, tmp_path, task, records, flags):
    flags = ["--task", task, *SMALL, *flags, "--epochs", 1, "--threads", 1, "--dictionary", write("a.txt", "the\ncat")]
    assert elmo("fit", model, write("a.jsonl", labelled.as_jsonl(records)), "-o", tmp_path / "task", *flags).code == 0
    assert Task.load(tmp_path / "task").fitted.network.matches.any()


def test_a_resumed_fit_needs_the_same_terms_and_an_unmatched_list_changes_nothing(
    elmo, model, write, tmp_path, watcher
):
    train = write("train.conll", labelled.as_conll(sentences(range(30))))

    def fit(out, terms, *flags):
        flags += ("--dictionary", write("terms.txt", "\n".join(terms))) if terms else ()
        return elmo(
            "fit", model, train, "--task", "tag", *SMALL, "--epochs", 2, "--threads", 1, "-o", tmp_path / out, *flags
        )

    assert "nearly all the training spans" in fit("whole", NAMES[::2]).err
    watcher.stop()
    assert fit("broken", NAMES[::2]).code == 130
    assert all(fit("broken", other, "--resume").refused("other dictionary") for other in (NAMES, []))
    assert fit("broken", NAMES[::2][::-1], "--resume").code == 0
    assert (tmp_path / "broken/head.safetensors").read_bytes() == (tmp_path / "whole/head.safetensors").read_bytes()

    assert "a list of terms" in elmo("info", tmp_path / "whole").out
    assert "No term of" in fit("broken", ["gout"], "--overwrite").err
    assert fit("whole", [], "--overwrite").code == 0 and not (tmp_path / "whole/dictionary.safetensors").exists()
    first, second = (Task.load(tmp_path / out).predict(["The cat has gout"]) for out in ("whole", "broken"))
    assert first[0]["confidences"] == pytest.approx(second[0]["confidences"], abs=1e-3)
