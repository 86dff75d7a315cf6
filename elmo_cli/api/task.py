"""`Task`: fitting a task on a model, and using it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Self, Union

from elmo_cli import ranks
from elmo_cli.api import inputs, types
from elmo_cli.api.elmo import Elmo
from elmo_cli.api.stored import Stored
from elmo_cli.arguments import Count, PathLike, Rule, checked
from elmo_cli.errors import ElmoError, log
from elmo_cli.training.budget import Budget
from elmo_cli.training.progress import SILENT, Progress

if TYPE_CHECKING:
    from elmo_cli.documents.outputs import Output
    from elmo_cli.kernels.backend import Backend
    from elmo_cli.model.folder import Pretrained
    from elmo_cli.model.layers import Layers
    from elmo_cli.tasks.fitted import Fitted
    from elmo_cli.tasks.pipeline import Running


@contextmanager
def _folder_of(model: Elmo | PathLike) -> Iterator[Path]:
    """A loaded model is saved again, since its folder may have changed or gone."""
    from elmo_cli.model.folder import save_model

    if not isinstance(model, Elmo):
        yield Path(model)
        return
    with TemporaryDirectory() as folder:
        save_model(Path(folder), model.model)
        yield Path(folder)


class Task(Stored):
    """A fitted tagger, classifier or other task.

    Keywords are the flags of the command of the same name. `progress` is True to show it, or your own `Progress`.

    >>> task = Task.load("tagger")
    >>> [round(weight, 2) for weight in task.mix]
    [0.51, 0.28, 0.21]
    """

    _is_auto = False

    @checked
    def __init__(
        self,
        fitted: Annotated["Fitted", Rule("a loaded task (for a folder, write Task.load(folder))")],
        backend: Annotated["Backend", Rule("a Backend")],
    ) -> None:
        self.fitted, self.backend = fitted, backend

    @property
    def mix(self) -> list[float]:
        """The weight of each of the language models' layers; empty for a baseline."""
        return self.fitted.mix()["mix"]

    @property
    def gamma(self) -> float | None:
        """The scale of the mix; None for a baseline."""
        return self.fitted.mix()["gamma"]

    @classmethod
    def _read(cls, path: Path, backend: "Backend") -> Self:
        from elmo_cli.tasks.folder import load_task

        return cls(load_task(path, backend.device), backend)

    @classmethod
    def _precision_in(cls, path: Path) -> str:
        from elmo_cli.tasks.folder import stored_precision

        return stored_precision(path)

    def _take_stored_precision(self) -> None:
        from elmo_cli.kernels.choose import in_precision

        self.backend, self._is_auto = in_precision(self.backend, self.fitted.precision), True

    def _running(self, batch_size: int, progress: Progress = SILENT) -> "Running":
        from elmo_cli.tasks.pipeline import Running

        return Running(self.backend, batch_size, progress.counter("words"))

    def _output(self, out: Any, format: str, overwrite: bool) -> "Output":
        from elmo_cli.documents.outputs import Output

        target = Path(out) if isinstance(out, str | os.PathLike) else out
        return Output(target, format, overwrite, [self.folder] if self.folder else [])

    @classmethod
    @checked
    def fit(
        cls,
        model: Annotated[Elmo | PathLike, Rule("an Elmo or its folder")],
        train: types.Examples,
        *,
        task: types.TaskName,
        out: PathLike,
        dev: types.Examples | None = None,
        minutes: types.Minutes | None = None,
        unlabelled: types.Examples | None = None,
        dictionary: PathLike | None = None,
        folds: Count | None = None,
        config: str | None = None,
        layers: types.LayerChoice = "all",
        compare_layers: bool = False,
        baseline: bool = False,
        vectors: PathLike | None = None,
        split: types.Split | None = None,
        format: types.Format = "auto",
        text_column: types.Columns = (),
        label: types.Column | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        tags: types.Tags = "auto",
        doubtful: types.Doubtful = "auto",
        resume: bool = False,
        overwrite: bool = False,
        backend: types.BackendName = "auto",
        precision: types.Precision = "auto",
        device: types.Device = "cpu",
        threads: Count | None = None,
        assignments: Sequence[str] | None = None,
        progress: Progress | bool | None = None,
        **settings: Any,
    ) -> "Task":
        """Fit a task on labelled examples, into the folder `out`.

        `settings` are the keys of `--set`, such as `head` and `epochs`. They override `assignments`, as in "epochs=3".
        Both override the preset that `config` names, such as "residues" for a tagger.

        >>> Task.fit(elmo, "train.conll", task="tag", out="new-tagger", dev="train.conll", epochs=1).summary["metric"]
        'span_f1'
        """
        budget = Budget(minutes)  # first, since importing torch counts against it
        from elmo_cli.fitting.fit import choose_backends, fit
        from elmo_cli.fitting.request import Request
        from elmo_cli.tasks.settings import chosen_settings

        with _folder_of(model) as folder, inputs.listener(progress) as listener:
            request = Request(
                model=folder,
                train=inputs.examples_in(train, "train"),
                task=task,
                out=Path(out),
                dev=inputs.dev_in(dev),
                unlabelled=[] if unlabelled is None else inputs.unlabelled_in(unlabelled, "unlabelled"),
                preset=config,
                settings=chosen_settings(assignments or (), inputs.settings_of(settings)),
                layers=inputs.layer_choice(layers),
                compare_layers=compare_layers,
                folds=folds,
                baseline=baseline,
                vectors=inputs.path_or_none(vectors),
                dictionary=inputs.path_or_none(dictionary),
                split=split,
                layout=inputs.layout_of(format, text_column, label, header, tags, doubtful),
                encoding=encoding,
                precision=precision,
                overwrite=overwrite,
                resume=resume,
            )
            training, exact = choose_backends(backend, precision, str(device), threads)
            fit(request, budget, training, exact, listener)
        return cls._open(request.out, exact, precision == "auto")

    @classmethod
    @checked
    def learn(
        cls,
        labelled: types.Examples,
        *,
        out: PathLike,
        corpus: types.Corpus | None = None,
        minutes: types.Minutes = 15,
        task: types.TaskName | None = None,
        dev: types.Examples | None = None,
        dictionary: PathLike | None = None,
        split: types.Split | None = None,
        format: types.Format = "auto",
        text_column: types.Columns = (),
        label: types.Column | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        tags: types.Tags = "auto",
        doubtful: types.Doubtful = "auto",
        resume: bool = False,
        overwrite: bool = False,
        backend: types.BackendName = "auto",
        precision: types.Precision = "auto",
        device: types.Device = "cpu",
        threads: Count | None = None,
        workers: Count | None = 1,
        assignments: Sequence[str] | None = None,
        progress: Progress | bool | None = None,
        **settings: Any,
    ) -> "Task":
        """Pretrain a model on `corpus` and the unlabelled rows, and fit a task on it, in `minutes` in all.

        The task goes into the folder `out`, and the model beside it. `settings` are those of `fit`, and `workers` is as
        in `Elmo.train`.

        >>> Task.learn("train.conll", out="learned", minutes=5, epochs=1, hidden=8).summary["task"]
        'tag'
        """
        budget = Budget(minutes)  # first, since importing torch counts against it
        from elmo_cli.fitting.fit import choose_backends
        from elmo_cli.fitting.request import Request
        from elmo_cli.learning.learn import learn
        from elmo_cli.tasks.settings import chosen_settings

        request = Request(
            model=Path(),
            train=inputs.examples_in(labelled, "labelled"),
            task=task or "",
            out=Path(out),
            dev=inputs.dev_in(dev),
            settings=chosen_settings(assignments or (), inputs.settings_of(settings)),
            dictionary=inputs.path_or_none(dictionary),
            split=split,
            layout=inputs.layout_of(format, text_column, label, header, tags, doubtful),
            encoding=encoding,
            precision=precision,
            overwrite=overwrite,
            resume=resume,
        )
        backends = cache(partial(choose_backends, backend, precision, str(device), threads))
        with ExitStack() as stack, inputs.listener(progress) as listener:
            sources = [] if corpus is None else inputs.corpus_files(corpus, "corpus", encoding, stack)
            learn(request, sources, budget, backends, workers or ranks.allowed_cores(), listener)
        return cls._open(request.out, backends()[1], precision == "auto")

    @checked
    def predict(
        self, inputs: types.Data, *, batch_size: Count = 64, pretokenized: bool = False
    ) -> list[dict[str, Any]]:
        """A record for each input: a string or a list of words (two for `pair` and `qa`), or a row of a table.

        >>> task.predict(["The dog sees a cat"])[0]["tags"]
        ['B-WHO', 'I-WHO', 'O', 'O', 'B-WHOM']
        """
        from elmo_cli.tasks.predict import at_spaces, documents_in, records_of

        given = documents_in(self.fitted, inputs)
        documents = self.fitted.predict(at_spaces(given) if pretokenized else given, self._running(batch_size))
        with closing(documents):
            return records_of(self.fitted, documents)

    @checked
    def predict_file(
        self,
        path: PathLike,
        out: PathLike | types.BinaryStream | None = None,
        *,
        fill: bool = False,
        batch_size: Count = 64,
        format: types.Format = "auto",
        text_column: types.Columns = (),
        label: types.Column | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        pretokenized: bool = False,
        out_format: types.OutFormat = "auto",
        overwrite: bool = False,
        progress: Progress | bool | None = False,
    ) -> dict[str, Any]:
        """Label a file or a folder, and return what `elmo predict --json` prints.

        Without `out`, that holds the predictions. A folder's bad files are under `failed`, and raise nothing.

        >>> task.predict_file("corpus.txt", "tagged.jsonl")["examples"]
        100
        """
        from elmo_cli.tasks.predict import predict_file
        from elmo_cli.tasks.predict_folder import has_documents, predict_folder

        if label is not None and not fill:
            raise ElmoError("--label names the column that --fill writes. Add --fill, or leave it out.")
        layout, output = inputs.layout_of(format, text_column, label, header), self._output(out, out_format, overwrite)
        with inputs.listener(progress) as listener:
            job = self.fitted, Path(path), layout, encoding, output, self._running(batch_size, listener), pretokenized
            if fill:
                from elmo_cli.evaluation.fill import fill_table

                return fill_table(*job, self.summary)
            if has_documents(Path(path), layout, output):
                return predict_folder(*job, self._unchanged_folder())
            return predict_file(*job)

    @checked
    def evaluate(
        self,
        path: types.Examples,
        *,
        batch_size: Count = 64,
        format: types.Format = "auto",
        text_column: types.Columns = (),
        label: types.Column | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        doubtful: types.Doubtful = "auto",
        gold_words: bool = False,
        errors: PathLike | None = None,
        against: Annotated[Union["Task", PathLike], Rule("a Task or its folder")] | None = None,
        overwrite: bool = False,
        progress: Progress | bool | None = False,
    ) -> dict[str, Any]:
        """Score labelled examples. Returns what `elmo eval TASK FILE --json` prints.

        >>> round(task.evaluate("train.conll")["score"])
        100
        """
        from elmo_cli.evaluation.evaluate import evaluate

        layout = inputs.layout_of(format, text_column, label, header, doubtful=doubtful)
        files, best = inputs.examples_in(path, "path"), self.summary.get("interval", [100])[-1]
        other = against if isinstance(against, Task | None) else Task._open(Path(against), self.backend, self._is_auto)
        with inputs.listener(progress) as listener:
            return evaluate(
                self.fitted,
                files,
                layout,
                encoding,
                self._running(batch_size, listener),
                gold_words=gold_words,
                against=other.fitted if other else None,
                their_running=other._running(batch_size, listener) if other else None,
                errors=inputs.path_or_none(errors),
                overwrite=overwrite,
                others=[*self._files(), *(other._files() if other else ())] if errors else [],
                best_expected=best,
            )

    @checked
    def suggest(
        self,
        pool: types.Examples,
        out: PathLike | types.BinaryStream | None = None,
        *,
        count: Count,
        batch_size: Count = 64,
        format: types.Format = "auto",
        text_column: types.Columns = (),
        header: bool | None = None,
        encoding: str | None = None,
        out_format: types.OutFormat = "auto",
        overwrite: bool = False,
        progress: Progress | bool | None = False,
    ) -> dict[str, Any]:
        """Choose the texts of a file, a table or a list that are most worth labelling, and predict for them.

        Returns what `elmo suggest --json` prints. Without `out`, that holds the `predictions`, the most useful first.

        >>> task.suggest("corpus.txt", "next.jsonl", count=5)["examples"]
        5
        """
        from elmo_cli.evaluation.suggest import suggest

        if len(files := inputs.unlabelled_in(pool, "pool")) > 1:
            raise ElmoError(f"pool has {len(files)} paths. Give one.")
        layout, output = inputs.layout_of(format, text_column, None, header), self._output(out, out_format, overwrite)
        with inputs.listener(progress) as listener:
            return suggest(self.fitted, files[0], count, layout, encoding, output, self._running(batch_size, listener))

    @checked
    def export(self, out: PathLike, *, name: str | None = None, overwrite: bool = False) -> dict[str, Any]:
        """Write a package that pip installs without torch. Returns what `elmo export --json` prints.

        >>> task.export("my-tagger")["name"]
        'my_tagger'
        """
        from elmo_cli.serving.export.package import export

        return export(self.fitted, self.backend, Path(out), name, overwrite, self._files())

    @checked
    def layers_of(self, model: Annotated["Pretrained", Rule("a loaded model, such as elmo.model")]) -> "Layers":
        """This task's mix, as a choice of `model`'s layers."""
        from elmo_cli.model.folder import is_same_model
        from elmo_cli.model.layers import Layers

        fitted_on, layers, mix = self.fitted.model, self.fitted.layers, self.fitted.network.mix
        if not (fitted_on and layers and mix):
            raise ElmoError("This task is a baseline, which has no mix. Fit it again without --baseline.")
        if fitted_on.config.layers != model.config.layers:
            raise ElmoError(
                f"The task's mix is of {fitted_on.config.layers + 1} layers, and this model has "
                f"{model.config.layers + 1}. Embed with the task's own copy, TASK/model."
            )
        if model.without_softmax().fingerprint != self.fitted.fitted_on and not is_same_model(fitted_on, model):
            log.warning(
                "The task was fitted on another model, so its mix may not suit this one. Its own is TASK/model."
            )
        return Layers(layers.weights, False, mix)
