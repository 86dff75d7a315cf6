from elmo_cli.tasks.layers import Head
from elmo_cli.tasks.parts.whole_text import TextSchema
from elmo_cli.tasks.parts.whole_text_head import Classifier
from elmo_cli.tasks.settings import Settings


def build(width: int, schema: TextSchema, settings: Settings) -> Head:
    return Classifier(width, len(schema.labels), schema, settings)
