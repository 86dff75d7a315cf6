"""What a model learns from unlabelled text reaches a task."""

import json
import random

KINDS = {"animal": ["eats", "sleeps", "runs"], "tool": ["breaks", "rusts", "cuts"]}
FILLERS = ["here", "there", "often", "now", "still"]
NOUNS = [(f"noun{number}", list(KINDS)[number % 2]) for number in range(80)]


def test_a_pretrained_model_labels_nouns_that_the_task_never_saw_and_an_untrained_one_cannot(elmo, write, tmp_path):
    """Only the verb, three words later, tells a noun's kind, and only the unlabelled text has verbs.

    So neither the labelled examples nor the neighbour counts that initialise the embeddings can reveal it.
    """
    generator = random.Random(0)

    def opening(noun):
        return " ".join(["the", noun, *generator.choices(FILLERS, k=2)])

    def labelled(name, nouns):
        return write(name, "".join(json.dumps({"text": opening(n), "label": kind}) + "\n" for n, kind in nouns * 3))

    lines = [f"{opening(noun)} {generator.choice(KINDS[kind])}\n" for noun, kind in generator.choices(NOUNS, k=6000)]
    corpus = write("corpus.txt", "".join(lines))
    train, test = labelled("train.jsonl", NOUNS[:30]), labelled("test.jsonl", NOUNS[30:])

    def accuracy(name, *budget):
        model, task = tmp_path / name, tmp_path / f"{name}-task"
        assert elmo("train", corpus, "-o", model, "--unit", "word", "--set", "width=24", *budget).code == 0
        flags = ["--task", "classify", "--dev", train, "--set", "hidden=16", "--epochs", 12, "--batch-size", 16]
        assert elmo("fit", model, train, "-o", task, *flags).code == 0
        return elmo("eval", task, test, "--json").json["score"]

    untrained = accuracy("untrained", "--steps", 1, "--set", "learning_rate=1e-9", "--set", "embedding_rate=1e-9")
    pretrained = accuracy("pretrained", "--steps", 300)
    assert untrained < 70 and pretrained > 90  # guessing on 50 nouns scores 50, give or take 7
