"""`elmo predict` on a folder: each file is a document, with an output of its own. All share the network's batches."""

import errno
import io
import secrets
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from elmo_cli import storage
from elmo_cli.documents.document import Document, Place, Tally
from elmo_cli.documents.folder import encoding_for, file_documents, files_to_label, is_file_name
from elmo_cli.documents.formats import brat
from elmo_cli.documents.outputs import Output, Writer, writer_for
from elmo_cli.documents.reading.arrow import is_data_set
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError, log, quietly, without_repeats
from elmo_cli.storage.ledger import Ledger, checksum
from elmo_cli.tasks.pipeline import Pipeline, Running, examples_of
from elmo_cli.tasks.predict import at_spaces, info_of


def _is_one_each(output: Output) -> bool:
    """Whether the output is a folder with a file for each input."""
    target = output.target
    return (
        isinstance(target, Path) and output.format != brat.FORMAT.name and (target.is_dir() or not is_file_name(target))
    )


def has_documents(path: Path, layout: Layout, output: Output) -> bool:
    """Whether it is a folder of texts. A data set is one input, and so is brat's folder if it gets one output."""
    if not path.is_dir() or is_data_set(path):
        return False
    return _is_one_each(output) or not (brat.owns(path) if layout.format == "auto" else layout.format == "brat")


@dataclass
class _Job:
    task: Pipeline
    folder: Path
    layout: Layout
    encoding: str | None
    writer: Writer
    running: Running
    pretokenized: bool

    def __post_init__(self) -> None:
        self.result: dict[str, Any] = {"files": 0, "examples": 0, "words": 0, "done_before": 0, "failed": []}

    def fail(self, name: str, error: ElmoError | OSError) -> None:
        problem = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) else str(error)
        self.result["failed"].append({"file": name, "error": problem})
        log.warning(f"Failed: {problem}" if name in problem else f"Failed: {self.folder / name}: {problem}")

    def _count(self, words: int) -> None:
        self.result["words"] += words
        self.running.advance(words)

    def _read(self, name: str) -> list[Document]:
        """Given words may be past a task's limit. That is tried here, or the error would end all the files."""
        found = file_documents(self.folder, name, self.layout, self.encoding, self.writer, self.pretokenized)
        found = list(at_spaces(found)) if self.pretokenized else found
        with quietly():
            list(examples_of(self.task.kind, (document for document in found if document.words), self.task.splitter))
        return found

    def predicted(self, names: Iterable[str]) -> Generator[tuple[str, list[Document]], None, None]:
        """Each file that can be read, with its predictions."""
        waiting = deque[tuple[str, int, int]]()

        def documents() -> Iterator[Document]:
            for name in names:
                try:
                    found = self._read(name)
                except (ElmoError, OSError) as error:
                    self.fail(name, error)
                    continue
                could_run_on = self.task.settings.document_context and found[-1].group  # into the next file's article
                gap = [Document("")] if could_run_on else []
                waiting.append((name, len(found), len(gap)))
                yield from chain(found, gap)

        with closing(self.task.predict(documents(), replace(self.running, advance=self._count))) as stream:
            for first in stream:
                name, count, gap = waiting.popleft()
                yield name, [first, *islice(stream, count - 1 + gap)][:count]

    def done(self, documents: list[Document]) -> None:
        self.result["files"] += 1
        self.result["examples"] += len(documents)

    def together(self, names: list[str]) -> Generator[Document, None, None]:
        with closing(self.predicted(names)) as files:
            for _, documents in files:
                self.done(documents)
                yield from documents

    def one_each(self, names: list[str], ledger: Ledger) -> None:
        suffix, sources = (*self.writer.format.suffixes, *self.writer.format.shared_suffixes)[0], dict[str, str]()
        ledger.check_run(name + suffix for name in names)

        def pending() -> Iterator[str]:
            for name in names:
                try:  # before it is read, so that a change during the run is seen by the next
                    path = self.folder / name
                    encoding = (encoding_for(path, self.encoding) or "").encode()
                    sources[name] = checksum(encoding + path.read_bytes()) if path.is_file() else ""
                    is_done = ledger.is_done(name + suffix, sources[name])
                except OSError as error:
                    self.fail(name, error)
                    continue
                self.result["done_before"] += is_done
                yield from () if is_done else [name]

        with closing(self.predicted(pending())) as files, Tally() as tally, without_repeats():
            for name, documents in files:
                try:
                    replace(self.writer, output=Output(content := io.BytesIO())).deliver(documents)
                    if ledger.write(name + suffix, sources[name], content.getvalue()):
                        self.done(documents)
                    else:
                        self.result["done_before"] += 1
                        tally.add("outputs that have been edited, left alone", Place(str(ledger.folder), name + suffix))
                except (ElmoError, OSError) as error:
                    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                        raise
                    self.fail(name, error)


def _fingerprint(folder: Path | None) -> str:
    """Of the task's weights and tables. Without a folder, it is like no other task."""
    if not (folder and folder.is_dir()):
        return secrets.token_hex()
    files = [folder / storage.MANIFESTS[storage.TASK], *sorted(folder.glob("*.safetensors"))]
    return " ".join(checksum(path.read_bytes()) for path in files)


def predict_folder(
    task: Pipeline,
    folder: Path,
    layout: Layout,
    encoding: str | None,
    output: Output,
    running: Running,
    pretokenized: bool,
    task_folder: Path | None,
) -> dict[str, Any]:
    began, out, is_one_each = time.monotonic(), output.target, _is_one_each(output)
    writer = writer_for(replace(output, target=Path()) if is_one_each else output, info_of(task))
    job, names = _Job(task, folder, layout, encoding, writer, running, pretokenized), files_to_label(folder)
    if is_one_each and isinstance(out, Path):
        inputs, place = folder.resolve(), out.resolve()
        if any((inputs / name).is_relative_to(place) for name in names) or storage.kind_of(out):
            raise ElmoError(f"{out} holds the input or a task. Name a folder of its own with --out.")
        run = _fingerprint(task_folder), layout, pretokenized, writer.format.name, running.backend.precision
        with storage.claim(out), closing(Ledger(out, checksum(repr(run).encode()), output.overwrite)) as ledger:
            job.one_each(names, ledger)
    else:
        with closing(job.together(names)) as documents:
            job.result |= writer.deliver(documents, [folder])
    return job.result | {"words_per_second": job.result["words"] / (time.monotonic() - began)}
