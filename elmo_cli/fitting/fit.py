"""The work of `elmo fit`: read the examples, run the language models once, fit a head, and leave a task folder."""

import dataclasses
import json
import math
import signal
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import structs

from elmo_cli import storage
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import Tally
from elmo_cli.errors import ElmoError, Interrupted, Terminated, counted, log, quietly
from elmo_cli.evaluation import bootstrap
from elmo_cli.evaluation.calibration import fit_curve
from elmo_cli.evaluation.evaluate import pairs_of, score_of
from elmo_cli.evaluation.report import REPORT, report
from elmo_cli.fitting import recipe, resume
from elmo_cli.fitting.loop import FitState, Fitter, fingerprint
from elmo_cli.fitting.prepare import Data, read_data, untrained
from elmo_cli.fitting.request import Request, check_request
from elmo_cli.fitting.splits import folds_of, without_copies
from elmo_cli.fitting.stages import Stages
from elmo_cli.fitting.unlabelled import read_unlabelled
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.folder import load_model
from elmo_cli.storage import SUMMARY
from elmo_cli.tasks.counts import counts_of, in_words
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tasks.folder import save_task
from elmo_cli.tasks.kind import kind_named
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.pipeline import Running
from elmo_cli.tasks.settings import checked
from elmo_cli.tensors import checksum
from elmo_cli.training import restarts
from elmo_cli.training.progress import SILENT, Progress

_LEAST_RANKED = 5


def _new_state(task: Fitted, train: Examples, dev: Examples, raw: Examples, backend: Backend) -> FitState:
    def of_examples(examples: Examples) -> str:
        return fingerprint(
            ([text.words or (text.part and text.part.whole.text) or () for text in example.texts], example.gold)
            for example in examples
        )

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


def _save_stopped(out: Path, stages: Stages, current: Fitter, stop: BaseException) -> Interrupted:
    """Save a checkpoint, and the best weights so far as a task. That is never `out`, which holds only finished ones."""
    current.save()
    task, fitter = stages.task, stages.kept or current
    message = f"Stopped and saved at step {current.state.step}. Repeat the command with --resume."
    if (row := fitter.state.best) and isinstance(fitter.best, Network):
        task.adopt([fitter.best])
        summary = {"task": task.kind.name, "metric": row["metric"], "score": row["score"], **task.mix()}
        summary |= {"stopped": True, "fingerprint": stages.template.fingerprint}
        _save(folder := resume.stopped_folder(out, stages.template), task, fitter.state, summary, None)
        message += f" Until then, {folder} has the best weights so far: dev {row['metric']} {row['score']:.2f}."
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


def _fit_segmenter(stages: Stages, train: Examples) -> None:
    task, make = stages.task, stages.task.kind.module("segmenter_head").lesson
    lesson, task.schema = make(train, stages.dev, task.schema, task.settings, stages.training, bool(stages.minutes))
    stages.progress.say("The segmenter")
    fitter = stages.fit(lesson.network, lesson.sizes, lesson.settings, lesson.loss, lesson.score, lesson.dev_words, 0.2)
    if fitter.is_cut_short and (done := fitter.words_read / sum(lesson.sizes)) < lesson.least_epochs:
        log.warning(
            f"--minutes {stages.minutes:g} allowed the segmenter {done:.1f} of its usual {2 * lesson.least_epochs:.1f} "
            "epochs. More minutes should split words and sentences better."
        )
    stages.progress.say("The parser")
    task.segmenter = fitter.best


def _run_stages(request: Request, stages: Stages, train: Examples, raw: Examples) -> tuple[Fitter, dict[str, Any]]:
    """The stage whose weights become the task's, and what the summary says of the others."""
    if stages.task.kind.has_segmenter:
        _fit_segmenter(stages, train)
    stages.kept = first = stages.run(train, stages.task.settings)
    if first.is_cut_short:
        log.warning(
            f"--minutes {request.minutes:g} allowed {first.state.step:,} of the {first.planned_steps:,} steps that "
            "were planned. More minutes should give a better score."
        )
    extras = {"layer_scores": recipe.layer_scores(stages, first, train)} if request.compare_layers else {}
    if raw:
        return recipe.learn_from_raw_text(stages, first, train, raw, request.settings), extras
    if request.minutes and stages.task.kind.annotation in (LABEL, LABELS, VALUE):
        return recipe.more_heads(stages, first, train), extras
    return recipe.larger_head(stages, first, train, request.settings) if request.minutes else first, extras


def _finish(stages: Stages, fitter: Fitter) -> Score:
    """Make the stage's weights the task's, choose thresholds and calibrate on the dev examples, and score them."""
    task, dev = stages.task, stages.dev
    task.adopt([fitter.best, *stages.others])
    predictions = task.predict_with(task.networks, dev, stages.states, stages.exact)
    task.schema = task.kind.tuned(dev, predictions, task.schema)
    if task.kind.annotation not in (VALUE, CLUSTERS):
        curve = fit_curve(pairs_of(task, dev, predictions), task.kind.annotation, task.schema)
        task.schema = structs.replace(task.schema, calibration=curve)
    return score_of(task, dev, predictions, Running(stages.exact))


def _cross_validate(request: Request, main: Stages, data: Data, folds: list[Examples]) -> dict[str, Any]:
    """Each fold is scored by a fit like the main one, which has seen nothing of it: not even to stop on."""
    scores, kind = list[Score](), main.task.kind
    for number, fold in enumerate(folds, 1):
        main.progress.say(f"Fold {number} of {len(folds)}")
        held = set(map(id, fold))
        rest = [e for e in data.train if id(e) not in held] if data.as_written else without_copies(data.train, fold)
        with quietly():  # the data's faults have been told
            schema = kind.schema(rest, f"{data.name} without fold {number}", request.layout)
            task, train, dev = untrained(
                request, main.task.model, data._replace(train=rest, schema=schema), main.exact.device
            )
        stages = dataclasses.replace(
            main, task=task, dev=dev, folder=main.folder / f"fold-{number}", count=0, kept=None, others=()
        )
        stages.share = (number + 1) / (len(folds) + 1)
        stages.embed(train + dev + fold)
        try:
            fitter = _run_stages(request, stages, train, [])[0]
        finally:
            main.current = stages.current
        _finish(stages, fitter)
        scores.append(
            score_of(task, fold, task.predict_with(task.networks, fold, main.states, main.exact), Running(main.exact))
        )
        main.began = stages.began
    each = [score.score for score in scores]
    interval = bootstrap.interval_of_mean(scores, list(map(bootstrap.units_of, folds)))
    return {"folds": each, "score": sum(each) / len(each), "interval": interval}


def _fit(request: Request, training: Backend, exact: Backend, progress: Progress) -> dict[str, Any]:
    out, folder = request.out, resume.unfinished_folder(request.out)
    check_request(request)
    checked(request.settings, "The fit's settings")
    if request.resume and (saved := resume.newest_checkpoint(folder)) and not saved.run.settings.get("min_documents"):
        request.settings = {"min_documents": 0, **request.settings}
        log.warning("This fit was begun with every word kept, so its task will name rare ones. To share it, fit again.")
    as_written = bool(request.resume and saved and "doubtful" not in saved.run.settings)
    model = None if request.baseline else load_model(request.model, exact.device)
    data = read_data(request, progress, as_written)
    labels = data.labels(kind_named(request.task))
    folds = folds_of(data.train, labels, request.folds, data.name, as_written) if request.folds else []
    if request.task == "regress" and min(map(len, folds), default=_LEAST_RANKED) < _LEAST_RANKED:
        raise ElmoError(
            f"A correlation needs {_LEAST_RANKED} examples in each fold of {data.name}. Give fewer --folds."
        )
    task, train, dev = untrained(request, model, data, exact.device)
    _check_budget(request.minutes, sum(e.size for e in train + dev) * (1 + len(folds)), bool(request.unlabelled))
    raw = read_unlabelled(task, request.unlabelled, request.layout, request.encoding, dev) if request.unlabelled else []
    for examples in (train + dev, raw):
        with Tally() as tally:
            task.kind.check_inputs(examples, task.schema, tally)
    state, settings = _new_state(task, train, dev, raw, training), task.settings
    state.settings |= {key: value for key in ("minutes", "compare_layers", "folds") if (value := getattr(request, key))}
    state.settings |= {} if as_written else {"doubtful": request.layout.doubtful}
    if request.resume and not request.overwrite and resume.is_done(out, state):
        return dict(storage.read_json(out / SUMMARY))
    if saved := resume.find_checkpoint(out, state, training) if request.resume else None:
        state.threads, training = saved.run.threads, saved.run.as_begun(training)
        state.arithmetic = str(training)
    counts = counts_of(train, "train_") | counts_of(dev, "dev_")
    head = task.kind.head_name(task.schema, settings)
    progress.say(
        f"Plan: a {head} head on {in_words(counts, 'train_')}, for at most {counted(settings.epochs, 'epoch')} "
        f"in batches of {settings.batch_size}, checked on {in_words(counts, 'dev_')}."
    )
    with closing(task.states(out.resolve().parent)) as states:
        stages = Stages(task, dev, states, training, exact, state, folder, request.minutes, request.began, progress)
        if not saved and resume.has_checkpoints(out):
            log.warning(f"Starting again. To continue the stopped fit of {out} instead, stop now and add --resume.")
            restarts.set_aside(folder)
        stages.embed(train + dev)
        try:
            stages.share = 1 / (1 + len(folds))
            fitter, extras = _run_stages(request, stages, train, raw)
            found = _finish(stages, fitter)
            extras["interval"] = bootstrap.interval(found, bootstrap.units_of(dev))
            if folds:
                extras |= {"dev_score": found.score, **_cross_validate(request, stages, data, folds)}
        except (KeyboardInterrupt, Terminated) as stop:
            if not stages.current:
                raise
            raise _save_stopped(out, stages, stages.current, stop) from None
    if request.minutes and not (raw or folds) and stages.seconds_left() > 30 * request.minutes:
        progress.say("The fit did not need the rest of the time. With --unlabelled, it would use it.")
    assert fitter.state.best
    summary = {"task": task.kind.name, **found.as_dict(), **task.mix(), "baseline": request.baseline, **extras}
    summary |= {**counts, "held_out": data.dev is None}
    summary |= {"unlabelled_examples": len(task.unlabelled), "early_stopping": settings.patience > 0}
    summary |= {"steps": fitter.state.step, "best_step": fitter.state.best["step"]}
    summary |= {"seconds": time.monotonic() - stages.began, "fingerprint": state.fingerprint}
    try:
        _save(out, task, fitter.state, summary, found)
    except (OSError, ElmoError):
        log.warning("The fit is kept. Repeat the command with --resume to write its task.")
        raise
    resume.clear_up(out, state)
    return summary


def fit(request: Request, training: Backend, exact: Backend, progress: Progress = SILENT) -> dict[str, Any]:
    """`exact` runs the language models and the last scoring, as `elmo eval` would. Returns the folder's summary."""
    with storage.claim(request.out), restarts.earlier_work_kept(resume.unfinished_folder(request.out)):
        return _fit(request, training, exact, progress)
