"""The public data in the folder that ELMO_DATA names: who made it, and how the cases read it."""

import csv
import gzip
import json
import os
import random
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    contents: str
    authors: str
    published: str


WIKIPEDIA, GB1 = "english/wikipedia.txt.gz", "protein/gb1-three-vs-rest.csv"
STRUCTURE = "protein/secondary-structure-*"
SOURCES = {
    "ptb": Source(
        "the Penn Treebank's language-modelling text, as `{train,valid,test}.txt`",
        "Marcus et al. 1993; Mikolov et al. 2010",
        "http://www.fit.vutbr.cz/~imikolov/rnnlm/simple-examples.tgz",
    ),
    WIKIPEDIA: Source(
        "the prose of the 2007 Wikipedia selection for schools",
        "Wikipedia's authors; West et al. 2009",
        "https://snap.stanford.edu/data/wikispeedia.html",
    ),
    "english/news-sentences.txt.gz": Source(
        "held-out shards 1 to 49 of the One Billion Word benchmark",
        "Chelba et al. 2013",
        "https://www.statmt.org/lm-benchmark/",
    ),
    "english/news-paragraphs.txt.gz": Source(
        "Reuters-21578, BBC News and ABC News",
        "Lewis; Greene and Cunningham 2006; ABC",
        "http://mlg.ucd.ie/datasets/bbc.html (BBC); NLTK's data has copies of the others",
    ),
    "english/film-reviews.txt.gz": Source(
        "unlabelled IMDB reviews", "Maas et al. 2011", "https://ai.stanford.edu/~amaas/data/sentiment/"
    ),
    "igbo": Source(
        "MasakhaNER 1.0's entities, as `{train,dev,test}.txt`, and news as `raw.txt.gz`",
        "Adelani et al. 2021 and the Masakhane annotators; text: Ezeani et al. 2020, Adelani et al. 2022 and 2023",
        "https://github.com/masakhane-io/masakhane-ner and https://github.com/IgnatiusEzeani/IGBONLP",
    ),
    "amharic": Source(
        "the same for Amharic",
        "Adelani et al. 2021 and the Masakhane annotators; text: Adelani et al. 2022 and 2023, Muhammad et al. 2023",
        "https://github.com/masakhane-io/masakhane-ner",
    ),
    "hausa-sentiment": Source(
        "AfriSenti's Hausa tweets, as `{train,dev,test}.tsv`, and tweets and news as `raw.txt.gz`",
        "Muhammad et al. 2022 and 2023; text: Adelani et al. 2021 to 2023",
        "https://github.com/afrisenti-semeval/afrisent-semeval-2023",
    ),
    "ud": Source(
        "the treebanks `en_ewt`, `ug_udt`, `zh_gsd_v1.4` and `mt_mudt`, and Wikipedia as `mt_mudt/raw.txt.gz`",
        "Universal Dependencies' contributors; Čéplö 2018; Wikipedia's authors, gathered by Gessler and Zeldes 2022",
        "https://github.com/UniversalDependencies and https://github.com/lgessler/microbert",
    ),
    "conll2003": Source(
        "named entities, as `eng.{train,testa,testb}`",
        "Tjong Kim Sang and De Meulder 2003",
        "https://www.clips.uantwerpen.be/conll2003/ner/",
    ),
    "sst5": Source(
        "sentiment, as fastText lines in `sst_{train,dev,test}.txt`",
        "Socher et al. 2013",
        "https://nlp.stanford.edu/sentiment/",
    ),
    "agnews": Source("AG News's `test.csv`", "Zhang et al. 2015", "https://github.com/zhangxiangxiao/Crepe"),
    "sick": Source(
        "entailment and relatedness, as `SICK_{train,trial,test_annotated}.txt`",
        "Marelli et al. 2014",
        "http://alt.qcri.org/semeval2014/task1/",
    ),
    "qa": Source(
        "`squad-dev-v1.1.json`, and SquadShifts' `amazon_reviews_v1.0.json` and `new_wiki_v1.0.json`",
        "Rajpurkar et al. 2016; Miller et al. 2020",
        "https://rajpurkar.github.io/SQuAD-explorer/ and https://github.com/modestyachts/squadshifts-website",
    ),
    "litbank": Source(
        "coreference, split 80/10/10 by file name into `{train,dev,test}.conll`",
        "Bamman, Lewke and Mansoor 2020",
        "https://github.com/dbamman/litbank",
    ),
    "propbank-ewt": Source(
        "semantic roles joined to UD's words, as `{train,dev,test}.conll`",
        "the PropBank project",
        "https://github.com/propbank/propbank-release",
    ),
    "ncbi-disease": Source(
        "disease mentions, as `{train,dev,test}.txt`, and PubMed sentences as `raw.txt.gz`",
        "Doğan, Leaman and Lu 2014",
        "https://www.ncbi.nlm.nih.gov/CBBresearch/Dogan/DISEASE/",
    ),
    "goemotions": Source(
        "emotions of Reddit comments, as `{train,dev,test}.tsv`",
        "Demszky et al. 2020",
        "https://github.com/google-research/google-research/tree/master/goemotions",
    ),
    GB1: Source(
        "the fitness of GB1 variants", "Wu et al. 2016; Dallago et al. 2021", "https://github.com/J-SNACKKB/FLIP"
    ),
    STRUCTURE: Source(
        "a class for each residue, in `{train,dev,test}.tsv.gz`",
        "Klausen et al. 2019; Elnaggar et al. 2021",
        "https://github.com/agemagician/ProtTrans",
    ),
    "protein/uniprot-500.fasta": Source(
        "500 sequences, among the planner's corpora", "the UniProt Consortium", "https://www.uniprot.org/"
    ),
    "published-elmo": Source(
        "`allennlp-fixtures/`: a tiny bilm-tf model and TensorFlow's vectors, for a test",
        "the Allen Institute for AI",
        "https://github.com/allenai/allennlp",
    ),
}
ENGLISH = tuple(sorted(name for name in SOURCES if name.startswith("english/")))
PARTS = "train", "dev", "test"
CONLL = "conll2003/eng.train", "conll2003/eng.testa", "conll2003/eng.testb"


def public(name):
    return Path(os.environ["ELMO_DATA"], name).resolve()


def missing(names):
    """A line for each of these data sets that is not there."""
    folder = os.environ.get("ELMO_DATA")
    absent = [name for name in names if not folder or not any(Path(folder).glob(name))]
    return ["{}: {}, by {}. Published at {}".format(name, *SOURCES[name]) for name in absent]


def lines_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [line.rstrip("\n") for line in file]


def write_lines(path, lines):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)
    return path


def write_records(path, records):
    return write_lines(path, map(json.dumps, records))


def first_words(lines, count):
    """Lines, until they hold that many words."""
    for line in lines:
        yield line
        count -= len(line.split())
        if count <= 0:
            return


def tagged(name):
    """The sentences of a CoNLL file, or of a treebank with their UPOS, as {"words", "tags"}."""
    sentences = []
    for block in public(name).read_text("utf-8").strip().split("\n\n"):
        if name.endswith(".conllu"):
            rows = [line.split("\t") for line in block.splitlines()]
            pairs = [(row[1], row[3]) for row in rows if row[0].isdigit()]
        else:
            pairs = [(row[0], row[-1]) for row in map(str.split, block.splitlines()) if row and row[0] != "-DOCSTART-"]
        if pairs:
            sentences.append({"words": [word for word, _ in pairs], "tags": [tag for _, tag in pairs]})
    return sentences


def news():
    rows = csv.reader(lines_of(public("agnews/test.csv")))
    return [{"text": f"{title} {body}", "label": label} for label, title, body in rows]


def split_text(folder, lines, words):
    """Files of that many training words and of 25,000 to validate on, from shuffled blocks of ten lines."""
    blocks = [lines[start : start + 10] for start in range(0, len(lines), 10)]
    random.Random(0).shuffle(blocks)
    shuffled = (line for block in blocks for line in block)
    valid = write_lines(folder / "valid.txt", first_words(shuffled, 25_000))
    return write_lines(folder / "train.txt", first_words(shuffled, words)), valid


def made_up_lines(words):
    """Zipf-distributed words of random letters. Speed depends on sizes, not on what the text says."""
    chance = random.Random(0)
    types = ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(2, 8))) for _ in range(30_000)]
    drawn = chance.choices(types, [1 / rank for rank in range(1, len(types) + 1)], k=words)
    start = 0
    while start < words:
        length = chance.randint(5, 39)
        yield " ".join(drawn[start : start + length])
        start += length
