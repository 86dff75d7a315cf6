"""The trees of a text."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.trees import Tree

TREES: Annotation[Sequence[Tree]] = Annotation("trees")
