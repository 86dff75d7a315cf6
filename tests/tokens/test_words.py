"""Words and sentences in any script, and raw text split as a training file was."""

import random
import unicodedata

import pytest

from elmo_cli.documents.document import Document, from_words
from elmo_cli.tasks.vocabulary import Vocabulary
from elmo_cli.tokens.words import SPLITS


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("text", ["한국어 말", "Việt ngữ, été", "がぎ パン", "नमस्ते क़लम"])
def test_decomposed_text_has_the_same_words(split, text):
    words = SPLITS[split](unicodedata.normalize("NFD", text))
    assert [unicodedata.normalize("NFC", word) for word in words] == SPLITS[split](unicodedata.normalize("NFC", text))


@pytest.mark.parametrize(
    "word", ["o‘zbek", "Hawaiʻi", "ʼalif", "мʼяч", "col·legi", "צה״ל", 'צה"ל', "it`s", "Haus\xadtür"]
)
def test_apostrophes_and_their_like_stay_inside_words(word):
    assert SPLITS["unicode"](f"‘{word}’.") == ["‘", word, "’", "."]


@pytest.mark.parametrize("stop", "।؟።։۔။。॥")
@pytest.mark.parametrize("split", ["unicode", "whitespace"])
def test_sentences_end_at_unicodes_stops(stop, split):
    lengths = Document(f"ab cd{stop} ef{stop}").split(SPLITS[split]).sentence_lengths()
    assert lengths == ([3, 2] if split == "unicode" else [2, 1])


def splitter(*words, generalise=True):
    return Vocabulary.of([from_words(words)]).splitter(generalise)


@pytest.mark.parametrize("generalise", [False, True])
def test_known_words_are_joined_and_clitics_cut(generalise):
    split = splitter("U.S.", "is", "n't", "'s", "1996-08-22", "l'", "北京", *"...---", generalise=generalise)
    line = "(U.S.) isn't Jo’s, 2026-12-25 l'eau O'Neil 北京人"
    assert "|".join(split(line)) == "(|U.S.|)|is|n't|Jo|’s|,|2026-12-25|l'|eau|O'Neil|北京|人"


@pytest.mark.parametrize(
    ("known", "line", "words"),
    [
        (["e-mail", "Ann-Mari"], "a far-off place - here", "a|far-off|place|-|here"),
        (["e-mail", "-"], "far-off", "far|-|off"),
        (["e-mail", "-", "-"], "far-off e-mail", "far|-|off|e-mail"),
        (
            ["http://a.example/b"],
            "(https://c.example/d?e=7), x.y@z.example.",
            "(|https://c.example/d?e=7|)|,|x.y@z.example|.",
        ),
        (["http", "@", "/"], "http://a x@y.z", "http://a|x@y.z"),
        (["#fun", "@jo", "."], "#rain, @al.", "#rain|,|@al|."),
        (["home.", "so,"], "Well, fine.", "Well,|fine."),
        (["học sinh", "là"], "Lan là học sinh.", "Lan|là|học sinh|."),
        (["แม่", "กิน", "ข้าว", "ข้าวผัด"], "แม่กินข้าวผัดมะลิกิน", "แม่|กิน|ข้าวผัด|มะลิ|กิน"),
    ],
)
def test_unseen_words_follow_the_training_files_habits(known, line, words):
    assert "|".join(splitter(*known)(line)) == words


@pytest.mark.parametrize("generalise", [False, True])
def test_splitting_run_by_run_is_the_same_as_splitting_the_line(generalise, monkeypatch):
    monkeypatch.setattr("elmo_cli.tokens.splitter.CACHED_RUNS", 50)
    split = splitter("U.S.", "e-mail", "n't", "l'", "#a", "a.", "www.a.b", "ไทย", generalise=generalise)
    parts, chance = [*"   \t\x1c\u0301.-'#@a1北", "U.S", "mail", "n't", "www.", "ไทย", "x" * 30], random.Random(0)
    for _ in range(500):
        line = "".join(chance.choices(parts, k=chance.randrange(12)))
        assert split(line) == split._split(line)


def test_a_task_from_an_earlier_release_splits_as_it_did():
    assert splitter("e-mail", generalise=False)("far-off") == ["far", "-", "off"]


def test_turkish_words_are_not_merged():
    vocabulary = Vocabulary.of([from_words(["ılık", "ilik", "inci"])])
    assert vocabulary.ids(["ILIK", "İLİK", "İnci"]).tolist() == vocabulary.ids(["ılık", "ilik", "inci"]).tolist()
    assert len(set(vocabulary.ids(["ILIK", "İLİK"]))) == 2
    assert Vocabulary.of([from_words(["it"])]).ids(["It"]).tolist() == [1]
