"""`Elmo`: training a model, and all that can be done with one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, Union

from elmo_cli import ranks
from elmo_cli.api import inputs, types
from elmo_cli.api.stored import Stored
from elmo_cli.arguments import Count, PathLike, Rule, checked
from elmo_cli.errors import ElmoError
from elmo_cli.training.budget import Budget
from elmo_cli.training.progress import Progress

if TYPE_CHECKING:
    import numpy as np

    from elmo_cli.kernels.backend import Backend
    from elmo_cli.model.encoder import Encoder
    from elmo_cli.model.folder import Pretrained


def _words(sentences: types.Sentences, split: Callable[[str], Sequence[str]]) -> Iterator[list[str]]:
    inputs.refuse_table(sentences, "sentences")
    for number, sentence in enumerate(sentences):
        try:
            if isinstance(sentence, Mapping):
                raise TypeError("it is a mapping")
            words = list(split(sentence) if isinstance(sentence, str) else sentence)
            "".join(words).encode()
        except (TypeError, UnicodeError) as error:
            raise ElmoError(
                f"Sentence {number} of sentences is not text ({error}). Give a string or a list of strings."
            ) from None
        yield words


class Elmo(Stored):
    """A pretrained model that turns sentences into contextual word vectors. It keeps no state between calls.

    Keywords are the flags of the command of the same name. `progress` is True to show it, or your own `Progress`.

    >>> elmo = Elmo.load("model")
    >>> elmo.layers, elmo.dimension
    (3, 16)
    """

    @checked
    def __init__(
        self,
        model: Annotated["Pretrained", Rule("a loaded model (for a folder, write Elmo.load(folder))")],
        backend: Annotated["Backend", Rule("a Backend")],
    ) -> None:
        self.model, self.backend = model, backend

    @property
    def layers(self) -> int:
        """L + 1: the context-free layer and the LSTM layers."""
        return self.model.config.layers + 1

    @property
    def dimension(self) -> int:
        """The length of a vector: the two directions' states, side by side."""
        return 2 * self.model.config.width

    @classmethod
    def _read(cls, path: Path, backend: "Backend") -> Self:
        from elmo_cli.model.folder import load_model

        return cls(load_model(path, backend.device), backend)

    @classmethod
    @checked
    def train(
        cls,
        corpus: types.Corpus,
        out: PathLike,
        *,
        valid: types.Corpus | None = None,
        config: PathLike | None = None,
        assignments: Sequence[str] | None = None,
        start_from: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        format: types.Format = "auto",
        text_column: types.Columns = None,
        header: bool | None = None,
        encoding: str | None = None,
        tensorboard: PathLike | None = None,
        backend: types.BackendName = "auto",
        precision: types.Precision = "auto",
        device: types.Device = "cpu",
        threads: Count | None = None,
        workers: Count | None = 1,
        progress: Progress | bool | None = None,
        **settings: Any,
    ) -> "Elmo":
        """Train a model into the folder `out`. `corpus` and `valid` are paths, or iterables of lines of text.

        `settings` are config keys, such as `minutes` and `width`. They override `assignments`, which are written as
        for `--set`, and those override `config`, a preset or a file. `workers` processes tokenize the text, one per
        core if it is None; a script that asks for more than one needs `if __name__ == "__main__"`.

        >>> Elmo.train("corpus.txt", "new-model", config="tiny", steps=5).summary["steps"]
        5
        """
        budget = Budget()  # importing torch counts against `minutes`
        from elmo_cli.config import gather

        chosen = gather(str(config) if config else None, assignments or (), inputs.settings_of(settings))
        out, logs = Path(out), inputs.path_or_none(tensorboard)
        if overwrite and logs and logs.resolve().is_relative_to(out.resolve()):
            raise ElmoError(f"--overwrite would delete the logs in {logs} with the old model. Put them elsewhere.")

        from elmo_cli.kernels.choose import choose_backend
        from elmo_cli.pretrain.request import Request
        from elmo_cli.pretrain.train import check_request, follow, train

        given = inputs.corpus_of(corpus, valid, encoding, inputs.layout_of(format, text_column, None, header))
        with given as files, inputs.listener(progress, logs) as listener:
            request = Request(
                corpus=files,
                out=out,
                settings=chosen,
                start_from=inputs.path_or_none(start_from),
                resume=resume,
                overwrite=overwrite,
                budget=budget,
                workers=workers or ranks.allowed_cores(),
                config_file=Path(config) if config and Path(config).is_file() else None,
            )
            if not ranks.is_follower():
                check_request(request)
            training = choose_backend(backend, precision, ranks.process_device(str(device)), threads, training=True)
            with ranks.joined(training.device) as request.team:
                if ranks.is_follower():
                    follow(request, training)
                else:
                    train(request, training, listener)
        return cls._open(out, replace(training, precision="fp32") if precision == "auto" else training)

    @checked
    def evaluate(
        self,
        corpus: types.Corpus,
        *,
        context: types.Context = "document",
        per_line: PathLike | None = None,
        against: Annotated[Union["Elmo", PathLike], Rule("an Elmo or its folder")] | None = None,
        overwrite: bool = False,
        batch_size: Count = 64,
        format: types.Format = "auto",
        text_column: types.Columns = None,
        label: types.Column | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        progress: Progress | bool | None = False,
    ) -> dict[str, Any]:
        """Score paths, or an iterable of lines of text. Returns what `elmo eval --json` prints.

        against: another model. `difference` is this one's bits per byte less that one's, so below 0 this is better.

        >>> round(elmo.evaluate(["The cat sees a dog."])["average"]["word_perplexity"])
        153
        >>> elmo.evaluate("corpus.txt", against="model")["difference_interval"]
        [0.0, 0.0]
        """
        from elmo_cli import storage
        from elmo_cli.pretrain.comparison import Comparison, comparable
        from elmo_cli.pretrain.perplexity import evaluate
        from elmo_cli.pretrain.scored_text import scored_text

        other = against if isinstance(against, Elmo | None) else Elmo._open(Path(against), self.backend)
        models = [self, other] if other else [self]
        given = inputs.corpus_of(corpus, None, encoding, inputs.layout_of(format, text_column, label, header))
        with given as files, inputs.listener(progress) as listener, ExitStack() as stack:
            file = comparison = None
            if out := inputs.path_or_none(per_line):
                protected = [*files.sources, *(path for each in models for path in each._files())]
                file = stack.enter_context(storage.output_file(out, overwrite, protected))
            lines, stored, tokens = scored_text(files, [(each.model.tokenizer, each.folder) for each in models])
            advance = listener.counter("tokens", tokens and tokens * len(models))
            if other:
                comparison = Comparison(other.model, other.backend, context, batch_size, advance)
                lines = comparable(lines, self.model.tokenizer, other.model.tokenizer)
            on_chunk = comparison.add if comparison else None
            scores = evaluate(self.model, lines, self.backend, context, batch_size, file, advance, on_chunk)
        scores.counts = stored or scores.counts
        how = {"context": context, "backend": self.backend.name, "precision": self.backend.precision}
        return scores.as_dict() | how | (comparison.result(scores) if comparison else {})

    def _encoder(self, layers: types.LayerChoice, mix: types.Mix | None, context: str, batch_size: int) -> "Encoder":
        from elmo_cli.model.encoder import Encoder
        from elmo_cli.model.layers import choose_layers

        if mix and layers != "all":
            raise ElmoError("A task's mix already says which layers to use. Give the layers or the mix, not both.")
        chosen = mix.layers_of(self.model) if mix else choose_layers(layers, self.layers)
        return Encoder(self.model, chosen, self.backend, context, batch_size)

    def _splitter(self, split: str, mix: object = None) -> Callable[[str], Sequence[str]]:
        """`auto` splits as the task whose mix is used does, or as a word vocabulary's text was, or at whitespace."""
        from elmo_cli.embed.vectors import has_closed_vocabulary
        from elmo_cli.tokens.splitter import splitter_for
        from elmo_cli.tokens.words import SPLITS

        if split != "auto":
            return SPLITS[split]
        if fitted := getattr(mix, "fitted", None):
            return fitted.splitter
        return splitter_for(self.model.tokenizer) if has_closed_vocabulary(self.model) else SPLITS["whitespace"]

    @checked
    def embed(
        self,
        sentences: types.Sentences,
        *,
        layers: types.LayerChoice = "all",
        pool: types.Pool = "none",
        split: types.EmbedSplit = "auto",
        context: types.Context = "line",
        batch_size: Count = 64,
        mix: types.Mix | None = None,
    ) -> "list[np.ndarray]":
        """One float32 (words, layers, dimension) array per sentence.

        sentences: each a list of words, which get one vector each, or a string to be split.
        layers: "all" or layer numbers; or "top" or "average", which drop the layer axis.
        pool: "mean" or "max" over a sentence's words, which drops the word axis.
        split: how a string becomes words. "auto" follows `mix`, or a vocabulary of words, or else whitespace.
        context: "document" carries the LSTM state from each sentence to the next, up to an empty one.
        batch_size: the sentences run at once. It changes speed and memory, and not the vectors.
        mix: a `Task` whose learned weights combine the layers, which drops the layer axis.

        >>> [array.shape for array in elmo.embed([["The", "cat"], "a plain string"])]
        [(2, 3, 16), (3, 3, 16)]
        >>> elmo.embed(["The cat rests"], layers="top", pool="mean")[0].shape
        (16,)
        >>> elmo.embed("The cat rests")
        Traceback (most recent call last):
        elmo_cli.errors.ElmoError: embed: sentences must be a list of sentences (for one string, write [text]), ...
        """
        from elmo_cli.embed.vectors import UnknownWords, embed_sentences

        unknown = UnknownWords(self.model)
        lines = map(unknown.count, _words(sentences, self._splitter(split, mix)))
        arrays = embed_sentences(self._encoder(layers, mix, context, batch_size), lines, pool)
        unknown.report()
        return arrays

    @checked
    def embed_file(
        self,
        path: PathLike,
        out: PathLike,
        *,
        layers: types.LayerChoice = "all",
        pool: types.Pool = "none",
        split: types.EmbedSplit = "auto",
        context: types.Context = "line",
        batch_size: Count = 64,
        mix: types.Mix | None = None,
        dtype: types.Dtype = "float32",
        forget_sentences: bool = False,
        format: types.Format = "auto",
        text_column: types.Columns = None,
        encoding: str | None = None,
        overwrite: bool = False,
        progress: Progress | bool | None = False,
    ) -> dict[str, Any]:
        """Write the vectors of a file's lines to X.npy or X.hdf5. Returns what `elmo embed --json` prints.

        >>> elmo.embed_file("corpus.txt", "vectors.npy", layers="top")["shape"]
        [988, 16]
        """
        from elmo_cli.embed.files import embed_file

        with inputs.listener(progress) as listener, ranks.joined("cpu") as team:
            return embed_file(
                self._encoder(layers, mix, context, batch_size),
                Path(path),
                Path(out),
                layout=inputs.layout_of(format, text_column),
                encoding=encoding,
                split=self._splitter(split, mix),
                pool=pool,
                dtype=dtype,
                keep_sentences=not forget_sentences,
                overwrite=overwrite,
                inputs=self._files() + (mix._files() if isinstance(mix, Stored) else []),
                advance=listener.counter("words"),
                team=team,
            )

    @checked
    def neighbors(
        self,
        corpus: PathLike,
        query: str,
        *,
        top: Count = 5,
        same_word: bool = False,
        split: types.Split = "unicode",
        batch_size: Count = 64,
        format: types.Format = "auto",
        text_column: types.Columns = None,
        header: bool | None = None,
        encoding: str | None = None,
        progress: Progress | bool | None = False,
    ) -> dict[str, Any]:
        """The uses nearest to the marked word of "a [bank] loan", or the lines nearest to a query without brackets.

        Returns what `elmo neighbors --json` prints.

        >>> elmo.neighbors("corpus.txt", "The [cat] sees a dog")["layers"][-1]["neighbors"][0]["context"]
        'The [cat] sees a sailor and the cat rests at home.'
        >>> elmo.neighbors("corpus.txt", "The cat sees a sailor and the cat rests at home.")["neighbors"][0]["cosine"]
        1.0
        """
        from elmo_cli.explore.neighbors import Query, nearest, nearest_lines, parse_query, passages, split_for

        layout = inputs.layout_of(format, text_column, None, header)
        how = split_for(Path(corpus), encoding, layout, split)
        wanted = parse_query(query, how, same_word)
        text = passages(Path(corpus), self.model, self.folder or Path("MODEL"), encoding, layout)
        with inputs.listener(progress) as listener:
            advance = listener.counter("words")
            if not isinstance(wanted, Query):
                encoder = self._encoder("average", None, "line", batch_size)
                return {"query": query, "neighbors": nearest_lines(encoder, wanted, text, how, top, advance)}
            found = nearest(self._encoder("all", None, "line", batch_size), wanted, text, how, top, same_word, advance)
        return {"query": query, "layers": [{"layer": depth, "neighbors": uses} for depth, uses in enumerate(found)]}

    @checked
    def sample(
        self,
        prompt: str = "",
        *,
        direction: types.Direction = "forward",
        lines: Count = 5,
        tokens: Count = 80,
        temperature: float = 0.8,
        seed: types.Seed = 0,
    ) -> dict[str, Any]:
        """Generate lines that start with `prompt` or, backward, end with it: what `elmo sample --json` prints.

        >>> elmo.sample("The cat", lines=1, tokens=6, temperature=0)["samples"]  # of a barely trained model
        [{'text': 'The cat ne se', 'ended': False}]
        """
        from elmo_cli.explore.sample import sample

        samples = sample(self.model, self.backend, prompt, direction, lines, tokens, temperature, seed)
        return {"direction": direction, "samples": samples}

    @checked
    def export(self, out: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
        """Write the model as an ONNX graph. Returns what `elmo export --json` prints.

        >>> elmo.export("model.onnx")["inputs"]
        ['ids', 'words']
        """
        from elmo_cli.interop.export import export

        return export(self.model, Path(out), overwrite, self._files())

    @checked
    def onnx_inputs(self, sentences: types.Sentences, *, split: types.Split = "whitespace") -> "dict[str, np.ndarray]":
        """The exported graph's inputs for these sentences, by name.

        >>> elmo.onnx_inputs(["The cat", "a"])["words"].tolist()
        [[0, 0, 1, 1, 1, 1], [0, -1, -1, -1, -1, -1]]
        """
        lines = list(_words(sentences, self._splitter(split)))
        return self.model.network.token_encoder.onnx_inputs(self.model.tokenizer, lines)
