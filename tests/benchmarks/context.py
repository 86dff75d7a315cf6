"""The quick proxy by which an idea is judged: dev scores from 300 labels, with `--layers 0` beside the mix."""

import random
import statistics

import few_labels
from data import CONLL, public, tagged, write_lines, write_records
from measure import SEEDS, elmo, mean_and_spread, pretrained, workspace

LABELS, MINUTES = 300, 2.5


def _records(path, examples):
    return write_records(path.with_suffix(".jsonl"), examples)


def _treebank(path, sentences):
    return write_lines(path.with_suffix(".conllu"), (sentence + "\n" for sentence in sentences))


def _problems():
    """Each one's corpus, task, training and dev examples, and how to write those."""
    for language in ("amharic", "igbo"):
        parts = (tagged(f"{language}/{part}.txt") for part in ("train", "dev"))
        yield f"{language.title()} entities", f"{language}/raw.txt.gz", "tag", *parts, _records
    yield "CoNLL-2003", "english/news-sentences.txt.gz", "tag", tagged(CONLL[0]), tagged(CONLL[1]), _records
    parts = (public(f"ud/mt_mudt/mt_mudt-ud-{part}.conllu").read_text("utf-8") for part in ("train", "dev"))
    yield "Maltese LAS", "ud/mt_mudt/raw.txt.gz", "parse", *(part.strip().split("\n\n") for part in parts), _treebank
    tweets = few_labels.tweets("train"), few_labels.tweets("dev")
    yield "Hausa sentiment", "hausa-sentiment/raw.txt.gz", "classify", *tweets, _records


def proxy():
    """Each model is pretrained for 2.5 minutes. Each seed draws 300 other training examples, and fits them with no
    flags. The scores are elmo's own, on the dev files, which the fits do not see.
    """
    folder = workspace("context")
    for name, corpus, task, train, dev, write in _problems():
        text = corpus.removesuffix("/raw.txt.gz").split("/")[-1]  # other cases share models by this name
        model, scores = pretrained(text, [public(corpus)], MINUTES), {"all": [], "0": []}
        for seed in SEEDS:
            sample = write(folder / "train", random.Random(seed).sample(train, LABELS))
            for layers, found in scores.items():
                flags = "--task", task, "--layers", layers, "--seed", seed, "--doubtful", "keep"
                elmo("fit", model, sample, *flags, "--out", folder / "task")
                found.append(elmo("eval", folder / "task", write(folder / "dev", dev), "--doubtful", "keep")["score"])
        mix, control = (100 - statistics.mean(found) for found in scores.values())
        row = {"task": name, "the mix": mean_and_spread(scores["all"]), "`--layers 0`": mean_and_spread(scores["0"])}
        yield row | {"fewer errors": f"{1 - mix / control:z.0%}"}
