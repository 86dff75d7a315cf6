"""The schedules of the learning rate and of dropout. Only `Pacer` depends on time."""

import dataclasses
from typing import NamedTuple

from elmo_cli.config import Config

_DROPOUT_RAMP = 0.7  # the fraction of a run over which dropout grows from zero


def progress(config: Config, step: float) -> float:
    """From 0 to 1 at `config.steps`. Each [step, total] of `pace` stretches the rest of the run to a new total."""
    done, since, total = 0.0, 0, config.pace[0][1] if config.pace else config.steps
    for knot, new_total in config.pace:
        if knot >= step:
            break
        done += (1 - done) * (knot - since) / max(total - since, 1)
        since, total = knot, new_total
    return min(done + (1 - done) * (step - since) / (total - since), 1.0)


class Intensity(NamedTuple):
    """The factors, from 0 to 1, on the config's learning rates and dropout at one step."""

    rate: float = 1.0
    dropout: float = 1.0


def intensity(config: Config, step: int) -> Intensity:
    """The learning rate warms up, holds, and falls linearly to zero. Dropout grows as the text is repeated."""
    fraction = progress(config, step + 0.5)
    rate = min(fraction / (config.warmup or 1e-12), 1.0, (1 - fraction) / (config.decay or 1e-12))
    return Intensity(rate, min(fraction / _DROPOUT_RAMP, 1.0))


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

    def __init__(self, budget_seconds: float, max_steps: int) -> None:
        self._budget, self._max_steps = budget_seconds, max_steps
        self._recent: list[float] = []

    def adjust(self, config: Config, step: int, step_seconds: float, seconds_left: float) -> Config:
        """Called after each stretch of steps, with what one took and the time that remains for steps."""
        self._recent = [*self._recent[-19:], step_seconds]
        # The slowest is left out: one stall, such as a laptop's sleep, does not predict the next steps.
        usual = sorted(self._recent)[: max(len(self._recent) - 1, 1)]
        mean = sum(usual) / len(usual)
        planned, possible = config.steps - step, min(max(int(seconds_left / mean), 1), self._max_steps - step)
        if planned == 0 or possible < 1 or abs(possible - planned) <= max(0.1 * planned, 0.004 * self._budget / mean):
            return config
        return with_total(config, step, step + possible)
