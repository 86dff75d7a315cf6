import io
import subprocess
import sys

import pytest
from rich.console import Console

from elmo_cli.errors import counted
from elmo_cli.training import progress
from elmo_cli.training.progress import Progress, duration, show_progress


def test_importing_it_loads_neither_torch_nor_rich():
    code = "import sys, elmo_cli.training.progress; assert not {'torch', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_counter_adds_up():
    lines, listener = [], Progress()
    listener.update = lines.append
    advance = listener.counter("words")
    advance(900)
    advance(300)
    assert [line.split(", ")[0] for line in lines] == ["900 words", "1,200 words"]


def test_a_log_gets_a_status_line_every_ten_seconds_and_no_markup(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with show_progress() as shown:
        shown.say("[red]:smile:[/oops]")
        for now in range(25):
            shown.update(f"at {now}")
    assert capsys.readouterr() == ("", "[red]:smile:[/oops]\nat 10\nat 20\n")


def test_a_terminal_gets_one_live_line_however_many_jobs_run(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen = Console(file=io.StringIO(), force_terminal=True, width=100)
    monkeypatch.setattr(progress, "console", lambda: screen)
    for text in ("[/first]", "[/again]"):
        with show_progress() as outer, show_progress() as inner:
            outer.update(text, 0.5)
            inner.update("second job", 0.5)
        assert text in screen.file.getvalue() and "second job" not in screen.file.getvalue()


@pytest.mark.parametrize(("seconds", "text"), [(-1, "0:00"), (245, "4:05"), (3845, "1:04:05")])
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_only_one_is_singular():
    assert [counted(n, "epoch") for n in (1, 1.0, 0.5, 1200)] == ["1 epoch", "1 epoch", "0.5 epochs", "1,200 epochs"]
