"""`make bench`: run.py NAME... runs those cases, and `run.py list` lists them.

A case is a function that yields the rows of its tables, each a dict from a column's heading to its cell. A run replaces
results/NAME.json, and any tables that docs/benchmarks.md shows of it. The function's docstring goes into that file.
With ISA=avx2, the file is results/NAME.avx2.json.
"""

import json
import platform
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1]))  # for the tests' helpers

from instructions import ISA  # before any library that it restricts

# isort: split
import context
import data
import exported
import few_labels
import first_run
import given_back
import growth
import joblib
import learning
import minutes
import page
import prediction
import pretraining
import server
import speed
import tasks
import terms
import treebanks
from measure import SEEDS, Failed, git

from elmo_cli.training.environment import cpu_name


class Case(NamedTuple):
    measure: Callable
    about: str
    data: tuple = ()  # keys of data.SOURCES
    packages: tuple = ()  # beyond those that `make install` brings
    seeds: tuple = (0,)


ENGLISH, CRF_AND_FASTTEXT = data.ENGLISH, ("python-crfsuite", "gensim")
FEW_ENGLISH = *ENGLISH, "agnews", "conll2003", "sst5"
NEWS_TAGS, THEN_NEEDS = (speed.NEWS, "conll2003"), ("numba",)  # 4da709c's kernels need it
CASES = {
    "speed": Case(speed.kernels, "training, embedding and one layer, beside plain PyTorch"),
    "gpu": Case(speed.gpu, "one layer and the paper's model on a CUDA GPU"),
    "commit": Case(speed.against_commit, "a tagger's speed and tags beside the commit AGAINST", ("igbo",), THEN_NEEDS),
    "predict": Case(prediction.against_then, "long inputs beside 4da709c, and beside one core", NEWS_TAGS, THEN_NEEDS),
    "workers": Case(prediction.memory, "memory over all processes, at ten times the input", NEWS_TAGS, THEN_NEEDS),
    "udpipe": Case(prediction.against_udpipe, "a parser's speed beside UDPipe's", ("ud",), ("ufal.udpipe",)),
    "serve": Case(server.tagger, "16 clients, beside predict", (*ENGLISH, "conll2003"), ("fastapi", "uvicorn")),
    "export": Case(exported.packages, "an exported task's size, start and predictions", exported.DATA, ("onnx",)),
    "precision": Case(speed.precisions, "what bf16 and int8 change", (*ENGLISH, "conll2003")),
    "spacy": Case(prediction.against_spacy, "entities beside spaCy", (*ENGLISH, "conll2003"), ("spacy",)),
    "bert": Case(speed.against_bert, "entities by BERT", ("conll2003",), ("transformers",)),
    "allennlp": Case(speed.against_allennlp, "published models beside AllenNLP", ("english/news-sentences.txt.gz",)),
    "first-run": Case(first_run.one_sentence, "one sentence, beside importing torch", ("igbo",)),
    "ptb": Case(pretraining.sooner, "time to a perplexity, beside PyTorch's example", ("ptb",)),
    "perplexity": Case(pretraining.penn_treebank, "a short and a longer run, with their curves", ("ptb",)),
    "flair": Case(pretraining.against_flair, "bits per byte beside Flair", (data.WIKIPEDIA,)),
    "planner": Case(pretraining.planner, "the planner's config beside others", (data.WIKIPEDIA, "agnews", "ud")),
    "design": Case(pretraining.design, "depth, layer norm and residuals", ("ptb",)),
    "characters": Case(pretraining.characters, "characters beside pieces", (data.WIKIPEDIA, "conll2003")),
    "igbo": Case(few_labels.igbo_300, "entities from 300 sentences", ("igbo",), ("python-crfsuite",), SEEDS),
    "amharic": Case(few_labels.amharic, "entities without letter case", ("amharic",), ("python-crfsuite",), SEEDS),
    "hausa": Case(few_labels.hausa, "sentiment, beside TF-IDF", ("hausa-sentiment",), seeds=SEEDS),
    "maltese": Case(treebanks.maltese, "trees from raw text", ("ud",), seeds=SEEDS),
    "learn-igbo": Case(learning.igbo, "learn beside train and fit, in 15 minutes each", ("igbo",)),
    "learn-amharic": Case(learning.amharic, "the same for Amharic", ("amharic",)),
    "learn-hausa": Case(learning.hausa, "the same for Hausa sentiment", ("hausa-sentiment",)),
    "learn-maltese": Case(learning.maltese, "the same for the Maltese treebank", ("ud",)),
    "context": Case(
        context.proxy,
        "the mix beside --layers 0, from 300 labels in five languages",
        ("amharic", "igbo", "conll2003", "english/news-sentences.txt.gz", "ud", "hausa-sentiment"),
        seeds=SEEDS,
    ),
    "minutes-english": Case(minutes.on_english, "dev scores from 2.5 to 30 minutes", FEW_ENGLISH, seeds=SEEDS),
    "minutes-120": Case(minutes.on_english_for_two_hours, "the same after 120 minutes", FEW_ENGLISH, seeds=SEEDS),
    "minutes-igbo": Case(minutes.on_igbo, "the same to 60 minutes, on a small corpus", ("igbo",), seeds=SEEDS),
    "conll": Case(minutes.entities_after_two_hours, "CoNLL-2003 after 120 minutes", FEW_ENGLISH, seeds=SEEDS),
    "sst": Case(minutes.sentiment_after_two_hours, "SST-5 after 120 minutes", FEW_ENGLISH, seeds=SEEDS),
    "english": Case(few_labels.english, "English topics, entities and sentiment", FEW_ENGLISH, seeds=SEEDS),
    "english-peers": Case(few_labels.english_peers, "the same with no model", FEW_ENGLISH, CRF_AND_FASTTEXT, SEEDS),
    "suggest": Case(few_labels.suggestions, "suggested sentences beside random ones", ("igbo",), seeds=SEEDS),
    "dictionary": Case(
        terms.diseases, "60 abstracts, with and without a list of terms", ("ncbi-disease",), seeds=SEEDS
    ),
    "treebanks": Case(treebanks.parsers, "parsing raw text, beside UDPipe", (*ENGLISH, "ud"), ("ufal.udpipe",)),
    "annotation": Case(
        tasks.annotation,
        "spans, several labels, numbers and proteins",
        (*ENGLISH, "ncbi-disease", "goemotions", "sick", data.GB1, data.STRUCTURE),
    ),
    "tasks": Case(
        tasks.against_baseline,
        "pairs, questions, coreference and roles, beside --baseline",
        (*ENGLISH, "sick", "qa", "litbank", "propbank-ewt"),
    ),
    "folder": Case(given_back.folder, "2,000 small files beside the same text in one", ("igbo",)),
    "fill": Case(given_back.fill, "learn and --fill on a workbook, beside the truth", ("agnews",), seeds=SEEDS),
    "scale": Case(growth.scale, "tokenize, train and embed over a tenfold range", ENGLISH),
    "growth": Case(growth.fitting, "fit over a tenfold range of lengths and of labels"),
    "terms": Case(growth.terms, "a dictionary of up to a million terms"),
    "neighbors": Case(growth.neighbors, "neighbors over a tenfold range"),
    "labels": Case(growth.many_labels, "peak memory with 10,000 labels"),
}


def conditions(case):
    """What a reader needs to repeat the run. A missing package ends it here, before any work."""
    libraries = {"Python": platform.python_version()}
    for name in ("torch", "llvmlite", *case.packages):
        try:
            libraries[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            sys.exit(f"This case needs {name}. Run: {sys.executable} -m pip install {' '.join(case.packages)}")
    commit = git("rev-parse", "--short", "HEAD")
    if git("status", "--porcelain", "elmo_cli", "configs"):
        commit += " with uncommitted changes"
    machine = {"cpu": cpu_name(), "cores": joblib.cpu_count(), "system": platform.system()}
    return {"commit": commit, **machine, "libraries": libraries, "seeds": list(case.seeds)}


def run(name):
    case = CASES[name]
    if missing := data.missing(case.data):
        print(f"Skipped {name}. Set ELMO_DATA to a folder that holds:", *missing, sep="\n  ")
        return
    method = " ".join((case.measure.__doc__ or case.about).split())
    result, failure = {"method": method, **conditions(case), "rows": []}, None
    try:
        for row in case.measure():
            print("; ".join(f"{heading}: {cell}" for heading, cell in row.items()), flush=True)
            result["rows"].append(row)
    except Failed as error:
        failure = str(error)
        result["notes"] = [failure]
    page.result_path(name, ISA).write_text(json.dumps(result, indent=1, ensure_ascii=False) + "\n", "utf-8")
    page.write()
    if failure:
        sys.exit(failure)


def main(names):
    if names and set(names) <= set(CASES):
        for name in names:
            run(name)
        return
    for name, case in CASES.items():
        print(f"{name:15}{case.about}{'' if case.data else ' (needs no data)'}")
    if names != ["list"]:
        sys.exit("Choose among these cases, as in: make bench NAME=speed")


if __name__ == "__main__":
    main(sys.argv[1:])
