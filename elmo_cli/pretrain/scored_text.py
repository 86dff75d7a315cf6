"""Which text `elmo eval` scores a model on: of token data, never what the model was trained on if any was held out."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elmo_cli import storage
from elmo_cli.errors import log
from elmo_cli.pretrain import validation
from elmo_cli.pretrain.checkpoint import load_checkpoint
from elmo_cli.tokens.corpus import IN_MEMORY, CorpusFiles, lines_to_score
from elmo_cli.tokens.shards import Counts, TokenData, open_data
from elmo_cli.tokens.tokenizer import Tokenizer


class ScoredText(NamedTuple):
    lines: Iterator[str]
    counts: Counts | None  # of the text that token data was made from, if all of a split is scored
    tokens: int | None  # in all, if that is known before reading


def _held_out(data: TokenData, model: Path) -> list[np.ndarray]:
    """The passages of `data` that the model's run held out, if it trained on `data` and had no --valid text."""
    checksums = storage.summary_of(model).get("checksums")
    if not checksums and (saved := load_checkpoint(model)):  # an unfinished run, or an older summary without them
        checksums = saved.run.data
    if checksums != {"train": data.splits["train"].sha256}:
        return []
    trained, passages = validation.separate(data)
    return passages if len(trained) < len(data.streams["train"]) else []


def scored_text(corpus: CorpusFiles, tokenizer: Tokenizer, model: Path | None) -> ScoredText:
    sources = corpus.sources
    lines, counts = lines_to_score(corpus, tokenizer, model or Path("MODEL"))
    data = open_data(sources[0]) if counts else None
    if model and not (data and "valid" in data.splits):
        if data and (passages := _held_out(data, model)):
            log.warning(f"Scoring the text that training held out of {sources[0]}.")
            documents = (tokenizer.decode(ids[1:].tolist()).removesuffix("\n").split("\n") for ids in passages)
            held_out = (line for document in documents for line in (*document, ""))
            return ScoredText(held_out, None, validation.count(passages))
        described, names = storage.summary_of(model).get("corpus"), [source.resolve().name for source in sources]
        if isinstance(described, dict) and described.get("sources") == names != [IN_MEMORY]:
            log.warning(f"{sources[0]} has the name of the training text. elmo info has the score on held-out text.")
    return ScoredText(lines, counts, counts.tokens if counts else None)
