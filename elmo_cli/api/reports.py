"""The wording of pretraining's results, for the command line. Importing this loads torch."""

from elmo_cli.pretrain.report import ADVICE, CURVES, score_table, summary_lines
from elmo_cli.text.read import STDIN, name_of

__all__ = ["ADVICE", "CURVES", "STDIN", "name_of", "score_table", "summary_lines"]
