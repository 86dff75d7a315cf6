"""`make bench-scale`: time and peak memory over a tenfold range, and encoding beside SentencePiece's own.

The large corpus is the English text over and over. `train` takes the same steps on both, so its time shows what the
corpus's size costs before the first step.
"""

import shutil
import time
from itertools import cycle, islice

import sentencepiece
from corpora import RUNS, public
from speed import elmo

from elmo_cli.documents.lines import read_lines
from elmo_cli.ranks import allowed_cores

FOLDER = RUNS / "scale"


def write_text(path, lines, words):
    with path.open("w", encoding="utf-8") as file:
        for line, count in cycle([(line, len(line.split())) for line in lines]):
            file.write(line + "\n")
            if (words := words - count) <= 0:
                return path


def timed(*arguments):
    began = time.monotonic()
    return elmo(*arguments) | {"wall": time.monotonic() - began}


def compare(what, small, large):
    print(
        f"{what}: {small['wall']:.1f} s, {small['peak']:.2f} GB; then {large['wall']:.1f} s, {large['peak']:.2f} GB:"
        f" {large['wall'] / small['wall']:.1f} times as long, and {large['peak'] / small['peak'] - 1:+.0%} memory",
        flush=True,
    )


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    lines = [line for path in sorted(public("english").glob("*.gz")) for line in read_lines(path)]
    lines = [line for start in range(100) for line in lines[start::100]]  # so that both sizes are the same mixture
    sizes = {"10M": 10**7, "100M": 10**8, "50k": 50_000, "500k": 500_000}
    texts = {name: write_text(FOLDER / f"{name}.txt", lines, words) for name, words in sizes.items()}
    sample = list(islice(lines, len(lines) // 10))

    made = [timed("tokenize", texts[name], "-o", FOLDER / name) for name in ("10M", "100M")]
    compare("tokenize, 10M and 100M words", *made)
    flags = "--config", "small", "--steps", 50, "-o", FOLDER / "model"
    compare("train, 50 steps on each", *(timed("train", FOLDER / name, *flags) for name in ("10M", "100M")))
    embedded = (timed("embed", FOLDER / "model", texts[name], "-o", FOLDER / "x.npy") for name in ("50k", "500k"))
    compare("embed, 50,000 and 500,000 words", *embedded)

    again = timed("tokenize", texts["10M"], "--tokenizer", FOLDER / "100M", "-o", FOLDER / "10M")
    peer, began = sentencepiece.SentencePieceProcessor(str(FOLDER / "100M/tokenizer.model")), time.monotonic()
    peer.encode(sample, num_threads=allowed_cores())
    theirs = sum(len(line.split()) for line in sample) / (time.monotonic() - began)
    ours = again["words"] / again["wall"]
    print(f"words a second: our whole command {ours:,.0f}, SentencePiece's batch {theirs:,.0f}: {ours / theirs:.0%}")
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
