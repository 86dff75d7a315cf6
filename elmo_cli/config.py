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


@dataclass(frozen=True, kw_only=True)
class _Encoding:
    """How a token becomes a vector. All but the first are of the character encoder."""

    encoder: str = "table"
    letter_size: int = 16
    filters: list[list[int]] = dataclasses.field(default_factory=lambda: [[1, 16], [2, 32], [3, 64], [4, 96], [5, 112]])
    highways: int = 1
    letter_activation: str = "relu"
    word_places: int = 50


@dataclass(frozen=True)
class Architecture(_Encoding):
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
    imported: bool = False  # then the directions share one character encoder, and there is no softmax
    start_state: str = "zero"  # or "warm"

    @property
    def character_features(self) -> int:
        return sum(count for _, count in self.filters)

    @property
    def encoder_parameters(self) -> int:
        """Of one token encoder."""
        if self.encoder == "table":
            return self.vocab_size * self.width
        features = self.character_features
        filters = sum((span * self.letter_size + 1) * count for span, count in self.filters)
        projection = self.width if features != self.width else 0
        return 261 * self.letter_size + filters + (features + 1) * (2 * self.highways * features + projection)

    @property
    def recurrent_weights(self) -> int:
        """Matrix entries in one direction's LSTM stack: the multiply-adds that it spends on a token."""
        projection = self.cells * self.width if self.cells != self.width else 0
        return self.layers * (8 * self.width * self.cells + projection)

    @property
    def parameters(self) -> int:
        """Of both directions."""
        lstm = self.recurrent_weights + self.layers * 4 * self.cells * (1 + self.layer_norm)
        if self.imported:
            return self.encoder_parameters + 2 * lstm
        return 2 * (self.encoder_parameters + lstm + self.vocab_size * (1 + self.width * (not self.tied)))


@dataclass(frozen=True)
class Config(_Encoding):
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
    accumulate: int = 1

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{key: value for key, value in vars(self).items() if key in SHAPE_KEYS})

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.window


SHAPE_KEYS = {field.name for field in dataclasses.fields(Architecture)} - {"imported", "start_state"}

Settings = dict[str, Any]  # the keys that a user chose, checked

_TYPES: dict[str, Any] = {
    **typing.get_type_hints(Config),
    "minutes": float,
    "epochs": float,
    "pace": list,
    "filters": list,
}
_CHOICES = {"unit": ("piece", "word"), "encoder": ("table", "characters"), "letter_activation": ("relu", "tanh")}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a word", list: "a list"}
_SHARES = ("line_reset", "warmup", "decay")
_MOST = {"layers": 100, "highways": 100}
_MAY_BE_ZERO = {
    *_SHARES,
    *("cell_clip", "projection_clip", "dropout", "activation_penalty", "weight_decay", "embedding_decay"),
    *("negatives", "gradient_clip", "seed", "checkpoint_steps", "most_characters", "highways"),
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
    if key in _CHOICES:
        return None if value in _CHOICES[key] else " or ".join(_CHOICES[key])
    if key in ("pace", "filters"):
        pairs = all(type(pair) is list and [type(number) for number in pair] == [int, int] for pair in value)
        if key == "filters":
            fits = pairs and 0 < len(value) <= 100 and all(0 < span <= 1000 and 0 < n <= 1e5 for span, n in value)
            return None if fits else "a list of at most 100 [span, count], each more than 0"
        return None if pairs and all(0 <= step < total for step, total in value) else "a list of [step, total steps]"
    if value > _MOST.get(key, value):
        return f"at most {_MOST[key]:,}"
    if key == "word_places" and not 3 <= value <= 1000:
        return "between 3 and 1,000"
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
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n")
        content = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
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


def save_config(folder: Path, config: Config | Architecture) -> None:
    storage.write_manifest(folder, storage.MODEL, dataclasses.asdict(config))


def load_config(folder: Path) -> Config:
    return parse_config(storage.read_manifest(folder, storage.MODEL), folder / storage.MANIFESTS[storage.MODEL])


def load_description(folder: Path) -> Config | Architecture:
    """An imported model was not trained here, so it has an architecture and no more."""
    content, where = storage.read_manifest(folder, storage.MODEL), folder / storage.MANIFESTS[storage.MODEL]
    if not content.pop("imported", False):
        return parse_config(content, where)
    start = content.pop("start_state", None)
    try:
        shape = {key: check_setting(key, value, str(where)) for key, value in content.items()}
        return Architecture(imported=True, start_state={"zero": "zero", "warm": "warm"}[start], **shape)
    except (TypeError, KeyError) as error:
        raise storage.damaged(where, repr(error)) from None


def parse_config(content: Mapping[str, Any], where: Path) -> Config:
    checked = {
        key: None if key == "minutes" and value is None else check_setting(key, value, str(where))
        for key, value in content.items()
    }
    try:
        return Config(**checked)  # type: ignore[arg-type]
    except TypeError as error:
        raise storage.damaged(where, error) from None
