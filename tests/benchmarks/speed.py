"""Speed beside plain PyTorch, an earlier commit and other tools."""

import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import peers
from data import CONLL, first_words, lines_of, made_up_lines, public, tagged, write_lines, write_records
from measure import ROOT, Failed, elmo, english_model, git, predicted, python, seconds_of, take_turns, workspace
from seqeval.metrics import f1_score

from elmo_cli import Elmo

NEWS = "english/news-sentences.txt.gz"


def made_up_data(folder):
    corpus = write_lines(folder / "corpus.txt", made_up_lines(1_000_000))
    valid = write_lines(folder / "valid.txt", made_up_lines(200))
    elmo("tokenize", corpus, "--valid", valid, "--out", folder / "data")
    return folder / "data"


def kernels():
    import layer

    folder, plain = workspace("speed"), ["--backend", "reference", "--precision", "fp32"]
    sizes = ["--set", "width=256", "--set", "vector_size=0", "--set", "validations=1"]
    train = partial(elmo, "train", made_up_data(folder), *sizes, "--out", folder / "model")
    text = write_lines(folder / "text.txt", made_up_lines(40_000))
    embed = partial(elmo, "embed", folder / "model", text, "--out", folder / "vectors.npy")
    runs = take_turns({"train": partial(train, "--steps", 75), "plain train": partial(train, "--steps", 30, *plain)})
    runs |= take_turns(
        {"embed": embed, "int16": partial(embed, "--precision", "int16"), "plain embed": partial(embed, *plain)}
    )
    for job, name, baseline, rate in (
        ("training, tokens per second", "train", "plain train", "tokens_per_second"),
        ("embedding to a file, words per second", "embed", "plain embed", "words_per_second"),
        ("the same with `--precision int16`", "int16", "plain embed", "words_per_second"),
    ):
        ours, theirs = runs[name][rate], runs[baseline][rate]
        rates = {"default": f"{ours:,.0f}", "baseline": f"{theirs:,.0f}", "ratio": f"{ours / theirs:.1f}"}
        yield {"job": job, **rates, "peak GB": f"{runs[name]['peak']:.2f}"}
    yield from layer.rows("cpu")


def gpu():
    import layer
    import torch

    if not torch.cuda.is_available():
        sys.exit("This case needs a CUDA GPU.")
    yield from layer.rows("cuda")
    folder, flags = workspace("gpu"), ["--config", "paper", "--batch-size", 128, "--steps", 200, "--device", "cuda"]
    rate = elmo("train", made_up_data(folder), *flags, "--out", folder / "model")["tokens_per_second"]
    yield {"training the `paper` preset on": torch.cuda.get_device_name(), "tokens per second": f"{rate:,.0f}"}


def checkout(commit):
    """That commit's files. They are kept, and so are the kernels that they compile."""
    tree = ROOT / "runs/bench/commits" / commit
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", f"--prefix={commit}/", commit], cwd=ROOT)
        tree.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=tree.parent, check=True)
    return tree


def against_commit():
    """Both sides fit on the earlier commit's model for as many epochs, and predict with its tagger."""
    commit = git("rev-parse", "--short", os.environ.get("AGAINST") or "4da709c")
    folder, trees = workspace("commit"), {"then": checkout(commit), "now": ROOT}
    lines = lines_of(public("igbo/raw.txt.gz"))
    corpus = write_lines(folder / "corpus.txt", first_words(lines, 300_000))
    text = write_lines(folder / "text.txt", first_words(reversed(lines), 100_000))
    sentence = write_lines(folder / "sentence.txt", lines[:1])
    elmo("train", corpus, "--steps", 200, "--set", "width=96", "--out", folder / "model", tree=trees["then"])

    def fit(side, epochs=3):
        files = folder / "model", public("igbo/train.txt"), "--dev", public("igbo/dev.txt")
        return elmo("fit", *files, "--task", "tag", "--epochs", epochs, "--out", folder / side, tree=trees[side])

    def predict(side, path, *flags):
        return elmo("predict", folder / "then", path, *flags, "--out", folder / f"{side}.jsonl", tree=trees[side])

    for side in trees:  # compiles the kernels, off the clock
        fit(side, epochs=0.1)
        predict(side, sentence)
    for name, job in {
        "`fit`, 3 epochs": fit,
        "`predict`, 100,000 words": partial(predict, path=text),
        "`predict`, one sentence": partial(predict, path=sentence),
    }.items():
        then, now = take_turns({side: partial(job, side) for side in trees}).values()
        yield {
            "command": name,
            f"seconds at {commit}": f"{then['wall']:.1f}",
            "seconds now": f"{now['wall']:.1f}",
            "now over then": f"{now['wall'] / then['wall']:.2f}",
            "the same in CPU time": f"{now['cpu'] / then['cpu']:.2f}",
            "in peak memory": f"{now['peak'] / then['peak']:.2f}",
        }
    changed = 0
    for name, path in {"the test file": public("igbo/test.txt"), "the 100,000 words": text}.items():
        for side in trees:
            predict(side, path, "--pretokenized")  # so that both are given the same words and sentences
        then, now = (predicted(folder / f"{side}.jsonl", "tags") for side in trees)
        differing = abs(len(then) - len(now)) + sum(a != b for a, b in zip(then, now, strict=False))
        changed += differing
        yield {f"the tagger that {commit} stored, on": name, "predictions": f"{len(then):,}", "changed": differing}
    if changed:
        raise Failed(f"A tagger stored by {commit} does not predict the same.")


def _sentences(name):
    return write_records(workspace("conll") / f"{Path(name).name}.jsonl", tagged(name))


def conll_tagger(layers="all"):
    """It learns and is scored on sentences without their articles, since those are what it is timed on."""
    tagger = workspace("models") / f"conll-{layers}"
    if not tagger.exists():
        files = english_model(), _sentences(CONLL[0]), "--dev", _sentences(CONLL[1])
        elmo("fit", *files, "--task", "tag", "--doubtful", "keep", "--layers", layers, "--out", tagger)
    return tagger


def conll_f1(tags):
    return 100 * f1_score([sentence["tags"] for sentence in tagged(CONLL[2])], tags)


def conll_tagger_f1(tagger, *flags):
    out = workspace("conll") / "test.jsonl"
    elmo("predict", tagger, _sentences(CONLL[2]), "--out", out, *flags)
    return conll_f1(predicted(out, "tags"))


def precisions():
    """The CoNLL-2003 tagger's test F1, and the mean cosine over words in the LSTM layer where it is lowest."""

    def lstm_layers(precision):
        sentences = [sentence["words"] for sentence in tagged(CONLL[2])[::10]]
        vectors = np.concatenate(Elmo.load(english_model(), precision=precision).embed(sentences))[:, 1:]
        return vectors / np.linalg.norm(vectors, axis=2, keepdims=True)

    exact, exact_f1 = lstm_layers("fp32"), conll_tagger_f1(conll_tagger(), "--precision", "fp32")
    for precision in ("bf16", "int8"):
        cosine = (exact * lstm_layers(precision)).sum(2).mean(0).min()
        change = conll_tagger_f1(conll_tagger(), "--precision", precision) - exact_f1
        yield {"precision": precision, "change in F1": f"{change:+.2f}", "cosine with fp32": f"{cosine:.4f}"}


def against_bert():
    tags, rate = peers.bert(tagged(CONLL[2]))
    yield {"tagger": f"`{peers.BERT}`", "test F1": f"{conll_f1(tags):.1f}", "words per second": f"{rate:,.0f}"}


def sentence_milliseconds(model, words, precision):
    loaded = Elmo.load(model, precision=precision)
    unseen = [[f"{word}{turn}" for word in words] for turn in range(4)]  # so that no word is in the cache
    times = [seconds_of(loaded.embed, [sentence]) for sentence in unseen]
    return 1000 * statistics.median(times[1:])


def against_allennlp():
    """The weights are random, since speed depends on shapes alone. AllenNLP reads only the first few batches."""
    from helpers.bilm import write_bilm

    filters = [[1, 32], [2, 32], [3, 64], [4, 128], [5, 256], [6, 512], [7, 1024]]
    news = list(filter(None, lines_of(public(NEWS))))
    for size, shapes, our_lines, their_lines in (
        ("Small", {"cells": 1024, "width": 128, "highways": 1}, 4000, 192),
        ("Original", {"cells": 4096, "width": 512, "highways": 2}, 2000, 128),
    ):
        folder = workspace(f"allennlp/{size}")
        model, first, out = folder / "model", folder / "first.npy", folder / "vectors.npy"
        files = write_bilm(folder, **shapes, letters=16, filters=filters, clip=3, spread=None)
        text = write_lines(folder / "text.txt", news[:our_lines])
        elmo("import", *files, "--out", model)
        script, interpreter = Path(__file__).with_name("allennlp_peer.py"), ROOT / ".venv-allennlp/bin/python"
        peer = json.loads(python(script, *files, text, their_lines, first, interpreter=interpreter)["output"])
        for precision in ("fp32", "int8"):
            run = elmo("embed", model, text, "--out", out, "--precision", precision)
            rate, expected = run["words"] / run["wall"], np.load(first)
            yield {
                "size": f"{size}, {precision}",
                "words per second": f"{rate:,.0f}",
                "AllenNLP 2.10.1's": f"{peer['in order']:,.0f}",
                "ratio": f"{rate / peer['in order']:.1f}",
                "with its lines sorted": f"{rate / peer['sorted']:.1f}",
                "peak GB": f"{run['peak']:.2f}",
                "ms for 20 words": f"{sentence_milliseconds(model, ' '.join(news[:20]).split()[:20], precision):.0f}",
                "largest difference": f"{np.abs(np.load(out, 'r')[: len(expected)] - expected).max():.0e}",
            }
