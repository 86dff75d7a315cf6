"""The segmenter's stage of a fit: windows of the treebank's running text, in the one fitting loop."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from elmo_cli.documents.document import Document
from elmo_cli.documents.trees import Tree
from elmo_cli.errors import log
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Segmentation
from elmo_cli.tasks.layers import Context, ranges
from elmo_cli.tasks.parse import characters, running_text, score
from elmo_cli.tasks.parse.segmenter import MULTI_WORD_END, TOKEN_END, Segmenter
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.scripts import Pair, Script, common_scripts, commonest, cut_of, scripts_for
from elmo_cli.tasks.stages import Stages
from elmo_cli.tasks.vocabulary import respelled
from elmo_cli.training.seeding import PrivateGenerator

_WINDOW, _BATCH = 64, 32
_TIME_SHARE = 0.2  # of --minutes, at most
_WITH_MINUTES = 3  # times the usual epochs, if that share allows it
_MOST_EPOCHS = 100
_DEV_SENTENCES = 500
_BITS_A_WORD = 32  # of the filter of rare words, which therefore seems to have one string in 32; a multiple of 8


def _splits(text: Document, apostrophe: str) -> Iterator[Pair]:
    """Each multi-word token, and its words with spaces between them."""
    for token, words in (pair for tree in text.trees or () for pair in tree.by_token()):
        if token.row:
            yield respelled(token.row.form, apostrophe), respelled(" ".join(word.form for word in words), apostrophe)


def _split_scripts(rarity: Rarity, apostrophe: str) -> list[Script]:
    """A token that its words spell is only cut. What comes off is known by being in many tokens, as n't is."""
    scripts = scripts_for(pair for text, _ in rarity.texts for pair in _splits(text, apostrophe))
    if not (scripts and apostrophe):  # a fit of version 2 has no apostrophe, and resumes with its own scripts
        return commonest(scripts.values()) if scripts else []
    uses = Counter(word for _, words in scripts for word in words.lower().split())
    for form, spaced in scripts:
        if "".join(words := spaced.split()) == form:
            stem = min(range(len(words)), key=lambda n: (uses[words[n].lower()], -len(words[n])))
            scripts[form, spaced] = cut_of(words[:stem], words[stem + 1 :], True)
    return common_scripts(rarity, lambda text: map(scripts.__getitem__, _splits(text, apostrophe)))


def _counted(hashes: np.ndarray, documents: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct hashes, the place among those of each one given, and how many documents have each.

    With a `least` of 0, every occurrence counts.
    """
    distinct, inverse, counts = np.unique(hashes.ravel(), return_inverse=True, return_counts=True)
    if least:
        pairs = np.unique(np.repeat(documents, hashes.size // len(documents)) * len(distinct) + inverse)
        counts = np.bincount(pairs % len(distinct))
    return distinct, inverse, counts


class _Text:
    """The treebank as one run of characters, with what ends at each."""

    def __init__(self, examples: Sequence[Example[Tree]], least: int, apostrophe: str) -> None:
        (whole,), rarity = running_text.paragraphs(examples, is_whole=True), Rarity(examples, least)
        text, trees = characters.characters_of(respelled(whole.text, apostrophe)), whole.trees or []
        pairs = [pair for tree in trees for pair in tree.by_token()]
        lasts = np.minimum(np.searchsorted(text.ends, [token.end for token, _ in pairs]), len(text.ends) - 1)
        self.classes, self.sentence_ends = np.zeros(len(text.ends), np.int64), np.zeros(len(text.ends), np.float32)
        self.classes[lasts], self.classes[-1] = TOKEN_END, TOKEN_END
        self.sentence_ends[lasts[np.cumsum([len(tree.tokens) for tree in trees]) - 1]] = 1
        several = (int(last) for last, (token, _) in zip(lasts, pairs, strict=True) if token.row)
        self.splits = dict(zip(several, _splits(whole, apostrophe), strict=True))
        self.classes[list(self.splits)] = MULTI_WORD_END

        firsts = np.append(0, np.flatnonzero(self.classes)[:-1] + 1)
        sentences = np.searchsorted([tree.tokens[0].start for tree in trees[1:]], text.starts, "right")
        documents = np.array([number for _, number in rarity.texts])[sentences]
        words, inverse, counts = _counted(characters.span_hashes(text.keys, firsts), documents[firsts], least)
        is_spaced, lengths = text.gaps > characters.NO_GAP, np.diff(firsts, append=len(self.classes))
        goes_by_spaces = (
            is_spaced[self.classes > 0].mean() > 0.5 > is_spaced[self.classes == 0].sum() / len(firsts) * 10
        )
        # Where spaces do not part the words, leaving out the rare ones would cost about two points of F1.
        is_short = (lengths > 1) & (lengths <= characters.LONGEST_RARE) & (not goes_by_spaces)
        rare = np.unique(words[inverse[is_short & (counts[inverse] < least)]])
        bits = np.zeros(_BITS_A_WORD * len(rare), bool)
        bits[rare % max(len(bits), 1)] = True
        known = {"words": words[counts >= least], "rare": np.packbits(bits)}
        # A token that would be unknown without its own document is hidden there, or it would leak its gold boundary.
        hidden, needed = np.zeros_like(self.classes), np.where(is_short, 1, max(least, 1))
        hidden[firsts] = lengths * (counts[inverse] == needed)
        self.hashes = characters.features([text], characters.Lexicon(**known), hidden)
        features, _, counts = _counted(self.hashes, documents, least)
        known["features"] = features[counts >= max(least, 2)]  # a rare one stands in for those that were never seen
        self.known = {name: torch.from_numpy(array) for name, array in known.items()}
        self.about: Segmentation = {
            "size": 48 if goes_by_spaces else 96,
            "spaced_words": bool(is_spaced[self.classes == 0].any()),
            "splits": list(_split_scripts(rarity, apostrophe)),
        }


def _loss(segmenter: Segmenter, text: _Text, ids: np.ndarray, windows: list[int], ctx: Context) -> tuple[Tensor, int]:
    """Each window is moved at random, so that every character is met at every place in one."""
    assert ctx.generator
    starts = _WINDOW * np.array(windows) + ctx.generator.integers(-_WINDOW // 2, _WINDOW // 2, len(windows))
    starts = starts.clip(0, max(len(ids) - _WINDOW, 0))
    rows = ranges(starts, lengths := np.minimum(len(ids) - starts, _WINDOW))
    scores = segmenter.output(h := segmenter(ids[rows], lengths, ctx), ctx)
    total = functional.cross_entropy(scores[:, :3], ctx.tensor(text.classes[rows]), reduction="sum")
    ends = np.flatnonzero(text.classes[rows])
    total += functional.binary_cross_entropy_with_logits(
        ctx.gather(scores[:, 3], ends), ctx.tensor(text.sentence_ends[rows[ends]]), reduction="sum"
    )
    if segmenter.splits and len(several := np.flatnonzero(text.classes[rows] == MULTI_WORD_END)):
        forms, words = zip(*(text.splits[row] for row in rows[several]), strict=True)
        total += segmenter.splits.loss(ctx.gather(h, several), forms, words, ctx)
    return total, len(rows)


def fit_segmenter(stages: Stages, train: Sequence[Example[Tree]], dev: Sequence[Example[Tree]]) -> Segmenter:
    if running_text.lacks_spacing(train):
        log.warning(
            f"{train[0].place.file} has no # text and no SpaceAfter=No, so its spacing is taken to be the usual one: "
            "none before a stop or a comma, and none in a script such as Chinese."
        )
    task, dev = stages.task, dev[:_DEV_SENTENCES]
    text = _Text(train, task.settings.min_documents, apostrophe := task.schema.get("apostrophe", ""))
    with PrivateGenerator(task.settings.seed):
        segmenter = Segmenter(text.about, text.known, apostrophe).to(stages.training.device)
    ids, windows = segmenter.features.find(text.hashes), -(-len(text.classes) // _WINDOW)
    usual = min(10 * (1.5e5 / len(ids)) ** 0.5, _MOST_EPOCHS)
    epochs = min(_WITH_MINUTES * usual, _MOST_EPOCHS) if stages.minutes else usual
    settings = replace(segmenter.settings, seed=stages.task.settings.seed, learning_rate=0.006, patience=0)
    settings = replace(settings, epochs=round(epochs, 1), batch_size=min(_BATCH, max(windows // 8, 2)))

    def loss(indices: list[int], generator: np.random.Generator) -> tuple[Tensor, int]:
        return _loss(segmenter, text, ids, indices, Context(stages.training, generator))

    def words_f1(network: Segmenter) -> metrics.Score:
        segmented = network.segment(running_text.raw_paragraphs(dev), stages.training)
        found = [tree for document in segmented for tree in document.trees or ()]
        scores = score.compare([example.gold for example in dev], found, stages.task.schema).others["scores"]
        return metrics.Score("words", scores["words"], {}, {})

    stages.progress.say("The segmenter")
    fitter = stages.fit(segmenter, [_WINDOW] * windows, settings, loss, words_f1, len(ids), _TIME_SHARE)
    if fitter.is_cut_short and (done := fitter.words_read / (_WINDOW * windows)) < usual / 2:
        log.warning(
            f"--minutes {stages.minutes:g} allowed the segmenter {done:.1f} of its usual {usual:.1f} epochs. More "
            "minutes should split words and sentences better."
        )
    stages.progress.say("The parser")
    return fitter.best
