"""The work of `elmo learn`: check every input, pretrain, and fit, under one budget."""

import json
import math
import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from elmo_cli import storage
from elmo_cli.documents.annotations.base import LEAST_DOUBTED
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.gold import is_untouched
from elmo_cli.documents.reading.binary import is_compressed
from elmo_cli.documents.reading.lines import STDIN
from elmo_cli.errors import ElmoError, Interrupted, counted, log, quietly
from elmo_cli.fitting import resume
from elmo_cli.fitting.fit import check_budget, checksum_of, fit_claimed
from elmo_cli.fitting.prepare import Data, read_data, untrained
from elmo_cli.fitting.request import Request, check_request
from elmo_cli.fitting.splits import BY_WORDING
from elmo_cli.fitting.state import fingerprint
from elmo_cli.kernels.backend import Backend
from elmo_cli.learning.baseline import simple_baseline
from elmo_cli.learning.detect import task_of
from elmo_cli.learning.raw_text import (
    Corpus,
    OwnText,
    documents_of,
    is_worth_pretraining,
    lines_of,
    to_label,
    unlabelled_rows,
)
from elmo_cli.model.folder import load_model
from elmo_cli.pretrain import request as pretraining
from elmo_cli.pretrain.train import is_finished, train
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.training import restarts
from elmo_cli.training.budget import Budget
from elmo_cli.training.progress import Brief, Progress, duration

_HEAD_WORDS_A_MINUTE = 1.2e6  # that a head trains on, on two cores
_CORPUS_BYTES_A_MINUTE = 2e7  # reading more would take over a third of the time
_COMPRESSION = 3  # about how much smaller a compressed text is
_OWN_TEXT, _FINGERPRINT = "your texts", "fingerprint"  # in the hidden folder
_LEARNED = "made_by_learn"  # in the summary of a model that another run may replace


def pretraining_share(minutes: float, task: Fitted, words: int) -> float:
    """Of the time. Whatever pretraining leaves, as it does of a small corpus, goes to the fit.

    The first minutes of pretraining give most of its gain, and self-training gains as much as the later ones, so each
    gets half. A parser goes on gaining from twice as long a fit. Many labelled `words` come first: the fit gets what
    two heads need, though never all.
    """
    two_heads = 2 * words * task.settings.epochs / _HEAD_WORDS_A_MINUTE
    return max(min(1 / 3 if task.kind.has_segmenter else 1 / 2, 1 - two_heads / minutes), 0.15)


class _Job(NamedTuple):
    """All that was read and decided before any training."""

    request: Request
    data: Data
    corpus: Corpus
    own: OwnText
    task: Fitted  # with no model
    words: int  # of the training examples


def _is_unfinished(request: Request) -> bool:
    return bool(restarts.steps_saved(request.model.parent)) or resume.has_checkpoints(request.out)


def _check_paths(request: Request, corpus: Corpus, model: Path, minutes: float) -> None:
    inputs = [*request.inputs[1:], *corpus.sources]
    for path in inputs:
        if path == STDIN or path.is_fifo():
            raise ElmoError("learn reads its inputs more than once, so it cannot read a pipe. Save the text to a file.")
    files = filter(Path.is_file, corpus.files["train"])
    size = sum(path.stat().st_size * (_COMPRESSION if is_compressed(path) else 1) for path in files)
    if size > _CORPUS_BYTES_A_MINUTE * max(minutes, 1):
        raise ElmoError(
            f"--minutes {minutes:g} is too short for about {size / 1e6:,.0f} MB of text. Give a part of it, or "
            f"--minutes {math.ceil(size / _CORPUS_BYTES_A_MINUTE)}; or use elmo train, and then elmo fit."
        )
    if _is_unfinished(request) and not (request.resume or request.overwrite):
        raise ElmoError(
            f"The last run for {request.out} is unfinished. Add --resume to continue it, or --overwrite to start again."
        )
    if storage.kind_of(model) == storage.MODEL and not storage.summary_of(model).get(_LEARNED):
        raise ElmoError(
            f"learn would put its model in {model}, which is one that you trained, so even --overwrite leaves it "
            "alone. Choose another --out; or, to use that model, run elmo fit."
        )
    for path, kind in ((request.out, storage.TASK), (model, storage.MODEL)):
        storage.check_folder_output(path, kind, request.overwrite or request.resume, inputs)


def _refuse_empty_cells(request: Request, data: Data) -> None:
    """To `fit`, an empty cell says that no label applies. Here it is as likely to be a row for the task to label."""
    if request.kind.annotation is LABELS and request.layout.doubtful == "auto":
        empty = [text for text in documents_of(data.train) if is_untouched(text, request.kind.annotation)]
        if len(empty) > min(len(data.train) / 2, LEAST_DOUBTED):
            raise empty[0].place.error(
                f"this text and {len(empty) - 1:,} others have no label.\n  If none applies to them, add --doubtful "
                "keep.\n  If nobody has labelled them yet, add --doubtful skip."
            )


def _read(request: Request, corpus: Corpus, budget: Budget, progress: Progress) -> _Job:
    if not request.task:
        request = replace(request, task=task_of(request.train, request.layout, request.encoding))
        progress.say(f"The labels give {request.kind.purpose}, so this is --task {request.task}.")
    check_request(replace(request, model=request.out.resolve().parent), budget.minutes)
    data = read_data(request, progress, BY_WORDING)
    _refuse_empty_cells(request, data)
    request = replace(request, preset=request.kind.preset_for(data.schema))
    with quietly():  # the fit does this again, with its model
        task, labelled, dev = untrained(replace(request, baseline=True), None, data, "cpu")
    rows, words = unlabelled_rows(data), sum(example.size for example in labelled)
    request = replace(request, baseline=not is_worth_pretraining(rows, labelled, corpus))
    own = OwnText([]) if request.baseline else OwnText.of(task, rows, labelled, corpus)
    with nullcontext() if request.baseline else quietly():  # pretraining tells the corpus's faults
        raw = to_label(request, task, rows, corpus, labelled, dev)
    if rows and (raw or own.words):
        progress.say(f"The {counted(len(rows), 'text')} without a label will serve as raw text.")
    check_budget(budget.minutes, words, bool(raw))
    files = [(path.name, path.is_file() and path.stat().st_size) for path in corpus.files["train"]]
    inputs = [*map(checksum_of, (labelled, dev)), own.documents, files, task.dictionary and task.dictionary.as_bytes()]
    notes = {
        "simple_baseline": simple_baseline(task, labelled, dev),
        "unlabelled_rows": len(rows),
        "labels_in_one_column": bool(
            request.kind.annotation.fits_a_cell and data.columns and data.columns.label is not None
        ),
        "pretrained_on_own_texts": bool(own.words),
        "inputs": fingerprint([request.task, sorted(request.settings.items()), *inputs]),
    }
    corpus = replace(corpus, held_out=frozenset(lines_of(documents_of(dev))))
    return _Job(replace(request, notes=notes), data._replace(raw=raw), corpus, own, task, words)


def _open_folder(request: Request) -> None:
    """The hidden folder keeps only work on the same inputs."""
    folder, inputs = request.model.parent, request.notes["inputs"]
    if (folder / _FINGERPRINT).is_file() and (folder / _FINGERPRINT).read_text("utf-8") == inputs:
        return
    if request.resume and _is_unfinished(request):
        raise ElmoError(
            f"{request.out} was started with other files or settings. --resume needs the same: repeat the first "
            "command, or start again with --overwrite in place of --resume."
        )
    shutil.rmtree(folder, ignore_errors=True)
    storage.write_text(folder / _FINGERPRINT, inputs)


def _pretrain(job: _Job, budget: Budget, backend: Backend, workers: int, progress: Progress) -> None:
    request, corpus, model = job.request, job.corpus, job.request.model
    if request.baseline:
        progress.say("There is too little raw text to pretrain on, so the task goes without language models.")
        return
    if request.resume and is_finished(model):
        budget.charge(storage.summary_of(model)["seconds"])
        return
    assert budget.minutes
    settings: dict[str, Any] = {"seed": job.task.settings.seed}
    if not (request.resume and restarts.steps_saved(model.parent)):  # a run keeps the minutes that it was given
        seconds = max(pretraining_share(budget.minutes, job.task, job.words) * budget.seconds_left(), 1)
        settings["minutes"] = round((budget.seconds_spent() + seconds) / 60, 2)
        sources = ["the corpus"] * bool(corpus.sources)
        sources += [f"{counted(job.own.words.total(), 'word')} of {job.data.name}"] * bool(job.own.words)
        progress.say(f"Pretraining on {' and '.join(sources)}, for at most {duration(seconds)}.")
    if job.own.words:
        storage.write_text(own := model.parent / _OWN_TEXT, job.own.as_file())
        corpus = replace(corpus, sources=[own, *corpus.sources], own=own)
    run = pretraining.Request(corpus, model, settings, None, request.resume, request.overwrite, budget, workers, None)
    run.private = job.own.rare_words(job.task.settings.min_documents)
    try:
        train(run, backend, progress)
    finally:
        (model.parent / _OWN_TEXT).unlink(missing_ok=True)
        if not restarts.steps_saved(model.parent):
            shutil.rmtree(model.parent)


def _fit(job: _Job, budget: Budget, training: Backend, exact: Backend, progress: Progress) -> None:
    request, saved = job.request, job.request.resume and resume.saved_state(job.request.out)
    goes_on = bool(saved)
    if saved and not request.baseline:  # --overwrite may have made a new model since
        goes_on = saved.data["language models"] == load_model(request.model).fingerprint
    progress.say(f"Fitting, for at most {duration(budget.seconds_left())}.")
    try:
        with restarts.earlier_work_kept(resume.unfinished_folder(request.out)):
            fit_claimed(replace(request, resume=goes_on, overwrite=True), budget, training, exact, progress, job.data)
    except ElmoError as error:
        if not (request.baseline or isinstance(error, Interrupted)):
            log.warning("The pretrained model is kept. To go on from it, repeat the command with --resume.")
        raise


def model_folder(out: Path) -> Path:
    """Where the pretrained model is left. The task's own copy cannot be trained further."""
    return out.parent / f"{out.name}-model"


def learn(
    request: Request,
    sources: Sequence[Path],
    budget: Budget,
    backends: Callable[[], tuple[Backend, Backend]],
    workers: int,
    progress: Progress,
) -> None:
    """An empty `request.task` is told from the labels. `backends` may compile kernels, so it waits for the checks."""
    assert budget.minutes
    with storage.claim(out := request.out), storage.claim(model := model_folder(out)):
        folder = storage.hidden_sibling(out, "pretraining")
        request = replace(request, model=folder / "model", raw_text_flag="--corpus")
        corpus = Corpus(sources, None, request.encoding, request.layout)
        _check_paths(request, corpus, model, budget.minutes)
        job = _read(request, corpus, budget, progress)
        is_done = request.resume and storage.summary_of(out).get("inputs") == job.request.notes["inputs"]
        if is_done and not (request.overwrite and _is_unfinished(request)):
            log.warning(f"{out} has already finished.")
        else:
            for path, kind in ((out, storage.TASK), (model, storage.MODEL)):
                storage.check_folder_output(path, kind, request.overwrite, [])
            training, exact = backends()
            _open_folder(job.request)
            _pretrain(job, budget, training, workers, Brief(progress))
            _fit(job, budget, training, exact, Brief(progress))
        if is_finished(request.model):
            summary = storage.summary_of(request.model) | {_LEARNED: True}
            storage.write_text(request.model / storage.SUMMARY, json.dumps(summary, indent=1) + "\n")
            storage.replace_folder(request.model, model)
        shutil.rmtree(folder, ignore_errors=True)
