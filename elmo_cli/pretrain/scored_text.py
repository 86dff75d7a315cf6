"""Which text `elmo eval` scores a model on: of token data, never what the model was trained on if any was held out."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from elmo_cli import storage
from elmo_cli.documents.source import Layout
from elmo_cli.errors import log
from elmo_cli.pretrain import validation
from elmo_cli.pretrain.checkpoint import load_checkpoint
from elmo_cli.tokens import corpus
from elmo_cli.tokens.shards import Counts, TokenData, open_data
from elmo_cli.tokens.tokenizer import Tokenizer


class ScoredText(NamedTuple):
    lines: Iterator[str]
    counts: Counts | None  # of the text that token data was made from, if all of a split is scored
    tokens: int | None  # in all, if that is known before reading


def _was_trained_on(data: TokenData, model: Path) -> bool:
    """Whether the model was trained on `data` and on no --valid text. Older summaries leave that to the checkpoint."""
    checksums = storage.summary_of(model).get("checksums")
    if not checksums and (saved := load_checkpoint(model)):
        checksums = saved.run.data
    return bool(checksums == {name: split.sha256 for name, split in data.splits.items()})


def scored_text(
    sources: Sequence[Path], encoding: str | None, tokenizer: Tokenizer, model: Path | None, layout: Layout
) -> ScoredText:
    lines, counts = corpus.lines_to_score(sources, encoding, tokenizer, model or Path("MODEL"), layout)
    if counts and model and _was_trained_on(data := open_data(sources[0]), model):
        trained, passages = validation.separate(data)
        if len(trained) < len(data.streams["train"]):
            log.warning(f"Scoring the text that training held out of {sources[0]}.")
            documents = (tokenizer.decode(ids[1:].tolist()).removesuffix("\n").split("\n") for ids in passages)
            held_out = (line for document in documents for line in (*document, ""))
            return ScoredText(held_out, None, validation.count(passages))
    return ScoredText(lines, counts, counts.tokens if counts else None)


def note_if_training_text(counts: Counts, model: Path | None) -> None:
    """A file is scored whole, as was asked. Its counts then show whether it is the model's corpus."""
    trained = storage.summary_of(model).get("corpus") if model else None
    if isinstance(trained, dict) and all(
        trained.get(key) == getattr(counts, key) for key in ("words", "bytes", "tokens")
    ):
        log.warning(f"{model} was trained on this text. For its perplexity on held-out text, see: elmo info {model}")
