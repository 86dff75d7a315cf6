"""A made-up treebank with multi-word tokens, lemmas, features and a crossing arc, and UD's own tools."""

import io
import random

from helpers.text import NOUNS, VERBS


def conllu(rows, name=None):
    """`rows` are (id, form, lemma, upos, feats, head, deprel, misc)."""
    lines, text, covered = [], "", 0
    for number, form, lemma, upos, feats, head, deprel, misc in rows:
        lines.append("\t".join(map(str, (number, form, lemma, upos, "_", feats, head, deprel, "_", misc))))
        if isinstance(number, str) or number > covered:
            text += form + " " * ("SpaceAfter=No" not in misc)
        covered = int(number.split("-")[1]) if isinstance(number, str) else covered
    comments = [f"# sent_id = {name}", f"# text = {text.strip()}"] if name else []
    return "\n".join([*comments, *lines]) + "\n\n"


def treebank(count, seed=0):
    chance, sentences = random.Random(seed), []
    for number in range(count):
        (a, b), verb = chance.sample(NOUNS, 2), chance.choice(VERBS)
        rows = [
            (1, "The", "the", "DET", "_", 2, "det", "_"),
            (2, a, a, "NOUN", "Number=Sing", 3, "nsubj", "_"),
            (3, verb, verb[:-1], "VERB", "Tense=Pres", 0, "root", "_"),
        ]
        if chance.random() < 0.5:
            rows += [(4, f"{b}s", b, "NOUN", "Number=Plur", 3, "obj", "SpaceAfter=No")]
        else:
            rows += [
                ("4-5", "atta", "_", "_", "_", "_", "_", "_"),
                (4, "at", "at", "ADP", "_", 6, "case", "_"),
                (5, "a", "a", "DET", "_", 6, "det", "_"),
                (6, b, b, "NOUN", "Number=Sing", 2, "nmod:at", "SpaceAfter=No"),
            ]
        rows += [(rows[-1][0] + 1, ".", ".", "PUNCT", "_", 3, "punct", "_")]
        sentences.append(conllu(rows, f"s{seed}-{number}"))
    return "".join(sentences)


def official_scores(gold, found):
    """Of two texts in CoNLL-U, under elmo's names."""
    from udtools import udeval

    scores = udeval.evaluate(*(udeval.load_conllu(io.StringIO(text), "", {}) for text in (gold, found)))
    names = "Tokens Sentences Words UPOS XPOS UFeats Lemmas UAS LAS".split()  # noqa: SIM905
    return {name.lower().replace("ufeats", "feats"): 100 * scores[name].f1 for name in names}


def official_errors(path):
    """What UD's validator says at level 2; empty if the file passes."""
    from udtools import Validator

    said = io.StringIO()
    state = Validator(lang="ud", level=2, output=said).validate_files([str(path)])
    return "" if state.passed() else said.getvalue() or "failed"
