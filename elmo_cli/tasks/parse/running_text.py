"""The raw text that a treebank's sentences stand for, to train the segmenter on and to score from."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from elmo_cli.documents.annotations.trees import TREES, Tree, has_no_space_after
from elmo_cli.documents.document import Document
from elmo_cli.tasks.example import Example

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\u3001-\u303f\uff01-\uff65]")
_CLOSING, _OPENING = regex.compile(r"[\p{Term}\p{Pe}\p{Pf}…]+$"), regex.compile(r"[\p{Ps}\p{Pi}¿¡]$")


def _has_spacing(tree: Tree) -> bool:
    return tree.comment("text") is not None or any(has_no_space_after(*pair) for pair in tree.by_token())


def lacks_spacing(examples: Sequence[Example[Tree]]) -> bool:
    """Whether the treebank has neither `# text` nor SpaceAfter, as in UD's first releases."""
    return not any(_has_spacing(example.gold) for example in examples)


def _usual_gap(before: str, after: str, is_unspaced: bool) -> str:
    if is_unspaced:
        neighbours = before[-1] + after[0]
        return " " if neighbours.isascii() and neighbours.isalnum() else ""
    return "" if _CLOSING.match(after) or _OPENING.match(before) else " "


def _tokens(example: Example[Tree], is_guessed: bool) -> Iterator[tuple[str, str]]:
    """Each with the spaces after it."""
    tree, part = example.gold, example.documents[0].part
    assert part
    text, ends = part.whole.text, [token.start for token in tree.tokens[1:]]
    forms = [text[token.start : token.end] for token in tree.tokens]
    if is_guessed:
        is_unspaced = len(_UNSPACED.findall(text)) > sum(map(len, forms)) / 4
        gaps = [_usual_gap(*pair, is_unspaced) for pair in pairwise(forms)] + ["" if is_unspaced else " "]
    else:
        gaps = [text[token.end : end] for token, end in zip(tree.tokens, ends, strict=False)]
        gaps.append("" if has_no_space_after(*tree.by_token()[-1]) else " ")
    return zip(forms, gaps, strict=True)


def paragraphs(examples: Sequence[Example[Tree]], is_whole: bool = False) -> Iterator[Document]:
    """With their gold trees. Each starts at `# newpar` or `# newdoc`, unless all the sentences are to be one whole."""
    is_guessed, pieces, trees, size = lacks_spacing(examples), list[str](), list[Tree](), 0
    for end, example in enumerate(examples, 1):
        tokens = []
        for token, (form, gap) in zip(example.gold.tokens, _tokens(example, is_guessed), strict=True):
            tokens.append(token._replace(start=size, end=size + len(form)))
            pieces += form, gap
            size += len(form) + len(gap)
        trees.append(example.gold._replace(tokens=tokens))
        if end == len(examples) or (not is_whole and _starts_paragraph(examples[end].gold)):
            yield TREES.put(Document("".join(pieces), place=examples[end - len(trees)].place), trees)
            pieces, trees, size = [], [], 0


def _starts_paragraph(tree: Tree) -> bool:
    return tree.comment("newpar") is not None or tree.comment("newdoc") is not None


def raw_paragraphs(examples: Sequence[Example[Tree]]) -> Iterator[Document]:
    return (TREES.put(paragraph, None) for paragraph in paragraphs(examples))
