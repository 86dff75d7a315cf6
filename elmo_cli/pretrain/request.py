"""What `elmo train` was asked to do, and the token data that it names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from elmo_cli import storage
from elmo_cli.config import Settings
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError, log
from elmo_cli.ranks import ALONE, Team
from elmo_cli.tokens import corpus
from elmo_cli.tokens.shards import TokenData, open_data
from elmo_cli.tokens.tokenizer import Tokenizer

TOKENS = "tokens"  # the encoded corpus, in the model's folder until training ends
_MAX_BYTES_PER_SECOND = 100e6  # more than any machine reads, checks and samples


@dataclass
class Request:
    """The arguments of `elmo train`."""

    sources: Sequence[Path]
    out: Path
    settings: Settings
    valid: Path | None
    start_from: Path | None
    encoding: str | None
    resume: bool
    overwrite: bool
    started: float  # time.monotonic() when the budget began to run
    layout: Layout
    workers: int  # processes that may encode text
    config_file: Path | None  # where `settings` came from
    team: Team = ALONE

    def allow_for_compiling(self, seconds: float) -> None:
        """Compiling happens once on a machine. It counts against --minutes unless it takes over a third of them."""
        if seconds > max(self.settings.get("minutes", math.inf) * 60 / 3, 4):
            log.warning(f"Compiling the kernels took {seconds:.0f} s, once only. That is not counted in --minutes.")
            self.started += seconds


def _check_readable_in_time(files: Sequence[Path], minutes: float) -> None:
    size = sum(path.stat().st_size for path in files if path.is_file())
    if size / _MAX_BYTES_PER_SECOND > max(minutes * 60, 5):
        raise ElmoError(
            f"--minutes {minutes:g} is too short even to read the corpus's {size / 1e9:.1f} GB. "
            "Run elmo tokenize on it once, and train on the data that it writes."
        )


def checksums(data: TokenData) -> dict[str, str]:
    return {name: split.sha256 for name, split in data.splits.items()}


def _other_text(request: Request, scratch: Path) -> ElmoError:
    has_copy = (scratch / "train-00000.npy").exists()
    kept = f" If they are gone, copy {scratch} elsewhere and give that as the corpus." if has_copy else ""
    return ElmoError(
        f"The corpus or the --valid text is not what {request.out} was started on. Give the same files, "
        f"or train a new model on these with --from {request.out}.{kept}"
    )


def _encode(
    scratch: Path, request: Request, source: Tokenizer | corpus.Learner, limit: int, expected: dict[str, str] | None
) -> None:
    """Encode text into `scratch`, unless a stopped run left it there and the files are unchanged."""
    files, valid_files = corpus.list_inputs([] if corpus.is_data(request.sources) else request.sources, request.valid)
    job = corpus.signature(files, valid_files, request.encoding, request.layout)
    if corpus.is_for(scratch, job):
        return
    if storage.kind_of(scratch) and not (scratch / "sources.json").exists():  # `elmo tokenize` wrote it
        raise ElmoError(f"Training keeps its encoded text in {scratch}, which would replace that data. Move it first.")
    _check_readable_in_time(files, request.settings.get("minutes", math.inf))
    wanted = expected and (expected if files else {"valid": expected.get("valid", "")})
    with storage.new_folder(scratch) as folder:  # what is there may be the only copy of the run's text
        for keep_repeats in (False, True) if job else (False,):  # a stored run may have read its repeated lines
            corpus.start_afresh(folder, job)
            how = limit, request.layout, request.workers
            corpus.write_data(folder, files, valid_files, request.encoding, source, *how, keep_repeats=keep_repeats)
            if not wanted or checksums(open_data(folder)) == wanted:
                return
        raise _other_text(request, scratch)


def load_data(
    request: Request,
    scratch: Path,
    limit: int,
    tokenizer: Tokenizer | None,
    owner: Path | None,
    expected: dict[str, str] | None = None,
) -> TokenData:
    """Open token data, or encode at most `limit` characters of text.

    If they are given, `tokenizer` (of the model `owner`) is used, and the splits must have the `expected` checksums.
    """
    first, unit, size = request.sources[0], request.settings.get("unit"), request.settings.get("vocab_size")
    if not corpus.is_data(request.sources):
        _encode(scratch, request, tokenizer or corpus.learner(unit, size), limit, expected)
    else:
        stored = open_data(first).tokenizer
        if tokenizer:
            corpus.check_same_tokenizer(stored, first, tokenizer, owner)
        else:
            corpus.check_choices(stored, unit, size, first)
        if request.valid:
            _encode(scratch, request, stored, limit, expected)
    data = reopen_data(request, scratch)
    data.verify()
    if expected and checksums(data) != expected:
        raise _other_text(request, scratch)
    return data


def reopen_data(request: Request, scratch: Path) -> TokenData:
    """Open the data that `load_data` has prepared."""
    if not corpus.is_data(request.sources):
        return open_data(scratch)
    data = open_data(request.sources[0])
    if "train" not in data.splits:
        raise storage.damaged(request.sources[0], "it has no training text")
    if request.valid:
        valid = open_data(scratch)
        data.splits |= valid.splits
        data.streams |= valid.streams
    return data
