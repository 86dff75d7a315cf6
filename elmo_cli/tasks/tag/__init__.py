"""A label for each word: parts of speech, or named entities and other spans."""

from collections.abc import Iterable
from typing import ClassVar

from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import Document, Split, sure_sentences
from elmo_cli.tasks import recipes
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.parts.tagging import Tagged
from elmo_cli.tasks.settings import FOR_EACH_WORD, Settings
from elmo_cli.tasks.tag import data, decode, score
from elmo_cli.tasks.tag.data import Tags, TagSchema

_FOR_RESIDUES = Settings(  # a residue's tag depends on many others
    hidden=128,
    depth=3,
    projection=96,
    word_size=32,
    character_size=8,
    dropout=0.2,
    word_dropout=0,
    batch_size=8,
    epochs=12,
)


class Tag(Kind[TagSchema, Tags, Tagged]):
    purpose = "a tag for each word"
    can_be_exported = True
    annotation = TAGS
    schema_type = TagSchema
    defaults = FOR_EACH_WORD
    presets: ClassVar = {"residues": _FOR_RESIDUES}
    reads_sentences = True
    takes_tags_flag = True

    examples = staticmethod(data.examples)
    labels = staticmethod(data.labels)
    schema = staticmethod(data.schema)
    targets = staticmethod(data.targets)
    annotate = staticmethod(decode.annotate)
    decode = staticmethod(decode.decode)
    score = staticmethod(score.score)

    def from_raw_text(self, documents: Iterable[Document], schema: TagSchema, split: Split) -> Iterable[Document]:
        """A sentence at a time, as it was fitted."""
        for document in documents:
            yield from [document] if document.words or schema.residues else sure_sentences(document.split(split))

    def recipe(self, job: recipes.Job) -> list[recipes.Stage]:
        return recipes.head(job) + recipes.self_training(job) + recipes.larger_head(job)

    def preset_for(self, schema: TagSchema) -> str | None:
        return "residues" if schema.residues else None

    def marks_spans(self, schema: TagSchema) -> bool:
        return bool(schema.scheme)


KIND = Tag()
