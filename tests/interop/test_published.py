"""Importing published models, the character encoder, and what leaves for other tools: HDF5 and ONNX."""

import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import labelled
from helpers.bilm import Bilm, write_bilm
from helpers.commands import TINY, run_main

from elmo_cli import Elmo, ElmoEmbedder, ElmoError, batch_to_ids, compat
from elmo_cli.interop.published import read_published
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model import word_encoder

LINES = [["The", "bank", "closed", "."], ["é" * 23 + "x", "北" * 17, "", "a/b", "</S>", "y" * 45], [], ["bank"]]
VARIANTS = {
    "usual": {},
    "one layer, tanh": {"layers": 1, "activation": "tanh", "highways": 0},
    "no projections": {"width": 11, "cells": 11, "clip": None},
    "no skip, short words": {"skip": False, "places": 9, "layers": 3, "characters": 261},
}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return write_bilm(tmp_path_factory.mktemp("published"))


@pytest.fixture(scope="session")
def imported(files):
    assert run_main("import", *files, "-o", files[0].parent / "model") == 0
    return files[0].parent / "model"


@pytest.fixture(scope="session")
def spelling_model(corpus, tmp_path_factory):
    path, filters = tmp_path_factory.mktemp("characters") / "model", "filters=[[1,8],[3,12]]"
    assert run_main("train", corpus, "-o", path, "--config", "characters", "--set", filters, "--steps", 150, *TINY) == 0
    return path


def public(name):
    path = Path(os.environ.get("ELMO_DATA", "")) / "published-elmo" / name
    return path if path.exists() else pytest.skip(f"needs published-elmo/{name} in the folder that ELMO_DATA names")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_every_variant_equals_the_numpy_version(elmo, tmp_path, variant, backend):
    files = write_bilm(tmp_path, **VARIANTS[variant])
    result = elmo("import", *files, "-o", tmp_path / "model", "--json").json
    assert result["parameters"] == sum(array.size for array in Bilm(*files).w.values())
    for words, found in zip(LINES, Elmo.load(tmp_path / "model", backend=backend).embed(LINES), strict=True):
        np.testing.assert_allclose(found, Bilm(*files).embed(words), atol=1e-5)


def test_tensorflows_vectors_with_state_carried():
    folder, backend = public("allennlp-fixtures"), choose_backend()
    model = read_published(folder / "options.json", folder / "lm_weights.hdf5")
    words = (folder / "vocab_test.txt").read_text("utf-8").split()
    with h5py.File(folder / "elmo_token_embeddings.hdf5") as file:
        np.testing.assert_allclose(
            Elmo(model, backend).embed([words])[0][:, 0, :16], file["embedding"], atol=1e-5, rtol=0
        )
    for k, sentences in enumerate(json.loads((folder / "sentences.json").read_bytes())):
        for direction, lstm in enumerate(model.network.directions):
            state, turn = lstm.zero_state(1), (lambda x: x.flip(0)) if direction else (lambda x: x)
            for i, sentence in enumerate(sentences):
                lines = [["<S>", *sentence.split(), "</S>"]]
                read = model.network.token_encoder.tokens(model.network.token_weights, model.tokenizer, lines, backend)
                x = turn(read.tables[direction][read.lines[0][0]])
                layers, state = lstm(x, state, [1] * len(x), backend)
                with h5py.File(folder / f"lm_embeddings_{k}.hdf5") as file:
                    np.testing.assert_allclose(
                        turn(layers[-1])[1:-1].detach(), file[str(i)][direction], atol=1e-5, rtol=0
                    )


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_a_line_depends_on_nothing_else(imported, monkeypatch, precision):
    together = Elmo.load(imported, precision=precision).embed([*LINES, LINES[0]])
    monkeypatch.setattr(word_encoder, "CACHE_BYTES", 1000)
    elmo = Elmo.load(imported, precision=precision, threads=1)
    for words, found in reversed(list(zip([*LINES, LINES[0]], together, strict=True))):
        np.testing.assert_array_equal(elmo.embed([words])[0], found)
    assert len(word_encoder._CACHES[elmo.model.network.encoder].vectors) <= 3


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_low_precision_keeps_a_trained_models_vectors(model, corpus, precision):
    lines = corpus.read_text().splitlines()[:50]
    exact, rough = (np.concatenate(Elmo.load(model, precision=p).embed(lines))[:, 1:] for p in ("fp32", precision))
    cosines = (exact * rough).sum(2) / np.linalg.norm(exact, axis=2) / np.linalg.norm(rough, axis=2)
    assert cosines.mean() > 0.999 and not np.array_equal(exact, rough)


def test_the_warm_state_is_that_after_the_warm_up_text(elmo, files, imported, write, tmp_path):
    assert elmo("import", *files, "-o", tmp_path / "warm", "--warm-up", write("text", "a b\n\nc\n")).code == 0
    expected = Bilm(*files).embed(LINES[0], before=["<S>", "a", "b", "</S>", "<S>", "c", "</S>"])
    np.testing.assert_allclose(Elmo.load(tmp_path / "warm").embed(LINES)[0], expected, atol=1e-5)
    assert [elmo("info", path, "--json").json["start_state"] for path in (imported, tmp_path / "warm")] == [
        "zero",
        "warm",
    ]


def test_a_document_has_both_marks_between_its_lines(files, imported):
    found = np.concatenate(Elmo.load(imported).embed(["a b", "c"], context="document"))
    np.testing.assert_allclose(found, Bilm(*files).embed(["a", "b", "</S>", "<S>", "c"])[[0, 1, 4]], atol=1e-5)


def test_an_imported_model_fits_and_predicts_but_gives_no_perplexity(elmo, imported, write, tmp_path):
    train = write("a.conll", labelled.as_conll(labelled.tagged(40)))
    assert (
        elmo("fit", imported, train, "--task", "tag", "-o", tmp_path / "task", "--epochs", 8, *labelled.SMALL).code == 0
    )
    assert elmo("eval", tmp_path / "task", train, "--json").json["score"] > 90
    assert elmo("info", tmp_path / "task", "--json").json["metric"] == "span_f1"
    assert elmo("eval", imported, train).refused("no softmax", "--from")


def test_a_cut_word_is_reported(elmo, imported, write, tmp_path):
    assert "first 48 bytes" in elmo("embed", imported, write("text", "北" * 40), "-o", tmp_path / "x.npy").err


def test_the_character_encoder_learns_and_reads_unseen_words(elmo, spelling_model, corpus):
    scores = elmo("eval", spelling_model, corpus, "--json").json
    assert scores["average"]["word_perplexity"] < 4  # a unigram model has over 20
    cat, cats, river = (array[0, 0] for array in Elmo.load(spelling_model).embed(["cat", "cats", "river"]))
    assert 0 < np.linalg.norm(cat - cats) < np.linalg.norm(river - cats)


def test_training_with_characters_resumes_exactly(elmo, corpus, tmp_path):
    flags = [corpus, "--config", "characters", "--set", "filters=[[1,8],[3,12]]", *TINY, "--set", "decay=0"]
    flags += ["--set", "warmup=0", "--set", "dropout=0", "--set", "vector_updates=1000"]
    assert elmo("train", *flags, "-o", tmp_path / "a", "--steps", 6).code == 0
    assert elmo("train", *flags, "-o", tmp_path / "b", "--steps", 3).code == 0
    assert elmo("train", *flags, "-o", tmp_path / "b", "--steps", 6, "--resume").code == 0
    assert (tmp_path / "a/weights.safetensors").read_bytes() == (tmp_path / "b/weights.safetensors").read_bytes()


@pytest.mark.parametrize("source", ["imported", "spelling_model"])
def test_adapting_keeps_the_encoder_and_makes_a_softmax_for_the_new_text(elmo, request, write, tmp_path, source):
    earlier, text = request.getfixturevalue(source), write("text", "The żubr sees a heron.\nA heron wades.\n" * 60)
    still = ["--set", "learning_rate=1e-12", "--steps", 1]
    result = elmo("train", text, "--from", earlier, "-o", tmp_path / "same", *still)
    assert ("gets a new one" in result.err) == (source == "imported")
    old, new = (Elmo.load(path).embed(["a żubr"])[0] for path in (earlier, tmp_path / "same"))
    np.testing.assert_allclose(new, old, atol=1e-6)
    flags = "--steps", 70, "--set", "weight_decay=0.1", *TINY[2:]  # the planner's would keep so small a text unlearned
    assert elmo("train", text, "--from", earlier, "-o", tmp_path / "new", *flags).code == 0
    before, after = (elmo("eval", tmp_path / name, text, "--json").json for name in ("same", "new"))
    assert (
        after["unknown_rate"] == 0 and after["average"]["word_perplexity"] < 0.8 * before["average"]["word_perplexity"]
    )


@pytest.mark.parametrize("flag", ["--all", "--top", "--average"])
def test_hdf5_has_allennlps_layout(elmo, files, imported, write, tmp_path, flag):
    lines = ["a / b", ".", "", " a / b", "x" * 5000]
    assert elmo("embed", imported, write("text", "\n".join(lines)), "-o", tmp_path / "x.hdf5", flag).code == 0
    with h5py.File(tmp_path / "x.hdf5") as file:
        assert json.loads(file["sentence_to_index"][0]) == {"a / b": "3", ".": "1", "": "2", "x" * 5000: "4"}
        for number, line in enumerate(lines):
            stack = Bilm(*files).embed(line.split()).swapaxes(0, 1)
            expected = {"--all": stack, "--top": stack[-1], "--average": stack.mean(0)}[flag]
            assert file[str(number)].shape == expected.shape and file[str(number)].dtype == np.float32
            np.testing.assert_allclose(file[str(number)][()], expected, atol=1e-5)


def test_fasta_keeps_ids_and_pools_each_protein(elmo, files, imported, write, tmp_path):
    fasta = write("proteins", ">sp|P1/a first one\nMKV\nLA\n\n>empty\n>p3\nGG\n")
    for name in ("x.npy", "x.h5"):
        assert elmo("embed", imported, fasta, "-o", tmp_path / name, "--pool", "mean", "--average").code == 0
    expected = [
        Bilm(*files).embed(list("MKVLA")).mean((0, 1)),
        np.zeros(12),
        Bilm(*files).embed(list("GG")).mean((0, 1)),
    ]
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), expected, atol=1e-5)
    assert (tmp_path / "x.ids.jsonl").read_text().split() == ['"sp|P1/a"', '"empty"', '"p3"']
    with h5py.File(tmp_path / "x.h5") as file:
        assert list(file["ids"].asstr()) == ["sp|P1/a", "empty", "p3"]
        np.testing.assert_allclose(file["2"], expected[2], atol=1e-5)


def test_an_allennlp_script_runs(files, tmp_path):
    embedder, expected = ElmoEmbedder(*map(str, files)), [Bilm(*files).embed(words).swapaxes(0, 1) for words in LINES]
    for found, wanted in zip(embedder.embed_sentences(iter(LINES), batch_size=3), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    values, mask = embedder.batch_to_embeddings(LINES)
    assert values.shape == (4, 3, 6, 12) and mask.sum(1).tolist() == [4, 6, 0, 1] and not values[3, :, 1:].any()
    embedder.embed_file(["bank\n"], tmp_path / "x.hdf5", "top")
    with h5py.File(tmp_path / "x.hdf5") as file:
        np.testing.assert_array_equal(file["0"], embedder.embed_sentence(["bank"])[2])

    ids = batch_to_ids(LINES)
    assert ids.shape == (4, 6, 50) and ids[0, 0, :6].tolist() == [259, 85, 105, 102, 260, 261] and not ids[2].any()
    result = compat.Elmo(*files, 2, dropout=0)(ids)
    torch.testing.assert_close(result["elmo_representations"][1], values.mean(1))
    assert torch.equal(result["mask"], mask.bool())


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda files: batch_to_ids(3), "batch must be"),
        (lambda files: batch_to_ids(["a cat"]), "'a cat' was given"),
        (lambda files: batch_to_ids([["a", 3]]), "list of words"),
        (lambda files: ElmoEmbedder(3, 4), "options_file must be"),
        (lambda files: ElmoEmbedder(*files, cuda_device="0"), "cuda_device must be"),
        (lambda files: ElmoEmbedder(*files).embed_sentence(None), "sentence must be"),
        (lambda files: ElmoEmbedder(*files).embed_batch([None]), "None was given"),
        (lambda files: ElmoEmbedder(*files).embed_sentences(LINES, 0), "batch_size must be"),
        (lambda files: ElmoEmbedder(*files).embed_file("in.txt", files[0].with_name("x.h5")), "open text file"),
        (lambda files: ElmoEmbedder(*files).embed_file([b"a"], files[0].with_name("x.h5")), "text mode"),
        (lambda files: compat.Elmo(*files), "num_output_representations"),
        (lambda files: compat.Elmo(*files, 1, vocab_to_cache=["a"]), "no argument 'vocab_to_cache'"),
        (lambda files: compat.Elmo(*files, 1)(LINES), "batch_to_ids"),
    ],
)
def test_the_allennlp_classes_name_a_wrong_argument(files, call, phrase):
    with pytest.raises(ElmoError, match=phrase):
        call(files)


@pytest.mark.parametrize("source", ["model", "spelling_model", "imported", "warm", "no projections"])
def test_onnx_runtime_agrees(elmo, request, tmp_path, source):
    if source in ("warm", "no projections"):
        files = write_bilm(tmp_path, **VARIANTS.get(source, {}))
        assert elmo("import", *files, "-o", folder := tmp_path / "model", "--state", "warm").code == 0
    else:
        folder = request.getfixturevalue(source)
    assert elmo("export", folder, "-o", tmp_path / "x.onnx").code == 0
    onnx.checker.check_model(tmp_path / "x.onnx")
    session, loaded = onnxruntime.InferenceSession(tmp_path / "x.onnx"), Elmo.load(folder)
    # The overlong words are for character encoders. As 150 bytes that a model of pieces has never read, they magnify
    # rounding a thousandfold, even in float64.
    awkward = [[word[:4] for word in line] for line in LINES] if source == "model" else LINES
    for lines in (awkward, ["The farmer follows a sailor (quietly)."]):
        (vectors,) = session.run(["vectors"], loaded.onnx_inputs(lines))
        for found, expected in zip(vectors, loaded.embed(lines), strict=True):
            np.testing.assert_allclose(found[: len(expected)], expected, atol=1e-4, rtol=0)
            assert not found[len(expected) :].any()


def _edit_options(change):
    return lambda options, _: options.write_text(json.dumps(change(json.loads(options.read_text()))))


def _without(name):
    def remove(_, weights):
        with h5py.File(weights, "r+") as file:
            del file[name]

    return remove


@pytest.mark.parametrize(
    ("spoil", "phrase"),
    [
        (_edit_options(lambda o: o | {"lstm": o["lstm"] | {"dim": 10**9}}), "W_0 is (12, 48)"),
        (_edit_options(lambda o: o | {"lstm": o["lstm"] | {"n_layers": 1}}), "have no place"),
        (_edit_options(lambda o: o | {"char_cnn": o["char_cnn"] | {"n_highway": 3}}), "the weights lack"),
        (_edit_options(lambda o: o | {"char_cnn": o["char_cnn"] | {"activation": "gelu"}}), "relu or tanh"),
        (_edit_options(lambda o: {"lstm": o["lstm"]}), "trained on word ids"),
        (_edit_options(lambda _: {"encoder": {}, "token_embedder": {}}), "ELMoForManyLangs"),
        (_without("char_embed"), "trained on word ids"),
        (lambda _, weights: os.truncate(weights, 9000), "cut short"),
        (lambda _, weights: weights.write_text("<html>"), "not an HDF5 file"),
        (lambda options, weights: options.write_bytes(weights.read_bytes()), "the options come first"),
    ],
)
def test_a_wrong_file_is_named_and_leaves_no_model(elmo, tmp_path, spoil, phrase):
    spoil(*(files := write_bilm(tmp_path)))
    assert elmo("import", *files, "-o", tmp_path / "model").refused(phrase)
    assert sorted(tmp_path.iterdir()) == list(files)


def test_other_tools_folders_and_missing_extras_are_named(elmo, files, write, tmp_path, monkeypatch):
    assert elmo("import", write("many/encoder.pkl", "").parent, "-o", tmp_path / "model").refused("ELMoForManyLangs")
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert elmo("import", *files, "-o", tmp_path / "model").refused(".[hdf5]")


def test_blank_lines_alone_run_in_onnx_and_an_iterator_is_a_batch(elmo, files, imported, model, tmp_path):
    import onnxruntime

    for source in (imported, model):
        assert elmo("export", source, "-o", tmp_path / "x.onnx", "--overwrite").code == 0
        (found,) = onnxruntime.InferenceSession(tmp_path / "x.onnx").run(None, Elmo.load(source).onnx_inputs(["", ""]))
        assert len(found) == 2 and not found.any()
    assert [array.shape[1] for array in ElmoEmbedder(*files).embed_batch(map(str.split, ["a b", "c"]))] == [2, 1]


@pytest.mark.parametrize("name", ["model.hdf5", "model.h5", "elmo_2x1024_weights.hdf5", "seqvec.hdf5"])
def test_a_folder_imports_whatever_its_weights_are_called(elmo, imported, write, tmp_path, name):
    """The other files are those of a download from the NLPL repository, unpacked on a Mac."""
    for other in ("meta.json", "vocab.txt", "README", "._options.json", f"._{name}"):
        folder = write(f"144/{other}", "{}").parent
    write_bilm(folder)[1].rename(folder / name)
    assert elmo("import", folder, "-o", tmp_path / "model").code == 0
    np.testing.assert_array_equal(*(Elmo.load(path).embed(LINES)[0] for path in (tmp_path / "model", imported)))


def test_an_unclear_folder_or_an_archive_is_refused(elmo, write, tmp_path):
    folder, out = write("144/a.hdf5", "").parent, tmp_path / "model"
    weights = write_bilm(folder)[1]
    assert elmo("import", folder, "-o", tmp_path / "named").code == 0
    weights.rename(folder / "model.hdf5")
    assert elmo("import", folder, "-o", out).refused("several", "a.hdf5, model.hdf5", folder / "options.json")
    assert elmo("import", shutil.make_archive(folder, "zip", folder), "-o", out).refused("unpack it")
    for path in folder.glob("*.hdf5"):
        path.unlink()
    assert elmo("import", folder, "-o", out).refused("weights are missing")


def test_moving_the_allennlp_module_moves_the_language_models(files, monkeypatch):
    """The meta device stands in for a GPU."""
    module, ids = compat.Elmo(*files, 1, dropout=0), batch_to_ids(LINES)
    expected, embedder = module(ids)["elmo_representations"][0], module._embedder
    torch.testing.assert_close(module.double()(ids)["elmo_representations"][0], expected.double(), atol=1e-6, rtol=0)
    monkeypatch.setattr(compat, "choose_backend", lambda device: Backend(device=device))
    torch.nn.Sequential(module).to("meta")
    assert {weight.device.type for weight in [*embedder._model.network.parameters(), *module.parameters()]} == {"meta"}
    assert embedder._backend.device == "meta" and list(module.state_dict()) == ["mixes.0.scalars", "mixes.0.gamma"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_allennlp_module_gives_the_same_vectors_on_a_gpu(files):
    module, ids = compat.Elmo(*files, 1, dropout=0), batch_to_ids(LINES)
    expected = module(ids)["elmo_representations"][0]
    torch.testing.assert_close(module.cuda()(ids.cuda())["elmo_representations"][0].cpu(), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(module.cpu()(ids)["elmo_representations"][0], expected)


def test_a_folder_imports_and_fasta_warms_up_by_residues(elmo, files, write, tmp_path):
    for name, text in {"a": ">one\nMKVLA\n", "b": "M K V L A\n"}.items():
        assert elmo("import", files[0].parent, "--warm-up", write(f"{name}.txt", text), "-o", tmp_path / name).code == 0
    assert (tmp_path / "a/weights.safetensors").read_bytes() == (tmp_path / "b/weights.safetensors").read_bytes()
    assert elmo("import", files[0], "-o", tmp_path / "c").refused("weights are missing")
