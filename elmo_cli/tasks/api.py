"""The Python interface to tasks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.folder import Pretrained, is_same_model
from elmo_cli.model.layers import Layers
from elmo_cli.tasks import fit, predict
from elmo_cli.tasks.example import Record
from elmo_cli.tasks.folder import Fitted, load_task
from elmo_cli.text.source import Layout

PathLike = str | os.PathLike[str]


def _layout(format: str, text_column: str | Sequence[str], label: str | None, header: bool | None) -> Layout:
    texts = [text_column] if isinstance(text_column, str | int) else text_column
    return Layout(format, tuple(map(str, texts)), None if label is None else str(label), header)


class Task:
    """A fitted tagger, classifier or other task. The options are those of the commands of the same names."""

    def __init__(self, fitted: Fitted, backend: Backend) -> None:
        self.fitted, self.backend = fitted, backend

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        backend: str = "auto",
        precision: str = "auto",
        device: str = "cpu",
        threads: int | None = None,
    ) -> "Task":
        chosen = choose_backend(backend, precision, device, threads)
        return cls(load_task(Path(path), chosen.device), chosen)

    @classmethod
    def fit(
        cls,
        model: PathLike,
        train: PathLike | Sequence[PathLike],
        *,
        task: str,
        out: PathLike,
        dev: PathLike | None = None,
        layers: str | Sequence[int] = "all",
        baseline: bool = False,
        vectors: PathLike | None = None,
        split: str | None = None,
        format: str = "auto",
        text_column: str | Sequence[str] = (),
        label: str | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        overwrite: bool = False,
        resume: bool = False,
        backend: str = "auto",
        precision: str = "auto",
        device: str = "cpu",
        threads: int | None = None,
        **settings: Any,
    ) -> "Task":
        """`settings` are the keys of `--set`, such as `head`, `seed` and `epochs`."""
        request = fit.Request(
            Path(model),
            [Path(path) for path in ([train] if isinstance(train, str | os.PathLike) else train)],
            task,
            Path(out),
            Path(dev) if dev else None,
            settings,
            layers if isinstance(layers, str) else ",".join(map(str, layers)),
            baseline,
            Path(vectors) if vectors else None,
            split,
            _layout(format, text_column, label, header),
            encoding,
            overwrite,
            resume,
        )
        training, exact = fit.choose_backends(backend, precision, device, threads)
        fit.fit(request, training, exact)
        return cls(load_task(request.out, exact.device), exact)

    @property
    def mix(self) -> list[float]:
        """The weight of each of the language models' layers; empty for a baseline."""
        weights: list[float] = self.fitted.mix()["mix"]
        return weights

    @property
    def gamma(self) -> float | None:
        gamma: float | None = self.fitted.mix()["gamma"]
        return gamma

    def predict(self, inputs: Iterable[Any], *, batch_size: int = 64) -> list[Record]:
        """A record for each input: a string or a list of words, or two of them for `pair` and `qa`."""
        if isinstance(inputs, str | Mapping):
            raise ElmoError("predict takes a list of inputs, and was given one. Write predict([text]).")
        if batch_size < 1:
            raise ElmoError(f"batch_size={batch_size} holds no input. Give 1 or more.")
        split = self.fitted.reading().split
        examples = (self.fitted.kind.example(value, split) for value in inputs)
        return list(predict.predict(self.fitted, examples, self.backend, batch_size))

    def evaluate(
        self,
        path: PathLike,
        *,
        format: str = "auto",
        text_column: str | Sequence[str] = (),
        label: str | None = None,
        header: bool | None = None,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """What `elmo eval TASK FILE --json` prints."""
        layout = _layout(format, text_column, label, header)
        return predict.evaluate(self.fitted, [Path(path)], layout, encoding, self.backend)

    def layers_of(self, model: Pretrained) -> Layers:
        """This task's mix, as a choice of `model`'s layers."""
        own, layers, mix = self.fitted.model, self.fitted.layers, self.fitted.network.mix
        if not (own and layers and mix):
            raise ElmoError("This task is a baseline, which has no mix. Fit it again without --baseline.")
        if own.config.layers != model.config.layers:
            raise ElmoError(
                f"The task's mix is of {own.config.layers + 1} layers, and this model has {model.config.layers + 1}. "
                "Embed with the task's own copy, TASK/model."
            )
        if not is_same_model(own, model):
            log.warning(
                "The task was fitted on another model, so its mix may not suit this one. Its own is TASK/model."
            )
        return Layers(layers.weights, False, mix)
