"""Every setting of a training run: what the user chose, and the config that the planner completes."""

import dataclasses
import difflib
import json
import tomllib
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elmo_cli import storage
from elmo_cli.errors import ElmoError

BUDGETS = ("minutes", "steps", "epochs")


@dataclass(frozen=True)
class Architecture:
    """What it takes to build a model and run it."""

    vocab_size: int
    width: int
    cells: int
    layers: int = 2
    layer_norm: bool = True
    residual: bool = True
    tied: bool = True
    cell_clip: float = 0.0
    projection_clip: float = 0.0

    @property
    def recurrent_weights(self) -> int:
        """Matrix entries in one direction's LSTM stack: the multiply-adds that it spends on a token."""
        projection = self.cells * self.width if self.cells != self.width else 0
        return self.layers * (8 * self.width * self.cells + projection)

    @property
    def parameters(self) -> int:
        """Of both directions."""
        tables = self.vocab_size * (self.width * (1 if self.tied else 2) + 1)
        return 2 * (tables + self.recurrent_weights + self.layers * 4 * self.cells * (1 + self.layer_norm))


@dataclass(frozen=True)
class Config:
    """A run in which everything has been decided. docs/config.md explains each key."""

    unit: str
    vocab_size: int
    most_characters: int

    layers: int
    width: int
    cells: int
    layer_norm: bool
    residual: bool
    tied: bool
    cell_clip: float
    projection_clip: float

    dropout: float
    activation_penalty: float
    line_reset: float
    weight_decay: float
    embedding_decay: float

    batch_size: int
    window: int
    negatives: int
    learning_rate: float
    embedding_rate: float
    gradient_clip: float
    warmup: float
    decay: float

    seed: int
    steps: int
    minutes: float | None  # while this is set, the clock moves `steps`, and `pace` records how
    pace: list[list[int]]
    lanes: int
    validations: int
    valid_tokens: int
    checkpoint_steps: int
    checkpoint_seconds: float

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Architecture)})

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.window


Settings = dict[str, Any]  # the keys that a user chose, checked

_TYPES: dict[str, Any] = {**typing.get_type_hints(Config), "minutes": float, "epochs": float, "pace": list}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a word", list: "a list"}
_SHARES = ("line_reset", "warmup", "decay")
_MAY_BE_ZERO = {
    *_SHARES,
    *("cell_clip", "projection_clip", "dropout", "activation_penalty", "weight_decay", "embedding_decay"),
    *("negatives", "gradient_clip", "seed", "checkpoint_steps", "most_characters"),
}


def check_typed(
    key: str, value: Any, where: str, types: Mapping[str, Any], unmet: Callable[[str, Any], str | None]
) -> Any:
    """`unmet` says what a value of the right type must be, if it is not."""
    if key not in types:
        close = difflib.get_close_matches(key, types, 1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise ElmoError(f"{where}: {key} is not a config key. {hint}The keys are: {', '.join(types)}.")
    kind = types[key]
    if kind is float and type(value) is int:
        value = float(value)
    if need := (_KINDS[kind] if type(value) is not kind else unmet(key, value)):
        raise ElmoError(f"{where}: {key} is {value!r}, but must be {need}.")
    return value


def check_setting(key: str, value: Any, where: str) -> Any:
    return check_typed(key, value, where, _TYPES, _unmet)


def unmet_by_number(value: float, may_be_zero: bool) -> str | None:
    if isinstance(value, bool):
        return None
    if not abs(value) < 2**63:
        return "finite, and under 2^63"
    if value < 0 or (value == 0 and not may_be_zero):
        return "0 or more" if may_be_zero else "more than 0"
    return None


def _unmet(key: str, value: Any) -> str | None:
    if key == "unit":
        return None if value in ("piece", "word") else "piece or word"
    if key == "pace":
        pairs = all(type(pair) is list and [type(number) for number in pair] == [int, int] for pair in value)
        return None if pairs and all(0 <= step < total for step, total in value) else "a list of [step, total steps]"
    if key in _SHARES and value > 1:
        return "between 0 and 1"
    if key == "dropout" and value > 0.95:
        return "between 0 and 0.95"
    return unmet_by_number(value, key in _MAY_BE_ZERO)


def presets() -> dict[str, Path]:
    """The named configs: inside the package when installed, and beside it in a checkout."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _read_file(name: str) -> Settings:
    path = Path(name) if Path(name).is_file() else presets().get(name)
    if path is None:
        raise ElmoError(f"--config {name} is neither a file nor a preset. The presets are: {', '.join(presets())}.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except ValueError as error:
        raise ElmoError(f"{path} is not valid TOML or JSON ({error}). Write a line such as: width = 256") from None
    if not content:
        raise ElmoError(f"{path} is empty: it sets nothing. Write a line such as: width = 256")
    if "format" in content:  # a model's own config.json
        content = storage.unstamp(storage.MODEL, text, path)
        content.pop("steps" if content.get("minutes") else "minutes", None)
    return {key: check_setting(key, value, str(path)) for key, value in content.items()}


def parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals:
        raise ElmoError(f"--set {text} has no value. Write --set KEY=VALUE, such as --set width=256.")
    try:
        value = json.loads(written.lower())
    except ValueError:
        try:
            value = float(written)
        except ValueError:
            value = written
    return key, value


def _read_assignment(text: str) -> tuple[str, Any]:
    key, value = parse_assignment(text)
    return key, check_setting(key, value, f"--set {text}")


def gather(
    file: str | None = None, assignments: Sequence[str] = (), flags: Mapping[str, Any] | None = None
) -> Settings:
    """Merge a preset or file, then `--set`, then the flags that were given. Later ones win."""
    given = {key: value for key, value in (flags or {}).items() if value is not None}
    merged: Settings = {}
    for layer in (
        _read_file(file) if file else {},
        dict(map(_read_assignment, assignments)),
        {key: check_setting(key, value, "--" + key.replace("_", "-")) for key, value in given.items()},
    ):
        budgets = [key for key in BUDGETS if key in layer]
        if len(budgets) > 1:
            raise ElmoError(f"Both {' and '.join(budgets)} say when to stop. Give only one.")
        if budgets:
            merged = {key: value for key, value in merged.items() if key not in (*BUDGETS, "pace")}
        merged |= layer
    return merged


def save_config(folder: Path, config: Config) -> None:
    storage.write_manifest(folder, storage.MODEL, dataclasses.asdict(config))


def load_config(folder: Path) -> Config:
    return parse_config(storage.read_manifest(folder, storage.MODEL), folder / storage.MANIFESTS[storage.MODEL])


def parse_config(content: Mapping[str, Any], where: Path) -> Config:
    checked = {
        key: None if key == "minutes" and value is None else check_setting(key, value, str(where))
        for key, value in content.items()
    }
    try:
        return Config(**checked)  # type: ignore[arg-type]
    except TypeError as error:
        raise storage.damaged(where, error) from None
