"""A label for two texts together: entailment, paraphrase. It is read, scored and written as `classify` is."""

from dataclasses import replace

from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks import classify
from elmo_cli.tasks.pair import data, head
from elmo_cli.tasks.settings import Settings

KIND = replace(
    classify.KIND,
    name="pair",
    wanted=Wanted(LABEL, texts=2),
    defaults=Settings(hidden=64, projection=128, depth=2, dropout=0.2, epochs=4, learning_rate=0.0015),
    schema=data.schema,
    baseline_schema=lambda _examples, schema: schema,
    head=head.build,
)
