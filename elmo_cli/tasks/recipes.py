"""The stages of a fit, from which each task puts its recipe together. `fitting/stages.py` runs them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any

from elmo_cli.tasks.settings import Settings

HEAD = "head"  # the name of the stage that every recipe has, and that the later ones are measured against
MAX_HEADS = 5  # whose scores a task may average
_TEACHERS, _MOST_TEACHERS = 3, 8  # without --minutes and with them; the first head is one


class Role(Enum):
    """What a stage's network is for."""

    SEGMENTER = auto()  # cuts raw text into sentences and words
    CANDIDATE = auto()  # may become the task's
    STUDENT = auto()  # a candidate that also learns from raw text
    TEACHER = auto()  # labels raw text for the first student
    MEMBER = auto()  # is averaged with the kept candidate
    PROBE = auto()  # is only scored


@dataclass(frozen=True)
class Stage:
    """One network, trained in the one loop."""

    name: str  # of the folder that has its checkpoints
    title: str  # shown when it begins
    role: Role
    settings: Settings
    share_of_time: float = 1  # of what is left when the first stage with this role begins, for all with this role
    cost: float = 0  # times the first head's seconds: with less time left than that, the stage is skipped
    only_after: str | None = None  # a stage that must have been run
    instead_of: str | None = None  # a stage that must have been skipped
    warm_start: bool = False  # whether it starts from the last student's weights, or else the first head's
    trusted_share: float = 1  # for a student: see `Kind.trusted`
    labelled_epochs: float = 0  # for a student: how often, at least, it reads the labelled examples
    joins_first_head: bool = False  # for a teacher: whether it is averaged with that, if no student is better
    layer: int | None = None  # for a probe: the one layer that it reads


@dataclass(frozen=True)
class Job:
    """What a recipe may depend on."""

    settings: Settings
    chosen: Collection[str] = ()  # the keys of the settings that the user gave
    has_minutes: bool = False
    has_raw_text: bool = False
    compared_layers: Sequence[int] = ()

    @property
    def may_grow(self) -> bool:
        """Whether spare minutes may buy more heads, or a larger one. A linear probe stays what it is."""
        return self.has_minutes and self.settings.head != "linear"


def _reseeded(settings: Settings, number: int) -> Settings:
    return replace(settings, seed=settings.seed + 1000 * (number - 1))


def head(job: Job, title: str = "") -> list[Stage]:
    """The ordinary fit; and for --compare-layers, the same on each layer alone."""
    alone = replace(job.settings, mix_penalty=0.0)
    probes = [Stage(f"layer-{n}", f"Layer {n} alone", Role.PROBE, alone, layer=n) for n in job.compared_layers]
    return [Stage(HEAD, title, Role.CANDIDATE, job.settings), *probes]


def more_heads(job: Job) -> list[Stage]:
    """Heads from other seeds, whose scores are averaged. If there is raw text, the spare minutes go to that."""
    if job.has_raw_text or not job.may_grow:
        return []
    numbers = range(2, MAX_HEADS + 1)
    return [Stage(f"head-{n}", f"Head {n}", Role.MEMBER, _reseeded(job.settings, n), cost=1) for n in numbers]


def larger_head(job: Job) -> list[Stage]:
    """A head twice as wide, for up to twice the epochs. More dropout pays only if there is time for all of them."""
    if job.has_raw_text or not job.may_grow or "hidden" in job.chosen:
        return []
    keys = {"hidden", "projection", "epochs", "patience"}.difference(job.chosen)
    doubled: dict[str, Any] = {key: 2 * getattr(job.settings, key) for key in keys}
    hurried = full = replace(job.settings, **doubled)
    if "dropout" not in job.chosen:
        full = replace(full, dropout=round(1.5 * full.dropout, 2))
    title = f"A larger head, of {full.hidden} cells"
    return [
        Stage("larger-head", title, Role.CANDIDATE, full, cost=3),
        Stage("hurried-larger-head", title, Role.CANDIDATE, hurried, cost=1.5, instead_of="larger-head"),
    ]


def self_training(job: Job, warm_start: bool = False, averages: bool = False) -> list[Stage]:
    """Teachers label raw text for a student, which then labels it for a second.

    `warm_start` is for a head that is slow to learn: one network goes on from the first head through both rounds, and
    ends with a short pass over the labelled examples alone. A tagger loses by either, as it keeps that head's mistakes
    and overfits those examples. With `averages`, teachers that no student beats serve as `more_heads` would.
    """
    if not job.has_raw_text:
        return []
    usual, teachers = job.settings, _MOST_TEACHERS if job.has_minutes else _TEACHERS
    teacher = partial(Stage, role=Role.TEACHER, share_of_time=0.3, cost=1, joins_first_head=averages and job.may_grow)
    stages = [teacher(f"teacher-{n}", f"Teacher {n}", settings=_reseeded(usual, n)) for n in range(2, teachers + 1)]
    first = Stage("student-1", "Student 1", Role.STUDENT, usual, trusted_share=0.6)
    if warm_start:
        first = replace(first, cost=0.7, share_of_time=0.95, warm_start=True)
    else:  # it has to learn all that the first head did, and raw text on other topics cannot teach it that
        first = replace(first, cost=1.5, labelled_epochs=usual.epochs)
    stages += [first, replace(first, name="student-2", title="Student 2", only_after=first.name, trusted_share=0.8)]
    if warm_start:
        gentle = replace(usual, epochs=usual.epochs / 8, learning_rate=usual.learning_rate / 4, patience=0)
        title = "The student, on your examples alone"
        stages.append(Stage("fine-tuning", title, Role.CANDIDATE, gentle, only_after=first.name, warm_start=True))
    return stages
