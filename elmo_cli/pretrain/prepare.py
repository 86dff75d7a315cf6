"""From the command's arguments to a job for the loop: a new run, or one that is resumed."""

import dataclasses
import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from elmo_cli import storage
from elmo_cli.config import BUDGETS, Config, Settings, save_config
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained, load_model
from elmo_cli.model.language_model import BiLM
from elmo_cli.pretrain import cost, plan, validation
from elmo_cli.pretrain.checkpoint import Checkpoint, Run
from elmo_cli.pretrain.initialise import count_tokens, initialise
from elmo_cli.pretrain.loop import Job
from elmo_cli.pretrain.step import Trainer
from elmo_cli.text import corpus
from elmo_cli.text.shards import Stream, TokenData, open_data
from elmo_cli.text.tokenizer import Tokenizer, load_tokenizer

TOKENS = "tokens"  # the encoded corpus, in the model's folder until training ends
_MAY_CHANGE = ("checkpoint_steps", "checkpoint_seconds")  # on resuming, beside the budget


@dataclass
class Request:
    """The arguments of `elmo train`."""

    sources: Sequence[Path]
    out: Path
    settings: Settings = field(default_factory=dict)
    valid: Path | None = None
    start_from: Path | None = None
    encoding: str | None = None
    resume: bool = False
    overwrite: bool = False
    started: float = field(default_factory=time.monotonic)  # when the budget began to run

    def allow_for_compiling(self, seconds: float) -> None:
        """Compiling happens once on a machine. It counts against --minutes unless it would ruin the run."""
        if seconds > max(self.settings.get("minutes", math.inf) * 60 / 3, 4):
            log.warning(f"Compiling the kernels took {seconds:.0f} s, this once. That is not counted in --minutes.")
            self.started += seconds


def _load_data(
    request: Request, scratch: Path, most: int, tokenizer: Tokenizer | None, owner: Path | None
) -> TokenData:
    """Open token data, or encode text into `scratch`. `tokenizer`, from `owner`, must be the one used."""
    settings, first = request.settings, request.sources[0]
    unit, size = settings.get("unit"), settings.get("vocab_size")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    if len(request.sources) > 1 or storage.kind_of(first) != storage.DATA:
        files, valid_files = corpus.list_inputs(request.sources, request.valid)
        source = tokenizer or corpus.learner(unit, size)
        corpus.write_data(scratch, files, valid_files, request.encoding, source, most)
        return open_data(scratch)
    data = open_data(first)
    if tokenizer:
        corpus.check_same_tokenizer(data.tokenizer, first, tokenizer, owner)
    else:
        corpus.check_choices(data.tokenizer, unit, size, first)
    if request.valid:
        corpus.write_data(scratch, [], corpus.list_inputs([], request.valid)[1], request.encoding, data.tokenizer)
        valid = open_data(scratch)
        data.splits |= valid.splits
        data.streams |= valid.streams
    return data


def _checksums(data: TokenData) -> dict[str, str]:
    return {name: split.sha256 for name, split in data.splits.items()}


def _inherit(settings: Settings, earlier: Pretrained, owner: Path | None) -> Settings:
    fixed = dataclasses.asdict(earlier.config.architecture) | {"unit": earlier.config.unit}
    for key in fixed.keys() & settings.keys():
        if settings[key] != fixed[key]:
            raise ElmoError(
                f"{owner} has {key}={fixed[key]}, which --from cannot change to {settings[key]}. Leave it out."
            )
    return settings | fixed


def _too_short(minutes: float, spent: float, step: float) -> ElmoError:
    enough = math.ceil((spent + 10 * step + 2) / 6) / 10
    return ElmoError(
        f"--minutes {minutes:g} is too short to finish a step: getting ready took {spent:.1f} s, and a step needs "
        f"about {step:.2f} s. Give --minutes {enough:g} or more, or count in --steps."
    )


def _plan_for_minutes(
    request: Request,
    settings: Settings,
    situation: plan.Situation,
    stream: Stream,
    counts: np.ndarray,
    backend: Backend,
) -> Config:
    """Plan for a nominal machine, time that plan's steps on this one, and plan again."""
    budget = settings["minutes"] * 60
    guess = plan.plan(settings, situation, budget * cost.NOMINAL_RATE)
    cost.check_memory(guess)
    rate = cost.measure_rate(guess, stream, counts, backend, min(0.01 * budget + 0.1, 2))
    spent = time.monotonic() - request.started
    config = plan.plan(settings, situation, max(0.95 * (budget - spent), 0.1) * rate)
    step_seconds = config.step_tokens * cost.token_work(config) / rate
    if spent + step_seconds > budget:
        raise _too_short(settings["minutes"], spent, step_seconds)
    return config


def begin(request: Request, folder: Path, backend: Backend) -> tuple[Job, int]:
    """Create `folder`, whole and with a first checkpoint. Returns the job and the tokens it trains on."""
    earlier = load_model(request.start_from) if request.start_from else None
    settings = _inherit(request.settings, earlier, request.start_from) if earlier else request.settings
    if "minutes" in settings and backend.device == "cpu":
        settings = {"most_characters": plan.most_characters(settings["minutes"], backend.workers)} | settings
    most = settings.get("most_characters", 0)
    with storage.new_folder(folder) as staging:
        data = _load_data(request, staging / TOKENS, most, earlier.tokenizer if earlier else None, request.start_from)
        tokenizer, (stream, passages) = data.tokenizer, validation.separate(data)
        counts = count_tokens(stream, tokenizer.size)
        situation = plan.Situation(tokenizer.unit, tokenizer.size, len(stream), backend.workers, earlier is not None)
        if "minutes" in settings:
            config = _plan_for_minutes(request, settings, situation, stream, counts, backend)
        else:
            config = plan.plan(settings, situation)
        cost.check_memory(config)
        network = earlier.network if earlier else BiLM(config.architecture)
        if not earlier:
            initialise(network, stream, counts, config.seed, backend)
        trainer = Trainer(network.to(backend.device), stream, counts, tokenizer.free_standing(), config, backend)
        most_steps = math.ceil(plan.most_tokens(situation) / config.step_tokens)
        run = Run(config, request.settings, _checksums(data), str(backend), most_steps)
        job = Job(staging, run, trainer, tokenizer, passages, request.started)
        tokenizer.save(staging)
        save_config(staging, config)
        job.save()
    job.folder = folder
    return job, len(stream)


def _change_budget(run: Run, key: str, value: float, corpus_tokens: int) -> None:
    """Continue on the schedule that this budget would have had from the start."""
    config = run.config
    if key == "minutes":
        steps = math.ceil(run.step * value * 60 / run.seconds) if run.step else config.steps
    else:
        steps = int(value) if key == "steps" else math.ceil(value * corpus_tokens / config.step_tokens)
    if steps < run.step or (steps == run.step < config.steps):
        raise ElmoError(f"--{key} {value:g} is used up: the run is at step {run.step}. Give more, or leave it out.")
    if steps > run.step:
        log.warning(f"The budget is now --{key} {value:g}; the learning rate follows that budget's schedule from here.")
        run.config = dataclasses.replace(config, steps=steps, pace=[], minutes=value if key == "minutes" else None)
        run.most_steps = max(run.most_steps, steps)
        run.settings = {name: kept for name, kept in run.settings.items() if name not in BUDGETS} | {key: value}


def carry_on(request: Request, folder: Path, checkpoint: Checkpoint, backend: Backend) -> tuple[Job, int]:
    """Pick up the run in `folder` from its checkpoint."""
    run, tokenizer = checkpoint.run, load_tokenizer(folder)
    changed = {key: value for key, value in request.settings.items() if value != run.settings.get(key)}
    for key in sorted(changed.keys() - {*BUDGETS, *_MAY_CHANGE}):
        if changed[key] != getattr(run.config, key):
            raise ElmoError(
                f"{request.out} was started with {key}={getattr(run.config, key)}, and --resume cannot change it to "
                f"{changed[key]}. Leave it out, or train a new model with --from {request.out}."
            )
    data = _load_data(request, folder / TOKENS, run.config.most_characters, tokenizer, request.out)
    if _checksums(data) != run.data:
        raise ElmoError(
            f"The corpus or the --valid text is not what {request.out} was started on. Give the same files, "
            f"or train a new model on these with --from {request.out}."
        )
    if run.arithmetic != str(backend):
        log.warning(f"The run began with {run.arithmetic}; with {backend} it will not match bit for bit.")
    stream, passages = validation.separate(data)
    run.config = dataclasses.replace(run.config, **{key: changed[key] for key in _MAY_CHANGE if key in changed})
    for key in changed.keys() & {*BUDGETS}:
        _change_budget(run, key, changed[key], len(stream))
    network, counts = BiLM(run.config.architecture).to(backend.device), count_tokens(stream, tokenizer.size)
    trainer = Trainer(network, stream, counts, tokenizer.free_standing(), run.config, backend)
    checkpoint.restore(trainer.tensors())
    return Job(folder, run, trainer, tokenizer, passages, request.started - run.seconds), len(stream)
