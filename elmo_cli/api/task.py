"""`Task`: fitting a task on a model, and using it."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Self, Union

from elmo_cli.api import inputs, types
from elmo_cli.api.elmo import Elmo
from elmo_cli.api.stored import Stored
from elmo_cli.arguments import Count, PathLike, Rule, checked
from elmo_cli.errors import ElmoError, log
from elmo_cli.training.progress import SILENT, Progress

if TYPE_CHECKING:
    from elmo_cli.documents.outputs import Output
    from elmo_cli.kernels.backend import Backend
    from elmo_cli.model.folder import Pretrained
    from elmo_cli.model.layers import Layers
    from elmo_cli.tasks.fitted import Fitted
    from elmo_cli.tasks.pipeline import Running


class Task(Stored):
    """A fitted tagger, classifier or other task.

    Keywords are the flags of the command of the same name. `progress` is True to show it, or your own `Progress`.
    """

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
        folds: Count | None = None,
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
        """
        began = time.monotonic()  # importing torch counts against `minutes`
        from elmo_cli.config import parse_assignments
        from elmo_cli.fitting import fit
        from elmo_cli.model.folder import save_model

        chosen = parse_assignments(assignments or ()) | inputs.settings_of(settings)
        with ExitStack() as stack:
            files = inputs.examples_in(train, "train")
            dev_files = [] if isinstance(dev, str | None) and not dev else inputs.examples_in(dev, "dev")
            if len(dev_files) > 1:
                raise ElmoError(f"dev has {len(dev_files)} paths. Give one.")
            if isinstance(model, Elmo):  # its folder may have changed, or gone, since it was loaded
                save_model(folder := Path(stack.enter_context(TemporaryDirectory())), model.model)
            else:
                folder = Path(model)
            request = fit.Request(folder, files, task, Path(out), dev_files[0] if dev_files else None, chosen)
            request.layers, request.baseline, request.split = inputs.layer_choice(layers), baseline, split
            request.layout = inputs.layout_of(format, text_column, label, header, tags, doubtful)
            request.encoding = encoding
            request.vectors, request.overwrite, request.resume = inputs.path_or_none(vectors), overwrite, resume
            request.minutes, request.began, request.compare_layers = minutes, began, compare_layers
            request.folds = folds
            request.unlabelled = [] if unlabelled is None else inputs.unlabelled_in(unlabelled, "unlabelled")
            listener = stack.enter_context(inputs.listener(progress))
            training, exact = fit.choose_backends(backend, precision, str(device), threads)
            fit.fit(request, training, exact, listener)
        return cls._open(request.out, exact)

    @checked
    def predict(
        self, inputs: types.Data, *, batch_size: Count = 64, pretokenized: bool = False
    ) -> list[dict[str, Any]]:
        """A record for each input: a string or a list of words (two for `pair` and `qa`), or a row of a table."""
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
        batch_size: Count = 64,
        format: types.Format = "auto",
        text_column: types.Columns = (),
        header: bool | None = None,
        encoding: str | None = None,
        pretokenized: bool = False,
        out_format: types.OutFormat = "auto",
        overwrite: bool = False,
        progress: Progress | bool | None = False,
    ) -> dict[str, Any]:
        """Label a file, and return what `elmo predict --json` prints. Without `out`, that holds the predictions."""
        from elmo_cli.tasks.predict import predict_file

        layout, output = inputs.layout_of(format, text_column, None, header), self._output(out, out_format, overwrite)
        with inputs.listener(progress) as listener:
            running = self._running(batch_size, listener)
            return predict_file(self.fitted, Path(path), layout, encoding, output, running, pretokenized)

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
        """Score labelled examples. Returns what `elmo eval TASK FILE --json` prints."""
        from elmo_cli.evaluation.evaluate import evaluate

        layout = inputs.layout_of(format, text_column, label, header, doubtful=doubtful)
        files, best = inputs.examples_in(path, "path"), self.summary.get("interval", [100])[-1]
        other = against if isinstance(against, Task | None) else Task._open(Path(against), self.backend)
        with inputs.listener(progress) as listener:
            return evaluate(
                self.fitted,
                files,
                layout,
                encoding,
                self._running(batch_size, listener),
                gold_words=gold_words,
                against=other.fitted if other else None,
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
        """
        from elmo_cli.evaluation.suggest import suggest

        if len(files := inputs.unlabelled_in(pool, "pool")) > 1:
            raise ElmoError(f"pool has {len(files)} paths. Give one.")
        layout, output = inputs.layout_of(format, text_column, None, header), self._output(out, out_format, overwrite)
        with inputs.listener(progress) as listener:
            return suggest(self.fitted, files[0], count, layout, encoding, output, self._running(batch_size, listener))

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
        if not is_same_model(fitted_on, model):
            log.warning(
                "The task was fitted on another model, so its mix may not suit this one. Its own is TASK/model."
            )
        return Layers(layers.weights, False, mix)
