"""The wording of pretraining's results, for the command line. Importing this loads torch."""

from elmo_cli.documents.lines import STDIN, name_of
from elmo_cli.pretrain.report import ADVICE, CURVES, score_table, summary_lines

__all__ = ["ADVICE", "CURVES", "STDIN", "name_of", "score_table", "summary_lines"]
