"""How far a run has come, and the learning rate there. Only `Pacer` looks at a clock."""

import dataclasses
from typing import NamedTuple

from elmo_cli.config import Config

_DROPOUT_RAMP = 0.7  # the share of a run over which dropout grows from nothing


def progress(config: Config, step: float) -> float:
    """From 0 to 1 at `config.steps`. Each [step, total] of `pace` spreads what is left over a new total."""
    done, since, total = 0.0, 0, config.pace[0][1] if config.pace else config.steps
    for knot, new_total in config.pace:
        if knot >= step:
            break
        done += (1 - done) * (knot - since) / max(total - since, 1)
        since, total = knot, new_total
    return min(done + (1 - done) * (step - since) / (total - since), 1.0)


class Intensity(NamedTuple):
    """Shares of the config's values that apply at a step."""

    rate: float = 1.0
    dropout: float = 1.0


def intensity(config: Config, step: int) -> Intensity:
    """The rate warms up, holds, and falls linearly to zero. Dropout grows as the text becomes familiar."""
    share = progress(config, step + 0.5)
    rate = min(share / (config.warmup or 1e-12), 1.0, (1 - share) / (config.decay or 1e-12))
    return Intensity(rate, min(share / _DROPOUT_RAMP, 1.0))


def validation_due(config: Config, step: int) -> bool:
    """Whether one of the evenly spaced validations falls just after `step` steps."""
    before, after = (int(progress(config, done) * config.validations) for done in (step - 1, step))
    return after > before or step == config.steps


def with_total(config: Config, step: int, total: int) -> Config:
    """The same run up to `step`, ending at `total`."""
    earlier = [knot for knot in config.pace or [[0, config.steps]] if knot[0] < step]
    return dataclasses.replace(config, steps=total, pace=[*earlier, [step, total]])


class Pacer:
    """Moves the last step of a `--minutes` run so that it falls on the deadline."""

    def __init__(self, budget_seconds: float, most_steps: int) -> None:
        self._budget, self._most_steps = budget_seconds, most_steps
        self._recent: list[float] = []

    def adjust(self, config: Config, step: int, step_seconds: float, seconds_left: float) -> Config:
        """Called after each step, with what it took and the time that remains for steps."""
        self._recent = [*self._recent[-49:], step_seconds]
        # The slowest is left out: one stall, such as a laptop's nap, says nothing of the steps to come.
        usual = sorted(self._recent)[: max(len(self._recent) - 1, 1)]
        each = sum(usual) / len(usual)
        planned, possible = config.steps - step, min(max(int(seconds_left / each), 1), self._most_steps - step)
        if planned == 0 or possible < 1 or abs(possible - planned) <= max(0.1 * planned, 0.004 * self._budget / each):
            return config
        return with_total(config, step, step + possible)
