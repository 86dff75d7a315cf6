"""An example is a sentence, and its target a tree. What a treebank leaves empty is not learned."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Literal

from elmo_cli.documents.document import Document, Part, with_words_of
from elmo_cli.documents.source import Layout
from elmo_cli.documents.trees import EMPTY, MOST_WORDS, Tree, Word, plain_tree
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema, label_set
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.scripts import Pair, Script, common_scripts, commonest, scripts_for
from elmo_cli.tasks.vocabulary import respelled

TAG_COLUMNS: tuple[Literal["upos", "xpos", "feats"], ...] = ("upos", "xpos", "feats")
_UNANNOTATED = Word("")[1:7]


def _trees(document: Document) -> Sequence[Tree]:
    """Words that were given without trees are one sentence, unless the file marks several."""
    if document.trees is not None:
        return document.trees
    offsets, bounds = document.offsets(), pairwise(accumulate(document.sentences or [len(document.words)], initial=0))
    return [plain_tree(document.words[start:end], offsets[start:end]) for start, end in bounds if end > start]


def is_annotated(word: Word) -> bool:
    return word[1:7] != _UNANNOTATED


def examples(documents: Iterable[Document]) -> Iterator[Example[Tree]]:
    for document in documents:
        trees = _trees(document) or [Tree([], [])]
        for tree in trees:
            if len(tree.words) > MOST_WORDS:
                raise document.place.error(
                    f"this sentence has {len(tree.words):,} words, and the limit is {MOST_WORDS:,}. Split it; or to "
                    "predict, give it as raw text."
                )
            sentence = with_words_of(tree, document, Part(document, 0, tree is trees[-1]))
            yield Example([sentence], tree, any(map(is_annotated, tree.words)))


def labels(example: Example[Tree], _schema: Schema) -> Iterable[str]:
    return (word.deprel for word in example.gold.words if word.deprel != EMPTY and word.head is not None)


def column_of(tree: Tree, column: str) -> list[str | None]:
    """None where it is not annotated. Empty features are a value, in a sentence in which some word has any."""
    cells = [getattr(word, column) for word in tree.words]
    if column == "deprel":  # a relation is learned given its head
        return [None if word.head is None or word.deprel == EMPTY else word.deprel for word in tree.words]
    if column == "feats" and set(cells) != {EMPTY}:
        return cells
    return [None if cell == EMPTY else cell for cell in cells]


def _lemmas(trees: Iterable[Tree], apostrophe: str = "") -> Iterator[Pair]:
    words = (word for tree in trees for word in tree.words if word.lemma != EMPTY)
    return ((respelled(word.form, apostrophe), respelled(word.lemma, apostrophe)) for word in words)


def common_lemmas(rarity: Rarity, apostrophe: str) -> list[Script]:
    scripts = scripts_for(_lemmas((tree for text, _ in rarity.texts for tree in text.trees or ()), apostrophe))
    return common_scripts(rarity, lambda text: map(scripts.__getitem__, _lemmas(text.trees or (), apostrophe)))


def schema(examples: Sequence[Example[Tree]], name: str, _layout: Layout) -> Schema:
    trees = [example.gold for example in examples]
    words = [word for tree in trees for word in tree.words]
    columns = {
        column: label_set(found, name, 1)
        for column in TAG_COLUMNS
        if (found := {cell for tree in trees for cell in column_of(tree, column) if cell is not None})
    }
    arcs = {(word.head == 0, word.deprel) for word in words if word.head is not None}
    lemmas = list(_lemmas(trees))
    if not (columns or arcs or lemmas):
        raise ElmoError(f"{name} has relations but no heads, and no other column to learn. Fill in the HEAD column.")
    relations = label_set((label for _, label in arcs if label != EMPTY), name, 0)
    return {
        "labels": relations,
        "root_labels": [label for label in relations if (True, label) in arcs and (False, label) not in arcs],
        "has_heads": bool(arcs),
        "columns": columns,
        "lemmas": list(commonest(scripts_for(lemmas).values())) if lemmas else [],
    }


def learned_columns(schema: Schema) -> list[str]:
    has = {"head": schema["has_heads"], "deprel": schema["labels"], "lemma": schema["lemmas"]}
    return [*schema["columns"], *(column for column, found in has.items() if found)]


def annotate(example: Example[Tree], predicted: Tree | None, schema: Schema) -> list[Document]:
    """The columns that were not learned stay as the input had them."""
    if predicted is None:
        return [replace(example.documents[0], trees=[])]
    learned = [name in learned_columns(schema) for name in Word._fields] if example.gold.comments is not None else []
    words = predicted.words
    if learned:
        pairs = zip(example.gold.words, words, strict=True)
        words = [Word._make(cells[taken] for taken, *cells in zip(learned, *pair, strict=True)) for pair in pairs]
    return [replace(example.documents[0], trees=[predicted._replace(words=words)])]
