"""Text as people type it: without accents, in one case, or with another apostrophe."""

import pickle

import pytest

from elmo_cli.tokens.folding import in_letters, without_accents
from elmo_cli.tokens.usual import UsualSpelling
from elmo_cli.tokens.vocabulary import learn_pieces

LINES = ["Ngozi saw the NATO ship in Naịjirịa", "we can’t see the rose that Rose saw", "the rose is in the ship"]
OTHERS = ["мой герой ещё", "oʻzbek tili", "ذهب أحمد إلى"]
TURKISH = "bir kız İstanbul için ırmak gördü"


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("Ọ̀nụ", "Onu"),
        ("Ƙasa ɗaya", "Kasa daya"),
        ("Ħamrun Łódź", "Hamrun Lodz"),
        ("n’ala", "n'ala"),
        ("Ελλάδα", "Ελλαδα"),
        ("שָׁלוֹם", "שלום"),
        ("كَتَبَ", "كتب"),
        ("أحمد إلى آمن جمـــيل", "احمد الى امن جميل"),
        ("\u06a9تاب\u06cc", "\u0643تاب\u064a"),
        ("ज़रूर", "जरूर"),
        ("Iğdır oʻzbek ёлка", "Igdir o'zbek елка"),
        *[(word, word) for word in ("мой", "Київ", "ئات", "हिन्दी", "ที่นี่", "がぎ", "한글", "\u0301")],
    ],
)
def test_only_the_marks_that_people_leave_out_are_dropped(written, plain):
    assert without_accents(written) == plain


def test_syllables_are_spelled_out_so_that_a_suffix_leaves_the_stem():
    assert [in_letters(word) for word in ("ሰላም", "ሰላሙ", "한글", "日本")] == ["salaame", "salaamu", "hangeul", "日本"]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("ngozi saw the nato ship in naijiria", LINES[0]),
        ("NGOZI SAW THE NATO SHIP IN NAỊJIRỊA", LINES[0]),
        ("Ngozi can't see Naijiria", "Ngozi can’t see Naịjirịa"),
        ("We can´t can`t canʼt can‘t see Nai\xadjiria", "We can’t can’t can’t can’t see Naịjirịa"),
        ("BİR KIZ İSTANBUL İÇİN IRMAK GÖRDÜ", TURKISH),
        ("bir kiz istanbul icin irmak gordu", TURKISH),
        ("мои герои еще", "мои герои ещё"),
        ("o'zbek o‘zbek o`zbek", "oʻzbek oʻzbek oʻzbek"),
        ("ذهب احمد الى", OTHERS[2]),
        ("the rose", "the rose"),
        ("Ngozi saw the rosé", "Ngozi saw the rosé"),
        ("Rose saw ngozi in The SHIP", "Rose saw ngozi in The SHIP"),
    ],
)
def test_a_text_is_read_as_the_corpus_spells_it_but_case_is_kept_where_it_has_some(typed, read):
    usual = pickle.loads(pickle.dumps(UsualSpelling(learn_pieces([*LINES, *OTHERS, TURKISH] * 20, None, 520))))
    assert usual(typed.split()) == tuple(read.split())
