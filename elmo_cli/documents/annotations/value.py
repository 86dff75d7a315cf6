"""The value of a text."""

from elmo_cli.documents.annotations.base import Annotation

VALUE: Annotation[float] = Annotation("value")
