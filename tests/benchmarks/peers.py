"""The tools that a user would otherwise pick. Examples are {"words", "tags"} or {"text", "label"}."""

import re
import statistics
import tempfile
import time

import regex
from data import lines_of, write_lines
from measure import python

BERT = "dslim/bert-base-NER"
SPACY_PREDICT = """
import json, os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.modules["torch"] = None  # which Thinc would import on spaCy's time, only because elmo installed it
import spacy, thinc.api
thinc.api.set_current_ops(thinc.api.NumpyOps(use_blis=sys.argv[5] == "BLIS"))
with open(sys.argv[2], encoding="utf-8") as lines, open(sys.argv[3], "w", encoding="utf-8") as out:
    for doc in spacy.load(sys.argv[1]).pipe(map(str.rstrip, lines), n_process=int(sys.argv[4])):
        out.write(json.dumps([[span.start_char, span.end_char, span.label_] for span in doc.ents]) + "\\n")
"""
UDPIPE_PARSE = """
import pathlib, sys
from ufal import udpipe
model, (raw, out) = udpipe.Model.load(sys.argv[1]), map(pathlib.Path, sys.argv[2:])
out.write_text(udpipe.Pipeline(model, "tokenize", "", "", "conllu").process(raw.read_text("utf-8")), "utf-8")
"""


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
    """Of words, pairs of words and runs of two to five characters, with a linear SVM."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LinearSVC(C=0.3, random_state=0))
    model.fit([example["text"] for example in train], [example["label"] for example in train])
    return model.predict([example["text"] for example in test])


def write_fasttext_vectors(corpus, examples, path):
    """gensim's skip-gram fastText. The file has every word of `examples`, unseen ones too.

    On dev files, taggers gained from a window of one word, and from centring the vectors and giving them one length.
    """
    from gensim.models.fasttext import FastText

    def keys_of(words):
        return [re.sub(r"\d", "0", word.lower()) for word in words]

    split = regex.compile(r"\w+(?:['’]\w+)*|\S").findall
    lines = [keys_of(split(line)) for file in corpus for line in lines_of(file)]
    epochs = min(round(1.3e8 / sum(map(len, lines))), 20)
    settings = {"window": 1 if "words" in examples[0] else 5, "min_count": 2, "bucket": 500_000, "workers": 2}
    vectors = FastText(lines, vector_size=100, sg=1, epochs=epochs, **settings).wv
    keys = sorted({key for example in examples for key in keys_of(example.get("words") or split(example["text"]))})
    rows = vectors[keys] - vectors.vectors[:20_000].mean(0)
    rows /= rows.std(1, keepdims=True)
    write_lines(path, (f"{key} {' '.join(f'{x:.4f}' for x in row)}" for key, row in zip(keys, rows, strict=True)))


def _word_logits(tokenizer, model, batch):
    """(words, tags) for each example. A word is its first piece."""
    sentences = [example["words"] for example in batch]
    encoded = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
    logits = model(**encoded).logits
    return [
        logits[row, [(encoded.word_to_tokens(row, word) or [0])[0] for word in range(len(words))]]
        for row, words in enumerate(sentences)
    ]


def bert(test):
    """Its tags, and its words a second without loading. It reads 32 sentences of like length at a time."""
    import torch
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(BERT), AutoModelForTokenClassification.from_pretrained(BERT).eval()
    order = sorted(range(len(test)), key=lambda number: len(tokenizer.tokenize(" ".join(test[number]["words"]))))
    start, tags = time.perf_counter(), [None] * len(test)
    with torch.inference_mode():
        for numbers in torch.tensor(order).split(32):
            batch = _word_logits(tokenizer, model, [test[number] for number in numbers])
            for number, logits in zip(numbers, batch, strict=True):
                tags[number] = [model.config.id2label[index] for index in logits.argmax(1).tolist()]
    return tags, sum(map(len, tags)) / (time.perf_counter() - start)


def train_spacy(folder):
    """On the folder's train.conll and dev.conll, with the `efficiency` config, until it stops by itself."""
    for command in (
        "convert train.conll . --converter ner --n-sents 10",
        "convert dev.conll . --converter ner --n-sents 1",
        "init config config.cfg --pipeline ner --optimize efficiency --force",
        "train config.cfg --output . --paths.train train.spacy --paths.dev dev.spacy",
    ):
        python("-m", "spacy", *command.split(), cwd=folder)
    return folder / "model-best"


def spacy_tags(pipeline, test):
    import spacy

    nlp = spacy.load(pipeline)
    docs = nlp.pipe(spacy.tokens.Doc(nlp.vocab, example["words"]) for example in test)
    return [[f"{token.ent_iob_}-{token.ent_type_}".rstrip("-") for token in doc] for doc in docs]


def train_udpipe(train, dev, out, tokenizer="", tagger="", parser=""):
    """With those options for each part. Returns the seconds."""
    from ufal import udpipe

    def sentences(path):
        reader, found = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
        reader.setText(path.read_text("utf-8"))
        while reader.nextSentence(sentence := udpipe.Sentence()):
            found.append(sentence)
        return found

    start, treebanks = time.monotonic(), (sentences(train), sentences(dev))
    out.write_bytes(udpipe.Trainer.train("morphodita_parsito", *treebanks, tokenizer, tagger, parser))
    return time.monotonic() - start


def word_language_model_seconds(lines, width, dropout):
    """PyTorch's example recipe: six seconds of steps, multiplied up to its 40 epochs and to two directions."""
    import torch

    batch, window, vocabulary = 20, 35, {}
    ids = [vocabulary.setdefault(word, len(vocabulary)) for line in lines for word in [*line.split(), "<eos>"]]
    rows = torch.tensor(ids[: len(ids) // batch * batch]).view(batch, -1).T.contiguous()
    table, lstm = torch.nn.Embedding(len(vocabulary), width), torch.nn.LSTM(width, width, 2, dropout=dropout)
    output, drop = torch.nn.Linear(width, len(vocabulary)), torch.nn.Dropout(dropout)
    output.weight = torch.nn.init.uniform_(table.weight, -0.1, 0.1)
    model, state, times = torch.nn.ModuleList([table, lstm, output]), None, []
    for text in rows.split(window + 1):
        start = time.perf_counter()
        model.zero_grad()
        hidden, state = lstm(drop(table(text[:-1])), state)
        state = tuple(part.detach() for part in state)
        torch.nn.functional.cross_entropy(output(drop(hidden)).flatten(0, 1), text[1:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for weight in model.parameters():
            weight.data.add_(weight.grad, alpha=-20)
        times.append(time.perf_counter() - start)
        if sum(times) > 6:
            break
    return statistics.median(times) * len(rows) / window * 40 * 2
