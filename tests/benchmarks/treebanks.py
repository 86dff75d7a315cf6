"""`make bench-treebanks`: from raw text to a treebank, by UD's own scorer: treebanks.py [ROW[:FIT,...]]...

The raw test text is each paragraph's sentences on one line. Finished work is kept under runs/treebanks.
"""

import gzip
import json
import re
import subprocess
import sys
import time
from itertools import islice

from corpora import RUNS, public
from speed import elmo

sys.path.append(str(RUNS.parent / "tests"))
from helpers.treebank import official_errors, official_scores

FOLDER = RUNS / "treebanks"
# The files' stem, the raw text if there is any, and the minutes to pretrain and to fit.
ROWS = {
    "maltese": ("ud/mt_mudt/mt_mudt-ud", "ud/mt_mudt/raw.txt.gz", 10, 10),
    "uyghur": ("ud/ug_udt/ug_udt-ud", None, 10, 10),
    "chinese": ("ud/zh_gsd_v1.4/zh-ud", None, 10, 10),
    "english": ("ud/en_ewt/en_ewt-ud", "english", 30, 20),
}
FITS = {"maltese": "best,quick,200,200-baseline,udpipe,short,short-baseline,speed", "chinese": "quick"}
SHORT = 1.3  # minutes: a tenth of UDPipe's


def raw_text(path):
    """A file without `# text` is Chinese, in which only words of Latin letters have spaces between them."""
    content = path.read_text("utf-8")
    if "# text" not in content:
        words = " ".join(re.findall(r"(?m)^\d+\t([^\t]+)", content))
        return re.sub(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])", "", words) + "\n"
    marks = re.findall(r"(?m)^# (?:new(?:par|doc)|text = (.*))", content)
    return re.sub(r" ?(\n ?)+", "\n", " ".join(text or "\n" for text in marks)).strip() + "\n"


def pretrained(name, train):
    _, raw, minutes, _ = ROWS[name]
    model = RUNS / "english" if name == "english" else FOLDER / name
    if not (model / "summary.json").exists():
        command = ["train", public(raw) if raw else train, "-o", model, "--minutes", minutes, "--resume"]
        subprocess.run([sys.executable, "-m", "elmo_cli", *map(str, command)], check=True)
    return model


def udpipe(train, dev, raw, out):
    """With its default settings. Returns the seconds to train."""
    from ufal import udpipe

    def sentences(path):
        reader, found = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
        reader.setText(path.read_text("utf-8"))
        while reader.nextSentence(sentence := udpipe.Sentence()):
            found.append(sentence)
        return found

    began = time.monotonic()
    (path := out.with_suffix(".udpipe")).write_bytes(
        udpipe.Trainer.train("morphodita_parsito", sentences(train), sentences(dev), "", "", "")
    )
    seconds = time.monotonic() - began
    parse_by_udpipe(path, raw, out)
    return seconds


def parse_by_udpipe(path, raw, out):
    """Returns the words a second, without loading."""
    from ufal import udpipe

    model, began = udpipe.Model.load(str(path)), time.monotonic()
    out.write_text(
        text := udpipe.Pipeline(model, "tokenize", "", "", "conllu").process(raw.read_text("utf-8")), "utf-8"
    )
    return len(re.findall(r"(?m)^\d+\t", text)) / (time.monotonic() - began)


def speeds(name):
    """On the first 2,000 lines of the raw text."""
    with gzip.open(public(ROWS[name][1]), "rt", encoding="utf-8") as file:
        (raw := FOLDER / "long.txt").write_text("".join(islice(file, 2000)), "utf-8")
    out = FOLDER / "long.conllu"
    print(f"udpipe: {parse_by_udpipe(FOLDER / f'{name}-udpipe.udpipe', raw, out):,.0f} words a second")
    for fit, *flags in (["best"], ["best", "--precision", "int8"], ["short-baseline", "--precision", "int8"]):
        result = elmo("predict", FOLDER / f"{name}-{fit}", raw, "-o", out, "--overwrite", *flags)
        print(fit, *flags, f"{result['words_per_second']:,.0f} words a second, of {result['words']:,}", flush=True)


def ours(name, fit, train, dev, raw, out):
    _, unlabelled, _, minutes = ROWS[name]
    flags = ["--minutes", minutes] * (fit == "best") + ["--baseline"] * fit.endswith("baseline")
    flags += ["--unlabelled", public(unlabelled)] if fit == "best" and name == "maltese" else []
    flags += ["--minutes", SHORT] * fit.startswith("short")
    model = pretrained(name, train)
    if fit.startswith("200"):
        sentences = train.read_text("utf-8").split("\n\n")[:200]
        (train := FOLDER / "200.conllu").write_text("\n\n".join(sentences) + "\n\n", "utf-8")
    else:
        flags += ["--dev", dev]
    began = time.monotonic()
    elmo("fit", model, train, "--task", "parse", "-o", out.with_suffix(""), *flags)
    seconds = time.monotonic() - began
    elmo("predict", out.with_suffix(""), raw, "-o", out)
    assert name == "chinese" or not official_errors(out)  # that release has tags that UD has since renamed
    return seconds


def main(choices):
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, _, fits in (choice.partition(":") for choice in choices or ROWS):
        train, dev, test = (public(f"{ROWS[name][0]}-{part}.conllu") for part in ("train", "dev", "test"))
        (raw := FOLDER / f"{name}.txt").write_text(raw_text(test), "utf-8")
        for fit in (fits or FITS.get(name, "best")).split(","):
            if fit == "speed":
                speeds(name)
                continue
            out, gold = FOLDER / f"{name}-{fit}.conllu", test.read_text("utf-8")
            if not (kept := out.with_suffix(".json")).exists():
                seconds = udpipe(train, dev, raw, out) if fit == "udpipe" else ours(name, fit, train, dev, raw, out)
                kept.write_text(json.dumps(official_scores(gold, out.read_text("utf-8")) | {"seconds to fit": seconds}))
            print(
                name, fit, *(f"{key} {value:.1f};" for key, value in json.loads(kept.read_text()).items()), flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:])
