import json
import random
import re
import shutil
import unicodedata
from unittest import mock

import pytest
from helpers.commands import run_main
from helpers.labelled import SMALL, as_conll, as_jsonl, tagged
from helpers.treebank import conllu, official_errors, official_scores, treebank

from elmo_cli import Task

STORY = "The cat sees dogs. The bird likes atta river.\n\n  The sailor\tpaints  banks.\n"
ELLIPSIS = """# newdoc id = d1
# sent_id = e1
# text = The cat sees atta dog.
# note = kept
1	The	_	_	_	_	_	_	2:det	Gloss=x
2	cat	_	_	CAT	_	_	_	3:nsubj	_
3	sees	_	_	_	_	_	_	0:root	_
3.1	sees	see	VERB	_	_	_	_	3:conj	_
4-5	atta	_	_	_	_	_	_	_	Translit=y
4	at	_	_	_	_	_	_	6:case	_
5	a	_	_	_	_	_	_	6:det	_
6	dog	_	_	_	_	_	_	3.1:obl	SpaceAfter=No
7	.	_	_	_	_	_	_	3:punct	_

"""


@pytest.fixture(scope="module")
def parser(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parse")
    (folder / "train.conllu").write_text(treebank(70))
    flags = ["--task", "parse", "-o", folder / "parser", "--epochs", 14, "--threads", 1, "--set", "depth=1", *SMALL]
    with mock.patch("elmo_cli.tasks.parse.segmenter_head.MOST_EPOCHS", 30):
        assert run_main("fit", model, folder / "train.conllu", *flags) == 0
    return folder / "parser"


def rows_of(text):
    return [line.split("\t") for line in text.split("\n") if line[:1].isdecimal()]


def restored(text):
    """Each document's text, by the rules of CoNLL-U's SpaceAfter, SpacesAfter and SpacesBefore."""

    def spaces(escaped):
        named = {"s": " ", "t": "\t", "n": "\n", "r": "\r"}
        return re.sub(r"\\(u....|.)", lambda m: named.get(m[1]) or chr(int(m[1][1:], 16)), escaped)

    for document in filter(None, re.split(r"(?m)^# newdoc.*\n", text)):
        pieces, skipped = [], 0
        for row in rows_of(document):
            if skipped := skipped and skipped - 1:
                continue
            first, _, last = row[0].partition("-")
            skipped, misc = (
                last and int(last) - int(first) + 2,
                dict(p.split("=") for p in row[9].split("|") if p != "_"),
            )
            after = "" if "SpaceAfter" in misc else spaces(misc["SpacesAfter"]) if "SpacesAfter" in misc else None
            pieces += spaces(misc.get("SpacesBefore", "")), row[1], after
        yield "".join(" " if piece is None else piece for piece in [*pieces[:-1], pieces[-1] or ""])


def test_raw_text_becomes_a_valid_treebank_that_restores_it(elmo, parser, write, tmp_path):
    out = tmp_path / "story.conllu"
    assert elmo("predict", parser, write("story.txt", "\n" + STORY), "-o", out).code == 0
    text = out.read_text("utf-8")
    assert not official_errors(out) and list(restored(text)) == ["\n" + STORY]
    assert re.findall("# text = (.*)", text) == [
        "The cat sees dogs.",
        "The bird likes atta river.",
        "The sailor paints banks.",
    ]
    assert [row[:8] for row in rows_of(text)[7:12]] == [
        ["3", "likes", "like", "VERB", "_", "Tense=Pres", "0", "root"],
        ["4-5", "atta", "_", "_", "_", "_", "_", "_"],
        ["4", "at", "at", "ADP", "_", "_", "6", "case"],
        ["5", "a", "a", "DET", "_", "_", "6", "det"],
        ["6", "river", "river", "NOUN", "_", "Number=Sing", "2", "nmod:at"],  # it crosses the root's arc
    ]


def test_any_text_gives_valid_conllu_that_restores_it(elmo, parser, write, tmp_path):
    pieces = [
        *"aZ9.#_=|\\ \t\n\r\x0b\x85\xa0\u2028\u2029\u3000\u200b\u0301\u0338İßé中😀",
        "atta",
        "\n\n",
        "e\u0301",
        "\u1100\u1161",
        "  ",
    ]
    chance = random.Random(0)
    texts = ["".join(chance.choices(pieces, k=chance.randrange(25))) for _ in range(200)]
    path = write("odd.jsonl", as_jsonl({"id": f"a {n}/", "text": text, "x=y": text} for n, text in enumerate(texts)))
    run = elmo("predict", parser, path, "-o", out := tmp_path / "odd.conllu")
    assert run.code == 0 and "texts with no words" in run.err and not official_errors(out)
    # A form has only what is visible, so the one invisible piece does not come back.
    expected = [unicodedata.normalize("NFC", text.replace("\u200b", "")) for text in texts]
    found = [text.replace("\u200b", "") for text in restored(out.read_bytes().decode())]
    assert found == [text for text in expected if text.strip()]


def test_eval_gives_the_official_scores_from_raw_text_and_from_gold_words(elmo, parser, write, tmp_path):
    odd = conllu(
        [(1, "Dr.", "Dr.", "NOUN", "_", 2, "nsubj", "_"), (2, "atta", "atta", "VERB", "_", 0, "root", "_")], "o"
    )
    gold = write("test.conllu", odd + treebank(8, 1))
    raw = write("test.txt", " ".join(re.findall("# text = (.*)", gold.read_text())))
    for source, flags in ((raw, []), (gold, ["--gold-words"])):
        assert elmo("predict", parser, source, "-o", out := tmp_path / "out.conllu", "--overwrite").code == 0
        result = elmo("eval", parser, gold, "--json", *flags).json
        assert result["scores"] == pytest.approx(official_scores(gold.read_text(), out.read_text()))
        assert (result["scores"]["words"] == 100) == bool(flags) and result["score"] == result["scores"]["las"] > 80
        assert result["interval"][0] <= result["score"] <= result["interval"][1]


def test_conllu_input_keeps_all_that_was_not_learned(elmo, parser, write, tmp_path):
    out = tmp_path / "out.conllu"
    assert elmo("predict", parser, write("in.conllu", ELLIPSIS), "-o", out).code == 0
    assert not official_errors(out) and out.read_text().splitlines()[:4] == ELLIPSIS.splitlines()[:4]
    for before, after in zip(rows_of(ELLIPSIS), rows_of(out.read_text()), strict=True):
        assert [after[n] for n in (0, 1, 4, 8, 9)] == [before[n] for n in (0, 1, 4, 8, 9)]
        assert (after == before) != before[0].isdecimal()


def test_given_words_keep_their_splits_and_have_offsets(parser):
    task = Task.load(parser)
    given, raw, blank = task.predict([["The cat", "atta", ".", "dogs"], " The cat sees atta dog.", ""])
    assert [word["form"] for word in given["sentences"][0]["words"]] == ["The cat", "atta", ".", "dogs"]
    assert [(w["form"], w["start"], w["end"]) for w in raw["sentences"][0]["words"][3:5]] == [
        ("at", 14, 18),
        ("a", 14, 18),
    ]
    assert (blank["text"], blank["sentences"]) == ("", [])
    (sentence,) = task.predict(["The cat sees dogs. The atta"], pretokenized=True)[0]["sentences"]
    assert [word["form"] for word in sentence["words"]] == ["The", "cat", "sees", "dogs.", "The", "atta"]


def test_a_blank_line_ends_a_sentence_and_wrapped_lines_do_not(elmo, parser, write):
    assert len(Task.load(parser).predict(["The cat\n\nsees dogs."])[0]["sentences"]) == 2
    wrapped = "The cat sees dogs. The bird likes atta\nriver. The sailor paints banks. The\n"
    wrapped += "dog finds cats. The farmer follows\n"
    run = elmo(
        "predict", parser, write("wrapped.txt", wrapped + "birds. The teacher avoids atta garden\nsailor."), "--json"
    )
    assert (
        "are wrapped" in run.err and run.json["predictions"][0]["sentences"][1]["text"] == "The bird likes atta\nriver."
    )


def test_a_text_with_no_end_is_cut_with_a_notice_and_a_given_sentence_refused(elmo, parser, write):
    path = write("long.txt", "cat sees dogs " * 400)
    run = elmo("predict", parser, path, "--json")
    sentences = run.json["predictions"][0]["sentences"]
    assert (
        sum(len(sentence["words"]) for sentence in sentences) == 1200
        and max(len(sentence["words"]) for sentence in sentences) <= 250
    )
    assert all([word["head"] for word in sentence["words"]].count(0) == 1 for sentence in sentences)
    assert re.search(r"was cut: \d+ \(first: line 1 after character \d", run.err)
    assert elmo("predict", parser, path, "--pretokenized").refused("line 1", "1,200 words", "limit is 1,000")


def test_the_folder_has_a_report_and_can_be_replaced(parser, elmo, tmp_path):
    page = (parser / "report.html").read_text("utf-8")
    assert "nsubj" in page and "commonest confusions" in page
    assert {*json.loads((parser / "summary.json").read_text())["scores"]} >= {"tokens", "sentences", "words", "las"}
    (copy := shutil.copytree(parser, tmp_path / "copy")).joinpath("segmenter.safetensors").unlink()
    assert elmo("predict", copy, "-").refused("segmenter.safetensors is damaged")


def test_a_partly_annotated_file_in_a_script_without_spaces_trains_on_what_it_has(elmo, write, tmp_path, monkeypatch):
    monkeypatch.setattr("elmo_cli.tasks.parse.segmenter_head.MOST_EPOCHS", 30)
    chance, words = random.Random(0), {"天气": "NOUN", "我们": "PRON", "图书馆": "NOUN", "去": "VERB", "很好": "ADJ"}
    rows = (
        [
            (n, w, "_", words[w] if n > 1 else "_", "_", "_", "_", "_")
            for n, w in enumerate(chance.sample([*words], 4), 1)
        ]
        for _ in range(40)
    )
    flags = ["--task", "parse", "-o", tmp_path / "p", "--baseline", "--epochs", 8, "--set", "depth=1", *SMALL, "--json"]
    run = elmo("fit", "none", write("zh.conllu", "".join(map(conllu, rows))), *flags)
    assert run.json["metric"] == "upos" and "no # text and no SpaceAfter" in run.err
    found = [
        w for sentence in Task.load(tmp_path / "p").predict(["我们去图书馆"])[0]["sentences"] for w in sentence["words"]
    ]
    assert [(w["form"], w["upos"], w["lemma"], w["head"]) for w in found] == [
        (w, words[w], None, None) for w in ("我们", "去", "图书馆")
    ]


@pytest.mark.parametrize(
    ("old", "new", "phrases"),
    [
        ("0\troot", "2\troot", ["line 4", "sentence s0-0", "cycle: 2 → 3 → 2"]),
        ("2\tdet", "19\tdet", ["line 3", "the head '19' is not a word"]),
        ("2\tdet", "-1\tdet", ["line 3", "the head '-1'"]),
        ("2\tdet", "0\tdet", ["line 5", "several roots: words 1 and 3"]),
        ("\tdet\t_", "\tdet", ["line 3", "this row has 9"]),
        ("\n2\t", "\n4\t", ["line 4", "id 4, where word 2 should come"]),
    ],
)
def test_a_fault_in_a_treebank_is_named_with_its_line(elmo, write, tmp_path, old, new, phrases):
    path = write("bad.conllu", treebank(3).replace(old, new, 1))
    assert elmo("fit", "none", path, "--task", "parse", "--baseline", "-o", tmp_path / "p").refused(*phrases)


def test_a_tagger_writes_conllu_into_the_column_that_suits_it(elmo, write, tmp_path):
    flags, out = ["--task", "tag", "--baseline", "--epochs", 8, *SMALL, "-o"], tmp_path / "out.conllu"
    assert elmo("fit", "none", write("a.conllu", treebank(20)), *flags, tmp_path / "upos").code == 0
    assert elmo("predict", tmp_path / "upos", write("in.conllu", ELLIPSIS), "-o", out).code == 0
    rows = rows_of(out.read_text())
    assert [row[3] for row in rows[:3]] == ["DET", "NOUN", "VERB"] and out.read_text().startswith(ELLIPSIS[:70])
    assert [row[:3] + row[4:] for row in rows] == [row[:3] + row[4:] for row in rows_of(ELLIPSIS)]

    assert elmo("fit", "none", write("b.conll", as_conll(tagged(30))), *flags, tmp_path / "ner").code == 0
    assert elmo("predict", tmp_path / "ner", write("in.txt", "The cat sees a dog."), "-o", out, "--overwrite").code == 0
    assert [row[9] for row in rows_of(out.read_text())][::4] == ["NER=B-WHO", "NER=B-WHOM|SpaceAfter=No"]
