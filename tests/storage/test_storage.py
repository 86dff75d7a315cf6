"""No command removes or replaces one of its inputs, or a file that elmo did not write."""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers.commands import TINY
from helpers.labelled import as_conll, tagged

from elmo_cli import ElmoError, storage

RECORD = Path(__file__).parents[1] / "samples/0.1.0"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_embed_keeps_an_input_that_is_named_like_its_ids(elmo, model, write, tmp_path):
    source = write("x.ids.jsonl", '{"text": "The cat rests"}\n')
    assert elmo("embed", model, source, "--format", "text", "--out", tmp_path / "x.npy", "--overwrite").code == 0
    assert source.read_text() == '{"text": "The cat rests"}\n'


def test_embed_removes_the_ids_that_it_wrote_and_no_others(elmo, model, write, tmp_path):
    out, ids, text = ["--out", tmp_path / "x.npy", "--overwrite"], tmp_path / "x.ids.jsonl", write("a.txt", "A cat")
    assert elmo("embed", model, write("a.fasta", ">one\nMKV\n"), *out).code == 0 and ids.exists()
    assert elmo("embed", model, text, *out).code == 0 and not ids.exists()
    ids.write_text('"my own"\n')
    assert "left as it is" in elmo("embed", model, text, *out).err and ids.read_text() == '"my own"\n'


@pytest.mark.parametrize(
    "command",
    [
        "embed model x.words.jsonl --out x.npy",
        "eval model text.txt --per-line text.txt",
        "eval model text.txt --per-line model/metrics.jsonl",
        "predict task text.txt --out link.jsonl",
        "predict task text.txt --out task/metrics.jsonl",
        "train text.txt --from model --out model",
        "train text.txt --config model/config.json --out model",
        "tokenize text.txt --tokenizer data --out data",
        "fit task/model a.conll --task tag --out task",
        "fit model a.conll --task tag --dev task/metrics.jsonl --out task",
        "export model --out weights.onnx",
    ],
)
def test_an_output_that_would_replace_an_input_is_refused(elmo, write, tmp_path, monkeypatch, command):
    for name, source in {"model": "models/words", "task": "tasks/tag", "data": "data"}.items():
        shutil.copytree(RECORD / source, tmp_path / name)
    write("x.words.jsonl", '{"text": "The cat rests"}\n')
    write("a.conll", as_conll(tagged(20)))
    (tmp_path / "link.jsonl").hardlink_to(write("text.txt", "The cat rests\n"))
    (tmp_path / "weights.onnx").symlink_to(tmp_path / "model/weights.safetensors")
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    assert elmo(*command.split(), "--overwrite").refused("input")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", ["tokenize", "train", "fit"])
def test_overwrite_removes_only_what_elmo_wrote(elmo, corpus, write, tmp_path, command):
    old, stale, arguments = {
        "tokenize": ("data", "tokenizer.model", [corpus, "--unit", "word"]),
        "train": ("models/pieces", "checkpoints/step-0000000120.safetensors", [corpus, "--steps", 2, *TINY]),
        "fit": (
            "tasks/tag",
            "model/tokenizer.model",
            [RECORD / "models/words", write("a.conll", as_conll(tagged(20))), "--task", "tag", "--epochs", 1],
        ),
    }[command]
    out = shutil.copytree(RECORD / old, tmp_path / "out")
    shutil.copytree(RECORD / "tasks/classify", out / "fitted")
    for name in ("notes.txt", ".git/HEAD", "checkpoints/best.safetensors", "tokens/list.txt", "model/notes.txt"):
        write(f"out/{name}", f"my {name}")
    mine = {name: data for name, data in contents(out).items() if name.startswith("fitted") or data[:3] == b"my "}
    run = elmo(command, *arguments, "--out", out, "--overwrite")
    assert run.code == 0, run.err
    assert mine.items() <= contents(out).items() and not (out / stale).exists()
    assert not list(tmp_path.glob(".*"))


def test_a_readme_that_elmo_did_not_write_is_kept_beside_the_new_model_card(elmo, corpus, write, tmp_path):
    out = shutil.copytree(RECORD / "models/words", tmp_path / "out")
    write("out/README.md", "My own words")
    assert "yours is now" in elmo("train", corpus, "--steps", 2, *TINY, "--out", out, "--overwrite").err
    assert [path.read_text() for path in out.glob("README-*.md")] == ["My own words"]


def test_predict_gives_a_row_for_each_row_with_its_other_columns(elmo, write):
    run = elmo("predict", RECORD / "tasks/classify", write("notes.csv", "note_id,text\nn1,Fine soup\n,\nn3,Cold tea\n"))
    rows = [json.loads(line) for line in run.out.splitlines()]
    assert [(row["note_id"] or "", row["text"]) for row in rows] == [("n1", "Fine soup"), ("", ""), ("n3", "Cold tea")]


def test_a_model_card_that_the_user_filled_in_is_kept_and_a_blank_one_is_not(elmo, corpus, tmp_path):
    out = shutil.copytree(RECORD / "models/words", tmp_path / "out")
    command = ["train", corpus, "--steps", 2, *TINY, "--out", out, "--overwrite"]
    assert elmo(*command).code == elmo(*command).code == 0 and not list(out.glob("README-*"))
    (out / "README.md").write_text(card := (out / "README.md").read_text() + "English; CC BY 4.0\n")
    assert "yours is now" in elmo(*command).err
    assert [path.read_text() for path in out.glob("README-*.md")] == [card]


def test_resume_clears_what_a_killed_run_left_and_keeps_files_with_similar_names(elmo, write, tmp_path):
    out = shutil.copytree(RECORD / "models/pieces", tmp_path / "out")
    checkpoint = (out / "checkpoints/step-0000000120.safetensors").read_bytes()
    kept = [write(f"out/checkpoints/step-{name}.safetensors", checkpoint) for name in ("0000000120 copy", "best")]
    kept.append(write("out/.tmpconfig", "my own settings"))
    kept.append(write("out/.tagger.0123abcd.partial/.task.json.0123abcd.partial", "of a fit that is running"))
    stale = [write("out/checkpoints/.tmpAb3dEf", checkpoint[:100]), write("out/.tmpAb3dEf", "")]
    stale += [write("out/.config.json.0123abcd.partial", "{"), write("out/.tokens.0123abcd.partial/data.json", "{")]
    assert elmo("train", RECORD / "data", "--out", out, "--resume", "--steps", 122).code == 0
    assert all(map(Path.exists, kept)) and not any(map(Path.exists, stale))


def test_resume_keeps_token_data_that_the_user_put_in_the_model(elmo, tmp_path):
    out = shutil.copytree(RECORD / "models/pieces", tmp_path / "out")
    data = shutil.copytree(RECORD / "data", out / "tokens")
    command = ["train", data, "--out", out, "--resume", "--steps", 122]
    assert elmo(*command, "--valid", RECORD / "inputs/documents.txt").refused(data, "Move it")
    assert elmo(*command).code == 0 and contents(data) == contents(RECORD / "data")


def test_overwriting_a_baseline_keeps_a_model_that_the_user_put_in_it(elmo, write, tmp_path):
    out = shutil.copytree(RECORD.parent / "v2/tasks/pair", tmp_path / "out")
    model = shutil.copytree(RECORD / "models/words", out / "model")
    text = write("a.conll", as_conll(tagged(20)))
    assert elmo("fit", model, text, "--task", "tag", "--epochs", 1, "--baseline", "--out", out, "--overwrite").code == 0
    assert contents(model) == contents(RECORD / "models/words")


def test_a_file_that_is_redirected_to_standard_input_is_an_input(write, monkeypatch):
    path, fstat = write("x.jsonl", "{}\n"), os.fstat
    monkeypatch.setattr(os, "fstat", lambda descriptor: path.stat() if descriptor == 0 else fstat(descriptor))
    with pytest.raises(ElmoError, match="also an input"):
        storage.check_file_output(path, True, [Path("-")])


def test_a_corpus_folder_may_hold_the_output_but_an_unfinished_run_may_not_hold_an_input(write, tmp_path):
    out = shutil.copytree(RECORD / "models/words", tmp_path / "model")
    storage.check_folder_output(out, storage.MODEL, True, [tmp_path])
    for folder in (".model.replacement/tokens", ".model.unfinished"):
        with pytest.raises(ElmoError, match="would delete the input"):
            storage.check_folder_output(out, storage.MODEL, True, [write(f"{folder}/data.json", "{}").parent])


def test_overwriting_moves_nothing_out_of_a_linked_folder(write, tmp_path):
    out, new = (shutil.copytree(RECORD / "models/words", tmp_path / name) for name in ("out", "new"))
    elsewhere = write("other disk/step-0000000001.safetensors", "mine")
    (out / "checkpoints").symlink_to(elsewhere.parent)
    (new / "checkpoints").mkdir()
    storage.replace_folder(new, out)
    assert elsewhere.read_text() == "mine"
    assert [link.resolve() for link in out.glob("checkpoints-*")] == [elsewhere.parent.resolve()]
