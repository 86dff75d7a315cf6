"""`make bench-spacy`: beside spaCy's efficient CPU pipeline, both trained on CoNLL-2003: against_spacy.py [train]

spaCy has the config that `spacy init config --optimize efficiency` writes, and trains until it stops by itself. F1
is on the test file's own words. Speed is of the whole command, from raw text to JSON lines, with both cores.
"""

import subprocess
import sys
from functools import partial

import against_release as release
import few_labels
import seqeval.metrics
import spacy
from corpora import RUNS, public
from spacy.tokens import Doc
from speed import report

FOLDER = RUNS / "spacy"
PIPELINE, TAGGER = FOLDER / "model-best", few_labels.FOLDER / "conll-all-mix-0"
PREDICT = """
import json, sys, spacy
with open(sys.argv[2], encoding="utf-8") as lines, open(sys.argv[3], "w", encoding="utf-8") as out:
    for doc in spacy.load(sys.argv[1]).pipe(lines, n_process=int(sys.argv[4])):
        out.write(json.dumps([[span.start_char, span.end_char, span.label_] for span in doc.ents]) + "\\n")
"""


def train():
    def run(*arguments):
        subprocess.run([sys.executable, "-m", "spacy", *map(str, arguments)], cwd=FOLDER, check=True)

    FOLDER.mkdir(parents=True, exist_ok=True)
    for part in ("train", "testa"):
        (FOLDER / f"{part}.conll").write_bytes(public(f"conll2003/eng.{part}").read_bytes())
        run("convert", f"{part}.conll", ".", "--converter", "ner")
    run("init", "config", "config.cfg", "--pipeline", "ner", "--optimize", "efficiency", "--force")
    run("train", "config.cfg", "--output", ".", "--paths.train", "train.spacy", "--paths.dev", "testa.spacy")
    (FOLDER / "finished").touch()


def main():
    nlp, test = spacy.load(PIPELINE), few_labels.tagged("conll2003/eng.testb")
    docs = nlp.pipe(Doc(nlp.vocab, example["words"]) for example in test)
    found = [[f"{token.ent_iob_}-{token.ent_type_}".rstrip("-") for token in doc] for doc in docs]
    report("spaCy's F1", f"{100 * seqeval.metrics.f1_score([example['tags'] for example in test], found):.1f}")
    few_labels.pretrained(few_labels.conll())
    report("ours", f"{few_labels.result('conll-all', 'mix', 0)['score']:.1f}")
    if not release.TAGGER.exists():
        release.prepare()
    out = FOLDER / "out.jsonl"
    ours = partial(release.elmo, "ours", "predict", TAGGER, release.TEXT, "-o", out, "--overwrite")
    theirs = partial(release.timed, "ours", "-c", PREDICT, PIPELINE, release.TEXT, out)
    jobs = {"elmo": ours, "elmo in int8": partial(ours, "--precision", "int8")}
    release.compare("predict, 500,000 words", 1, jobs | {f"spaCy in {n} processes": partial(theirs, n) for n in (1, 2)})


if __name__ == "__main__":
    if not (FOLDER / "finished").exists():
        train()
    if sys.argv[1:] != ["train"]:
        main()
