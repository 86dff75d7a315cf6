"""`make bench-characters`: the character encoder beside pieces, each with one core for the same minutes.

Their perplexities do not compare, since a word softmax scores rare words as <unk>. So each is judged by an entity
tagger on 1,000 sentences, on the dev file.
"""

from concurrent.futures import ThreadPoolExecutor

from corpora import RUNS, corpus, public
from tasks import CONLL, elmo, training_files

MINUTES = 2


def measure(name, flags, text, labelled):
    model, dev = RUNS / "characters" / name, public(CONLL[1])
    trained = elmo("train", text, "--minutes", MINUTES, "-o", model, "--overwrite", *flags)
    fitted = elmo("fit", model, labelled, "--dev", dev, "--task", "tag", "-o", f"{model}-task", "--overwrite")
    return f"{name}: {trained['epochs']:.2f} epochs, {trained['parameters']:,} parameters, dev F1 {fitted['score']:.2f}"


if __name__ == "__main__":
    files = corpus("wiki-1m")[0], training_files("entities-1000")[0]
    with ThreadPoolExecutor(2) as pool:
        jobs = {"pieces": [], "characters": ["--config", "characters"]}
        print(*pool.map(lambda name: measure(name, jobs[name], *files), jobs), sep="\n")
