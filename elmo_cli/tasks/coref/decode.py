"""The likeliest spans become mentions, and each joins the cluster of its best antecedent."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.clusters import CLUSTERS, Clusters
from elmo_cli.documents.document import Document
from elmo_cli.tasks.arrays import Arrays, unprefixed
from elmo_cli.tasks.coref.data import ClustersSchema, word_facts
from elmo_cli.tasks.coref.mentions import candidates, likeliest, mention_facts
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Rescore


def _clusters(document: Document, scores: Arrays, schema: ClustersSchema, rescore: Rescore) -> Clusters:
    facts = word_facts(document)
    spans = likeliest(candidates(facts, schema.longest), scores["candidates"], facts, schema.density)
    if not len(spans):
        return []
    ranked = rescore("antecedents", scores | {"spans": spans, "mention_facts": mention_facts(spans, facts)})
    roots, clusters = list[int](), dict[int, list[int]]()
    for mention, choice in enumerate(ranked["links"].argmax(1).tolist()):
        roots.append(roots[ranked["antecedents"][mention, choice - 1]] if choice else mention)
        clusters.setdefault(roots[-1], []).append(mention)
    kept = (
        members
        for members in clusters.values()
        if members[1:] or (schema.singletons and ranked["logits"][members[0]] > 0)
    )
    return [[(start, end) for start, end in spans[members].tolist()] for members in kept]


def decode(
    examples: Sequence[Example[Clusters]], scores: Arrays, schema: ClustersSchema, rescore: Rescore
) -> list[Clusters]:
    return [_clusters(e.documents[0], unprefixed(number, scores), schema, rescore) for number, e in enumerate(examples)]


def annotate(example: Example[Clusters], prediction: Clusters | None, schema: ClustersSchema) -> list[Document]:
    return [CLUSTERS.put(example.documents[0], prediction or [])]
