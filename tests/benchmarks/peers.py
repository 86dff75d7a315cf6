"""What a user with few labels would otherwise pick. Examples are {"words", "tags"} or {"text", "label"}."""

import random
import tempfile
import time

from elmo_cli import storage
from elmo_cli.documents.lines import read_lines
from elmo_cli.tokens.words import SPLITS, key_of


def _features(words):
    """The usual ones: the word, its shape and affixes, and its two neighbours."""

    def of(word):
        return [f"word={word.lower()}", f"title={word.istitle()}", f"upper={word.isupper()}", f"digit={word.isdigit()}"]

    padded = ["<s>", *words, "</s>"]
    return [
        ["bias", *of(word), *(f"-1{f}" for f in of(before)), *(f"+1{f}" for f in of(after))]
        + [feature for n in (1, 2, 3) for feature in (f"prefix={word[:n].lower()}", f"suffix={word[-n:].lower()}")]
        for before, word, after in zip(padded, words, padded[2:], strict=False)
    ]


def crfsuite(train, test):
    import pycrfsuite

    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    trainer.set_params({"c1": 0.05, "c2": 0.05, "max_iterations": 100, "feature.possible_transitions": True})
    for example in train:
        trainer.append(_features(example["words"]), example["tags"])
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        tagger.open(file.name)
        return [tagger.tag(_features(example["words"])) for example in test]


def tf_idf(train, test):
    """With a linear SVM."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
    model.fit([example["text"] for example in train], [example["label"] for example in train])
    return model.predict([example["text"] for example in test])


def write_fasttext_vectors(corpus, saved, examples, path):
    """gensim's skip-gram fastText, which is kept in `saved`. The file has every word of `examples`, unseen ones too.

    On dev files, taggers gained from a window of one word, and from centring the vectors and giving them one length.
    """
    from gensim.models.fasttext import FastText, FastTextKeyedVectors

    split = SPLITS["unicode"]
    if not saved.exists():
        lines = [[key_of(word) for word in split(line)] for file in corpus for line in read_lines(file)]
        epochs = min(round(1.3e8 / sum(map(len, lines))), 20)
        settings = {"window": 1 if "words" in examples[0] else 5, "min_count": 2, "bucket": 500_000, "workers": 2}
        FastText(lines, vector_size=100, sg=1, epochs=epochs, **settings).wv.save(str(saved))
    vectors = FastTextKeyedVectors.load(str(saved))
    keys = list(dict.fromkeys(key_of(word) for e in examples for word in e.get("words") or split(e["text"])))
    rows = vectors[keys] - vectors.vectors[:20_000].mean(0)
    rows /= rows.std(1, keepdims=True)
    lines = (f"{key} {' '.join(f'{x:.4f}' for x in row)}\n" for key, row in zip(keys, rows, strict=True))
    storage.write_text(path, "".join(lines))


def xlm_roberta(train, test, minutes, seed):
    """Tuned for that long, with its embeddings frozen, which on a CPU buys more steps. A word is its first piece."""
    import torch
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    torch.manual_seed(seed)
    name, tags = "FacebookAI/xlm-roberta-base", sorted({tag for example in train for tag in example["tags"]})
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForTokenClassification.from_pretrained(name, num_labels=len(tags))
    model.base_model.embeddings.requires_grad_(False)
    optimizer, chance = (
        torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], fused=True),
        random.Random(seed),
    )

    def logits(batch):
        encoded = tokenizer([e["words"] for e in batch], is_split_into_words=True, padding=True, return_tensors="pt")
        found = model(**encoded).logits
        return [
            found[row, [(encoded.word_to_tokens(row, word) or [0])[0] for word in range(len(example["words"]))]]
            for row, example in enumerate(batch)
        ]

    def batches():
        """Of like length, to spare padding."""
        while True:
            ordered = sorted(train, key=lambda example: len(example["words"]) * chance.uniform(0.8, 1.2))
            starts = range(0, len(ordered), 8)
            yield from (ordered[start : start + 8] for start in chance.sample(starts, len(starts)))

    model.train()
    began = time.monotonic()
    for batch in batches():
        if (done := (time.monotonic() - began) / (60 * minutes)) >= 1:
            break
        optimizer.param_groups[0]["lr"] = 5e-5 * min(10 * done, (1 - done) / 0.9)
        gold = torch.tensor([tags.index(tag) for example in batch for tag in example["tags"]])
        torch.nn.functional.cross_entropy(torch.cat(logits(batch)), gold).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    model.eval()
    with torch.inference_mode():
        return [[tags[index] for index in logits([example])[0].argmax(1)] for example in test]
