"""The target is a tag for each word. Whether the tags mark spans is decided from the whole tag set."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.sequences import are_residues
from elmo_cli.documents.source import Layout
from elmo_cli.documents.tags import OUTSIDE, UNKNOWN, Scheme, are_span_tags, is_span_tag, scheme_of, spans_of, tags_of
from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import label_set
from elmo_cli.tasks.parts.tagging import MAX_CRF_LABELS, MAX_SPAN_LABELS, ChainSchema, chain_targets, with_articles

Tags = Sequence[str]


class TagSchema(ChainSchema, kw_only=True):
    joiner: str = "-"  # or _, between a tag's prefix and its label
    residues: bool = False  # whether the words that are tagged are those of a protein or the like


def examples(documents: Iterable[Document]) -> Iterator[Example[Tags]]:
    for sentence, article in with_articles(documents):
        tags = TAGS.of(sentence)
        yield Example([sentence], tags or (), tags is not None, article)


def labels(example: Example[Tags], schema: TagSchema) -> Iterable[str]:
    if schema.scheme:
        return [span.label for span in spans_of(example.gold, schema.scheme)]
    return [tag for tag in example.gold if tag != UNKNOWN]


def _marks_spans(examples: Sequence[Example[Tags]], counts: Counter[str], name: str) -> bool:
    """Tags mark spans if they have prefixes such as B-, or if O is the commonest and not all are single letters."""
    prefixed = [tag for tag in counts if re.match("[BI][-_].", tag)]
    strays = [tag for tag in sorted(counts) if not is_span_tag(tag)]
    if strays and prefixed:
        place = next(example.place for example in examples if strays[0] in example.gold)
        problem = f"the tag {strays[0]!r} is not O and has no prefix such as B-."
        if len(strays) <= max(len(prefixed), 3):
            raise place.error(f"{problem} Correct it, or add --tags plain to score each word by itself.")
        log.warning(f"{place}: {problem} So no tag is read as part of a span, and the score is accuracy.")
        return False
    if prefixed or (OUTSIDE in counts and all(map(is_span_tag, counts)) and ("B" in counts or are_span_tags(counts))):
        return True
    commonest, count = counts.most_common(1)[0]
    are_ids = all(map(str.isdecimal, counts)) and len(counts) > 2 and commonest == "0" and count > counts.total() / 2
    odd = [tag for tag in counts if re.fullmatch("[bi][-_].+|.+[-_][BI]", tag)]
    if (odd and commonest in "Oo0") or are_ids:
        raise ElmoError(
            f"The tags of {name}, such as {(odd or sorted(counts))[-1]!r}, seem to mark spans, which accuracy would "
            "flatter. Write them as B-PER, I-PER and O; or add --tags plain to score each word by itself."
        )
    if commonest == OUTSIDE and max(map(len, counts)) > 1:
        log.warning(f"{name}: each run of one tag other than O is read as a span. --tags plain scores single words.")
        return True
    if OUTSIDE in counts or all(map(is_span_tag, counts)):
        log.warning(f"The tags of {name} are read as plain tags and scored by accuracy. --tags spans reads spans.")
    return False


def schema(examples: Sequence[Example[Tags]], name: str, layout: Layout) -> TagSchema:
    counts = Counter(tag for example in examples for tag in example.gold if tag != UNKNOWN)
    tags = label_set(counts, name)
    faults = {"": "a word has no tag. Give it one, such as O"}
    if layout.tags != "plain":
        stacked = (tag for tag in tags if re.fullmatch(r"(O|[BIESLU]-.+)[|+;]([BIESLU]-.+|O)", tag))
        faults |= {
            tag: f"the tag {tag!r} has several layers of spans, and a tagger learns one. Keep one" for tag in stacked
        }
    for tag in (tag for tag in faults if tag in counts):
        raise next(example.place for example in examples if tag in example.gold).error(f"{faults[tag]}.")
    if layout.tags == "plain" or (layout.tags == "auto" and not _marks_spans(examples, counts, name)):
        return TagSchema(labels=tags, scheme=None, residues=are_residues(example.texts[0] for example in examples))
    joiner = max("-_", key=[tag[1:2] for tag in tags].count)
    has_prefixes = all(map(is_span_tag, tags)) and (are_span_tags(tags) or "B" in tags)
    golds = [[OUTSIDE if tag == UNKNOWN else tag for tag in example.gold] for example in examples]
    scheme = scheme_of(golds, joiner) if has_prefixes else "IO"
    spans = [spans_of(example.gold, scheme) for example in examples]
    with Tally() as tally:
        odd = (
            e
            for e, found in zip(examples, spans, strict=True)
            if UNKNOWN not in e.gold and tags_of(found, e.size, scheme, joiner) != list(e.gold)
        )
        tally.add(f"sentences that stray from {scheme}, read by the CoNLL rules", *(e.place for e in odd))
    kinds = label_set((span.label for found in spans for span in found), name, 1, MAX_SPAN_LABELS)
    return TagSchema(labels=kinds, scheme=scheme, joiner=joiner, crf=len(kinds) <= MAX_CRF_LABELS)


def _in_bioes(tags: Tags, scheme: Scheme) -> list[str]:
    converted = tags_of(spans_of(tags, scheme), len(tags), "BIOES")
    return [UNKNOWN if given == UNKNOWN else tag for given, tag in zip(tags, converted, strict=True)]


def targets(examples: Sequence[Example[Tags]], schema: TagSchema) -> Arrays:
    return chain_targets([_in_bioes(e.gold, schema.scheme) if schema.scheme else e.gold for e in examples], schema)
