"""The wording of results, for the command line. Importing this loads torch."""

from elmo_cli.documents.reading.lines import STDIN, name_of
from elmo_cli.learning.learn import model_folder
from elmo_cli.pretrain.report import ADVICE, CURVES, outlook, score_table, summary_lines
from elmo_cli.tasks.counts import in_words

__all__ = [
    "ADVICE",
    "CURVES",
    "STDIN",
    "in_words",
    "model_folder",
    "name_of",
    "outlook",
    "score_table",
    "summary_lines",
]
