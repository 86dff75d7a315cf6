"""Which stages a fit runs after its first, and whose weights become the task's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from elmo_cli.errors import log
from elmo_cli.fitting.loop import Fitter
from elmo_cli.fitting.self_training import self_train
from elmo_cli.fitting.stages import Stages
from elmo_cli.tasks import checks
from elmo_cli.tasks.arrays import NEVER
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.kind import MAX_HEADS
from elmo_cli.tasks.settings import Settings, resolve

# Times the usual head's seconds: for the larger one to have as many epochs, and to have twice as many.
_LEAST_TIME, _FULL_TIME = 1.5, 3


def layer_scores(stages: Stages, first: Fitter, train: Examples) -> dict[str, float]:
    """The dev score of the first stage's mix, and of the same fit on each layer alone."""
    task, scores = stages.task, {"mix": first.score}
    assert task.layers
    for index, layer in enumerate(task.layers.weights.argmax(1)):
        stages.progress.say(f"Layer {layer} alone")
        network = task.new_network(settings := dataclasses.replace(task.settings, mix_penalty=0.0))
        assert network.mix
        network.mix.scalars.data.fill_(NEVER)[index] = 0
        scores[str(layer)] = stages.run(train, settings, network).score
    return scores


def _why_not(later: Fitter, first: Fitter) -> str:
    was_compared = first.state.stops_early and not later.is_starved
    return "did not raise the dev score" if was_compared else "had too little of the --minutes"


def larger_head(stages: Stages, first: Fitter, train: Examples, chosen: Mapping[str, Any]) -> Fitter:
    """Fit a head twice as wide, for up to twice the epochs, as time allows. The `chosen` settings stay as they are."""
    usual = stages.task.settings
    if not stages.task.kind.grows or usual.head == "linear" or "hidden" in chosen:
        return first
    saved, left = stages.saved(), stages.seconds_left()
    if not saved and left < _LEAST_TIME * first.state.seconds:
        return first
    is_short = saved.run.plan.get("is_short", 0) if saved else int(left < _FULL_TIME * first.state.seconds)
    changes: dict[str, Any] = {key: 2 * getattr(usual, key) for key in ("hidden", "projection", "epochs", "patience")}
    changes["dropout"] = usual.dropout if is_short else round(1.5 * usual.dropout, 2)
    settings = dataclasses.replace(usual, **{key: value for key, value in changes.items() if key not in chosen})
    stages.progress.say(f"A larger head, of {settings.hidden} cells")
    larger = stages.run(train, settings, is_short=is_short)
    if larger.score != first.score or not first.state.stops_early:  # in a tie, the quicker head wins
        stages.keep_if_better(larger, first)
    if stages.kept is larger:
        return larger
    stages.progress.say(f"The larger head {_why_not(larger, first)}, so the task is the first.")
    return first


def more_heads(stages: Stages, first: Fitter, train: Examples) -> Fitter:
    """Average a classifier's probabilities with those of heads from other seeds, as many as there is time for."""
    if stages.task.settings.head != "linear":
        stages.others = stages.with_other_seeds(first, train, "Head", MAX_HEADS, 1)[1:]
    return first


def learn_from_raw_text(
    stages: Stages, first: Fitter, train: Examples, raw: Examples, chosen: Mapping[str, Any]
) -> Fitter:
    """`chosen` are the settings that the user gave."""
    task = stages.task

    def student_settings(examples: Examples) -> Settings:
        """It has the teachers' shape. Its examples are many and alike, so it takes few epochs and keeps the last.

        However little raw text there is, it reads as many words as a teacher did.
        """
        words = sum(example.size for example in examples)
        sized = resolve(task.kind.defaults_for(task.schema), chosen, len(examples), words, False)
        epochs = sized.epochs if "epochs" in chosen else round(max(sized.epochs / 3, 3, first.words_read / words), 1)
        return dataclasses.replace(task.settings, batch_size=sized.batch_size, epochs=epochs, patience=0)

    task.unlabelled = checks.digests(self_train(stages, first, train, raw, student_settings))
    assert stages.kept and stages.current
    if stages.kept is first:
        why = _why_not(stages.current, first) if stages.current.state.plan else "had none of the --minutes left for it"
        log.warning(f"The unlabelled text {why}, so the task is the one fitted without it.")
    return stages.kept
