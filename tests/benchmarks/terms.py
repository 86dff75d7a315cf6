"""What a list of terms adds to few labels. The corpus is parsed here, and scikit-learn scores exact offsets."""

from data import lines_of, public, write_lines, write_records
from measure import SEEDS, elmo, mean_and_spread, predicted, pretrained, workspace
from sklearn.metrics import f1_score

LABELLED = 60  # abstracts


def abstracts(part):
    """With the four kinds of mention as one, as in published scores."""
    found = []
    for line in lines_of(public(f"ncbi-disease/{part}.txt")):
        if "|t|" in line:
            found.append({"text": line.partition("|t|")[2], "spans": []})
        elif "|a|" in line:
            found[-1]["text"] += "\n" + line.partition("|a|")[2]
        elif line.strip():
            start, end = map(int, line.split("\t")[1:3])
            found[-1]["spans"].append({"start": start, "end": end, "label": "Disease"})
    return found


def mentions(records):
    return sorted({record["text"][span["start"] : span["end"]] for record in records for span in record["spans"]})


def span_f1(gold, found):
    sides = [{(n, s["start"], s["end"]) for n, spans in enumerate(side) for s in spans} for side in (gold, found)]
    either = list(sides[0] | sides[1])
    return 100 * f1_score(*([span in side for span in either] for side in sides))


def diseases():
    """NCBI disease from the first 60 training abstracts, after 20 minutes of pretraining. The raw text is on other
    biomedical topics. The other abstracts are of the same corpus, so their mentions suit it unusually well.
    """
    folder, raw = workspace("terms"), public("ncbi-disease/raw.txt.gz")
    train, test, model = abstracts("train"), abstracts("test"), pretrained("ncbi-raw", [raw], 20)
    labelled = write_records(folder / "train.jsonl", train[:LABELLED])
    texts = write_records(folder / "test.jsonl", ({"text": record["text"]} for record in test))

    def score(*flags):
        elmo("fit", model, labelled, "--task", "spans", "--doubtful", "keep", *flags, "--out", folder / "task")
        elmo("predict", folder / "task", texts, "--out", folder / "out.jsonl")
        return span_f1([record["spans"] for record in test], predicted(folder / "out.jsonl", "spans"))

    methods = {"`--unlabelled`, `--minutes 5`": ("--unlabelled", raw, "--minutes", 5), "no other flags": ()}
    for name, terms in {"none": [], "the other training abstracts' mentions": mentions(train[LABELLED:])}.items():
        row = {"dictionary": name, "terms": f"{len(terms):,}"}
        listed = ("--dictionary", write_lines(folder / "terms.txt", terms)) if terms else ()
        for method, flags in methods.items():
            row[method] = mean_and_spread([score(*listed, *flags, "--seed", seed) for seed in SEEDS])
        yield row
