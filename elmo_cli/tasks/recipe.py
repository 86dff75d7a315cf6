"""Which stages a fit runs after its first, and whose weights become the task's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from elmo_cli.errors import log
from elmo_cli.tasks import checks, tuning
from elmo_cli.tasks.datasets import Examples
from elmo_cli.tasks.layers import NEVER
from elmo_cli.tasks.loop import Fitter
from elmo_cli.tasks.self_training import self_train
from elmo_cli.tasks.settings import Settings, resolve
from elmo_cli.tasks.stages import Stages

_LEAST_PASSES = 4  # of the language models over all examples: about one epoch of tuning, with its validations


def layer_scores(stages: Stages, first: Fitter, train: Examples) -> dict[str, float]:
    """The dev score of the first stage's mix, and of the same fit on each layer alone."""
    task, scores = stages.task, {"mix": first.score}
    assert task.layers
    first.save()
    for index, layer in enumerate(task.layers.weights.argmax(1)):
        stages.progress.say(f"Layer {layer} alone")
        network = task.new_network(settings := dataclasses.replace(task.settings, mix_penalty=0.0))
        assert network.mix
        network.mix.scalars.data.fill_(NEVER)[index] = 0
        (fitter := stages.run(train, settings, network)).save()
        scores[str(layer)] = fitter.score
    return scores


def learn_from_raw_text(
    stages: Stages, first: Fitter, train: Examples, raw: Examples, chosen: Mapping[str, Any]
) -> Fitter:
    """`chosen` are the settings that the user gave."""
    task = stages.task

    def student_settings(examples: Examples) -> Settings:
        """It has the teachers' shape. Its examples are many and alike, so it takes few epochs and keeps the last."""
        sized = resolve(task.kind.defaults, chosen, len(examples), sum(e.size for e in examples), False)
        epochs = sized.epochs if "epochs" in chosen else max(round(sized.epochs / 3, 1), 3)
        return dataclasses.replace(task.settings, batch_size=sized.batch_size, epochs=epochs, patience=0)

    student, used = self_train(stages, first, train, raw, student_settings)
    if stages.kept is first:
        log.warning("The unlabelled text did not raise the dev score, so the task is the one fitted without it.")
        return first
    task.unlabelled = checks.digests(used)
    return student


def _is_worth_tuning(stages: Stages, first: Fitter, train: Examples) -> bool:
    """A probe is never tuned. The dev examples must be enough to tell whether it helps, and the time enough to try."""
    task = stages.task
    if not (task.model and task.layers and task.layers.weights[:, 1:].any()) or task.settings.head == "linear":
        return False
    longest = max(len(text.words) for example in stages.dev for text in example.texts)
    is_small = task.model.network.shape.recurrent_weights <= tuning.MAX_WEIGHTS and longest <= tuning.MAX_WORDS
    needed = first.state.seconds + _LEAST_PASSES * sum(e.size for e in train + stages.dev) / stages.embedding_rate
    return is_small and first.state.stops_early and bool(stages.saved() or stages.seconds_left() > needed)


def tune(stages: Stages, first: Fitter, train: Examples) -> Fitter:
    """Fit again, now with the LSTMs too, and keep the better fit."""
    task = stages.task
    if not (task.model and _is_worth_tuning(stages, first, train)):
        return first
    first.save()
    stages.progress.say("Tuning the language models with the head")
    network = task.new_network(task.settings)
    network.lstms = tuning.copy_lstms(task.model)
    if (tuned := stages.run(train, task.settings, network)).score > first.score:
        return tuned
    stages.progress.say("Tuning did not raise the dev score, so the language models stay as they were.")
    return first
