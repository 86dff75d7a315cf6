"""From raw text to a treebank, by UD's own scorer and validator."""

import re
from functools import partial

import peers
from data import PARTS, public, write_lines
from helpers.treebank import official_errors, official_scores
from measure import SEEDS, Failed, elmo, english_model, mean_and_spread, pretrained, python, workspace

STEMS = {
    "Maltese": "ud/mt_mudt/mt_mudt-ud",
    "Uyghur": "ud/ug_udt/ug_udt-ud",
    "English": "ud/en_ewt/en_ewt-ud",
    "Chinese": "ud/zh_gsd_v1.4/zh-ud",
}
HEADINGS = {"words": "words", "sentences": "sentences", "upos": "UPOS", "lemmas": "lemmas", "las": "LAS"}


def files_of(language):
    return [public(f"{STEMS[language]}-{part}.conllu") for part in PARTS]


def raw_text(treebank):
    """A paragraph a line. A file without `# text` is Chinese, in which only Latin words have spaces between them."""
    if "# text" not in treebank:
        words = " ".join(re.findall(r"(?m)^\d+\t([^\t]+)", treebank))
        return re.sub(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])", "", words)
    marks = re.findall(r"(?m)^# (?:new(?:par|doc)|text = (.*))", treebank)
    return re.sub(r" ?(\n ?)+", "\n", " ".join(text or "\n" for text in marks)).strip()


def scored(language, name, seconds, parse):
    """`parse` takes the paths of a raw text and of the treebank to write."""
    folder, gold = workspace("treebanks"), files_of(language)[2].read_text("utf-8")
    parse(write_lines(folder / "raw.txt", [raw_text(gold)]), folder / "out.conllu")
    scores = official_scores(gold, (folder / "out.conllu").read_text("utf-8"))
    if language in ("Maltese", "Chinese"):
        del scores["lemmas"]  # these treebanks have none to learn
    row = {"treebank": language, "fit": name, "seconds": f"{seconds:,.0f}"}
    return row | {heading: f"{scores[key]:.1f}" if key in scores else "" for key, heading in HEADINGS.items()}


def parse_with(parser, raw, out):
    return elmo("predict", workspace("treebanks") / parser, raw, "--out", out)


def ours(language, model, name, *flags, sentences=None):
    folder, (train, dev, _) = workspace("treebanks"), files_of(language)
    if sentences:
        blocks = train.read_text("utf-8").split("\n\n")[:sentences]
        train = write_lines(folder / "first.conllu", (block + "\n" for block in blocks))
    else:
        flags += ("--dev", dev)
    run = elmo("fit", model, train, "--task", "parse", *flags, "--out", folder / "parser")
    row = scored(language, name, run["wall"], partial(parse_with, "parser"))
    # The Chinese release has tags that UD has since renamed.
    if language != "Chinese" and (errors := official_errors(folder / "out.conllu")):
        raise Failed(f"UD's validator refuses a parse of {language}: {errors[:200]}")
    return row


def maltese():
    """Ten minutes of pretraining, and then the whole treebank with its dev file. LAS is F1 from raw text."""
    raw, row = public("ud/mt_mudt/raw.txt.gz"), {"task": "Maltese trees, 1,123 sentences, LAS"}
    model = pretrained("maltese", [raw], 10)
    for name, flags in {
        "`--unlabelled`, `--minutes 10`": ("--unlabelled", raw, "--minutes", 10),
        "no flags": (),
        "`--layers 0`": ("--layers", 0),
    }.items():
        scores = [float(ours("Maltese", model, name, *flags, "--seed", seed)["LAS"]) for seed in SEEDS]
        row[name] = mean_and_spread(scores)
    yield row


def parsers():
    folder, raw = workspace("treebanks"), public("ud/mt_mudt/raw.txt.gz")
    fit = partial(ours, "Maltese", pretrained("maltese", [raw], 10))
    yield fit("`--minutes 1.3`", "--minutes", 1.3)
    yield fit("`--minutes 1.3 --baseline`", "--minutes", 1.3, "--baseline")
    seconds = peers.train_udpipe(*files_of("Maltese")[:2], folder / "udpipe")
    udpipe = partial(python, "-c", peers.UDPIPE_PARSE, folder / "udpipe")
    yield scored("Maltese", "UDPipe's defaults, on one core", seconds, udpipe)
    yield fit("the first 200 sentences", sentences=200)
    yield fit("the same with `--baseline`", "--baseline", sentences=200)
    yield ours("Uyghur", pretrained("uyghur", files_of("Uyghur")[:1], 10), "`--minutes 10`", "--minutes", 10)
    yield ours("English", english_model(), "`--minutes 20`", "--minutes", 20)
    yield ours("Chinese", pretrained("chinese", files_of("Chinese")[:1], 10), "no flags")
