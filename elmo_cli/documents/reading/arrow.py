"""The data sets of the `datasets` library, a batch of rows at a time: Parquet, Arrow, saved folders and the Hub's."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from elmo_cli import hub
from elmo_cli.documents.document import Record
from elmo_cli.errors import ElmoError, log

_ROWS = 256
_NEWER_FEATURE = re.compile(
    r"(?i)unknown (encoding|logical|codec)|unsupported|not (yet )?(supported|implemented)|Feature type"
)
_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1\x15", b"ARROW1\0\0", b"\xff\xff\xff\xff"


def _is_saved(folder: Path) -> bool:
    described = all((folder / name).is_file() for name in ("state.json", "dataset_info.json"))
    return described or (folder / "dataset_dict.json").is_file()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def is_data_set(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() == ".parquet" or _head(path).startswith((_PARQUET, _ARROW_FILE, _ARROW_STREAM))
    return hub.name_in(path) is not None or _is_saved(path)


def records_of_data_set(path: Path) -> Iterator[Record]:
    if (name := hub.name_in(path)) is not None:
        return _hub_rows(name)
    return _saved_rows(path) if path.is_dir() else _file_rows(path)


def _records(batch: Any) -> Iterator[dict[str, Any]]:
    def values(column: Any) -> list[Any]:
        try:
            return column.to_pylist()
        except (OverflowError, ValueError):  # such as a date that Python cannot hold, in a column that nobody wants
            if "string" in str(column.type):
                raise
            return [column.type] * len(column)

    rows = zip(*map(values, batch.columns), strict=True)
    return (dict(zip(batch.schema.names, row, strict=True)) for row in rows)


def rows_of_batches(batches: Iterable[Any], features: Any) -> Iterator[dict[str, Any]]:
    """A column of class numbers, or of lists of them, gives the classes' names. -1 is no class."""
    named = {
        key: dict(enumerate(names))
        for key, feature in (features or {}).items()
        if (names := getattr(getattr(feature, "feature", feature), "names", None))
    }
    for batch in batches:
        for start in range(0, batch.num_rows, _ROWS):
            for row in _records(batch.slice(start, _ROWS)):
                for key, names in named.items():
                    row[key] = list(map(names.get, row[key])) if isinstance(row[key], list) else names.get(row[key])
                yield row


def _features(schema: Any) -> Any:
    if b"ClassLabel" not in (schema.metadata or {}).get(b"huggingface", b""):
        return None
    from datasets import Features

    return Features.from_arrow_schema(schema)


def _file_rows(path: Path) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            if _head(path) == _ARROW_FILE:
                reader = pyarrow.ipc.open_file(file)
                schema, batches = reader.schema, map(reader.get_batch, range(reader.num_record_batches))
            elif _head(path).startswith(_ARROW_STREAM):
                file.seek(-8, os.SEEK_END)
                if file.read() != _ARROW_STREAM + bytes(4):
                    raise ValueError("it lacks the mark that ends a stream")
                file.seek(0)
                batches = pyarrow.ipc.open_stream(file)
                schema = batches.schema
            else:
                reader = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                schema, batches = reader.schema_arrow, reader.iter_batches(_ROWS, use_threads=False)
            yield from rows_of_batches(batches, _features(schema))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        if isinstance(error, NotImplementedError) or _NEWER_FEATURE.search(str(error)):
            raise ElmoError(
                f"{path} uses a feature that pyarrow {pyarrow.__version__} cannot read ({error}). "
                "Run pip install --upgrade pyarrow datasets, or save it as JSON lines."
            ) from None
        raise ElmoError(f"{path} is cut short or damaged ({error}). Get a whole copy of it.") from None


def _split(found: Any, wanted: str, name: str, how: str) -> Any:
    if not isinstance(found, dict):
        return found
    if (chosen := wanted or ("train" if len(found) != 1 else next(iter(found)))) not in found:
        raise ElmoError(f"{name} has no split called {chosen}: it has {', '.join(found)}. Name one, as in {how}.")
    if len(found) > 1 and not wanted:
        log.warning(f"Reading the train split of {name}. For another, write {how}.")
    return found[chosen]


def _saved_rows(folder: Path) -> Iterator[Record]:
    import datasets

    datasets.disable_progress_bars()
    try:
        found = datasets.load_from_disk(str(folder), keep_in_memory=False)
    except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
        for shard in sorted(folder.rglob("*.arrow")):
            all(_file_rows(shard))  # if a shard is at fault, this names it
        raise ElmoError(f"The data set {folder} is damaged ({error}). Get a whole copy of it.") from None
    # Read and not mapped, so that memory stays flat.
    for part in _split(found, "", str(folder), str(folder / "SPLIT")).cache_files:
        yield from _file_rows(Path(part["filename"]))


def _hub_rows(name: str) -> Iterator[Record]:
    """`name` is owner/name, owner/name:SPLIT or owner/name:CONFIG:SPLIT. An @revision may follow any part."""
    import datasets

    datasets.disable_progress_bars()
    revision = match[0] if (match := re.search("@[^:]*", name)) else ""
    repository, _, rest = name.replace(revision, "", 1).removeprefix("datasets/").partition(":")
    config, _, split = rest.rpartition(":")
    if Path(repository).exists():
        raise ElmoError(f"hf://{name} would be mistaken for the folder {repository}. Run this from another folder.")
    try:
        found = datasets.load_dataset(repository, config or None, revision=revision[1:] or None, streaming=True)
        chosen = _split(found, split, f"hf://{name}", f"hf://{repository}{revision}:{config and config + ':'}SPLIT")
        yield from rows_of_batches(chosen.with_format("arrow").iter(_ROWS), chosen.features)
    except ElmoError:
        raise
    except Exception as error:  # its errors, and those of whichever HTTP library it uses, share no base
        if "config" in str(error).lower():
            raise ElmoError(f"hf://{name}: {error}\nHere, write hf://{repository}{revision}:CONFIG:SPLIT.") from None
        raise hub.refusal(name, error) from None
