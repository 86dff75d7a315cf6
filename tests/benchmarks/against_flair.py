"""`make bench-flair`: held-out bits a byte against wall time, from the same raw text.

Flair trains each direction in a run of its own, so its twenty minutes are ten for each. Only the
forward run is made, on all cores, and its times are doubled.
"""

import json
import subprocess
import sys
from pathlib import Path

from corpora import RUNS, corpus
from speed import elmo

FLAIR_MINUTES, HIDDEN = 20, 384


def main(flair_python):
    (train, valid), folder = corpus("wiki-4m"), RUNS / "flair"
    summary = elmo("train", train, "--minutes", 1, "-o", folder / "elmo")
    scores = elmo("eval", folder / "elmo", valid, "--precision", "fp32")
    print(f"elmo  {summary['seconds']:6.0f} s  {scores['forward']['bits_per_byte']:.3f} bits a byte", flush=True)
    arguments = [Path(__file__).with_name("flair_peer.py"), train, valid, folder / "peer", FLAIR_MINUTES * 30, HIDDEN]
    printed = subprocess.run([flair_python, *map(str, arguments)], stdout=subprocess.PIPE, check=True).stdout
    for seconds, bits in json.loads(printed.splitlines()[-1]):
        print(f"Flair {2 * seconds:6.0f} s  {bits:.3f} bits a byte")


if __name__ == "__main__":
    main(sys.argv[1])
