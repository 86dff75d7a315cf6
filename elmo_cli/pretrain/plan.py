"""The planner: from a corpus, a budget and what the user chose, to a whole config.

Nothing here looks at a clock or at the machine. docs/planner.md gives the reason for each rule.
"""

import dataclasses
import math
from dataclasses import dataclass
from functools import partial

from elmo_cli.config import BUDGETS, Architecture, Config, Settings, has_open_vocabulary
from elmo_cli.errors import ElmoError
from elmo_cli.pretrain import cost

DEFAULT_MINUTES = 10  # at the nominal rate, when no budget is given
# (width, cells). Projecting many cells to a narrow width makes the softmax and the tables cheap.
_SHAPES = (
    *((48, 48), (64, 64), (64, 128), (96, 160), (96, 256), (128, 256), (160, 384), (192, 448), (256, 512)),
    *((256, 768), (320, 768), (384, 1024), (448, 1280), (512, 2048)),
)
_ROWS = 128, 96, 64, 32  # of a batch; on two cores, more are no faster
_ENOUGH_STEPS = 4000  # a batch grows only while it leaves so many
_MAX_EPOCHS = 20
_MAX_CAPACITY = 16  # weights per corpus token; more only memorise the corpus
_VECTOR_SHARE = 0.07  # of the time, at most, for the word vectors
_CPU_BYTES, _GPU_BYTES = 1.8e9, 6e9  # for each process


@dataclass(frozen=True)
class Situation:
    unit: str
    vocab_size: int
    corpus_tokens: int
    workers: int  # cores that can each run a lane
    adapting: bool = False  # the weights come from an earlier model
    ranks: int = 1  # processes, each with `workers` of its own
    gpu: bool = False
    keeps_vectors: bool = False  # the earlier model's word vectors are taken as they are
    gpu_bytes: float = math.inf


def most_characters(minutes: float, workers: int) -> int:
    """A few times the text that so many minutes can train on: encoding more would only waste the budget."""
    return int(round(24e6 * (minutes * max(workers, 2) / 2) ** 0.5, -5)) + 10**6


def _repeats(tokens: float, situation: Situation) -> float:
    """log2 of the number of epochs, and 0 for less than one."""
    return math.log2(max(tokens / situation.corpus_tokens, 1))


def _capacity(shape: Architecture, situation: Situation) -> float:
    """One direction's weights for each token of the corpus."""
    return shape.parameters / 2 / situation.corpus_tokens


def _is_trainable(config: Config, situation: Situation) -> bool:
    """Whether there are enough training tokens per weight. Fewer are needed once the text is being repeated."""
    tokens, shape = config.steps * config.step_tokens, config.architecture
    needed = max(14 / (1 + 1.6 * _repeats(tokens, situation)), 3, min((config.width * config.cells) ** 0.5 / 48, 8))
    return tokens >= needed * shape.recurrent_weights and _capacity(shape, situation) <= _MAX_CAPACITY


def _recipe(settings: Settings, situation: Situation, width: int, tokens: float, least_rows: int) -> Config:
    """The best known settings for training on so many tokens, wherever the user chose none."""
    repeats = _repeats(tokens, situation)
    tied = tokens > 0.8 * situation.corpus_tokens and not has_open_vocabulary(settings)
    shape = Architecture(situation.vocab_size, width, settings["cells"], settings.get("layers", 2))
    # Overfitting takes both a text that is repeated and the weights to remember it.
    risk = repeats * min(_capacity(shape, situation) / 8, 1) ** 0.3
    cores, accumulate = max(situation.workers // 2, 1), settings.get("accumulate", 1)
    per_rank = 8 * min(max(int(tokens / 5e5 / situation.ranks), 1), 16) if situation.gpu else min(8 * cores, 128)
    rows = accumulate * max(least_rows if tokens > 3e5 else 16, per_rank * situation.ranks)
    parts = accumulate * situation.ranks
    chosen = {key: value for key, value in settings.items() if key not in (*BUDGETS, "vocab_size")}
    window, rows = chosen.get("window", 32 if tokens > 3e4 else 16), chosen.get("batch_size", rows)
    steps = max(math.ceil(tokens / (rows * window)), 1)
    rate = min(0.014 * (1000 / steps) ** 0.3, 0.016) * min(max(128 / width, 1) ** 0.7, 2)
    if situation.adapting:
        rate *= 0.3
    table_rate = (0.9 + 0.25 * min(repeats, 2)) * rate
    # The weight decay per step: enough to forget what one epoch memorised before the next.
    step_decay = min(0.022 * risk * (situation.corpus_tokens / (rows * window)) ** -0.5, 0.02)
    config = Config(
        unit=situation.unit,
        vocab_size=situation.vocab_size,
        most_characters=0,
        layers=shape.layers,
        width=width,
        cells=shape.cells,
        layer_norm=True,
        residual=True,
        tied=tied,
        cell_clip=0.0,
        projection_clip=0.0,
        dropout=round(min(0.11 * risk, 0.45), 2),
        activation_penalty=round(min(0.2 * risk, 0.5), 2),
        line_reset=0.1,
        weight_decay=round(max(step_decay / rate, 0.1), 2),
        embedding_decay=round(max(0.55 * step_decay / table_rate, 0.05), 2),
        batch_size=rows,
        window=window,
        negatives=min(max(8 * width, 1024), 4096),
        learning_rate=float(f"{rate:.2g}"),
        embedding_rate=float(f"{table_rate:.2g}"),
        gradient_clip=0.25,
        warmup=0.02,
        decay=0.6,
        seed=0,
        steps=steps,
        minutes=settings.get("minutes"),
        pace=[],
        lanes=parts * max(min(cores, rows // 8 // parts), 1),
        validations=min(max(steps // 100, 2), 10),
        valid_tokens=1,
        checkpoint_steps=1000,
        checkpoint_seconds=30.0,
        vector_size=min(max(width, shape.cells), 96),
    )
    config = dataclasses.replace(config, **chosen)
    affordable = 0.01 * tokens / cost.scoring_cost(config) / config.validations
    return dataclasses.replace(config, valid_tokens=chosen.get("valid_tokens", int(min(max(affordable, 2000), 50_000))))


def _fit_budget(settings: Settings, situation: Situation, width: int, work: float, least_rows: int) -> Config:
    """The recipe at this width for as many tokens as the budget holds."""
    recipe = partial(_recipe, settings, situation, width, least_rows=least_rows)
    config = recipe(situation.corpus_tokens)
    if "steps" in settings:
        # The batch's size and the token count depend on each other; two rounds settle both.
        for _ in range(2):
            config = recipe(settings["steps"] * config.step_tokens)
        return dataclasses.replace(config, steps=settings["steps"])
    if "epochs" in settings:
        return recipe(settings["epochs"] * situation.corpus_tokens)
    if config.vector_size and not situation.keeps_vectors:
        work *= 1 - _VECTOR_SHARE
    return recipe(min(work / cost.token_work(config), max_tokens(situation)))


def _fits_memory(config: Config, situation: Situation) -> bool:
    memory = min(_GPU_BYTES, 0.75 * situation.gpu_bytes) if situation.gpu else _CPU_BYTES
    return cost.peak_bytes(cost.per_process(config, situation.ranks)) < memory


def _with_best_batch(settings: Settings, situation: Situation, width: int, work: float) -> Config:
    """A long run learns more from larger batches, and sooner. Under --steps, they would only make it longer."""
    choices = _ROWS[-1:] if "steps" in settings else _ROWS
    *larger, usual = (_fit_budget(settings, situation, width, work, rows) for rows in choices)
    return next((each for each in larger if each.steps >= _ENOUGH_STEPS and _fits_memory(each, situation)), usual)


def max_tokens(situation: Situation) -> int:
    """The training tokens beyond which more passes over the corpus do not help."""
    return _MAX_EPOCHS * situation.corpus_tokens


def for_ranks(config: Config, ranks: int) -> Config:
    """Round the lanes up to a multiple of processes times accumulation steps, if the batch has enough rows."""
    parts = ranks * config.accumulate
    if max(config.lanes, parts) > config.batch_size:
        raise ElmoError(
            f"{max(config.lanes, parts)} lanes cannot share a batch_size of {config.batch_size}. "
            "Give fewer lanes or processes, a lower --accumulate, or a larger batch."
        )
    return dataclasses.replace(config, lanes=min(-(-config.lanes // parts) * parts, config.batch_size))


def plan(settings: Settings, situation: Situation, work: float = DEFAULT_MINUTES * 60 * cost.NOMINAL_RATE) -> Config:
    """The largest model that the budget can train well. `work` is the budget, unless steps or epochs are."""
    shapes = [(settings["width"],) * 2] if "width" in settings else _SHAPES
    configs = (_with_best_batch({"cells": cells} | settings, situation, width, work) for width, cells in shapes)
    narrowest, *wider = configs
    trainable = [config for config in wider if _fits_memory(config, situation) and _is_trainable(config, situation)]
    config = for_ranks(trainable[-1] if trainable else narrowest, situation.ranks)
    config.architecture.check(config.unit)
    if config.pace and (config.pace[0][0] != 0 or config.pace[-1][1] != config.steps):
        raise ElmoError(f"pace must run from step 0 to the last step, {config.steps}. Leave it out of the config.")
    if config.vector_updates or situation.keeps_vectors or not config.vector_size:
        return config
    updates = cost.vector_updates(config, _VECTOR_SHARE, situation.workers, situation.gpu)
    return dataclasses.replace(config, vector_updates=max(updates, 1))
