"""Which text `elmo eval` scores a model on: of token data, never what the model was trained on if any was held out."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log
from elmo_cli.pretrain import validation
from elmo_cli.pretrain.checkpoint import load_checkpoint
from elmo_cli.tokens.corpus import IN_MEMORY, CorpusFiles, lines_to_score
from elmo_cli.tokens.shards import Counts, TokenData, open_data
from elmo_cli.tokens.tokenizer import Tokenizer


class ScoredText(NamedTuple):
    lines: Iterator[str]
    counts: Counts | None  # of the text that token data was made from, if all of a split is scored
    tokens: int | None  # in all, if that is known before reading


def _trained_on(model: Path) -> dict[str, str]:
    """The checksum of each split of the run's token data."""
    checksums = storage.summary_of(model).get("checksums")
    if not checksums and (saved := load_checkpoint(model)):  # an unfinished run, or an older summary without them
        checksums = saved.run.data
    return checksums if isinstance(checksums, dict) else {}


def _held_out(data: TokenData, models: Sequence[Path]) -> list[np.ndarray]:
    """The passages of `data` that a model's run held out, if one trained on `data` and had no --valid text."""
    runs = {model: run for model in models if (run := _trained_on(model)).get("train") == data.splits["train"].sha256}
    if all("valid" in run for run in runs.values()):
        return []
    for model in (model for model, run in runs.items() if "valid" in run):
        log.warning(f"{model.name} was trained on the text that the other model held out, which flatters it.")
    trained, passages = validation.separate(data)
    return passages if len(trained) < len(data.streams["train"]) else []


def scored_text(corpus: CorpusFiles, models: Sequence[tuple[Tokenizer, Path | None]]) -> ScoredText:
    """One text for all the `models`, each given as its tokenizer and its folder."""
    sources, (tokenizer, first), folders = corpus.sources, models[0], [folder for _, folder in models if folder]
    lines, counts = lines_to_score(corpus, tokenizer, first or Path("MODEL"))
    data = open_data(sources[0]) if counts else None
    for other, folder in models[1:]:
        if data and other.fingerprint != tokenizer.fingerprint:
            raise ElmoError(f"{folder or 'The other model'} has another tokenizer than {sources[0]}. Give raw text.")
    if not (data and "valid" in data.splits):
        if data and (passages := _held_out(data, folders)):
            log.warning(f"Scoring the text that training held out of {sources[0]}.")
            documents = (tokenizer.decode(ids[1:].tolist()).removesuffix("\n").split("\n") for ids in passages)
            held_out = (line for document in documents for line in (*document, ""))
            return ScoredText(held_out, None, validation.count(passages))
        for folder in folders:
            described, names = storage.summary_of(folder).get("corpus"), [source.resolve().name for source in sources]
            if isinstance(described, dict) and described.get("sources") == names != [IN_MEMORY]:
                log.warning(
                    f"{sources[0]} has the name of the training text of {folder.name}. "
                    "elmo info has the score on held-out text."
                )
    return ScoredText(lines, counts, counts.tokens if counts else None)
