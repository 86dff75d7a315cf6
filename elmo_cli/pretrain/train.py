"""The work of `elmo train`: start or resume a run, train, and leave a finished model."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, cast

from elmo_cli import storage
from elmo_cli.config import save_config
from elmo_cli.errors import ElmoError, counted, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.card import CARD, card
from elmo_cli.model.folder import WEIGHTS
from elmo_cli.pretrain import checkpoint, prepare, report, validation
from elmo_cli.pretrain.checkpoint import Run
from elmo_cli.pretrain.corpus_hash import corpus_hashes
from elmo_cli.pretrain.loop import Job, run_loop, write_metrics
from elmo_cli.pretrain.request import TOKENS, Request
from elmo_cli.storage import SUMMARY
from elmo_cli.tensors import read_tensors
from elmo_cli.training import restarts
from elmo_cli.training.checkpoint import FOLDER, keep_newest
from elmo_cli.training.environment import environment
from elmo_cli.training.progress import SILENT, Progress

_FEW_STEPS = 50  # a run that the clock ends before these does not replace a model


def _replacement(out: Path) -> Path:
    """The hidden folder in which a new model is trained, so that the old one stays until the new one is finished."""
    return storage.hidden_sibling(out, "replacement")


def is_finished(out: Path) -> bool:
    """Whether `out` is a finished model, which no unfinished run is to replace."""
    return bool(storage.summary_of(out)) and not restarts.steps_saved(_replacement(out))


def check_request(request: Request) -> None:
    inputs = [*request.corpus.sources, *filter(None, [request.corpus.valid, request.start_from])]
    if request.config_file and request.overwrite:  # --resume alone may be given the run's own config.json
        inputs.append(request.config_file)
    if _replacement(request.out).exists() and not (request.overwrite or request.resume):
        raise ElmoError(
            f"The last run for {request.out} is unfinished. Add --resume to continue it, or --overwrite to start again."
        )
    storage.check_folder_output(request.out, storage.MODEL, request.overwrite or request.resume, inputs)


def _folder_to_resume(request: Request) -> Path | None:
    out, replacement = request.out, _replacement(request.out)
    if replacement.exists():
        if not request.overwrite and not storage.is_vacant(out):
            raise ElmoError(
                f"An unfinished run that will replace {out} waits in {replacement}. "
                "Add --overwrite to continue it, or delete that folder."
            )
        return replacement
    # With --overwrite, a finished model in `out` is the old one: the new run stopped before its first checkpoint.
    return None if request.overwrite and (out / SUMMARY).exists() else out


def _open(request: Request, backend: Backend, progress: Progress) -> Job:
    out, replacement = request.out, _replacement(request.out)
    storage.remove_partials(replacement)
    if request.resume:
        folder = _folder_to_resume(request)
        if folder and (saved := checkpoint.load_checkpoint(folder)):
            if saved.run.best and not (folder / WEIGHTS).exists():
                raise ElmoError(f"{folder / WEIGHTS} is gone. Restore it, or start again with --overwrite.")
            job = prepare.resume_job(request, folder, saved, backend)
            if job.run.step == job.run.config.steps:
                log.warning(f"{out} has already finished its {counted(job.run.step, 'step')}.")
            elif job.run.step:
                log.warning(f"Resuming from step {job.run.step}.")
            else:
                log.warning("There is no checkpoint past step 0 yet: starting from the beginning.")
            return job
        if (out / WEIGHTS).exists() and not request.overwrite:
            raise ElmoError(
                f"{out} has weights but no checkpoint to resume from. Continue it into a new folder with "
                f"--from {out}, or add --overwrite to start again."
            )
        log.warning("There is no checkpoint yet: starting from the beginning.")
    elif replacement.exists() or ((out / FOLDER).exists() and not (out / SUMMARY).exists()):
        log.warning(f"Starting again. To continue the stopped run of {out} instead, stop now and add --resume.")
    folder = out if storage.is_vacant(out) and not replacement.exists() else replacement
    if replacement.exists():
        restarts.set_aside(replacement)
    return prepare.new_job(request, folder, backend, progress)


def _final_validation(job: Job) -> dict[str, Any]:
    """The best weights' score, in the arithmetic of `elmo eval`."""
    backend = dataclasses.replace(job.trainer.backend, precision="fp32")
    job.trainer.network.load_state_dict(read_tensors(job.folder / WEIGHTS)[0])
    return validation.validate(job.trainer.network, job.tokenizer, job.final_text, backend)


def _summarise(job: Job, request: Request, final: dict[str, Any]) -> dict[str, Any]:
    run, tokens = job.run, job.run.step * job.run.config.step_tokens
    return {
        "steps": run.step,
        "tokens": tokens,
        "train_seconds": run.train_seconds,
        "tokens_per_second": tokens / run.train_seconds,
        "parameters": run.config.architecture.parameters,
        **final,
        "best_step": run.best and run.best["step"],
        "adapted_from": run.adapted_from,
        "corpus": run.corpus and run.corpus | corpus_hashes(request.corpus, job.folder / TOKENS),
        "checksums": run.data,
        "epochs": tokens / run.corpus_tokens,
        "verdict": report.verdict_of(run),
        "processes": run.ranks,
        "seconds": job.budget.seconds_spent(),
        "backend": job.trainer.backend.name,
        "precision": job.trainer.backend.precision,
        **environment(job.trainer.backend.device, job.trainer.backend.threads),
    }


def _warn_if_saturated(run: Run) -> bool:
    saturated = run.config.steps >= run.most_steps and not run.settings.keys() & {"steps", "epochs"}
    if saturated:
        log.warning(
            f"The corpus is so small ({counted(run.corpus_tokens, 'token')}) that more minutes cannot help: "
            f"training stops early, after {counted(run.config.steps, 'step')}. More text would help."
        )
    return saturated


def _write_card(folder: Path, text: str) -> None:
    """When a finished run is extended, only the card's table is replaced: the user may have edited the rest."""
    table = re.compile(r"^\| \| \|\n(\|.*\n)+", re.M)
    if (folder / CARD).is_file() and (new := table.search(text)):
        text = table.sub(lambda _old: new[0], storage.read_bytes(folder / CARD).decode(errors="surrogateescape"), 1)
    storage.write_bytes(folder / CARD, text.encode(errors="surrogateescape"))


def _complete(job: Job, request: Request, progress: Progress) -> None:
    folder, run = job.folder, job.run
    if run.step < run.config.steps:
        progress.detail(report.plan_text(run, job.trainer.backend))
        warned = _warn_if_saturated(run)
        (folder / SUMMARY).unlink(missing_ok=True)
        write_metrics(job)
        run_loop(job, progress)
        if not warned:  # the machine may have been faster than planned
            _warn_if_saturated(run)
    if not storage.summary_of(folder):
        # With the clock's decisions recorded in `pace`, the saved config repeats the run exactly.
        save_config(folder, dataclasses.replace(run.config, minutes=None))
        keep_newest(folder)
        final = _final_validation(job)
        write_metrics(job, final)
        summary = _summarise(job, request, final)
        _write_card(folder, card(run.config.architecture, run.config.unit, summary))
        storage.write_text(folder / SUMMARY, json.dumps(summary, indent=1) + "\n")


def _check_worth_replacing(job: Job, out: Path) -> None:
    run = job.run
    replaces_a_model = job.folder != out and (out / WEIGHTS).exists()
    if replaces_a_model and run.config.minutes and run.step < min(_FEW_STEPS, run.most_steps):
        raise ElmoError(
            f"--minutes {run.config.minutes:g} allowed only {counted(run.step, 'step')}, too few to learn from, "
            f"so {out} is as it was. Repeat the command with --resume and more --minutes."
        )


def follow(request: Request, backend: Backend) -> None:
    """Train on a rank other than 0, once rank 0 has prepared the run in a folder that all ranks can read."""
    folder, run, counts = request.team.broadcast(cast(tuple[Path, Run, Any], None))
    if not folder.exists():
        raise ElmoError(
            f"Process {request.team.rank} cannot see {folder}. Put --out on a disk that all machines share."
        )
    job = prepare.assemble(request, folder, run, counts, run.in_saved_precision(backend))
    job.trainer.synchronise(starting=True)
    run_loop(job, SILENT)


def train(request: Request, backend: Backend, progress: Progress) -> None:
    """Train, alone or as rank 0."""
    with storage.claim(request.out), restarts.earlier_work_kept(_replacement(request.out)):
        check_request(request)
        job = _open(request, backend, progress)
        request.team.broadcast((job.folder, job.run, job.trainer.counts))
        job.trainer.synchronise(starting=True)
        _complete(job, request, progress)
        _check_worth_replacing(job, request.out)
        if (job.folder / TOKENS / "sources.json").exists():  # otherwise the folder is the user's
            storage.remove_stored_files(job.folder / TOKENS, storage.DATA)
        if job.folder != request.out:
            restarts.discard_earlier(job.folder)
            storage.replace_folder(job.folder, request.out.resolve())
