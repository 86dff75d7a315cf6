"""Small made-up tasks over the words of the test corpus. Each needs context: no word alone gives its label."""

import json
import random

from helpers.text import NOUNS, VERBS

SMALL = ["--set", "hidden=16", "--set", "projection=0", "--set", "dropout=0.05", "--set", "learning_rate=0.01"]


def clauses(count, seed):
    """(subject, verb, object)"""
    chance = random.Random(seed)
    return [(first, chance.choice(VERBS), second) for first, second in (chance.sample(NOUNS, 2) for _ in range(count))]


def tagged(count, seed=0):
    """The subject is a span of two words, and the object a span of one."""
    return [
        (["The", a, verb, "a", b, "."], ["B-WHO", "I-WHO", "O", "O", "B-WHOM", "O"])
        if n % 2
        else (["a", b, ",", "The", a, verb], ["O", "B-WHOM", "O", "B-WHO", "I-WHO", "O"])
        for n, (a, verb, b) in enumerate(clauses(count, seed))
    ]


def as_conll(sentences):
    return "".join("".join(f"{word} {tag}\n" for word, tag in zip(*pair, strict=True)) + "\n" for pair in sentences)


def as_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def classified(count, seed=0):
    """Both classes have the same words."""
    return [
        (f"The cat {verb} a {b}", "first") if n % 2 else (f"The {b} {verb} a cat", "second")
        for n, (_, verb, b) in enumerate(clause for clause in clauses(count, seed) if "cat" not in clause)
    ]


def as_csv(rows, header="text,label"):
    return "".join(f"{line}\n" for line in [header, *map(",".join, rows)] if line)


def paired(count, seed=0):
    """Whether the second text names the first one's subject."""
    return [
        (f"The {a} {verb} a {b}", f"The {a if n % 2 else b} rests", "yes" if n % 2 else "no")
        for n, (a, verb, b) in enumerate(clauses(count, seed))
    ]


def roles(count, seed=0):
    """CoNLL-2005 columns for sentences with two predicates, whose arguments differ."""
    return "".join(
        f"The - (A0* *\n{a} - *) *\n{verb} {verb} (V*) *\na - (A1* (A0*\n{b} - * *)\nthat - * (R-A0*)\n"
        "rests rest *) (V*)\n\n"
        if n % 2
        else f"The - (A0*\n{b} - *)\n{verb} {verb} (V*)\ntoday - (AM-TMP*)\n\n"
        for n, (a, verb, b) in enumerate(clauses(count, seed))
    )


def questions(count, seed=0):
    """Records in the Hugging Face layout. One question in three has no answer."""
    chance, records = random.Random(seed), []
    for number in range(count):
        a, b, c, d, absent = chance.sample(NOUNS, 5)
        context = f"The {a} sees a {b}. The {c} sees a {d}."
        for subject, answer in ((a, b), (c, d), (absent, None)):
            answers = (
                {"text": [answer], "answer_start": [context.index(answer)]}
                if answer
                else {"text": [], "answer_start": []}
            )
            records.append(
                {
                    "id": f"{number}-{subject}",
                    "question": f"The {subject} sees what?",
                    "context": context,
                    "answers": answers,
                }
            )
    return records


def documents(count, seed=0):
    """JSON records in which `it` is the subject of the sentence before, and a noun may come back."""
    chance, records = random.Random(seed), []
    for _ in range(count):
        sentences, clusters = [], {}
        for _ in range(3):
            (a, b), start = chance.sample(NOUNS, 2), sum(map(len, sentences))
            sentences += [["The", a, chance.choice(VERBS), "a", b, "."], ["Then", "it", "rests", "."]]
            clusters.setdefault(a, []).extend([[start, start + 1], [start + 7, start + 7]])
            clusters.setdefault(b, []).append([start + 3, start + 4])
        records.append({"sentences": sentences, "clusters": list(clusters.values())})
    return records


def nested(count, seed=0):
    """doccano's rows. A phrase holds a noun, whose span ends inside its word."""
    return [
        {
            "text": f"The {a} {verb} two {b}s.",
            "label": [[0, 4 + len(a), "WHO"], [at, at + 5 + len(b), "ALL"], [at + 4, at + 4 + len(b), "KIND"]],
        }
        for a, verb, b in clauses(count, seed)
        for at in [6 + len(a) + len(verb)]
    ]
