"""Every command that takes --device obeys a GPU's rules, on a pretend one."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import labelled
from helpers.pretend_device import PretendDevice
from helpers.text import made_up_text
from helpers.treebank import treebank
from torch.torch_version import TorchVersion

from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.cuda import graphs

IMPORTED = Path(__file__).parents[1] / "samples/v2/imported"
TINY = ["--steps", 2, "--set", "width=8", "--set", "batch_size=2", "--set", "window=3", "--set", "vector_size=0"]
CLAUSES = labelled.clauses(12, 0)


def records(**makers):
    rows = ({"text": f"{a} {verb} {b}"} | {key: make(a) for key, make in makers.items()} for a, verb, b in CLAUSES)
    return "a.jsonl", labelled.as_jsonl(rows)


FILES = {
    "tag": ("a.conll", labelled.as_conll(labelled.tagged(12))),
    "spans": records(spans=lambda noun: [{"start": 0, "end": len(noun), "label": "WHO"}]),
    "parse": ("a.conllu", treebank(12)),
    "classify": ("a.csv", labelled.as_csv(labelled.classified(14))),
    "multilabel": records(labels=lambda noun: ["long"] * (len(noun) > 3) + ["any"]),
    "regress": records(label=len),
    "pair": ("a.csv", labelled.as_csv(labelled.paired(12), "premise,hypothesis,label")),
    "srl": ("a.conll", labelled.roles(12)),
    "qa": ("a.jsonl", labelled.as_jsonl(labelled.questions(12))),
    "coref": ("a.jsonl", labelled.as_jsonl(labelled.documents(4))),
}


@pytest.fixture
def run(elmo, monkeypatch):
    """Runs a command on a pretend device, which it has to use."""

    def on(kind, *arguments):
        monkeypatch.setattr("elmo_cli.tasks.parse.segmenter_head.MOST_EPOCHS", 1)
        with monkeypatch.context() as patch, PretendDevice(kind, patch) as device:
            result = elmo(*arguments, "--device", kind, "--backend", "reference", "--threads", 1, "--json").json
        assert device.calls > 20
        return result

    return on


def test_the_pretend_device_refuses_what_a_real_one_would(monkeypatch):
    with PretendDevice("mps", monkeypatch), ThreadPoolExecutor(1) as pool:
        x = torch.ones(2, device="mps")
        assert (x + 1).device.type == "mps" and x.cpu().numpy().tolist() == [1, 1]
        for mistake, message in (
            (lambda: x + torch.ones(2), "two devices"),
            (lambda: x[:1].numpy(), "NumPy"),
            (lambda: x.double(), "float64"),
            (lambda: x.normal_(generator=torch.Generator()), "generator"),
            (lambda: (pool.submit(x.sum), x.sum()), "two threads"),
        ):
            with pytest.raises((RuntimeError, TypeError), match=message):
                mistake()


@pytest.mark.parametrize(("kind", "flags"), [("mps", []), ("cuda", []), ("mps", ["--config", "characters"])])
def test_a_model_is_trained_scored_and_sampled(run, write, tmp_path, kind, flags):
    text, out = write("a.txt", made_up_text(12)), tmp_path / "model"
    run(kind, "train", text, "--out", out, *TINY, *flags)
    assert run(kind, "eval", out, text)
    assert run(kind, "sample", out, "--tokens", 3)


@pytest.mark.parametrize("is_imported", [False, True])
def test_vectors_and_neighbors_are_those_of_the_cpu(elmo, run, model, write, tmp_path, is_imported):
    text, model = write("a.txt", made_up_text(3)), IMPORTED if is_imported else model
    run("mps", "embed", model, text, "--out", tmp_path / "found.npy")
    assert elmo("embed", model, text, "--out", tmp_path / "expected.npy").code == 0
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), np.load(tmp_path / "expected.npy"), atol=1e-4)
    assert run("mps", "neighbors", model, text, "The [cat] rests")


@pytest.mark.parametrize(("kind", "task"), [*(("mps", task) for task in FILES), ("cuda", "tag")])
def test_a_task_is_fitted_and_scores_as_on_the_cpu(elmo, run, model, write, tmp_path, kind, task):
    train, out = write(*FILES[task]), tmp_path / "task"
    run(kind, "fit", model, train, "--dev", train, "--task", task, "--out", out, "--epochs", 1, *labelled.SMALL)
    expected = elmo("eval", out, train, "--json").json["score"]
    assert run(kind, "eval", out, train)["score"] == pytest.approx(expected)
    if task == "tag":
        pool = write("pool.txt", made_up_text(2))
        assert len(run(kind, "predict", out, pool)["predictions"]) == 2
        assert len(run(kind, "suggest", out, pool, "--count", 1)["predictions"]) == 1


def test_chunks_are_not_read_while_the_device_works_since_a_parser_reads_them_with_it(monkeypatch):
    with PretendDevice("cuda", monkeypatch):
        chunks = (torch.full([1], number, device="cuda") for number in range(4))
        doubled = Backend(device="cuda:0", threads=4).overlap(lambda chunk, _: int(2 * chunk), chunks, ahead=2)
        assert list(doubled) == [0, 2, 4, 6]


def test_a_graph_that_was_recorded_in_inference_mode_is_replayed_outside_it(monkeypatch):
    recorded = []

    def double(_plan, x):
        return [2 * x]

    def record(function, plan, tensors):
        inputs = [tensor.clone() for tensor in tensors]
        outputs = function(plan, *inputs)
        recorded.append(function)
        graph = SimpleNamespace(replay=lambda: outputs[0].data.copy_(function(plan, *inputs)[0]))
        return graph, inputs, outputs

    monkeypatch.setattr(graphs, "record_graph", record)
    with PretendDevice("cuda", monkeypatch):
        with torch.inference_mode():
            for _ in range(2):
                graphs.run(double, (), [torch.ones(1, device="cuda")], record=True)
        assert recorded and graphs.run(double, (), [torch.full([1], 4.0, device="cuda")], record=True)[0] == 8
    graphs.forget()


def test_a_card_that_torch_counts_but_cannot_use_is_refused_with_the_reason(elmo, monkeypatch, model):
    def start(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Please update it.")

    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda._lazy_init", start)
    monkeypatch.setattr("torch.ones", start)
    assert elmo("sample", model, "--device", "cuda").refused("too old (found version 11040)", "--torch-backend auto")


def test_a_model_that_is_too_large_for_the_card_is_refused(elmo, monkeypatch, corpus, tmp_path):
    with PretendDevice("cuda", monkeypatch, gigabytes=1):
        flags = "--device", "cuda", "--backend", "reference", "--steps", 1, "--set", "width=2048"
        assert elmo("train", corpus, "--out", tmp_path / "model", *flags).refused("the GPU cuda:0 has 1.0 GB")


def test_fitting_on_mps_is_refused_with_a_torch_that_has_no_sparse_gradients_there(elmo, monkeypatch, model, write):
    monkeypatch.setattr("torch.__version__", TorchVersion("2.9.1"))
    with PretendDevice("mps", monkeypatch):
        train = write(*FILES["tag"])
        flags = "--task", "tag", "--out", train.with_name("task"), "--device", "mps"
        assert elmo("fit", model, train, *flags).refused("torch 2.10 or later", "--device cpu")
