"""What the command line accepts and prints."""

import json
import re
import shutil
from pathlib import Path

import pytest
import typer
from helpers.commands import TINY
from helpers.labelled import as_jsonl, classified

from elmo_cli import Elmo, ElmoError, api
from elmo_cli.cli import display
from elmo_cli.cli.app import app
from elmo_cli.errors import log

COMMANDS = typer.main.get_command(app).commands
SAMPLES = Path(__file__).parents[1] / "samples"
ODD, SHOWN = "\x1b[2J[/red]\x9b:cat:", r"\x1b[2J[/red]\x9b:cat:"
ONE_WITH_PLURAL = re.compile(
    r"(?<![\d.,:/])\b1 (\w+ )?(epoch|step|example|word|line|column|row|label|layer|token|thread|prediction|document)s\b"
)


@pytest.mark.parametrize("name", COMMANDS)
def test_an_option_that_holds_one_value_cannot_be_repeated(elmo, name):
    for option in COMMANDS[name].params:
        if option.param_type_name == "option" and not (option.is_flag or option.multiple):
            run = elmo(name, option.opts[0], "1", option.opts[-1], "2")
            assert run.code == 2 and run.refused(option.opts[0], "more than once")


def test_contrary_switches_are_refused_but_lists_and_plain_switches_may_repeat(elmo, model, write):
    table = write("table.csv", "a,b\nThe cat,a dog rests\n")
    assert elmo("eval", model, table, "--header", "--no-header").refused("--header/--no-header")
    assert elmo("eval", model, table, "--label=a", "--label=b").refused("--label is given more than once")
    run = elmo("eval", model, table, "--text-column", "a", "--text-column", "b", "--json", "--json")
    assert run.json["words"] == 5


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_is_whole_at_80_columns(elmo, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    shown = elmo(*name.split(), "--help").out
    purposes = [command.help.split("\n\n")[0] for command in COMMANDS.values()]
    for text in [parameter.help for parameter in COMMANDS[name].params] if name else purposes:
        assert "".join(text.split()) in "".join(shown.split())
    assert max(map(len, shown.splitlines())) <= 80


def test_escapes_and_markup_in_labels_and_names_are_shown_as_text(elmo, model, write, tmp_path):
    rows = [{"text": text, ODD: ODD if label == "first" else "two\nlines"} for text, label in classified(30)]
    table, task = write(f"{ODD[:4]}.jsonl", as_jsonl(rows)), tmp_path / "task"
    fit = ["fit", model, table, "--task", "classify", "--head", "linear", "--epochs", 1, "-o", task]
    runs = [
        elmo(*fit, "--label", "absent"),
        elmo(*fit, "--label", ODD),
        elmo("eval", task, table),
        elmo("info", task),
        elmo("info", tmp_path / ODD),
        elmo("info", task, ODD),
        elmo("info", f"--{ODD}"),
    ]
    for run in runs:
        assert SHOWN in run.out + run.err and not re.search("[\x1b\x9b]", run.out + run.err)
    header, first, second = runs[2].out.splitlines()[:3]
    assert len(header) == len(first) == len(second) and second.startswith(r"two\nlines")
    assert not ONE_WITH_PLURAL.search(runs[1].out + runs[1].err) and "1 epoch " in runs[1].err


def test_python_callers_and_progress_get_escaped_text_too(tmp_path, caplog, capsys):
    with pytest.raises(ElmoError, match=re.escape(SHOWN)):
        Elmo.load(tmp_path / ODD)
    log.warning("a %s", ODD)
    assert caplog.messages == [f"a {SHOWN}"]
    with api.show_progress() as progress:
        progress.say(ODD)
    display.say("кот\u202e 北")
    assert capsys.readouterr().err == f"{SHOWN}\nкот\\u202e 北\n"


def test_one_of_anything_is_singular(elmo, model, corpus, write, tmp_path):
    word, task = write("word.txt", "cat\n"), SAMPLES / "v2/tasks/classify"
    runs = {
        "1 step ": elmo("train", corpus, "-o", tmp_path / "model", "--steps", 1, "--set", "layers=1", *TINY),
        "1 LSTM layer ": elmo("info", tmp_path / "model"),
        "1 word on 1 line,": elmo("embed", model, word, "-o", tmp_path / "x.npy"),
        "1 word, 1 line,": elmo("eval", model, word),
        "1 prediction ": elmo("predict", shutil.copytree(task, tmp_path / "task"), word, "-o", tmp_path / "x.jsonl"),
    }
    for phrase, run in runs.items():
        assert phrase in run.out and not ONE_WITH_PLURAL.search(run.out + run.err)
    assert not ONE_WITH_PLURAL.search((tmp_path / "model/README.md").read_text("utf-8"))


def test_info_is_a_few_sentences(elmo):
    assert elmo("info", SAMPLES / "v2/model").out.splitlines()[:7] == [
        "Model         5,544 parameters, 2 LSTM layers in each direction",
        "Vectors       3 per word, each of 12 numbers",
        "Encoder       table",
        "Vocabulary    300 pieces",
        "Corpus        data: 30 lines, 180 words",
        "Training      20 steps, 640 tokens, in 0:02",
        "Perplexity    3,051.5 per word, on the validation text (lower is better)",
    ]
    assert elmo("info", SAMPLES / "v2/tasks/tag").out.splitlines()[:5] == [
        "Task          tag, with a bilstm head",
        "Labels        WHO, WHOM",
        "Fitted on     82 examples",
        "Score         span_f1 100.00, on the dev examples",
        "Mix           layer 0 0.65, layer 1 0.09, layer 2 0.26; gamma 1.54",
    ]
    assert "30 lines, 180 words, 589 tokens" in elmo("info", SAMPLES / "v2/data").out
    assert "starts from the zero state" in elmo("info", SAMPLES / "v2/imported").out


def test_info_reads_every_stored_folder_and_says_when_a_value_is_damaged(elmo, tmp_path):
    for manifest in (path for name in ("config", "task", "data") for path in SAMPLES.rglob(f"{name}.json")):
        run = elmo("info", manifest.parent)
        assert run.code == 0 and 4 <= len(run.out.splitlines()) <= 14 and not re.search("[={]|damaged", run.out)
    summary = shutil.copytree(SAMPLES / "v2/model", tmp_path / "model") / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"steps": "many"}))
    assert "Training      damaged" in elmo("info", summary.parent).out
    summary.unlink()
    assert "--resume" in elmo("info", summary.parent).out
