"""Self-training (Yarowsky 1995; Xie et al. 2020): teachers label raw text, and one student learns from all of them.

Each teacher labels its own share of the text. Their mistakes differ, so the student learns what a vote would say, at
the cost of labelling the text once. In later rounds the student is the teacher.
"""

import bisect
import copy
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from statistics import fmean

from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.document import Document
from elmo_cli.errors import counted
from elmo_cli.fitting.loop import Fitter
from elmo_cli.fitting.stages import Stages
from elmo_cli.fitting.unlabelled import segmented
from elmo_cli.tasks.counts import counts_of, in_words
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.settings import Settings

_TEACHERS, _WORDS = 3, 200_000  # without a budget
_MAX_TEACHERS, _TEACHERS_SHARE = 8, 0.3  # with one
_LEAST_STUDENT_TIME = 1.5  # times the first teacher's: it labels text, and then reads at least as many words
_KEPT = (0.6, 0.8)  # of each class, the share that its teacher is surest of, in each round
_LABELLED_SHARE = 0.2  # the labelled examples are repeated until they are this share of the others
_FINE_TUNING_EPOCHS, _FINE_TUNING_RATE = 1 / 8, 1 / 4  # times a teacher's


def _most_confident(documents: list[Document], share: float) -> list[Document]:
    """Taken class by class, so that an easy class cannot crowd out the others."""
    classes = defaultdict(list)
    for document in documents:
        classes[LABEL.of(document)].append(document)
    ranked = (sorted(members, key=lambda d: -max(d.probabilities.values())) for members in classes.values())
    return [document for members in ranked for document in members[: max(round(share * len(members)), 1)]]


def _labelled_by(teacher: Network, examples: Examples, stages: Stages, share: float) -> Examples:
    kind, predictions = stages.task.kind, stages.task.predict_with([teacher], examples, stages.states, stages.training)
    documents = [
        d for pair in zip(examples, predictions, strict=True) for d in kind.annotate(*pair, stages.task.schema)
    ]
    return list(kind.examples(_most_confident(documents, share) if kind.annotation == LABEL else documents))


def _fine_tuned(stages: Stages, student: Network, train: Examples) -> Fitter:
    """A short last stage on the labelled examples alone, which corrects some of what the teachers got wrong."""
    usual = stages.task.settings
    epochs, rate = _FINE_TUNING_EPOCHS * usual.epochs, _FINE_TUNING_RATE * usual.learning_rate
    stages.progress.say("The student, on your examples alone")
    settings = replace(usual, epochs=epochs, learning_rate=rate, patience=0)
    return stages.run(train, settings, copy.deepcopy(student), examples=0)


def _texts_to_segment(stages: Stages, train: Examples, raw: Examples, seconds_per_word: float) -> int:
    """A parser's raw texts have no words yet, and finding those takes time. Only as many as a student could read."""
    if saved := stages.saved():
        return saved.run.plan.get("texts", len(raw))
    word_length = fmean(len(word) + 1 for example in train for word in example.texts[0].words)
    ends = list(accumulate(len(part.whole.text) if (part := e.documents[0].part) and part.is_last else 0 for e in raw))
    return bisect.bisect(ends, word_length * stages.seconds_left() / seconds_per_word)


def self_train(
    stages: Stages, first: Fitter, train: Examples, raw: Examples, settings_for: Callable[[Examples], Settings]
) -> Examples:
    """Leaves the best stage in `stages.kept`, and returns the examples of `raw` that it used.

    `first` is the ordinary fit: the first teacher.
    """
    most = _TEACHERS if stages.minutes is None else _MAX_TEACHERS
    teachers = stages.with_other_seeds(first, train, "Teacher", most, _TEACHERS_SHARE)
    count = read = used = 0  # raw examples: of this round, that its student has learned from, and that the kept one has
    # A student passes over each word three times, but in larger batches. If it is slower, it takes fewer steps.
    seconds_per_word = 2 * first.state.seconds / first.words_read + stages.embedding_seconds
    texts = _texts_to_segment(stages, train, raw, seconds_per_word) if stages.task.segmenter else len(raw)
    raw = segmented(stages.task, raw[:texts], stages.dev, stages.training) if stages.task.segmenter else raw
    ends, fine_tunes = list(accumulate(example.size for example in raw)), stages.task.kind.fine_tunes
    reserved = 1.5 * _FINE_TUNING_EPOCHS * first.state.seconds * fine_tunes
    for number, share in enumerate(_KEPT):
        seconds = (stages.seconds_left() - reserved) / (len(_KEPT) - number)
        affordable = _WORDS if stages.minutes is None else seconds / seconds_per_word
        planned = saved.run.plan["examples"] if (saved := stages.saved()) else bisect.bisect(ends, affordable)
        if planned < max(count / 2, 1):  # a second round on much less text would be a step back
            break
        if not saved and stages.seconds_left() < _LEAST_STUDENT_TIME * first.state.seconds:
            break
        began, count = time.monotonic(), planned
        stages.embed(raw[:count])
        labelled = [
            example
            for index, teacher in enumerate(teachers)
            for example in _labelled_by(teacher, raw[index : count : len(teachers)], stages, share)
        ]
        stages.embed(labelled)  # a teacher's share of a document is a new document
        stages.progress.say(
            f"Student {number + 1}, on {in_words(counts_of(labelled))} labelled by "
            f"{counted(len(teachers), 'teacher')} and on yours"
        )
        both = labelled + train * max(round(_LABELLED_SHARE * len(labelled) / len(train)), 1)
        start = copy.deepcopy(teachers[0]) if number and fine_tunes else None
        time_share = 1 - reserved / max(stages.seconds_left(), 2 * reserved, 1)
        student = stages.run(both, settings_for(both), start, time_share, examples=count, texts=texts)
        if student.is_starved:
            break
        stages.keep_if_better(student, first)
        read = max(read, count) if fine_tunes else count
        used = read if stages.kept is student else used
        teachers, seconds_per_word = (
            [student.best],
            max(time.monotonic() - began, student.state.seconds) / ends[count - 1],
        )
    if fine_tunes and read and (used or first.state.stops_early):
        student = _fine_tuned(stages, teachers[0], train)
        stages.keep_if_better(student, first)
        used = read if stages.kept is student else used
    return raw[:used]
