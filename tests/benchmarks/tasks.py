"""`make bench-tasks`: each task with the mix, beside its baseline and its controls: tasks.py [NAME[:VARIANT[:SEED]]]...

Fits run two at a time, on a core each, which gives the same weights as both cores would. A finished fit is kept
under runs/tasks, so the table can be filled over several sittings. Each test file is scored once for each fit.
"""

import json
import random
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from corpora import RUNS, public

from elmo_cli import storage
from elmo_cli.documents.lines import read_lines

FOLDER = RUNS / "tasks"
VARIANTS = {
    "mix": [],
    "baseline": ["--baseline"],
    "top": ["--layers", "top"],
    "mean": ["--layers", "average"],
    "untrained": [],
}


class Benchmark(NamedTuple):
    task: str
    train: str
    dev: str | None
    test: str
    seeds: int  # for the mix and the baseline; the controls get one
    sample: int = 0  # sentences of the training file, if not all
    flags: tuple = ()
    own_model: bool = False  # pretrained on the training file's text alone


CONLL = "conll2003/eng.train", "conll2003/eng.testa", "conll2003/eng.testb"
PARTS = "train", "dev", "test"
BENCHMARKS = {
    "entities": Benchmark("tag", *CONLL, 3),
    "entities-1000": Benchmark("tag", *CONLL, 3, sample=1000),
    "pos": Benchmark("tag", *(f"ud/en_ewt/en_ewt-ud-{part}.conllu" for part in PARTS), 1),
    "sst5": Benchmark("classify", *(f"sst5/sst_{part}.txt" for part in PARTS), 3),
    "sick": Benchmark(
        "pair",
        *(f"sick/SICK_{part}.txt" for part in ("train", "trial", "test_annotated")),
        3,
        flags=("--label", "entailment_judgment"),
    ),
    "uyghur": Benchmark(
        "tag", *(f"ud/ug_udt/ug_udt-ud-{part}.conllu" for part in PARTS), 3, sample=200, own_model=True
    ),
    "qa": Benchmark("qa", "qa/squad-dev-v1.1.json qa/amazon_reviews_v1.0.json", None, "qa/new_wiki_v1.0.json", 1),
    "coref": Benchmark("coref", *(f"litbank/{part}.conll" for part in PARTS), 1),
    "srl": Benchmark("srl", *(f"propbank-ewt/{part}.conll" for part in PARTS), 1),
}


def elmo(*arguments):
    command = [sys.executable, "-m", "elmo_cli", *map(str, arguments), "--threads", "1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def training_files(name):
    benchmark = BENCHMARKS[name]
    if not benchmark.sample:
        return [public(path) for path in benchmark.train.split()]
    path = FOLDER / f"{name}.{'conllu' if benchmark.train.endswith('conllu') else 'conll'}"
    if not path.exists():
        blocks = "\n".join(read_lines(public(benchmark.train))).strip().split("\n\n")
        sentences = [block for block in blocks if not block.startswith("-DOCSTART-")]
        storage.write_text(path, "\n\n".join(random.Random(0).sample(sentences, benchmark.sample)) + "\n\n")
    return [path]


def untrained(model):
    """The same tokenizer and shapes with random weights, the tables at the trained scale, and no word vectors."""
    from elmo_cli.model.folder import load_model, save_model
    from elmo_cli.pretrain.initialise import randomise

    path = FOLDER / f"{model.name}-untrained"
    if not path.exists():
        loaded = load_model(model)
        size = float(loaded.network.forward_lm.embedding.detach().std())
        randomise(loaded.network, 0)
        loaded.word_vectors = None
        for direction in loaded.network.directions:
            direction.embedding.data *= size / direction.embedding.data.std()
        with storage.new_folder(path) as folder:
            save_model(folder, loaded)
    return path


def model_for(name, variant):
    model = FOLDER / f"{name}-model" if BENCHMARKS[name].own_model else RUNS / "english"
    if not (model / "summary.json").exists():
        if not BENCHMARKS[name].own_model:
            sys.exit("Run `make english` first.")
        elmo("train", public(BENCHMARKS[name].train), "-o", model, "--resume")
    return untrained(model) if variant == "untrained" else model


def result_path(name, variant, seed):
    return FOLDER / f"{name}-{variant}-{seed}.json"


def run(name, variant, seed):
    benchmark, out = BENCHMARKS[name], result_path(name, variant, seed).with_suffix("")
    flags = [*benchmark.flags, *VARIANTS[variant], *(["--dev", public(benchmark.dev)] if benchmark.dev else [])]
    files = model_for(name, variant), *training_files(name)
    dev = elmo("fit", *files, "--task", benchmark.task, "-o", out, "--seed", seed, "--overwrite", *flags)
    test = elmo("eval", out, public(benchmark.test))
    storage.write_text(result_path(name, variant, seed), json.dumps({"dev": dev, "test": test}))
    print(
        f"{name} {variant} {seed}: dev {dev['score']:.2f}, test {test['score']:.2f}, {dev['seconds']:.0f} s", flush=True
    )


def table():
    print(f"\n| task | {' | '.join(VARIANTS)} | fewer errors | the mix's weights |")
    for name in BENCHMARKS:
        found = {v: [json.loads(p.read_text()) for p in sorted(FOLDER.glob(f"{name}-{v}-*.json"))] for v in VARIANTS}
        scores = {variant: [result["test"]["score"] for result in results] for variant, results in found.items()}
        cells = [
            f"{statistics.mean(own):.1f}" + (f" ± {statistics.stdev(own):.1f} ({len(own)})" if own[1:] else "")
            if own
            else ""
            for own in scores.values()
        ]
        if scores["mix"] and scores["baseline"]:
            errors = [100 - statistics.mean(scores[variant]) for variant in ("mix", "baseline")]
            cells += [f"{1 - errors[0] / errors[1]:.0%}", ", ".join(f"{w:.2f}" for w in found["mix"][0]["dev"]["mix"])]
        print(f"| {name} | {' | '.join(cells)} |")


def main(wanted):
    jobs = []
    for name, *rest in (choice.split(":") for choice in wanted or BENCHMARKS):
        for variant in rest[:1] or VARIANTS:
            seeds = rest[1:] or range(BENCHMARKS[name].seeds if variant in ("mix", "baseline") else 1)
            jobs += [(name, variant, seed) for seed in seeds if not result_path(name, variant, seed).exists()]
            model_for(name, variant), training_files(name)  # made first, so that two fits never race to write them
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda job: run(*job), jobs))


if __name__ == "__main__":
    main(sys.argv[1:])
    table()
