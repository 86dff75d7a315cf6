"""`predict` on a folder, and `predict --fill` on a workbook."""

import random
import shutil

import openpyxl
from data import first_words, lines_of, news, public, write_lines
from measure import SEEDS, Failed, elmo, take_turns, workspace

FILES, ROWS, LABELLED = 2000, 5300, 300
TOPICS = {"1": "World", "2": "Sports", "3": "Business", "4": "Science"}


def igbo_tagger(place, lines):
    corpus = write_lines(place / "corpus.txt", first_words(lines, 300_000))
    elmo("train", corpus, "--steps", 200, "--set", "width=96", "--out", place / "model")
    elmo("fit", place / "model", public("igbo/train.txt"), "--task", "tag", "--epochs", 1, "--out", place / "tagger")
    return place / "tagger"


def folder():
    """A small tagger on Igbo news, with a line for each file in the single one. The median of three turns."""
    place, lines = workspace("folder"), list(filter(None, lines_of(public("igbo/raw.txt.gz"))))
    tagger, ratios = igbo_tagger(place, lines), []

    def predict(source, out):
        shutil.rmtree(out, ignore_errors=True)  # or its files would be taken as done
        return elmo("predict", tagger, source, "--out", out)

    for size in (1, 5):
        texts = [" ".join(lines[size * number : size * (number + 1)]) for number in range(FILES)]
        (notes := place / f"notes-{size}").mkdir(exist_ok=True)
        for number, text in enumerate(texts):
            write_lines(notes / f"{number}.txt", [text])
        jobs = {"files": (notes, place / "found"), "one": (write_lines(place / "one.txt", texts), place / "one.jsonl")}
        files, one = take_turns({name: lambda job=job: predict(*job) for name, job in jobs.items()}).values()
        ratios.append(files["wall"] / one["wall"])
        yield {
            "words in each file": f"{files['words'] / FILES:.0f}",
            f"seconds for {FILES:,} files": f"{files['wall']:.1f}",
            "for one file": f"{one['wall']:.1f}",
            "ratio": f"{ratios[-1]:.2f}",
            "the same in CPU time": f"{files['cpu'] / one['cpu']:.2f}",
        }
    if max(ratios) >= 2:
        raise Failed("A folder takes twice as long as one file.")


def workbook(place, rows, given):
    book = openpyxl.Workbook()
    for row in [["text", "label"], *([row["text"], given.get(n)] for n, row in enumerate(rows))]:
        book.active.append(row)
    book.save(path := place / "news.xlsx")
    return path


def filled(path, task):
    """The result of `--fill`, and the rows of its workbook."""
    result = elmo("predict", task, path, "--fill", "--out", out := path.with_name("filled.xlsx"))
    before, after = (list(openpyxl.load_workbook(book).active.values) for book in (path, out))
    if any(old[0] != new[0] or old[1] not in (None, new[1]) for old, new in zip(before, after, strict=True)):
        raise Failed("--fill changed a cell that was not empty.")
    return result, after[1:]


def fill():
    """5,300 rows of AG News, of which 300 are labelled: as they are, and with 30 of those labels made wrong. The first
    task is from `learn` with no flags, and the others from `fit` on its model. No cell that was not empty may change.
    """
    place, rows = workspace("fill"), [row | {"label": TOPICS[row["label"]]} for row in news()[:ROWS]]
    random.Random(0).shuffle(rows)
    given = {n: row["label"] for n, row in enumerate(rows[:LABELLED])}
    for command, wrong, seed in [("learn", 0, 0), ("fit", 0, 0), *(("fit", 30, seed) for seed in SEEDS)]:
        chance, topics = random.Random(seed), set(TOPICS.values())
        flipped = {n: chance.choice(sorted(topics - {given[n]})) for n in chance.sample(range(LABELLED), wrong)}
        path, task = workbook(place, rows, given | flipped), place / command
        inputs = [path] if command == "learn" else [place / "learn-model", path, "--task", "classify", "--seed", seed]
        seconds = elmo(command, *inputs, "--out", task)["wall"]
        result, found = filled(path, task)
        outcomes = [(label == row["label"], flag) for row, (_, label, _, flag, _) in zip(rows, found, strict=True)]
        own, others = outcomes[:LABELLED], outcomes[LABELLED:]
        caught, mended = (sum(bool(flag) and not is_right for is_right, flag in side) for side in (own, others))
        yield {
            "command": f"`{command}`",
            "minutes": f"{seconds / 60:.1f}",
            "wrong labels": wrong,
            "accuracy": f"{100 * sum(is_right for is_right, _ in others) / len(others):.1f}",
            "expected": f"{result['expected_accuracy']:.1f} ± {result['margin']:.0f}",
            "gain from checking": f"{100 * mended / len(others):.1f}",
            "expected gain": f"{result['expected_after_checking'] - result['expected_accuracy']:.1f}",
            "doubted": result["doubted"],
            "of those, wrong": caught,
        }
