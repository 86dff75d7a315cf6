import pytest

pytest.register_assert_rewrite("helpers")

from helpers.commands import TINY, Result, run_main  # noqa: E402
from helpers.text import made_up_text  # noqa: E402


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
