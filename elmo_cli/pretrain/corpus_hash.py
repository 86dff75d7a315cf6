"""The hash of a run's corpus, which `cat FILES | sha256sum` gives too."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from elmo_cli.tokens.corpus import CorpusFiles, is_for


def _sha256(files: Sequence[Path]) -> str | None:
    digest = hashlib.sha256()
    try:
        for path in files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    except OSError:  # a data set is not a file
        return None
    return digest.hexdigest() if files else None


def corpus_hashes(corpus: CorpusFiles, encoded: Path) -> dict[str, str | None]:
    """None for token data, a pipe, a data set, or files that have changed since the run read them into `encoded`."""
    is_known = not corpus.is_data and is_for(encoded, corpus.signature())
    splits = {"sha256": "train", "valid_sha256": "valid"}
    return {key: _sha256(corpus.files[split]) if is_known else None for key, split in splits.items()}
