"""Builds the `Job` of a new or a resumed run from a `Request`."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from elmo_cli import hub, storage
from elmo_cli.config import BUDGETS, SHAPE_KEYS, Config, Settings, has_open_vocabulary, save_config
from elmo_cli.documents.reading.lines import name_of
from elmo_cli.errors import ElmoError, counted, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained, check_softmax, load_model, save_word_vectors
from elmo_cli.model.language_model import BiLM
from elmo_cli.model.word_vectors import WordVectors
from elmo_cli.pretrain import cost, plan, validation
from elmo_cli.pretrain.checkpoint import Run, resplit_carried_state
from elmo_cli.pretrain.initialise import copy_pretrained, count_tokens, initialise
from elmo_cli.pretrain.loop import Job
from elmo_cli.pretrain.request import TOKENS, Request, checksums, load_data, reopen_data
from elmo_cli.pretrain.step import Trainer
from elmo_cli.pretrain.word_vectors import can_learn_word_vectors, learn_word_vectors
from elmo_cli.tokens.shards import TokenData
from elmo_cli.tokens.tokenizer import load_tokenizer
from elmo_cli.training.budget import Budget
from elmo_cli.training.checkpoint import Checkpoint
from elmo_cli.training.progress import Progress

_MAY_CHANGE = ("checkpoint_steps", "checkpoint_seconds", "accumulate")  # on resuming, as may the budget


def _describe(request: Request, data: TokenData) -> dict[str, Any]:
    """Names without their folders, since a model may be shared."""
    names = [source.resolve().name if source.exists() else name_of(source) for source in request.corpus.sources]
    return {"sources": names, **dataclasses.asdict(data.splits["train"].counts)}


def _name(model: Path | None) -> str | None:
    if model is None:
        return None
    return model.resolve().name if hub.name_in(model) is None else name_of(model)


def _inherit(settings: Settings, earlier: Pretrained, source: Path | None) -> Settings:
    """Add the settings that the --from model fixes."""
    fixed = {key: getattr(earlier.network.shape, key) for key in SHAPE_KEYS} | {"unit": earlier.tokenizer.unit}
    if earlier.network.token_encoder.open_vocabulary:  # its softmax is rebuilt over the new text's words
        del fixed["vocab_size"]
    if not earlier.network.token_encoder.has_softmax:
        log.warning(f"{source} was imported and has no softmax, so it gets a new one over this corpus's words.")
    for key in fixed.keys() & settings.keys():
        if settings[key] != fixed[key]:
            raise ElmoError(
                f"{source} has {key}={fixed[key]}, which --from cannot change to {settings[key]}. Leave it out."
            )
    return settings | fixed


def _kept_vectors(settings: Settings, earlier: Pretrained | None) -> WordVectors | None:
    """The --from model's word vectors, unless the settings ask for another."""
    if not (earlier and earlier.word_vectors) or settings.get("vector_updates"):
        return None
    return earlier.word_vectors if settings.get("vector_size") in (None, earlier.word_vectors.size // 2) else None


def _plan_for_minutes(
    settings: Settings, budget: Budget, situation: plan.Situation, data: TokenData, counts: np.ndarray, backend: Backend
) -> Config:
    """Plan for a nominal machine, time that plan's steps on this one, and plan again."""
    seconds, ranks = settings["minutes"] * 60, situation.ranks
    stream, passages = validation.separate(data)
    guess = cost.per_process(plan.plan(settings, situation, seconds * cost.NOMINAL_RATE * ranks), ranks)
    cost.check_memory(guess, backend.device)
    rate = cost.measure_rate(guess, stream, counts, backend, min(0.1 + 0.01 * seconds, 2 + 0.002 * seconds))
    rate *= max(0.8 * ranks, 1)  # some time goes on the all-reduce
    scored = cost.FLOAT32_SLOWDOWN * validation.count(validation.final_text(passages))
    scoring = scored * cost.scoring_cost(guess) * cost.token_work(guess) / rate * ranks  # rank 0 does it alone
    spent = budget.seconds_spent() + scoring
    config = plan.plan(settings, situation, max(0.95 * (seconds - spent), 0.1) * rate)
    step_seconds = config.step_tokens * cost.token_work(config) / rate
    if spent + step_seconds > seconds:
        given = budget.minutes or settings["minutes"]
        scale = 2 * given / settings["minutes"] if budget.minutes else 1  # a part grows more slowly than the whole
        enough = math.ceil((spent + 10 * step_seconds + 2) / 6 * scale) / 10
        raise ElmoError(
            f"--minutes {given:g} is too short to finish a step: getting ready and validating take "
            f"{spent:.1f} s, and a step {step_seconds:.2f} s. Give --minutes {enough:g} or more"
            f"{'' if budget.minutes else ', or count in --steps'}."
        )
    return config


def new_job(request: Request, folder: Path, backend: Backend, progress: Progress) -> Job:
    """Plan a run, and create `folder` atomically with its checkpoint at step 0."""
    earlier = load_model(request.start_from) if request.start_from else None
    if earlier and earlier.network.token_encoder.has_softmax:  # an imported model is given a new softmax
        check_softmax(earlier)
    settings = _inherit(request.settings, earlier, request.start_from) if earlier else request.settings
    if has_open_vocabulary(settings):
        settings = {"unit": "word"} | settings
        request = dataclasses.replace(request, settings={"unit": settings["unit"]} | request.settings)
    reused = earlier if earlier and not has_open_vocabulary(settings) else None  # tokenizer, weights and all
    if "minutes" in settings and backend.device == "cpu":
        settings = {"most_characters": plan.most_characters(settings["minutes"], backend.workers)} | settings
    if (vectors := _kept_vectors(settings, earlier)) is not None:
        settings = settings | {"vector_size": vectors.size // 2}
    elif settings.get("vector_size") != 0 and not can_learn_word_vectors():
        settings = settings | {"vector_size": 0}
    limit = settings.get("most_characters", 0)
    with storage.new_folder(folder) as staging:
        data = load_data(request, staging / TOKENS, limit, reused.tokenizer if reused else None, request.start_from)
        tokenizer, (stream, _), ranks = data.tokenizer, validation.separate(data), request.team.size
        if "valid" not in data.streams and len(stream) == len(data.streams["train"]):
            log.warning("The corpus is too small to hold any out, so validation uses the training text.")
        counts = count_tokens(stream, tokenizer.size)
        situation = plan.Situation(
            tokenizer.unit,
            tokenizer.size,
            len(stream),
            backend.workers,
            adapting=earlier is not None,
            ranks=ranks,
            gpu=backend.device != "cpu",
            keeps_vectors=vectors is not None,
            gpu_bytes=cost.memory_of(backend.device),
        )
        if "minutes" in settings:
            config = _plan_for_minutes(settings, request.budget, situation, data, counts, backend)
        else:
            config = plan.plan(settings, situation)
        cost.check_memory(cost.per_process(config, ranks), backend.device)
        network = reused.network if reused else BiLM(config.architecture, tokenizer.names)
        static = None
        if vectors is None and config.vector_size:
            table, static = learn_word_vectors(stream, tokenizer, config, backend.threads, progress)
            vectors = WordVectors(table, tokenizer)
        if not reused:
            with backend.pool():
                initialise(network, stream, counts, config.seed, backend, static)
            if earlier:
                copy_pretrained(network, tokenizer.names, earlier)
        if vectors is not None:
            save_word_vectors(staging, vectors)
        run = Run(
            config=config,
            settings=request.settings,
            data=checksums(data),
            arithmetic=str(backend),
            adapted_from=_name(request.start_from),
            corpus_tokens=len(stream),
            most_steps=math.ceil(plan.max_tokens(situation) / config.step_tokens),
            ranks=ranks,
            corpus=_describe(request, data),
        )
        tokenizer.save(staging)
        save_config(staging, config)
        assemble(request, staging, run, counts, backend, network).save()
    return assemble(request, folder, run, counts, backend, network)  # again, since the shards' folder was renamed


def assemble(
    request: Request, folder: Path, run: Run, counts: np.ndarray, backend: Backend, network: BiLM | None = None
) -> Job:
    """A job on data that `load_data` has prepared. Without a `network`, the caller must fill in the weights."""
    data = reopen_data(request, folder / TOKENS)
    tokenizer, (stream, passages) = data.tokenizer, validation.separate(data)
    network = (network or BiLM(run.config.architecture, tokenizer.names)).to(backend.device)
    trainer = Trainer(network, stream, counts, tokenizer.free_standing(), run.config, backend, request.team)
    if run.step:
        request.budget.charge(run.seconds)
    return Job(folder, run, trainer, tokenizer, passages, request.budget)


def _change_budget(run: Run, key: str, value: float) -> None:
    """Continue on the schedule that this budget would have had from the start."""
    config = run.config
    if key == "minutes":
        steps = math.ceil(run.step * value * 60 / run.seconds) if run.step else config.steps
        steps = min(steps, max(run.most_steps, run.step))
    else:
        steps = int(value) if key == "steps" else math.ceil(value * run.corpus_tokens / config.step_tokens)
    if steps < run.step or (steps == run.step < config.steps):
        raise ElmoError(f"--{key} {value:g} is used up: the run is at step {run.step}. Give more, or leave it out.")
    if steps > run.step:
        log.warning(f"The budget is now --{key} {value:g}. From here the learning rate follows its schedule.")
        run.config = dataclasses.replace(config, steps=steps, pace=[], minutes=value if key == "minutes" else None)
        run.settings = {name: kept for name, kept in run.settings.items() if name not in BUDGETS} | {key: value}


def resume_job(request: Request, folder: Path, checkpoint: Checkpoint[Run], backend: Backend) -> Job:
    """Continue the run in `folder` from its checkpoint."""
    run, tokenizer = checkpoint.run, load_tokenizer(folder)
    changed = {key: value for key, value in request.settings.items() if value != run.settings.get(key)}
    for key in sorted(changed.keys() - {*BUDGETS, *_MAY_CHANGE}):
        if changed[key] != getattr(run.config, key):
            raise ElmoError(
                f"{request.out} was started with {key}={getattr(run.config, key)}, and --resume cannot change it to "
                f"{changed[key]}. Leave it out, or train a new model with --from {request.out}."
            )
    if _name(request.start_from) not in (None, run.adapted_from):
        raise ElmoError(
            f"{request.out} was not started --from {request.start_from}. Leave --from out, or use --overwrite."
        )
    run.config = dataclasses.replace(run.config, **{key: changed[key] for key in _MAY_CHANGE if key in changed})
    for key in changed.keys() & {*BUDGETS}:
        _change_budget(run, key, changed[key])
    data = load_data(request, folder / TOKENS, run.config.most_characters, tokenizer, request.out, run.data)
    backend = run.in_saved_precision(backend)
    run.warn_if_other_backend(backend)
    if (ranks := request.team.size) != run.ranks:
        log.warning(
            f"The run had {counted(run.ranks, 'process')} and now has {ranks}, so it will not match bit for bit."
        )
    run.config, run.ranks = plan.for_ranks(run.config, ranks), ranks
    resplit_carried_state(checkpoint.tensors, run.config.lanes)
    cost.check_memory(cost.per_process(run.config, ranks), backend.device)
    job = assemble(request, folder, run, count_tokens(validation.separate(data)[0], tokenizer.size), backend)
    checkpoint.restore(job.trainer.tensors())
    return job
