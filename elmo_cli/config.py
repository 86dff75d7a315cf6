"""Every setting of a training run: those that the user chose, and the config that the planner completes."""

import dataclasses
import difflib
import json
import tomllib
import typing
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log

BUDGETS = ("minutes", "steps", "epochs")
CHARACTER_IDS = 261  # the character encoder's alphabet: 256 bytes, four boundary marks and padding


def has_open_vocabulary(settings: Mapping[str, Any]) -> bool:
    """Whether the token encoder that these settings choose reads any word, as all but the embedding table do."""
    return settings.get("encoder", _Encoding.encoder) != "table"


def one_of(*choices: str) -> Meta:
    return Meta(pattern=rf"^({'|'.join(choices)})\Z", description=" or ".join(choices))


def between(least: int, most: int) -> Meta:
    return Meta(ge=least, le=most, description=f"a whole number between {least} and {most:,}")


# The types of settings. A description completes the message "... must be".
Switch = Annotated[bool, Meta(description="true or false")]
Count = Annotated[int, Meta(gt=0, le=2**63 - 1, description="a whole number, more than 0 and under 2^63")]
CountOrZero = Annotated[int, Meta(ge=0, le=2**63 - 1, description="a whole number, 0 or more and under 2^63")]
Positive = Annotated[float, Meta(gt=0, lt=2.0**63, description="a finite number, more than 0 and under 2^63")]
NonNegative = Annotated[float, Meta(ge=0, lt=2.0**63, description="a finite number, 0 or more and under 2^63")]
Fraction = Annotated[float, Meta(ge=0, le=1, description="a number between 0 and 1")]
Dropout = Annotated[float, Meta(ge=0, le=0.95, description="a number between 0 and 0.95")]
_Filters = Annotated[
    list[list[int]],
    Meta(min_length=1, max_length=100, description="a list of 1 to 100 [span, count], from [1, 1] to [1000, 100000]"),
]
_Pace = Annotated[list[list[int]], Meta(description="a list of [step, total steps]")]
_PAIR_RULES = {"filters": lambda span, n: 0 < span <= 1000 and 0 < n <= 1e5, "pace": lambda step, n: 0 <= step < n}


@dataclass(frozen=True, kw_only=True)
class _Encoding:
    """The token encoder's settings. All but `encoder` apply only to the character encoder."""

    encoder: Annotated[str, one_of("table", "characters")] = "table"
    letter_size: Count = 16
    filters: _Filters = dataclasses.field(default_factory=lambda: [[1, 16], [2, 32], [3, 64], [4, 96], [5, 112]])
    highways: Annotated[int, between(0, 100)] = 1
    letter_activation: Annotated[str, one_of("relu", "tanh")] = "relu"
    word_places: Annotated[int, between(3, 1000)] = 50


@dataclass(frozen=True)
class Architecture(_Encoding):
    """The settings that are needed to build a model and run it."""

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
    start_state: Annotated[str, one_of("zero", "warm")] = "zero"

    @property
    def character_features(self) -> int:
        return sum(count for _, count in self.filters)

    @property
    def encoder_parameters(self) -> int:
        """The number of parameters in one direction's token encoder."""
        if self.encoder == "table":
            return self.vocab_size * self.width
        features = self.character_features
        filters = sum((span * self.letter_size + 1) * count for span, count in self.filters)
        outputs = 2 * self.highways * features + (self.width if features != self.width else 0)
        return CHARACTER_IDS * self.letter_size + filters + (features + 1) * outputs

    @property
    def recurrent_weights(self) -> int:
        """Matrix entries in one direction's LSTM stack: the multiply-adds that it spends on a token."""
        projection = self.cells * self.width if self.cells != self.width else 0
        return self.layers * (8 * self.width * self.cells + projection)

    @property
    def parameters(self) -> int:
        """The number of parameters in both directions together."""
        lstm = self.recurrent_weights + self.layers * 4 * self.cells * (2 if self.layer_norm else 1)
        if self.imported:
            return self.encoder_parameters + 2 * lstm
        softmax = self.vocab_size * (1 if self.tied else 1 + self.width)
        return 2 * (self.encoder_parameters + lstm + softmax)

    def check(self, unit: str) -> None:
        """Raise an ElmoError if the token encoder cannot be trained with these settings."""
        if has_open_vocabulary(vars(self)) and (self.tied or unit != "word"):
            raise ElmoError(
                f"encoder={self.encoder} needs unit=word and tied=false. Leave both out, and give raw text."
            )
        if self.encoder == "characters" and (span := max(self.filters)[0]) > self.word_places:
            raise ElmoError(f"A filter of {span} cannot fit word_places={self.word_places}. Raise that.")


@dataclass(frozen=True)
class Config(_Encoding):
    """The settings of a pretraining run, with every default filled in. docs/config.md explains each key."""

    unit: Annotated[str, one_of("piece", "word")]
    vocab_size: Count
    most_characters: CountOrZero

    layers: Annotated[int, between(1, 100)]
    width: Count
    cells: Count
    layer_norm: Switch
    residual: Switch
    tied: Switch
    cell_clip: NonNegative
    projection_clip: NonNegative

    dropout: Dropout
    activation_penalty: NonNegative
    line_reset: Fraction
    weight_decay: NonNegative
    embedding_decay: NonNegative

    batch_size: Count
    window: Count
    negatives: CountOrZero
    learning_rate: Positive
    embedding_rate: Positive
    gradient_clip: NonNegative
    warmup: Fraction
    decay: Fraction

    seed: CountOrZero
    steps: Count
    minutes: Positive | None  # if set, `steps` is adjusted to fit the time, and `pace` records each adjustment
    pace: _Pace
    lanes: Count
    validations: Count
    valid_tokens: Count
    checkpoint_steps: CountOrZero
    checkpoint_seconds: Positive
    accumulate: Count = 1
    vector_size: Annotated[int, between(0, 256)] = 0  # of each half of the static word vectors
    vector_updates: CountOrZero = 0

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{key: value for key, value in vars(self).items() if key in SHAPE_KEYS})

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.window


SHAPE_KEYS = {field.name for field in dataclasses.fields(Architecture)} - {"imported", "start_state"}

Settings = dict[str, Any]  # the keys that the user set, with checked values

_TYPES = typing.get_type_hints(Config, include_extras=True) | {"minutes": Positive, "epochs": Positive}


def check_setting(key: str, value: Any, where: object, types: Mapping[str, Any] = _TYPES) -> Any:
    """Return `value` as the type of the setting `key`. An error starts with `where`, the file or flag that gave it."""
    if key not in types:
        hint = "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(key, types, 1))
        raise ElmoError(f"{where}: {key} is not a config key. {hint}The keys are: {', '.join(types)}.")
    with suppress(msgspec.ValidationError):
        checked = msgspec.convert(value.item() if getattr(value, "ndim", None) == 0 else value, types[key])
        if key not in _PAIR_RULES or all(len(pair) == 2 and _PAIR_RULES[key](*pair) for pair in checked):
            return checked
    raise ElmoError(f"{where}: {key} is {value!r}, but must be {types[key].__metadata__[0].description}.")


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
    return {key: check_setting(key, value, path) for key, value in content.items()}


def parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals:
        raise ElmoError(f"--set {text} has no value. Write --set KEY=VALUE, such as --set width=256.")
    for parse in (json.loads, float):
        with suppress(ValueError, RecursionError):
            return key, parse(written.lower())
    return key, written


def parse_assignments(texts: Iterable[str]) -> Settings:
    """The values of `--set`, unchecked. A key that is given again takes its last value, with a warning."""
    settings: Settings = {}
    for key, value in map(parse_assignment, texts):
        if settings.get(key, value) != value:
            log.warning(f"--set {key} is given twice, as {settings[key]} and as {value}. The last is used.")
        settings[key] = value
    return settings


def gather(
    file: str | None = None, assignments: Sequence[str] = (), flags: Mapping[str, Any] | None = None
) -> Settings:
    """Merge a preset or file, then `--set`, then the flags that were given. Later ones win."""
    given = {key: value for key, value in (flags or {}).items() if value is not None}
    merged: Settings = {}
    for layer in (
        _read_file(file) if file else {},
        {key: check_setting(key, value, f"--set {key}") for key, value in parse_assignments(assignments).items()},
        {key: check_setting(key, value, "--" + key.replace("_", "-")) for key, value in given.items()},
    ):
        budgets = [key for key in BUDGETS if key in layer]
        if len(budgets) > 1:
            raise ElmoError(f"Both {' and '.join(budgets)} say when to stop. Give only one.")
        if budgets:  # what was planned for an earlier budget goes with it
            planned = ("pace", "vector_updates") if merged.keys() & {*BUDGETS} else ("pace",)
            merged = {key: value for key, value in merged.items() if key not in (*BUDGETS, *planned)}
        merged |= layer
    return merged


def save_config(folder: Path, config: Config | Architecture) -> None:
    storage.write_manifest(folder, storage.MODEL, dataclasses.asdict(config))


def load_description(folder: Path) -> Config | Architecture:
    """Read a model's config.json. An imported model has no training settings, so it gives an `Architecture`."""
    content, where = storage.read_manifest(folder, storage.MODEL), folder / storage.MANIFESTS[storage.MODEL]
    if not content.pop("imported", False):
        return parse_config(content, where)
    origin = {"imported": True, "start_state": content.pop("start_state", None)}
    shape = {key: check_setting(key, value, where) for key, value in content.items()}
    return storage.parse(shape | origin, Architecture, where)


def parse_config(content: Mapping[str, Any], where: Path) -> Config:
    for key, value in content.items():  # first, since its messages say more than msgspec's
        if (key, value) != ("minutes", None):
            check_setting(key, value, where)
    return storage.parse(content, Config, where)
