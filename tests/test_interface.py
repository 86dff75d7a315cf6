"""Every command, flag and Python name of the released manual still works. samples/interface.json describes them."""

import json
from pathlib import Path

import pytest
from helpers.interface import describe_commands, describe_name

INTERFACE = json.loads((Path(__file__).parent / "samples/interface.json").read_bytes())


def is_same_default(new, old):
    """embed's split is now auto, which is still whitespace except with a task's mix, where that was a wrong result."""
    return new == old or (str(new).strip("'"), str(old).strip("'")) == ("auto", "whitespace")


def assert_same_calls(found, recorded, where):
    """Every call that fitted the recorded parameters fits the found ones, and means the same."""
    by_name = {parameter["name"]: parameter for parameter in found}
    for place, old in enumerate(recorded):
        if old["kind"].startswith("VAR_"):
            assert any(new["kind"] == old["kind"] for new in found), (where, old)
            continue
        new = by_name.pop(old["name"], None)
        assert new and new["kind"] in (old["kind"], "POSITIONAL_OR_KEYWORD"), (where, old)
        assert old["kind"] == "KEYWORD_ONLY" or found[place] is new, (where, old)
        assert "default" not in old or is_same_default(new.get("default", ...), old["default"]), (where, old)
    assert all("default" in new or new["kind"].startswith("VAR_") for new in by_name.values()), where


@pytest.mark.parametrize("name", INTERFACE["names"])
def test_public_names_take_the_same_arguments(name):
    found = describe_name(name)
    for member, recorded in INTERFACE["names"][name].items():
        assert member in found
        if recorded != "property":
            assert_same_calls(found[member], recorded, member)


@pytest.fixture(scope="module")
def commands():
    return describe_commands()


@pytest.mark.parametrize("command", INTERFACE["commands"])
def test_commands_take_the_same_arguments_and_flags(commands, command):
    def by_name(described):
        return dict(enumerate(described["arguments"])) | described["options"]

    found, recorded = by_name(commands[command]), by_name(INTERFACE["commands"][command])
    assert recorded.keys() <= found.keys()
    assert not [name for name in found.keys() - recorded.keys() if found[name]["required"]]
    for name, old in recorded.items():
        new = found[name]
        assert new["required"] <= old["required"] and new["repeats"] >= old["repeats"], name
        assert new.get("takes_value") == old.get("takes_value"), name
        assert not new["choices"] or (old["choices"] and {*old["choices"]} <= {*new["choices"]}), name
        assert old["required"] or is_same_default(new["default"], old["default"]), name
