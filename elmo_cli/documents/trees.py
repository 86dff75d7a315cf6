"""A sentence as a treebank has it: its tokens, which stand in the text, and their words, which have the columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

EMPTY = "_"
UPOS = frozenset("ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())  # noqa: SIM905
MOST_WORDS = 1000  # of a sentence: a parser's work grows with their square


class Word(NamedTuple):
    """The columns of CoNLL-U, after the id."""

    form: str
    lemma: str = EMPTY
    upos: str = EMPTY
    xpos: str = EMPTY
    feats: str = EMPTY
    head: int | None = None  # counted from 1, and 0 for the root
    deprel: str = EMPTY
    deps: str = EMPTY
    misc: str = EMPTY


class Token(NamedTuple):
    start: int  # in code points of the document's text
    end: int
    words: int = 1  # more in a multi-word token, as Spanish `al` is `a el`
    row: Word | None = None  # a multi-word token's own, if a file gave it


class Tree(NamedTuple):
    words: Sequence[Word]
    tokens: Sequence[Token]
    comments: Sequence[str] | None = None  # None unless it was read from CoNLL-U
    empty_nodes: Mapping[int, Sequence[str]] = {}  # their lines, by the number of the word that they follow
    confidences: Sequence[float] = ()  # of each predicted head with its relation

    def comment(self, key: str) -> str | None:
        """The value of a comment such as `# text = We sang`; empty for a bare one, such as `# newpar`."""
        pairs = (line[1:].partition("=") for line in self.comments or ())
        return next((value.strip() for name, _, value in pairs if name.split() in ([key], [key, "id"])), None)

    def by_token(self) -> list[tuple[Token, Sequence[Word]]]:
        end = 0
        return [(token, self.words[end : (end := end + token.words)]) for token in self.tokens]


def has_no_space_after(token: Token, words: Sequence[Word]) -> bool:
    return "SpaceAfter=No" in (token.row or words[-1]).misc.split("|")


def plain_tree(words: Sequence[str], offsets: Sequence[tuple[int, int]]) -> Tree:
    """With nothing known but the words."""
    return Tree(list(map(Word, words)), [Token(*bounds) for bounds in offsets])


def find_cycle(heads: Sequence[int | None]) -> list[int]:
    """The numbers of the words on a cycle, or none. `heads[n - 1]` is the head of word n."""
    walks = [0] * (len(heads) + 1)  # the word from which each was first reached
    for first in range(1, len(heads) + 1):
        path, word = [], first
        while word and not walks[word]:
            walks[word] = first
            path.append(word)
            word = heads[word - 1] or 0
        if word and walks[word] == first:
            return path[path.index(word) :]
    return []
