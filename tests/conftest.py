import json
import random
from dataclasses import dataclass

import pytest

from elmo_cli.cli.app import main
from elmo_cli.errors import log

NOUNS = ["cat", "dog", "bird", "farmer", "teacher", "river", "bank", "engine", "garden", "sailor"]
VERBS = ["sees", "follows", "likes", "paints", "finds", "avoids"]
PLACES = ["today.", "at home.", "near the bank.", "(quietly).", "again, and again."]
TINY = ["--set", "width=24", "--set", "batch_size=8", "--set", "window=12"]


def made_up_text(lines, seed=0):
    """Sentences in which a noun comes back, so that context is worth something in both directions."""
    chance = random.Random(seed)

    def sentence():
        noun, other = chance.sample(NOUNS, 2)
        return f"The {noun} {chance.choice(VERBS)} a {other} and the {noun} rests {chance.choice(PLACES)}"

    return "".join(sentence() + ("\n\n" if number % 9 == 8 else "\n") for number in range(lines))


def replaced(flags, *more):
    """`flags` and then `more`, without the earlier value of an option that `more` gives again."""
    again = [place for place, flag in enumerate(flags) if str(flag).startswith("--") and flag in more]
    dropped = {place + step for place in again if flags[place] != "--set" for step in (0, 1)}
    return [*(flag for place, flag in enumerate(flags) if place not in dropped), *more]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def refused(self, *phrases):
        assert self.code != 0 and not self.out and "Traceback" not in self.err
        for phrase in phrases:
            assert str(phrase) in self.err
        return True


def run_main(*arguments):
    handlers, propagate = log.handlers, log.propagate
    try:
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
    finally:
        log.handlers, log.propagate = handlers, propagate
    return exit_.value.code


@pytest.fixture
def elmo(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        return Result(run_main(*arguments), *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def make(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return make


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "corpus.txt"
    path.write_text(made_up_text(400), "utf-8")
    return path


@pytest.fixture(scope="session")
def model(corpus, tmp_path_factory):
    """A small trained model in which most words are several pieces."""
    path = tmp_path_factory.mktemp("trained") / "model"
    assert (
        run_main("train", corpus, "--out", path, "--steps", 400, "--vocab-size", 345, "--set", "dropout=0.05", *TINY)
        == 0
    )
    return path
