"""A label for a whole text: sentiment, topic."""

from dataclasses import replace

from elmo_cli.tasks.parts.bag import with_bag
from elmo_cli.tasks.parts.one_label import OneLabel
from elmo_cli.tasks.parts.whole_text import TextSchema
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.settings import ANY_SPELLING, Settings

_FULL_RATE_TEXTS = 2000


class Classify(OneLabel):
    purpose = "one class for each text"
    can_be_exported = True
    defaults = Settings(hidden=64, projection=128, dropout=0.5, word_dropout=0.5, epochs=4, **ANY_SPELLING)

    def with_bag(self, schema: TextSchema, rarity: Rarity, baseline: bool) -> TextSchema:
        return with_bag(schema, rarity, baseline)

    def defaults_for(self, schema: TextSchema) -> Settings:
        """Beside a bag of n-grams, embeddings of its own add nothing. Many texts make many steps, and shorter ones."""
        if not schema.bag_share:
            return self.defaults
        rate = self.defaults.learning_rate * min(max(_FULL_RATE_TEXTS / schema.documents, 1 / 8), 1) ** (1 / 3)
        return replace(self.defaults, word_size=0, dropout=0.3, epochs=8, learning_rate=round(rate, 4))


KIND = Classify()
