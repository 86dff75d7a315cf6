"""hf:// names, through the real clients and a stand-in for the Hub on the loopback address."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from helpers.commands import Result
from helpers.stand_in import hub

from elmo_cli import Elmo, Task

PARSER = Path(__file__).parent / "samples/v3/tasks/parse"

# The clients read their address when they are imported, so the commands share a process of their own.
COMMANDS = """
import contextlib, io, json, sys
import datasets
from elmo_cli.cli.app import main
datasets.config.USE_PARQUET_EXPORT = False  # it would ask another host
results = []
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try: main(arguments.split())
        except SystemExit as end: results.append([end.code, out.getvalue(), err.getvalue()])
print(json.dumps(results))
"""


def test_models_and_data_sets_by_name(model, write, tmp_path):
    shutil.copytree(model, tmp_path / "hub/someone/model")
    write("hub/someone/bert/config.json", '{"model_type": "bert"}')
    write("hub/someone/bert/weights.safetensors", "not fetched")
    write("hub/someone/notes/README.md", "Some notes.\n")
    for split, texts in {"train": ["a cat", "a dog rests"], "test": ["one"]}.items():
        pyarrow.parquet.write_table(pyarrow.table({"note": texts}), tmp_path / f"hub/someone/notes/{split}.parquet")
    write("hub/someone/notes@v1/train.csv", "note\nan earlier note\n")
    shutil.copytree(PARSER, tmp_path / "hub/someone/parser@v1")
    write("text", "The cat rests\n")
    commands = [
        "embed hf://someone/model text -o x.npy",
        "info hf://someone/model --json",
        "train text --from hf://someone/model --steps 1 -o adapted --json",
        "tokenize hf://someone/notes --valid hf://someone/notes:test --tokenizer hf://someone/model -o data --json",
        "tokenize hf://someone/notes@v1:train --tokenizer hf://someone/model -o earlier --json",
        "predict hf://someone/parser@v1 text --json",
        "eval hf://someone/nothing text",
        "eval hf://someone/bert text",
        "tokenize hf://someone/nothing -o none",
        "tokenize hf://someone/notes:dev -o none",
        "tokenize hf://someone/notes --text-column body -o none",
    ]
    with hub(tmp_path / "hub") as address:
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache"), "NO_PROXY": "127.0.0.1"}
        environment |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        script = [sys.executable, "-c", COMMANDS, json.dumps(commands)]
        printed = subprocess.run(script, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True).stdout
    embedded, info, adapted, tokenized, earlier, parsed, *refused = (Result(*result) for result in json.loads(printed))

    assert embedded.code == 0, embedded.err
    assert np.array_equal(np.load(tmp_path / "x.npy"), Elmo.load(model).embed(["The cat rests"])[0])
    assert info.json["dimension"] == 48 and adapted.json["adapted_from"] == "hf://someone/model"
    assert (tokenized.json["words"], tokenized.json["valid"]["words"]) == (5, 1)
    assert earlier.json["words"] == 3
    assert parsed.json["predictions"][0]["sentences"] == Task.load(PARSER).predict(["The cat rests"])[0]["sentences"]
    phrases = "nothing could not be read", "not a model or a task", "nothing could not be read", "no split", "1 note"
    assert all(result.refused(phrase) for result, phrase in zip(refused, phrases, strict=True))
    fetched = sorted(path.name for path in (tmp_path / "cache").rglob("*.safetensors"))
    # No checkpoint, and nothing of the other tool's.
    assert fetched == [f"{name}.safetensors" for name in ("head", "segmenter", "weights", "words")]
    assert not (tmp_path / "none").exists()
