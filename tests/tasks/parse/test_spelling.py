"""Multi-word tokens are spelled by their words, and the two apostrophes are one."""

import random
from pathlib import Path
from unittest import mock

import pytest
from helpers.text import NOUNS
from helpers.treebank import conllu

from elmo_cli import Task
from elmo_cli.tasks.parse import segmenter_head

MODEL = Path(__file__).parents[2] / "samples/0.1.0/models/pieces"
NEGATED = [("do", "n't"), ("wo", "n't"), ("ca", "n't"), ("did", "n't"), ("Do", "N'T"), ("does", "n’t")]


def sentence(number, chance):
    (owner, thing), (verb, negation) = chance.sample(NOUNS, 2), chance.choice(NEGATED)
    words = [owner.title(), "'s", thing, verb, negation, "rest", "."]
    rows = [(n, w, w.lower(), "X", "_", 6 * (n != 6), "dep" if n != 6 else "root", "_") for n, w in enumerate(words, 1)]
    for first in (4, 1):
        rows.insert(first - 1, (f"{first}-{first + 1}", "".join(words[first - 1 : first + 1]), *"______"))
    return conllu(rows, f"s{number}")


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("spelling"), random.Random(0)
    (folder / "a.conllu").write_text("".join(sentence(number, chance) for number in range(30)), "utf-8")
    with mock.patch.object(segmenter_head, "MOST_EPOCHS", 20):
        return Task.fit(MODEL, folder / "a.conllu", task="parse", out=folder / "task", epochs=2, hidden=8, threads=1)


def words_of(prediction):
    return [word for sentence in prediction["sentences"] for word in sentence["words"]]


def test_a_contraction_is_cut_before_its_clitic_with_either_apostrophe(parser):
    (found,) = parser.predict(["Åsa’s cat doesn’t rest . McCoy's dog doesn't rest ."])
    forms = "Åsa ’s cat does n’t rest . McCoy 's dog does n't rest ."
    assert " ".join(word["form"] for word in words_of(found)) == forms


def test_words_spell_their_token_and_both_apostrophes_give_one_analysis(parser):
    chance = random.Random(1)
    stems, ends = [*NOUNS, "do", "Does", "WO", "would", "İz", "ß", "x7", "d'"], ["'s", "n't", "N'T", "'S", "n't's", ""]
    texts = [" ".join(chance.choice(stems) + chance.choice(ends) for _ in range(6)) for _ in range(60)]
    mixed = ["".join(chance.choice("'’") if c == "'" else c for c in text) for text in texts]
    several = 0
    for text, curly, straight in zip(mixed, parser.predict(mixed), parser.predict(texts), strict=True):
        tokens = {}
        for word in words_of(curly):
            tokens.setdefault((word["start"], word["end"]), []).append(word["form"])
        assert ["".join(forms) for forms in tokens.values()] == [text[start:end] for start, end in tokens]
        assert [word | {"form": word["form"].replace("’", "'")} for word in words_of(curly)] == words_of(straight)
        several += sum(len(forms) > 1 for forms in tokens.values())
    assert several > 100
