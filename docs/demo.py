"""From raw text to word vectors, on text that every Python has: python docs/demo.py FOLDER [TRAINING FLAGS]"""

import ast
import shlex
import subprocess
import sys
import sysconfig
import warnings
from itertools import combinations
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

# "set" as a noun, twice, and as a verb, twice.
SENTENCES = [
    "Return a set of all the names.",
    "The result is the set of keys in the mapping.",
    "You must set the flag to true before the call.",
    "Use this method to set the value of the attribute.",
]


def docstrings(node: ast.Module | ast.ClassDef | ast.FunctionDef) -> list[str]:
    inner = (child for child in node.body if isinstance(child, ast.ClassDef | ast.FunctionDef))
    return [ast.get_docstring(node) or "", *(text for child in inner for text in docstrings(child))]


def documents() -> list[str]:
    """pydoc's topics and the standard library's docstrings, a paragraph to a line."""
    library = Path(sysconfig.get_path("stdlib"))
    texts = list(topics.values())
    warnings.simplefilter("ignore", SyntaxWarning)
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if path.parent.name not in ("test", "site-packages", "encodings"):
            texts.append("\n\n".join(docstrings(ast.parse(path.read_bytes()))))
    seen: set[str] = set()
    kept = []
    for text in texts:
        lines = [line for part in text.split("\n\n") if is_prose(line := " ".join(part.split())) and line not in seen]
        seen.update(lines)
        kept += ["\n".join(lines)] if lines else []
    return kept


def is_prose(line: str) -> bool:
    return len(line) > 20 and sum(map(str.isalpha, line)) > 0.7 * len(line)


def elmo(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ elmo {shlex.join(words)}", flush=True)
    if code := subprocess.run([sys.executable, "-m", "elmo_cli", *words], check=False).returncode:
        sys.exit(code)


def show_senses(vectors_path: Path) -> None:
    vectors, offsets = np.load(vectors_path), np.load(vectors_path.with_suffix(".offsets.npy"))
    uses = np.stack([vectors[offsets[line] + text.split().index("set")] for line, text in enumerate(SENTENCES)])
    uses /= np.linalg.norm(uses, axis=-1, keepdims=True)
    print('\nThe word "set" in four sentences:')
    for line, text in enumerate(SENTENCES):
        print(f"  {line + 1}. {text}")
    print("\nCosine between its vectors   layer 0 (no context)   layer 1   layer 2")
    for a, b in combinations(range(len(SENTENCES)), 2):
        sense = "same sense" if a // 2 == b // 2 else "two senses"
        first, second, third = (uses[a] * uses[b]).sum(-1)
        print(f"  {a + 1} and {b + 1}, {sense} {first:28.2f} {second:9.2f} {third:9.2f}")


def main(folder: Path, flags: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    texts = documents()
    train, test, sentences = (folder / f"{name}.txt" for name in ("train", "test", "sentences"))
    train.write_text("\n\n".join(text for index, text in enumerate(texts) if index % 20) + "\n", "utf-8")
    test.write_text("\n\n".join(texts[::20]) + "\n", "utf-8")
    sentences.write_text("\n".join(SENTENCES) + "\n", "utf-8")
    elmo("train", train, "--out", folder / "model", *flags, "--overwrite")
    elmo("eval", folder / "model", test)
    print(
        "\nThe perplexity to read is this table's average per-word one: the model never saw this text. The one that "
        "training printed is on a few other held-out lines, which chose the weights to keep."
    )
    elmo("embed", folder / "model", sentences, "--out", folder / "vectors.npy", "--overwrite")
    show_senses(folder / "vectors.npy")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["--minutes", "1"])
