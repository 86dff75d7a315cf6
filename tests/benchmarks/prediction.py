"""Whole commands on long inputs: beside 4da709c, spaCy and UDPipe, and on one core beside all.

What takes long to train is kept. To make it beforehand, run this file with any of the names in PREPARE.
"""

import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # for the tests' helpers

import peers
import psutil
from data import CONLL, first_words, lines_of, public, tagged, write_lines
from joblib import cpu_count
from measure import ROOT, Failed, elmo, pretrained, python, take_turns, workspace
from speed import NEWS, checkout, conll_f1, conll_tagger, conll_tagger_f1
from treebanks import files_of

THEN, MALTESE = "4da709c", "ud/mt_mudt/raw.txt.gz"


def kept(name):
    """A folder for what other code made, which therefore outlives our versions."""
    (folder := ROOT / "runs/bench/kept" / name).mkdir(parents=True, exist_ok=True)
    return folder


def old_tagger():
    """Its model has the shape that 30 minutes buy. Speed does not depend on how long either was trained."""
    folder, tree = kept(THEN), checkout(THEN)
    if not (folder / "tagger/summary.json").exists():
        shape = "width=160", "cells=384", "vocab_size=32000", "vector_size=96", "vector_updates=1000000"
        flags = [part for setting in shape for part in ("--set", setting)]
        elmo("train", public(NEWS), "--steps", 100, *flags, "--out", folder / "model", tree=tree)
        files = folder / "model", public(CONLL[0]), "--dev", public(CONLL[1])
        elmo("fit", *files, "--task", "tag", "--epochs", 1, "--out", folder / "tagger", tree=tree)
    return folder / "tagger"


def spacy_pipeline():
    if not (done := kept("spacy") / "done").exists():
        for name, path in zip(("train", "dev"), CONLL, strict=False):
            rows = (map(" ".join, zip(*sentence.values(), strict=True)) for sentence in tagged(path))
            write_lines(done.parent / f"{name}.conll", ("\n".join(sentence) + "\n" for sentence in rows))
        peers.train_spacy(done.parent)
        done.touch()
    return done.parent / "model-best"


def udpipe_model():
    if not (path := kept("udpipe") / "maltese").exists():
        peers.train_udpipe(*files_of("Maltese")[:2], path, "epochs=2", "iterations=2", "iterations=1")
    return path


def maltese_parser():
    parser, (train, dev, _) = workspace("models") / "maltese-parser", files_of("Maltese")
    if not (parser / "summary.json").exists():
        flags = "--task", "parse", "--dev", dev, "--unlabelled", public(MALTESE), "--minutes", 10
        elmo("fit", pretrained("maltese", [public(MALTESE)], 10), train, *flags, "--out", parser)
    return parser


def text(words, source=NEWS):
    path = workspace("prediction") / f"{Path(source).parent.name}-{words}.txt"
    return write_lines(path, first_words(lines_of(public(source)), words))


def out(name):
    return workspace("prediction") / name


def compared(command, ours, theirs):
    runs = take_turns({"ours": ours, "theirs": theirs})
    mine, other = runs["ours"]["wall"], runs["theirs"]["wall"]
    return {
        "command": command,
        "seconds": f"{mine:.1f}",
        "beside": f"{other:.1f}",
        "times as fast": f"{other / mine:.2f}",
    }


def against_then():
    """The tagger and its model are 4da709c's, and run in fp32."""
    tagger, tree = old_tagger(), checkout(THEN)
    model = tagger.with_name("model")

    def jobs(*sizes):
        return (
            partial(elmo, "predict", tagger, text(sizes[0]), "--out", out("tags.jsonl")),
            partial(elmo, "embed", model, text(sizes[1]), "--out", out("vectors.npy")),
            partial(elmo, "eval", model, text(sizes[2])),
        )

    warm_ups = [job(tree=tree) for job in jobs(1000, 1000, 1000)]  # they compile its kernels, off the clock
    if warm_ups[1]["backend"] != "fused":
        sys.exit(f"The kernels of {THEN} do not run here, and its plain loop would flatter ours.")
    predict, embed, score = jobs(500_000, 300_000, 100_000)
    for name, job in {"`predict`, 500,000": predict, "`embed`, 300,000": embed, "`eval`, 100,000": score}.items():
        yield compared(f"{name} words, beside {THEN}", job, partial(job, tree=tree))
    out("vectors.npy").unlink()
    yield compared("that `predict`, beside `--threads 1`", predict, partial(predict, "--threads", 1))


def summed(*arguments, tree=ROOT):
    """The most GB of all a command's processes together. A shared page counts once (Linux's PSS)."""
    command = [sys.executable, "-m", "elmo_cli", *map(str, arguments), "--overwrite"]
    most = 0
    with psutil.Popen(command, cwd=tree, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                most = max(most, sum(each.memory_full_info().pss for each in (run, *run.children(True))))
                run.wait(0.5)
    if run.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    return most / 1e9


def memory():
    """One run of each, with 4da709c's tagger. Memory is summed over all processes."""
    predict, short, long = (
        partial(summed, "predict", old_tagger(), "--out", out("tags.jsonl")),
        text(500_000),
        text(5_000_000),
    )
    predict(text(1000), tree=checkout(THEN))  # compiles its kernels, whose memory would flatter ours
    runs = {
        f"500,000 words at {THEN}": predict(short, tree=checkout(THEN)),
        "500,000 words": predict(short),
        "5,000,000 words": predict(long),
    }
    out("tags.jsonl").unlink()
    for name, peak in runs.items():
        yield {"`predict`": name, "GB in all": f"{peak:.2f}"}
    then, now, tenfold = runs.values()
    if now > 1.5 * then:
        raise Failed(f"Memory has grown by more than half since {THEN}.")
    if tenfold > 1.2 * now:
        raise Failed("Memory grows by more than a fifth at ten times the input.")


def against_spacy():
    """spaCy has a process on each core. Its own BLIS takes a slow, generic kernel on a CPU that it does not know, so
    it also runs on NumPy's OpenBLAS, and the ratios are to the faster of the two.
    """
    pipeline, words, ours, theirs = spacy_pipeline(), text(500_000), {}, {}
    for layers in ("all", "0"):
        name = "`elmo predict`" if layers == "all" else f"the same, fitted with `--layers {layers}`"
        tagger = conll_tagger(layers)
        ours[name] = conll_tagger_f1(tagger), partial(elmo, "predict", tagger, words, "--out", out("tags.jsonl"))
    score = conll_f1(peers.spacy_tags(pipeline, tagged(CONLL[2])))
    for library in ("BLIS", "OpenBLAS"):
        arguments = pipeline, words, out("spacy.jsonl"), cpu_count(), library
        theirs[f"spaCy on {library}"] = score, partial(python, "-c", peers.SPACY_PREDICT, *arguments)
    runs = take_turns({name: job for name, (_, job) in (ours | theirs).items()})
    fastest = min(runs[name]["wall"] for name in theirs)
    for name, (score, _) in (ours | theirs).items():
        row = {"tagger": name, "test F1": f"{score:.1f}", "seconds": f"{runs[name]['wall']:.1f}"}
        yield row | {"times as fast": f"{fastest / runs[name]['wall']:.2f}"}


def against_udpipe():
    """Whole commands, from raw text to CoNLL-U. UDPipe has its default sizes, and is trained only briefly."""
    files = text(300_000, MALTESE), out("parsed.conllu")
    jobs = {
        "`elmo predict`": partial(elmo, "predict", maltese_parser(), files[0], "--out", files[1]),
        "UDPipe 1, on its one core": partial(python, "-c", peers.UDPIPE_PARSE, udpipe_model(), *files),
    }
    runs = take_turns(jobs)
    ours, theirs = runs.values()
    for name, run in runs.items():
        row = {"parsing Maltese": name, "words per second": f"{ours['words'] / run['wall']:,.0f}"}
        size = elmo("info", maltese_parser())["bytes"] if run is ours else udpipe_model().stat().st_size
        yield row | {"times as fast": f"{theirs['wall'] / run['wall']:.2f}", "MB on disk": f"{size / 1e6:.1f}"}


PREPARE = {
    "then": old_tagger,
    "spacy": spacy_pipeline,
    "udpipe": udpipe_model,
    "tagger": conll_tagger,
    "parser": maltese_parser,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PREPARE:
        print(PREPARE[name]())
