"""Looking at what was learned: info, neighbors, sample, the pictures and the card."""

import json
import re
import shlex
import shutil
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers.commands import TINY
from helpers.labelled import as_csv
from helpers.text import made_up_text
from safetensors.numpy import load_file
from scipy.spatial import distance

from elmo_cli import Elmo
from elmo_cli.explore import neighbors
from elmo_cli.model import encoder
from elmo_cli.pretrain.perplexity import token_losses
from elmo_cli.pretrain.report import verdict
from elmo_cli.tokens.words import SPLITS


def test_info_finds_what_will_hurt_and_leaves_clean_data_alone(elmo, write, tmp_path, monkeypatch):
    monkeypatch.setattr("elmo_cli.tokens.repeats.SHORTEST_REPEAT", 10**6)  # stored data may have repeated lines
    clean = list(dict.fromkeys(filter(None, made_up_text(300).splitlines())))
    texts = {"clean": clean[:200], "dirty": [*clean[:200], *clean[:7], *clean[200:203], "a cat " * 1100, "q9zx" * 30]}
    for name, lines in texts.items():
        valid = write("valid", "\n".join(clean[200:220]))
        assert (
            elmo(
                "tokenize",
                write(name, "\n".join(lines)),
                "--valid",
                valid,
                "--vocab-size",
                345,
                "-o",
                tmp_path / f"{name}-data",
            ).code
            == 0
        )
    assert elmo("info", tmp_path / "clean-data", "--json").json["warnings"] == []
    run = elmo("info", tmp_path / "dirty-data", "--json")
    assert [run.json[key] for key in ("duplicate_lines", "leaked_lines", "long_lines")] == [7, 3, 1]
    assert len(run.json["warnings"]) == 4 and "q9zxq9zx" in run.err and clean[200][:20] in run.err


def test_info_says_what_a_model_was_trained_on(elmo, model, corpus, tmp_path):
    found = elmo("info", model, "--json").json
    words = sum(len(line.split()) for line in set(corpus.read_text().splitlines()))
    assert found["corpus"]["sources"] == ["corpus.txt"] and found["corpus"]["words"] == words
    assert found["parameters"] == sum(weight.numel() for weight in Elmo.load(model).model.network.parameters())
    assert f"{found['valid_perplexity']:.5g} per word" in elmo("info", model).out
    assert elmo("info", tmp_path).refused("is not a model, a task or token data")


@pytest.mark.parametrize(("query", "start", "count"), [("The dog sees a [bank] and", 4, 1), ("near [the bank].", 1, 2)])
def test_neighbors_are_those_of_a_plain_search(elmo, model, write, monkeypatch, query, start, count):
    lines = list(dict.fromkeys(made_up_text(40).splitlines()))
    loaded, text = Elmo.load(model), write("text", "\n".join(lines))
    wanted = loaded.embed([re.sub("[][]", " ", query)], split="unicode")[0][start : start + count].sum(0)
    monkeypatch.setattr(encoder, "CHUNK_BYTES", 0)
    monkeypatch.setattr(encoder, "CHUNK_WORDS", 50)
    layers = elmo("neighbors", model, text, query, "--top", 4, "--json").json["layers"]
    for depth in (1, 2):
        uses = [
            (use @ wanted[depth] / np.linalg.norm(use) / np.linalg.norm(wanted[depth]), number)
            for number, array in enumerate(loaded.embed(lines, split="unicode"), 1)
            for use in (array[first : first + count, depth].sum(0) for first in range(len(array) - count + 1))
        ]
        found, expected = layers[depth]["neighbors"], sorted(uses, reverse=True)[:4]
        assert [use["cosine"] for use in found] == pytest.approx([cosine for cosine, _ in expected], abs=1e-4)
        assert all(lines[use["line"] - 1][use["start"] : use["end"]] == use["word"] for use in found)
    assert layers[0]["neighbors"][0]["cosine"] == 1 and len({use["word"] for use in layers[0]["neighbors"]}) == 4
    same = elmo("neighbors", model, text, query, "--same-word", "--json").json["layers"][2]["neighbors"]
    assert {use["word"] for use in same} == {re.search(r"\[(.*)\]", query)[1]}


def test_neighbors_finds_each_words_offsets_once_in_a_long_line(elmo, model, write, monkeypatch):
    """With fewer distinct words than --top, every word of the line is looked at."""
    counts, real = [], neighbors.word_offsets
    monkeypatch.setattr(neighbors, "word_offsets", lambda text, words: counts.append(len(words)) or real(text, words))
    layers = elmo("neighbors", model, write("text", "a cat " * 500), "a [cat]", "--json").json["layers"]
    assert [(use["word"], use["start"]) for use in layers[0]["neighbors"]] == [("cat", 2), ("a", 0)]
    assert sum(counts) == 2 + 1000  # the query and the line


def test_a_uses_context_is_marked_where_it_is_cut(elmo, model, write):
    text = write("text", f"{'a ' * 30}cat{' a' * 31}\n{'b ' * 31}cat{' b' * 30}\n")
    uses = elmo("neighbors", model, text, "[cat]", "--same-word", "--json").json["layers"][1]["neighbors"]
    assert {use["context"] for use in uses} == {f"{'a ' * 30}[cat]{' a' * 30}…", f"…{'b ' * 30}[cat]{' b' * 30}"}


def test_a_query_needs_one_marked_word_and_text_stays_text(elmo, model, write):
    text = write("text", "[red]a cat[/red] \x1b[2J\n")
    assert elmo("neighbors", model, text, "a [bank loan").refused("no marked word", "[bank]", "whole lines")
    assert elmo("neighbors", model, text, "a bank loan", "--same-word").refused("no marked word", "--same-word")
    assert elmo("neighbors", model, text, " \u200b").refused("no words")
    assert elmo("neighbors", model, text, "a \udcff").refused("UTF-8")
    assert elmo("neighbors", model, text, "[a] [bank]").refused("2 marked words")
    assert elmo("neighbors", model, text, "[yak]", "--same-word").refused("no use of 'yak'")
    assert "[red]a [cat][/red] \\x1b[2J" in elmo("neighbors", model, text, "a [cat]").out


def test_similar_lines_are_those_of_a_plain_search(elmo, model, write, monkeypatch):
    lines, loaded, query = [*made_up_text(40).splitlines(), "Žižek"] * 2, Elmo.load(model), "A dog paints the river."
    odds = np.exp(load_file(model / "weights.safetensors")["forward_lm.softmax_bias"])
    marks, total = loaded.model.tokenizer.free_standing(), odds.sum()
    odds = np.array([odds[marks == mark].sum() for mark in marks])

    def means(line):
        words = SPLITS["unicode"](line)
        rarest = [min(odds[loaded.model.tokenizer.encode_words([[word]])[0][0]]) / total for word in words]
        parts = loaded.embed([words])[0].mean(1), loaded.model.word_vectors.of(words)
        return [np.average(part, 0, 1e-3 / (1e-3 + np.float64(rarest))) for part in parts]

    cosines = {line: 1 - np.mean([*map(distance.cosine, means(line), means(query))]) for line in set(lines) - {""}}
    expected = sorted(cosines, key=cosines.get, reverse=True)[:6]
    monkeypatch.setattr(encoder, "CHUNK_BYTES", 0)
    monkeypatch.setattr(encoder, "CHUNK_WORDS", 50)
    found = elmo("neighbors", model, write("text", "\n".join(lines)), query, "--top", 6, "--json").json["neighbors"]
    assert [(row["text"], row["line"]) for row in found] == [(line, lines.index(line) + 1) for line in expected]
    assert [row["cosine"] for row in found] == pytest.approx([cosines[line] for line in expected], abs=1e-4)


def test_a_line_with_other_spacing_or_decomposed_accents_is_a_repeat(model, write):
    text = write("text", "Zo\xeb rests\n Zo\xeb  rests\nZoe\u0308 rests\u200e\nA dog\n")
    assert [row["line"] for row in Elmo.load(model).neighbors(text, "Zo\xeb rests")["neighbors"]] == [1, 4]


def test_a_query_is_cut_into_residues_as_fasta_is(model, write):
    loaded, fasta = Elmo.load(model), write("a.fasta", ">a\nPPWWYYHHC\n>b\nMKVLAAGIV\n")
    line = loaded.neighbors(fasta, "MKVLAAGIV")["neighbors"][0]
    use = loaded.neighbors(fasta, "MK[V]LAAGIV")["layers"][-1]["neighbors"][0]
    assert (line["text"], line["cosine"], use["start"], use["cosine"]) == ("M K V L A A G I V", 1, 4, 1)


def test_a_line_finds_itself_first_even_without_a_softmax_or_static_vectors(elmo, model, write):
    text = write("text", f"dog sees cat\n\ncat sees dog\n{'a ' * 101}\n")
    shown = elmo("neighbors", model, text, "cat sees dog").out.splitlines()
    assert shown[1] == "  1.000  cat sees dog  (line 3)" and shown[3].endswith(f"  {'a ' * 100}…  (line 4)")
    bare = Elmo.load(model)
    bare.model = replace(bare.model.without_softmax(), word_vectors=None)
    first, second, _ = bare.neighbors(text, "cat sees dog")["neighbors"]
    assert (first["line"], second["line"]) == (3, 1) and first["cosine"] == 1 > second["cosine"]
    assert elmo("neighbors", model, write("blank", "\n \n"), "a cat").refused("no words")


def test_samples_follow_the_prompt_the_direction_and_the_seed(elmo, model):
    def drawn(*flags):
        return [line["text"] for line in elmo("sample", model, *flags, "--json").json["samples"]]

    assert drawn("--seed", 1) == drawn("--seed", 1) != drawn("--seed", 2)
    assert len(set(drawn("--temperature", 0))) == 1
    for line in drawn("--prompt", "The cat", "--temperature", 0.3):
        assert line.startswith("The cat ") and "rests" in SPLITS["unicode"](line)
    for line in drawn("--prompt", "at home.", "--direction", "backward", "--temperature", 0.3):
        assert line.startswith("The ") and line.endswith(" rests at home.")
    assert elmo("sample", model, "--tokens", 2).out.splitlines()[0].endswith(" …")
    assert elmo("sample", model, "--temperature", -1).refused("temperature")


def test_samples_are_drawn_with_the_models_own_chances(model):
    loaded = Elmo.load(model)
    tokenizer, network = loaded.model.tokenizer, loaded.model.network
    counts = Counter(line["text"] for line in loaded.sample("The", lines=1500, tokens=1, temperature=1)["samples"])
    prompt = tokenizer.encode_text([["The"]])[0][:-1].tolist()
    passages = [np.array([0, *prompt, index]) for index in range(2, tokenizer.size)]
    chances = np.exp(-token_losses(network, passages, loaded.backend)[0].reshape(len(passages), -1)[:, -1])
    for place in np.argsort(-chances)[:3]:
        expected = 1500 * chances[place]
        assert abs(counts[tokenizer.decode(passages[place][1:].tolist())] - expected) < 4 * expected**0.5


@pytest.mark.parametrize(
    ("valid", "train", "epochs", "expected"),
    [
        ([6, 5.5, 5.2, 5], 5, 0.5, "improving"),
        ([6, 5.5, 5.2, 5], 4, 6, "improving"),
        ([6, 5, 5.1, 5.3], 3, 12, "overfitting"),
        ([6, 5.03, 5.01, 5], 3, 12, "overfitting"),
        ([2, 1.001, 1, 1], 1, 12, "level"),
        ([5, 6, 8, 12], 12, 0.5, "unstable"),
        ([5, 6, 8, 12], 13, 3, "unstable"),
        ([5], 5, 0.5, "unknown"),
    ],
)
def test_the_verdict_on_a_curve(valid, train, epochs, expected):
    assert verdict([{"valid_loss": loss, "train_loss": train} for loss in valid], epochs, False) == expected


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data] if data.strip() else []


def test_train_leaves_curves_a_card_logs_and_advice_that_runs(elmo, corpus, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    text, out = shutil.copy(corpus, tmp_path / "my | `text`.txt"), tmp_path / "my model"
    run = elmo(
        "train", text, "-o", out, "--steps", 30, *TINY, "--set", "validations=3", "--tensorboard", tmp_path / "logs"
    )
    rows = [json.loads(row) for row in (out / "metrics.jsonl").read_text().splitlines()]
    points = next(attributes["points"] for tag, attributes in Page(out / "curves.html").tags if tag == "polyline")
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert np.corrcoef(heights, [row["valid_loss"] for row in rows])[0, 1] < -0.9999
    logged = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("valid/loss")
    assert [(event.step, event.value) for event in logged] == [
        (r["step"], pytest.approx(r["sample_loss"])) for r in rows
    ]

    advised = shlex.split(re.search("longer: +elmo (.*)", run.out)[1])
    assert "still falling" in run.out and advised[-2] == "--minutes"

    card = (out / "README.md").read_text()
    assert "`` my \\| `text`.txt ``" in card and "30 steps" in card and str(tmp_path) not in card
    (out / "README.md").write_text(card + "\nMy licence.\n")
    assert elmo(*advised[:-2], "--steps", 32).code == 0
    assert all(phrase in (out / "README.md").read_text() for phrase in ("32 steps", "My licence."))


def test_a_tasks_report_counts_its_confusions_and_shows_labels_as_text(elmo, model, write, tmp_path):
    labels = ["<script>a</script>", "b&c"]
    rows = [(f"The cat {n}", labels[n % 3 == 0]) for n in range(30)]
    data = write("a.csv", as_csv(rows))
    dev = write("dev.csv", as_csv([(f"{text} too", label) for text, label in rows]))
    assert elmo("fit", model, data, "--dev", dev, "--task", "classify", "--epochs", 1, "-o", tmp_path / "t").code == 0
    predicted = [record["label"] for record in elmo("predict", tmp_path / "t", dev, "--json").json["predictions"]]
    counts, page = Counter(zip((label for _, label in rows), predicted, strict=True)), Page(tmp_path / "t/report.html")
    expected = [text for a in labels for text in (a, *(str(counts[a, b]) for b in labels if counts[a, b]))]
    assert page.texts[-len(expected) :] == expected and "script" not in dict(page.tags)
    info = elmo("info", tmp_path / "t", "--json").json
    assert all(f"{weight:.2f}" in page.texts for weight in info["mix"]) and info["model"]["dimension"] == 48
