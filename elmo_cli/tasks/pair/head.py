from elmo_cli.tasks.layers import Head
from elmo_cli.tasks.parts.whole_text import TextSchema
from elmo_cli.tasks.parts.whole_text_head import two_text_head
from elmo_cli.tasks.settings import Settings


def build(width: int, schema: TextSchema, settings: Settings) -> Head:
    return two_text_head(width, len(schema.labels), schema, settings)
