"""The clusters of a text."""

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.document import Clusters

CLUSTERS: Annotation[Clusters] = Annotation("clusters")
