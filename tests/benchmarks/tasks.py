"""The other tasks' test scores, by `elmo eval`, whose metrics the tests hold to the usual scorers."""

import csv
import re
import statistics

from data import GB1, PARTS, lines_of, public, write_lines, write_records
from measure import elmo, english_model, predicted, pretrained, workspace

SICK = [f"sick/SICK_{part}.txt" for part in ("train", "trial", "test_annotated")]


def fit(model, task, train, dev, *flags):
    """The task's folder, and the seconds that it took."""
    out = workspace("tasks") / task
    if dev:
        flags += ("--dev", dev)
    return out, elmo("fit", model, *train, "--task", task, *flags, "--out", out)["wall"]


def scored(name, model, task, files, *flags):
    train, dev, test = files
    folder, seconds = fit(model, task, [train], dev, *flags)
    result = elmo("eval", folder, test)
    row = {"data": name, "seconds to fit": f"{seconds:.0f}", "test score": f"{result['score']:.1f}"}
    row["95% interval"] = "{:.1f} to {:.1f}".format(*result["interval"])
    for key, heading, digits in (("calibration_error", "calibration error", 3), ("macro_f1", "macro F1", 1)):
        if result.get(key) is not None:
            row[heading] = f"{result[key]:.{digits}f}"
    return row


def diseases():
    """Published scores count the four kinds of mention as one."""
    files, raw = [workspace("tasks") / f"ncbi-{part}.txt" for part in PARTS], public("ncbi-disease/raw.txt.gz")
    for part, path in zip(PARTS, files, strict=True):
        lines = lines_of(public(f"ncbi-disease/{part}.txt"))
        write_lines(path, (re.sub(r"^((?:[^\t]*\t){4})[^\t]*", r"\1Disease", line) for line in lines))
    model = pretrained("ncbi", [raw, files[0]], 20)
    return scored("NCBI disease, span F1", model, "spans", files, "--minutes", 10, "--unlabelled", raw)


def protein_model(name, rows, minutes):
    corpus = write_lines(workspace("tasks") / f"{name}.txt", (" ".join(row["sequence"]) for row in rows))
    return pretrained(name, [corpus], minutes)


def fitness():
    parts = {part: [] for part in PARTS}
    for row in csv.DictReader(lines_of(public(GB1))):
        part = "dev" if row["validation"] else row["set"]
        parts[part].append({"sequence": row["sequence"], "target": row["target"]})
    files = [write_records(workspace("tasks") / f"gb1-{part}.jsonl", rows) for part, rows in parts.items()]
    model = protein_model("gb1", parts["train"], 1)
    return scored("GB1 three-vs-rest, Spearman", model, "regress", files, "--minutes", 5)


def secondary_structure():
    """It learns from every residue, and is scored on the resolved ones."""
    folder, parts, files = workspace("tasks"), {}, {}
    for part in PARTS:
        lines = lines_of(public(f"protein/secondary-structure-{part}.tsv.gz"))
        parts[part] = list(csv.DictReader(lines, delimiter="\t"))
        records = ({"words": list(row["sequence"]), "tags": list(row["labels"])} for row in parts[part])
        files[part] = write_records(folder / f"structure-{part}.jsonl", records)
    model = protein_model("structure", parts["train"], 20)
    tagger, seconds = fit(
        model, "tag", [files["train"]], files["dev"], "--tags", "plain", "--config", "residues", "--minutes", 15
    )
    elmo("predict", tagger, files["test"], "--out", folder / "out.jsonl")
    is_right = []
    for tags, row in zip(predicted(folder / "out.jsonl", "tags"), parts["test"], strict=True):
        residues = zip(tags, row["labels"], row["resolved"], strict=True)
        is_right += [tag == gold for tag, gold, resolved in residues if resolved == "1"]
    name, accuracy = "secondary structure, accuracy on resolved residues", 100 * statistics.mean(is_right)
    return {"data": name, "seconds to fit": f"{seconds:.0f}", "test score": f"{accuracy:.2f}"}


def annotation():
    yield diseases()
    emotions = [public(f"goemotions/{part}.tsv") for part in PARTS]
    yield scored("GoEmotions, micro F1", english_model(), "multilabel", emotions)
    yield scored("SICK relatedness, Spearman", english_model(), "regress", map(public, SICK))
    yield fitness()
    yield secondary_structure()


def against_baseline():
    """Test scores on the English model; a point or two may be chance. These are not the ELMo paper's benchmarks: SICK
    is a hundredth of SNLI, questions are learned from SQuAD's dev file and Amazon reviews, LitBank has singletons and a
    split of our own, and the EWT's roles lack a few documents.
    """
    questions = ["qa/squad-dev-v1.1.json", "qa/amazon_reviews_v1.0.json", None, "qa/new_wiki_v1.0.json"]
    for name, task, (*train, dev, test), flags in (
        ("SICK entailment, accuracy", "pair", SICK, ["--label", "entailment_judgment"]),
        ("questions on new Wikipedia, F1", "qa", questions, []),
        ("LitBank coreference, mean of three F1s", "coref", [f"litbank/{part}.conll" for part in PARTS], []),
        ("EWT semantic roles, span F1", "srl", [f"propbank-ewt/{part}.conll" for part in PARTS], []),
    ):
        scores = []
        for variant in ([], ["--baseline"]):
            folder, _ = fit(english_model(), task, map(public, train), dev and public(dev), *flags, *variant)
            scores.append(elmo("eval", folder, public(test))["score"])
        mix, baseline = scores
        reduction = f"{(mix - baseline) / (100 - baseline):.0%}"
        yield {"task": name, "with the model": f"{mix:.1f}", "baseline": f"{baseline:.1f}", "fewer errors": reduction}
