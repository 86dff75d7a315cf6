"""A span's abbreviation is a span all through its document, if the training examples have it so."""

import pytest

from elmo_cli.documents.document import Document, Range
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.spans import KIND
from elmo_cli.tasks.spans.data import Found
from elmo_cli.tokens.words import SPLITS

TEXT = "Cystic fibrosis (CF) is rare." + " It is so." * 20 + " The CF gene is CFTR. Mild CF-like signs are not CF."
FIRST = Range(0, 15, "ILL")
USES = [Range(at, at + 2, "ILL") for at in (17, TEXT.index("CF gene"), TEXT.index("CF-like"), len(TEXT) - 3)]


def examples_of(*documents):
    made = (Document(text, ranges=spans, group=str(n)) for n, (text, spans) in enumerate(documents))
    return list(KIND.examples(document.split(SPLITS["unicode"]) for document in made))


@pytest.mark.parametrize(("marked", "added"), [(USES, ["CF", "CF", "Mild CF", "CF"]), (USES[:1], ["Mild CF"])])
def test_abbreviations_are_found_in_their_own_document_alone(marked, added):
    schema = KIND.schema(examples_of(*[(TEXT, [FIRST, *marked])] * 5), "train", None)
    examples = examples_of((TEXT, [FIRST, Range(USES[2].start - 5, USES[2].end, "ILL")]), ("CF is a club.", []))
    revised = KIND.head(4, schema, Settings(hidden=2)).revised(examples, [Found(e.gold, []) for e in examples])
    found = [e.texts[0].text[s.start : s.end] for e, own in zip(examples, revised, strict=True) for s in own.ranges]
    assert found == ["Cystic fibrosis", *added]


ENZYME = "It lacks aspartoacylase (ASPA). So ASPA is low."


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        (ENZYME, False),
        ("It lacks an enzyme (ASPA). So ASPA is low.", True),  # the words before it do not spell it
        ("(ASPA) is low, and so ASPA is.", True),
        ('It lacks "aspartoacylase" (ASPA). So ASPA is low.', True),  # a span could end before the quote
        ("We saw aspartoacylase patients (ASPA, n = 20). So ASPA is low.", True),
    ],
)
def test_the_abbreviation_of_other_words_is_no_span(text, is_kept):
    schema = KIND.schema(examples_of((TEXT, [FIRST]), *[(ENZYME, [])] * 10), "train", None)
    examples = examples_of((text, [Range(text.rindex("ASPA"), text.rindex("ASPA") + 4, "ILL")]))
    revised = KIND.head(4, schema, Settings(hidden=2)).revised(examples, [Found(e.gold, []) for e in examples])
    assert sum(len(own.ranges) for own in revised) == is_kept


@pytest.mark.parametrize("others", [[], [(ENZYME, [Range(25, 29, "GENE")])] * 10])
def test_each_rule_needs_its_own_evidence(others):
    schema = KIND.schema(examples_of(*[(TEXT, [FIRST, *USES])] * 5, *others), "train", None)
    assert schema["abbreviations"] and not schema["other_abbreviations"]
