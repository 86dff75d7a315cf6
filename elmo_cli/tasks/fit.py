"""The work of `elmo fit`: read the examples, run the language models once, fit a head, and leave a task folder."""

import dataclasses
import itertools
import json
import math
import shutil
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch

from elmo_cli import storage
from elmo_cli.documents.files import open_source
from elmo_cli.documents.lines import STDIN, name_of
from elmo_cli.documents.source import AUTOMATIC, Columns, Input, Layout
from elmo_cli.errors import ElmoError, Interrupted, Terminated, counted, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.folder import load_model
from elmo_cli.storage import SUMMARY
from elmo_cli.tasks import checks, recipe
from elmo_cli.tasks.datasets import Examples, hold_out, read_labelled, with_own_groups
from elmo_cli.tasks.example import count_documents
from elmo_cli.tasks.folder import LEARNED, Fitted, save_task
from elmo_cli.tasks.kind import Kind, Schema, kind_named
from elmo_cli.tasks.loop import FitState, Fitter
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.parse.fit_segmenter import fit_segmenter
from elmo_cli.tasks.predict import score_of
from elmo_cli.tasks.report import REPORT, report
from elmo_cli.tasks.resume import can_resume, find_checkpoint, fingerprint, is_done, is_stopped, unfinished_folder
from elmo_cli.tasks.settings import checked, resolve
from elmo_cli.tasks.stages import Stages
from elmo_cli.tasks.states import States
from elmo_cli.tasks.unlabelled import read_unlabelled, segmented
from elmo_cli.tasks.vocabulary import Vocabulary, with_vectors
from elmo_cli.tensors import checksum
from elmo_cli.tokens.words import SPLITS, is_unsplit
from elmo_cli.training.progress import SILENT, Progress

# With fewer dev examples and fewer words than these, their score is too noisy to stop on.
_MIN_DEV_EXAMPLES, _MIN_DEV_WORDS = 100, 5000


@dataclass
class Request:
    """The arguments of `elmo fit`."""

    model: Path
    train: Sequence[Input]
    task: str
    out: Path
    dev: Input | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    layers: str = "all"
    baseline: bool = False
    vectors: Path | None = None
    split: str | None = None
    layout: Layout = AUTOMATIC
    encoding: str | None = None
    overwrite: bool = False
    resume: bool = False
    minutes: float | None = None
    unlabelled: Sequence[Input] = ()
    began: float = field(default_factory=time.monotonic)
    compare_layers: bool = False

    @property
    def inputs(self) -> list[Path]:
        return [
            path
            for path in (self.model, *self.train, *self.unlabelled, self.dev, self.vectors)
            if isinstance(path, Path)
        ]


def _check(request: Request) -> None:
    if can_resume(request.out) and not (request.resume or request.overwrite):
        raise ElmoError(f"{request.out} is a stopped fit. Add --resume to continue it, or --overwrite to start again.")
    storage.check_folder_output(request.out, storage.TASK, request.overwrite or request.resume, request.inputs)
    if request.inputs.count(STDIN) > 1:
        raise ElmoError("Standard input (-) is named twice, and can be read only once. Save the text to a file.")
    if request.baseline and request.layers != "all":
        raise ElmoError("--baseline uses no language models, so it has no --layers. Give only one of the two.")
    if request.compare_layers and (request.baseline or request.layers != "all"):
        raise ElmoError("--compare-layers compares the mix of all layers with each. Leave out --baseline and --layers.")
    if request.compare_layers and request.minutes:
        raise ElmoError("--compare-layers needs each fit to run to its end, and --minutes could cut some. Give one.")
    if request.split and request.task == "parse":
        raise ElmoError("A parser learns from its treebank how to split text. Leave out --split.")
    if request.layout.tags != "auto" and request.task != "tag":
        raise ElmoError(f"--tags is for --task tag, and this is {request.task}. Leave it out.")


def _split_for(kind: Kind[object, object], examples: Examples, name: str) -> str:
    """How raw text is to be split, where the user has not said."""
    words = [word for example in examples[:1000] for text in example.texts for word in text.words]
    if kind.wanted.needs_words:
        return "characters" if all(len(SPLITS["characters"](word)) == 1 for word in words) else LEARNED
    if sum(map(is_unsplit, words)) > len(words) / 2:
        raise ElmoError(
            f"The texts of {name} have no spaces, so each would be one word. To make each character a word, "
            "as in proteins, add --split characters; to keep them whole, --split whitespace."
        )
    return "unicode"


class _Data(NamedTuple):
    train: Examples
    dev: Examples
    schema: Schema
    split: str
    columns: Columns | None


def _read(request: Request, kind: Kind[object, object], progress: Progress) -> _Data:
    split, train, usual, names = SPLITS[request.split or "unicode"], Examples(), None, list[str]()
    for number, path in enumerate(request.train):
        source = open_source(path, request.layout, request.encoding)
        examples, columns = read_labelled(kind, source, split, usual)
        usual, names = usual or columns, [*names, source.name]
        train += with_own_groups(examples, str(number)) if number else examples
    name = " and ".join(names)
    schema, split_name = kind.schema(train, name, request.layout), request.split or _split_for(kind, train, name)
    labels = [list(kind.labels(example, schema)) for example in train]
    uses = [(label, example.place) for example, found in zip(train, labels, strict=True) for label in found]
    progress.say(checks.summary(train, uses, bool(schema.get("scheme"))))
    checks.warn_of_odd_labels(uses, name)
    if not request.dev:
        return _Data(*hold_out(train, labels, name), schema, split_name, usual)
    dev = read_labelled(kind, open_source(request.dev, request.layout, request.encoding), split, usual, schema)[0]
    checks.warn_of_overlap(dev, checks.digests(train))
    return _Data(train, dev, schema, split_name, usual)


def _prepare(request: Request, device: str, progress: Progress) -> tuple[Fitted, Examples, Examples]:
    """An untrained task, with its training and dev examples."""
    kind, chosen = kind_named(request.task), checked(request.settings, "The fit's settings")
    model = None if request.baseline else load_model(request.model, device)
    train, dev, schema, split, columns = _read(request, kind, progress)
    held, schema = [] if request.dev else dev, kind.baseline_schema(train, schema) if request.baseline else schema
    if count_documents(dev) < _MIN_DEV_EXAMPLES and sum(example.size for example in dev) < _MIN_DEV_WORDS:
        chosen.setdefault("patience", 0)
    held_texts = (text for example in held for text in example.texts if split == LEARNED)
    vocabulary, given = Vocabulary.of((text for example in train for text in example.texts), held_texts), None
    if request.vectors:
        vocabulary, given = with_vectors(vocabulary, request.vectors, request.encoding)
        if chosen.setdefault("word_size", given.shape[1]) != given.shape[1]:
            raise ElmoError(f"{request.vectors} has vectors of {given.shape[1]} numbers. Leave word_size out.")
    has_articles = sum(bool(example.article) for example in train) > len(train) / 2
    if model and has_articles and schema.get("scheme") and chosen.get("head") != "linear":
        chosen.setdefault("document_context", True)
    settings = resolve(kind.defaults, chosen, len(train), sum(example.size for example in train), request.baseline)
    task = Fitted(kind, schema, settings, vocabulary, split, columns, model, request.layers, given is not None)
    task.trained_on = checks.digests(train + held)
    if given is not None:
        task.network.given = torch.from_numpy(given)
    task.network.to(device)
    return task, train, dev


def _new_state(task: Fitted, train: Examples, dev: Examples, raw: Examples, backend: Backend) -> FitState:
    def of_examples(examples: Examples) -> str:
        return fingerprint(([text.words for text in example.texts], example.gold) for example in examples)

    settings = {"task": task.kind.name, "baseline": task.model is None, "layers": task.layer_choice}
    settings |= {"split": task.split, **dataclasses.asdict(task.settings)}
    data = {
        "training examples": of_examples(train),
        "dev examples": of_examples(dev),
        "unlabelled text": of_examples(raw) if raw else "",
        "language models": task.model.fingerprint if task.model else "",
        "word vectors": "" if task.network.given is None else checksum("", {"": task.network.given}),
    }
    return FitState(arithmetic=str(backend), settings=settings, data=data, threads=backend.workers)


def _save(out: Path, task: Fitted, state: FitState, summary: dict[str, Any], found: Score | None) -> None:
    with storage.new_folder(out) as folder:
        save_task(folder, task)
        storage.write_text(folder / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in state.metrics))
        storage.write_text(folder / REPORT, report(summary, state.metrics, found))
        storage.write_text(folder / SUMMARY, json.dumps(summary, indent=1) + "\n")


def _save_stopped(out: Path, task: Fitted, current: Fitter, fitter: Fitter, stop: BaseException) -> Interrupted:
    """Save `current`'s checkpoint, and `fitter`'s weights as a task, which never takes a finished one's place."""
    current.save()
    message = f"Stopped and saved at step {current.state.step}. Repeat the command with --resume."
    if (row := fitter.state.best) and isinstance(fitter.best, Network):
        task.adopt(fitter.best)
        place = out.resolve()
        others = (place.with_name(f"{place.name}-stopped-{count}") for count in itertools.count(1))
        folder = out if storage.is_vacant(out) or is_stopped(out) else next(filter(storage.is_vacant, others))
        summary = {"task": task.kind.name, "metric": row["metric"], "score": row["score"], **task.mix()}
        _save(folder, task, fitter.state, summary | {"stopped": True}, None)
        message += f" {folder} has the best weights so far: dev {row['metric']} {row['score']:.2f}."
    return Interrupted(message, signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)


def choose_backends(name: str, precision: str, device: str, threads: int | None) -> tuple[Backend, Backend]:
    """For training the head, and for all else. int8 is asked of the language models alone."""
    training = choose_backend(name, "auto" if precision == "int8" else precision, device, threads, training=True)
    return training, choose_backend(name, precision, device, threads)


def _check_budget(minutes: float | None, words: int, has_unlabelled: bool) -> None:
    """A rough least: to start, to run the language models, and for each stage to pass over the examples."""
    needed = math.ceil((8 + words / 10_000) * (2 if has_unlabelled else 1) / 6) / 10
    if minutes is not None and minutes < needed:
        raise ElmoError(f"--minutes {minutes:g} is too short for {counted(words, 'word')}. Give {needed:g} or more.")


def _run_stages(request: Request, stages: Stages, train: Examples, raw: Examples) -> tuple[Fitter, dict[str, Any]]:
    """The stage whose weights become the task's, and what the summary says of the others."""
    if (task := stages.task).kind.annotation == "trees":
        task.segmenter = fit_segmenter(stages, cast(Any, train), cast(Any, stages.dev))
        task.schema["segmentation"] = task.segmenter.about
        raw = segmented(task, raw, stages.dev, stages.training)
    stages.kept = first = stages.run(train, stages.task.settings)
    if first.is_cut_short:
        log.warning(
            f"--minutes {request.minutes:g} allowed {first.state.step:,} of the {first.planned_steps:,} steps that "
            "were planned. More minutes should give a better score."
        )
    extras = {"layer_scores": recipe.layer_scores(stages, first, train)} if request.compare_layers else {}
    if raw:
        return recipe.learn_from_raw_text(stages, first, train, raw, request.settings), extras
    if request.minutes and stages.task.kind.annotation == "label":
        return recipe.more_heads(stages, first, train), extras
    return recipe.larger_head(stages, first, train, request.settings) if request.minutes else first, extras


def fit(request: Request, training: Backend, exact: Backend, progress: Progress = SILENT) -> dict[str, Any]:
    """`exact` runs the language models and the last scoring, as `elmo eval` would. Returns the folder's summary."""
    out, folder = request.out, unfinished_folder(request.out)
    with storage.claim(out):
        _check(request)
        task, train, dev = _prepare(request, exact.device, progress)
        _check_budget(request.minutes, sum(example.size for example in train + dev), bool(request.unlabelled))
        raw = (
            read_unlabelled(task, request.unlabelled, request.layout, request.encoding, dev)
            if request.unlabelled
            else []
        )
        state, settings = _new_state(task, train, dev, raw, training), task.settings
        state.settings |= {key: value for key in ("minutes", "compare_layers") if (value := getattr(request, key))}
        if request.resume and not request.overwrite and is_done(out, state):
            return dict(storage.read_json(out / SUMMARY))
        if saved := find_checkpoint(out, state, request.resume, training):
            state.threads, training = saved.run.threads, saved.run.as_begun(training)
            state.arithmetic = str(training)
        counts = count_documents(train), count_documents(dev)
        progress.say(
            f"Plan: a {settings.head} head on {counted(counts[0], 'example')}, for at most "
            f"{counted(settings.epochs, 'epoch')} in batches of {settings.batch_size}, checked on {counts[1]:,} more."
        )
        with closing(States(task.model, task.layers, out.resolve().parent)) as states:
            stages = Stages(task, dev, states, training, exact, state, folder, request.minutes, request.began, progress)
            stages.embed(train + dev)
            if not saved:  # only now, so that a user who forgot --resume has time to stop
                shutil.rmtree(folder, ignore_errors=True)
            try:
                fitter, extras = _run_stages(request, stages, train, raw)
                found, state = stages.score(fitter.best, exact), fitter.state
            except (KeyboardInterrupt, Terminated) as stop:
                if not stages.current:
                    raise
                raise _save_stopped(out, task, stages.current, stages.kept or stages.current, stop) from None
        task.adopt(fitter.best)
        found = score_of(task, dev, exact) if task.segmenter else found
        if request.minutes and not raw and stages.seconds_left() > 30 * request.minutes:
            progress.say("The fit did not need the rest of the time. With --unlabelled, it would use it.")
        assert state.best
        summary = {"task": task.kind.name, **found.as_dict(), **task.mix(), "baseline": request.baseline, **extras}
        summary |= {"train_examples": counts[0], "dev_examples": counts[1], "held_out": request.dev is None}
        summary |= {"unlabelled_examples": len(task.unlabelled), "early_stopping": settings.patience > 0}
        summary |= {"sources": [name_of(STDIN) if path == STDIN else path.name for path in request.train]}
        summary |= {"steps": state.step, "best_step": state.best["step"], "seconds": time.monotonic() - stages.began}
        summary |= {"fingerprint": fingerprint([state.settings, state.data])}
        _save(out, task, state, summary, found)
        shutil.rmtree(folder, ignore_errors=True)
    return summary
