"""The work of `elmo fit`: read the examples, run the task's recipe on them, and leave a task folder."""

import json
import math
import signal
import zlib
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from elmo_cli import storage
from elmo_cli.documents.document import Tally
from elmo_cli.errors import ElmoError, Interrupted, Terminated, counted, log, quietly
from elmo_cli.evaluation import bootstrap
from elmo_cli.evaluation.calibration import fit_curve
from elmo_cli.evaluation.evaluate import pairs_of, score_of
from elmo_cli.evaluation.report import REPORT, report
from elmo_cli.fitting import legacy, resume
from elmo_cli.fitting.bag_share import with_best_share
from elmo_cli.fitting.precision import before_check, checked_on, predictions_of, smallest
from elmo_cli.fitting.prepare import Data, folds_for, read_data, untrained
from elmo_cli.fitting.request import Request, check_request
from elmo_cli.fitting.results import Results
from elmo_cli.fitting.splits import BY_WORDING
from elmo_cli.fitting.stages import run_recipe
from elmo_cli.fitting.state import FitState, fingerprint
from elmo_cli.fitting.trainer import Stopped, Trainer
from elmo_cli.fitting.unlabelled import read_unlabelled
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend, in_precision
from elmo_cli.model.folder import load_model
from elmo_cli.storage import SUMMARY
from elmo_cli.tasks import checks
from elmo_cli.tasks.counts import counts_of, in_words
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tasks.folder import save_task
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.pipeline import Running
from elmo_cli.tasks.recipes import Job, Role, Stage
from elmo_cli.tensors import checksum
from elmo_cli.training import restarts
from elmo_cli.training.budget import Budget
from elmo_cli.training.environment import environment
from elmo_cli.training.progress import SILENT, Progress


def choose_backends(name: str, precision: str, device: str, threads: int | None) -> tuple[Backend, Backend]:
    """For training the head, and for all else. With int8, the head trains as with auto."""
    training = choose_backend(name, "auto" if precision == "int8" else precision, device, threads, training=True)
    return training, choose_backend(name, precision, device, threads)


def check_budget(minutes: float | None, words: int, has_unlabelled: bool) -> None:
    """A rough least: to start, to run the language models, and for each stage to pass over the examples."""
    needed = math.ceil((8 + words / 10_000) * (2 if has_unlabelled else 1) / 6) / 10
    if minutes is not None and minutes < needed:
        raise ElmoError(f"--minutes {minutes:g} is too short for {counted(words, 'word')}. Give {needed:g} or more.")


def checksum_of(examples: Examples) -> str:
    return fingerprint(
        ([text.words or (text.part and text.part.whole.text) or () for text in example.texts], example.gold)
        for example in examples
    )


def _identity(
    request: Request,
    minutes: float | None,
    task: Fitted,
    train: Examples,
    dev: Examples,
    raw: Examples,
    backend: Backend,
) -> FitState:
    settings = {"task": task.kind.name, "baseline": task.model is None, "layers": task.layer_choice}
    settings |= {"split": task.split, **asdict(task.settings)}
    flags = {"minutes": minutes, "compare_layers": request.compare_layers, "folds": request.folds}
    settings |= {key: value for key, value in flags.items() if value} | {"doubtful": request.layout.doubtful}
    data = {
        "training examples": checksum_of(train),
        "dev examples": checksum_of(dev),
        "unlabelled text": checksum_of(raw) if raw else "",
        "language models": task.model.fingerprint if task.model else "",
        "word vectors": "" if task.network.given is None else checksum("", {"": task.network.given}),
    }
    if task.dictionary:
        data["dictionary terms"] = f"{zlib.crc32(task.dictionary.as_bytes()):08x}"
    return FitState(arithmetic=str(backend), settings=settings, data=data, threads=backend.workers)


def _recipe(trainer: Trainer, budget: Budget) -> list[Stage]:
    task, request = trainer.task, trainer.request
    layers = range(len(task.layers.weights)) if task.layers and request.compare_layers else ()
    recipe = task.kind.recipe(Job(task.settings, request.settings, bool(budget.minutes), bool(trainer.raw), layers))
    return legacy.recipe_then(recipe) if legacy.began(trainer.identity) else recipe


def _explain_choice(trainer: Trainer, results: Results) -> None:
    """If the first head is kept, though there was more to try."""
    first, later = results.first_head, [stage for stage in results if stage.role in (Role.CANDIDATE, Role.STUDENT)][1:]
    if results.kept is not first:
        return
    if not later:
        why = "had none of the --minutes left for it"
    elif first.state.stops_early and not results[later[0]].is_starved:
        why = "did not raise the dev score"
    else:
        why = "had too little of the --minutes"
    if trainer.raw:
        log.warning(f"The unlabelled text {why}, so the task is the one fitted without it.")
    elif later:
        trainer.progress.say(f"{later[0].title}, {why}, so the task is the first.")


def _finished(trainer: Trainer, results: Results) -> tuple[Fitted, Score]:
    """The task as it is stored, with thresholds and calibration from the dev examples; and its dev score."""
    _explain_choice(trainer, results)
    task = trainer.task.with_networks(results.networks)
    task.unlabelled = checks.digests(results.kept.raw)
    task.schema = with_best_share(task, trainer.dev, trainer.states, trainer.exact)
    trainer.progress.update("choosing the precision")
    examples = checked_on(trainer.dev, trainer.train)
    task = smallest(task, examples, trainer.states, trainer.exact, trainer.request.precision)
    backend = in_precision(trainer.exact, task.precision)
    predictions = predictions_of(task, trainer.dev, backend)
    task.schema = task.kind.tuned(trainer.dev, predictions, task.schema)
    if task.kind.has_confidences:
        curve = fit_curve(pairs_of(task, trainer.dev, predictions), task.kind.annotation, task.schema)
        task.schema = structs.replace(task.schema, calibration=curve)
    return task, score_of(task, trainer.dev, predictions, Running(backend))


def _cross_validate(main: Trainer, data: Data, folds: list[Examples], budget: Budget) -> dict[str, Any]:
    """Each fold is scored by a fit like the main one, which has seen nothing of it: not even to stop on."""
    scores, request = list[Score](), main.request
    for number, fold in enumerate(folds, 1):
        main.progress.say(f"Fold {number} of {len(folds)}")
        share, rest = budget.part(1 / (len(folds) - len(scores))), data.copies.without(data.train, fold)
        with quietly():  # the data's faults have been told
            schema = request.kind.schema(rest, f"{data.name} without fold {number}", request.layout)
            without_fold = data._replace(train=rest, schema=schema)
            task, train, dev = untrained(request, main.task.model, without_fold, main.exact.device)
        trainer = replace(main, task=task, train=train, dev=dev)
        folder = resume.unfinished_folder(request.out) / f"fold-{number}"
        results = Results(run_recipe(_recipe(trainer, share), trainer, folder, before_check(share, task, dev + fold)))
        task = _finished(trainer, results)[0]
        backend = in_precision(main.exact, task.precision)
        scores.append(score_of(task, fold, predictions_of(task, fold, backend), Running(backend)))
    each = [score.score for score in scores]
    interval = bootstrap.interval_of_mean(scores, list(map(bootstrap.units_of, folds)))
    return {"folds": each, "score": sum(each) / len(each), "interval": interval}


def _save(out: Path, task: Fitted, state: FitState, summary: dict[str, Any], found: Score | None) -> None:
    with storage.new_folder(out) as folder:
        save_task(folder, task)
        storage.write_text(folder / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in state.metrics))
        storage.write_text(folder / REPORT, report(summary, state.metrics, found))
        storage.write_text(folder / SUMMARY, json.dumps(summary, indent=1) + "\n")


def _save_stopped(trainer: Trainer, results: Results, stop: BaseException) -> Interrupted:
    """Save the best weights so far as a task. That is never `out`, which holds only finished ones."""
    last, cause = (stop.so_far, stop.__cause__) if isinstance(stop, Stopped) else (list(results.values())[-1], stop)
    best = results.kept if results.of(Role.CANDIDATE) else last
    message = f"Stopped and saved at step {last.state.step}. Repeat the command with --resume."
    if (row := best.state.best) and isinstance(best.network, Network):
        task = trainer.task.with_networks([best.network])
        folder = resume.stopped_folder(trainer.request.out, trainer.identity)
        summary = {"task": task.kind.name, "metric": row["metric"], "score": row["score"], **task.mix()}
        _save(folder, task, best.state, summary | {"stopped": True, "fingerprint": trainer.identity.fingerprint}, None)
        message += f" Until then, {folder} has the best weights so far: dev {row['metric']} {row['score']:.2f}."
    return Interrupted(message, signal.SIGTERM if isinstance(cause, Terminated) else signal.SIGINT)


def _train_and_save(trainer: Trainer, data: Data, folds: list[Examples], budget: Budget) -> dict[str, Any]:
    request, results, extras = trainer.request, Results(), dict[str, Any]()
    counts, settings = counts_of(trainer.train, "train_") | counts_of(trainer.dev, "dev_"), trainer.task.settings
    trainer.progress.detail(
        f"Plan: a {request.kind.head_name(trainer.task.schema, settings)} head on {in_words(counts, 'train_')}, for at "
        f"most {counted(settings.epochs, 'epoch')} in batches of {settings.batch_size}, "
        f"checked on {in_words(counts, 'dev_')}."
    )
    try:
        share, folder = budget.part(1 / (1 + len(folds))), resume.unfinished_folder(request.out)
        results.update(
            run_recipe(_recipe(trainer, budget), trainer, folder, before_check(share, trainer.task, trainer.dev))
        )
        task, found = _finished(trainer, results)
        if probes := {str(stage.layer): result.score for stage, result in results.items() if stage.role is Role.PROBE}:
            extras["layer_scores"] = {"mix": results.first_head.score} | probes
        extras["interval"] = bootstrap.interval(found, bootstrap.units_of(trainer.dev))
        if folds:
            extras |= {"dev_score": found.score, **_cross_validate(trainer, data, folds, budget)}
    except (KeyboardInterrupt, Terminated) as stop:
        if not (results or isinstance(stop, Stopped)):
            raise
        raise _save_stopped(trainer, results, stop) from None
    if budget.minutes and not (trainer.raw or folds) and budget.seconds_left() > 30 * budget.minutes:
        trainer.progress.say(
            f"The fit did not need the rest of the time. With {request.raw_text_flag}, it would use it."
        )
    state = results.kept.state
    assert state.best
    summary = {"task": task.kind.name, **found.as_dict(), **task.mix(), "baseline": request.baseline, **extras}
    summary |= {
        **counts,
        **request.notes,
        "held_out": data.dev is None,
        "stored": {"precision": task.precision, "rounding": task.rounding},
    }
    raw = {checks.digest(document) for example in results.kept.raw for document in example.documents}
    summary |= {"unlabelled_examples": len(raw), "early_stopping": settings.patience > 0}
    summary |= {"steps": state.step, "best_step": state.best["step"]}
    summary |= {"seconds": budget.seconds_spent(), "fingerprint": trainer.identity.fingerprint}
    summary |= environment(trainer.exact.device, trainer.exact.threads)
    try:
        _save(request.out, task, state, summary, found)
    except (OSError, ElmoError):
        log.warning("The fit is kept. Repeat the command with --resume to write its task.")
        raise
    resume.clear_up(request.out, trainer.identity)
    return summary


def fit_claimed(
    request: Request, budget: Budget, training: Backend, exact: Backend, progress: Progress, data: Data | None = None
) -> dict[str, Any]:
    """`fit`, for a caller that has claimed the output, and may have read the `data`."""
    check_request(request, budget.minutes)
    out, saved = request.out, resume.saved_state(request.out) if request.resume else None
    old = saved if saved and legacy.began(saved) else None
    model = None if request.baseline else load_model(request.model, exact.device)
    data = data or read_data(request, progress, legacy.ExactCopies() if old else BY_WORDING)
    if old:
        request = legacy.request_then(request, data.schema, old)
    if not request.preset and (preset := request.kind.preset_for(data.schema)):
        log.warning(f"{data.name} seems to hold {preset}. For settings that suit them, add --config {preset}.")
    folds = folds_for(request, data)
    task, train, dev = untrained(request, model, data, exact.device)
    check_budget(budget.minutes, sum(e.size for e in train + dev) * (1 + len(folds)), bool(request.unlabelled))
    raw = data.raw or []
    if request.unlabelled:
        raw = read_unlabelled(task, request.unlabelled, request.layout, request.encoding, dev)
    for examples in (train + dev, raw):
        with Tally() as tally:
            task.kind.check_inputs(examples, task.schema, tally)

    identity = _identity(request, budget.minutes, task, train, dev, raw, training)
    if old:
        identity = legacy.identity_then(identity, old)
    if request.resume and not request.overwrite and resume.is_done(out, identity, saved):
        return dict(storage.read_json(out / SUMMARY))
    if saved:
        resume.check_same_fit(out, saved, identity)
        training = saved.in_saved_precision(training)
        saved.warn_if_other_backend(training)
        identity = replace(identity, threads=saved.threads, arithmetic=str(training))
    elif request.resume:
        log.warning("There is no checkpoint yet: starting from the beginning.")
    elif resume.has_checkpoints(out):
        log.warning(f"Starting again. To continue the stopped fit of {out} instead, stop now and add --resume.")
        restarts.set_aside(resume.unfinished_folder(out))
    with closing(task.states(out.resolve().parent)) as states:
        trainer = Trainer(request, task, train, dev, raw, states, training, exact, identity, progress)
        return _train_and_save(trainer, data, folds, budget)


def fit(
    request: Request, budget: Budget, training: Backend, exact: Backend, progress: Progress = SILENT
) -> dict[str, Any]:
    """`exact` runs the language models, and the task before it is rounded. Returns the folder's summary."""
    with storage.claim(request.out), restarts.earlier_work_kept(resume.unfinished_folder(request.out)):
        return fit_claimed(request, budget, training, exact, progress)
