"""A label for a whole text: sentiment, topic."""

from elmo_cli.tasks.parts.one_label import OneLabel
from elmo_cli.tasks.parts.whole_text import TextSchema, with_bag
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.settings import Settings


class Classify(OneLabel):
    defaults = Settings(hidden=64, projection=128, dropout=0.5, word_dropout=0.5, epochs=4)

    def with_tables(self, schema: TextSchema, rarity: Rarity, baseline: bool) -> TextSchema:
        return with_bag(schema, rarity) if baseline else schema


KIND = Classify()
