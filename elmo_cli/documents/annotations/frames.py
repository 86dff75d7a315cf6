"""The frames of a text."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.document import Frame

FRAMES: Annotation[Sequence[Frame]] = Annotation("frames")
