"""Semantic roles as CoNLL-2005's scorer, srl-eval.pl, takes them: its columns without the words."""

from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.formats import conll
from elmo_cli.documents.formats.base import Format

FORMAT = Format(
    name="props",
    description="CoNLL-2005's propositions",
    suffixes=(".props",),
    write=lambda documents, task: conll.write_frames(documents, task, with_words=False),
    annotations=[FRAMES],
)
