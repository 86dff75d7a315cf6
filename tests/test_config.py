"""The limits of each setting, and stored configs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from elmo_cli import ElmoError, config
from elmo_cli.tasks import settings

MODELS = Path(__file__).parent / "samples/0.1.0/models"
NAN, INF = float("nan"), float("inf")

# Keys, values that they take, and values that they refuse. 0.1.0 did the same.
TRAIN_LIMITS = [
    ("vocab_size width cells batch_size window steps lanes", [1, 2**63 - 1], [0, 2**63, 1.0, True, "1", None]),
    ("validations valid_tokens accumulate letter_size", [1], [0]),
    ("most_characters negatives seed checkpoint_steps", [0, 2**63 - 1], [-1, 2**63, 0.5]),
    ("learning_rate embedding_rate checkpoint_seconds minutes epochs", [1e-9, 3], [0, NAN, INF, 1e19, True, None]),
    ("cell_clip projection_clip activation_penalty weight_decay embedding_decay gradient_clip", [0, 9.5], [-0.1, NAN]),
    ("line_reset warmup decay", [0, 1], [-0.1, 1.01, NAN]),
    ("dropout", [0, 0.95], [-0.1, 0.951]),
    ("layers", [1, 100], [0, 101]),
    ("highways", [0, 100], [-1, 101]),
    ("word_places", [3, 1000], [2, 1001]),
    ("layer_norm residual tied", [True, False], [1, "true"]),
    ("unit", ["piece", "word"], ["words", "word\n", "a word", ""]),
    ("letter_activation", ["relu", "tanh"], ["gelu"]),
    ("encoder", ["table", "characters"], ["bytes"]),
    ("filters", [[[1, 1], [1000, 100_000]]], [[], [1, 2], [[1]], [[0, 1]], [[1, 0]], [[1001, 1]], [[1, 1]] * 101]),
    ("filters", [[[1, 1]] * 100], [[[1, 100_001]]]),
    ("pace", [[], [[0, 1]]], [[[1, 1]], [[-1, 1]], [[0, 1, 2]], [[0.0, 1]]]),
]
FIT_LIMITS = [
    ("head", ["bilstm", "linear"], ["crf"]),
    ("hidden", [1, 8192], [0, 8193]),
    ("projection word_size character_size", [0, 8192], [-1, 8193]),
    ("depth", [1, 100], [0, 101]),
    ("dropout word_dropout", [0, 0.95], [0.951]),
    ("mix_penalty weight_decay seed", [0], [-1]),
    ("learning_rate epochs batch_size", [1], [0, NAN]),
    ("patience", [0, 1], [-1, NAN]),
    ("mix_norm", [True], [1]),
]


def check_fit_setting(key, value, where):
    return settings.checked({key: value}, where)[key]


@pytest.mark.parametrize(("check", "limits"), [(config.check_setting, TRAIN_LIMITS), (check_fit_setting, FIT_LIMITS)])
def test_each_setting_has_its_limits(check, limits):
    for keys, taken, refused in limits:
        for key in keys.split():
            assert [check(key, value, "here") for value in taken] == taken
            for value in refused:
                with pytest.raises(ElmoError, match=rf"^here: {key} is .*, but must be \w"):
                    check(key, value, "here")


def test_numbers_become_the_settings_own_type():
    checked = settings.checked({"epochs": 2, "batch_size": np.int64(8), "dropout": np.float32(0.5)}, "here")
    assert repr(checked) == "{'epochs': 2.0, 'batch_size': 8, 'dropout': 0.5}"


@pytest.mark.parametrize(
    ("text", "value"), [("a=True", True), ("a = .5", 0.5), ("a=[[1,2]]", [[1, 2]]), ("a=Word", "Word"), ("a=", "")]
)
def test_an_assignment_is_json_a_number_or_a_word(text, value):
    assert config.parse_assignment(text) == ("a", value)


def test_a_key_that_is_set_twice_is_named(caplog):
    assert config.gather(None, ["width=8", "layers=1", "width=16", "layers=1"]) == {"width": 16, "layers": 1}
    assert caplog.messages == ["--set width is given twice, as 8 and as 16. The last is used."]


@pytest.mark.parametrize(
    ("model", "change", "phrase"),
    [
        ("words", {"width": ...}, "missing required field `width`"),
        ("words", {"width": 0}, "width is 0, but must be a whole number"),
        ("words", {"widht": 8}, "Did you mean width?"),
        ("words", {"steps": None}, "steps is None"),
        ("warm", {"cells": ...}, "missing required field `cells`"),
        ("warm", {"cells": -1}, "cells is -1"),
        ("warm", {"start_state": "cold"}, "start_state"),
        ("warm", {"start_state": ...}, "start_state"),
    ],
)
def test_a_wrong_stored_config_is_refused_with_its_file_and_key(tmp_path, model, change, phrase):
    path = Path(shutil.copy(MODELS / model / "config.json", tmp_path))
    content = json.loads(path.read_bytes()) | change
    path.write_text(json.dumps({key: value for key, value in content.items() if value is not ...}))
    with pytest.raises(ElmoError) as error:
        config.load_description(tmp_path)
    assert str(path) in str(error.value) and phrase in str(error.value)
