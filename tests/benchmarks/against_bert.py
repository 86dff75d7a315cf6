"""`make bench-entities`: the time to fit CoNLL-2003, and prediction beside dslim/bert-base-NER, each on all cores.

Neither side's rate counts loading. BERT reads 32 sentences of like length at a time, and a word takes its first piece's
tag.
"""

import time

import numpy as np
import torch
from corpora import RUNS, public
from speed import elmo
from transformers import AutoModelForTokenClassification, AutoTokenizer

from elmo_cli import Elmo, Task
from elmo_cli.documents.files import open_source
from elmo_cli.tasks import tag
from elmo_cli.tasks.datasets import read_labelled

PEER, BATCH = "dslim/bert-base-NER", 32


def bert(examples):
    """Its words a second, and its score."""
    tokenizer, model = AutoTokenizer.from_pretrained(PEER), AutoModelForTokenClassification.from_pretrained(PEER).eval()
    examples = sorted(examples, key=lambda example: len(tokenizer.tokenize(example.texts[0].text)))
    began, found = time.perf_counter(), []
    for start in range(0, len(examples), BATCH):
        batch = [list(example.texts[0].words) for example in examples[start : start + BATCH]]
        encoded = tokenizer(batch, is_split_into_words=True, padding=True, return_tensors="pt")
        with torch.inference_mode():
            best = model(**encoded).logits.argmax(2).tolist()
        for row, words in enumerate(batch):
            firsts = map(encoded.word_ids(row).index, range(len(words)))
            found.append(tag.data.Tagged([model.config.id2label[best[row][place]] for place in firsts], None, None))
    rate = sum(example.size for example in examples) / (time.perf_counter() - began)
    return rate, tag.KIND.score(examples, found, {"scheme": "BIO"}).score


def precisions(folder, test, examples):
    sentences = [example.texts[0].words for example in examples[::10]]
    exact = np.concatenate(Elmo.load(folder / "model").embed(sentences))[:, 1:]
    for precision in ("bf16", "int8"):
        rough = np.concatenate(Elmo.load(folder / "model", precision=precision).embed(sentences))[:, 1:]
        cosines = (exact * rough).sum(2) / np.linalg.norm(exact, axis=2) / np.linalg.norm(rough, axis=2)
        score = Task.load(folder, precision=precision).evaluate(test)["score"]
        print(
            f"{precision}: F1 {score:.2f}; mean cosine with fp32 in each LSTM layer {cosines.mean(0).round(5)}",
            flush=True,
        )


def main():
    (train, dev, test), folder = (
        (public(f"conll2003/eng.{part}") for part in ("train", "testa", "testb")),
        RUNS / "entities",
    )
    began = time.monotonic()
    fitted = elmo("fit", RUNS / "english", train, "--dev", dev, "--task", "tag", "-o", folder)
    print(f"fit: {time.monotonic() - began:.0f} s, {fitted['peak']:.2f} GB, dev F1 {fitted['score']:.2f}", flush=True)
    task = Task.load(folder)
    examples = read_labelled(tag.KIND, open_source(test), str.split, schema=task.fitted.schema)[0]
    ours, score = elmo("predict", folder, test, "-o", folder.with_suffix(".jsonl")), task.evaluate(test)["score"]
    print(f"elmo: {ours['words_per_second']:,.0f} words a second, F1 {score:.2f}", flush=True)
    rate, score = bert(examples)
    print(f"{PEER}: {rate:,.0f} words a second, F1 {score:.2f}; a ratio of {ours['words_per_second'] / rate:.1f}")
    precisions(folder, test, examples)


if __name__ == "__main__":
    main()
