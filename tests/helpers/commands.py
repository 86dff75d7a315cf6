"""Running the command line in this process."""

import json
from dataclasses import dataclass

import pytest

from elmo_cli.cli.app import main
from elmo_cli.errors import log

TINY = ["--set", "width=24", "--set", "batch_size=8", "--set", "window=12"]


def replaced(flags, *more):
    """`flags` and then `more`, without the earlier value of an option that `more` gives again."""
    again = [place for place, flag in enumerate(flags) if str(flag).startswith("--") and flag in more]
    dropped = {place + step for place in again if flags[place] != "--set" for step in (0, 1)}
    return [*(flag for place, flag in enumerate(flags) if place not in dropped), *more]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def refused(self, *phrases):
        assert self.code != 0 and not self.out and "Traceback" not in self.err
        for phrase in phrases:
            assert str(phrase) in self.err
        return True


def run_main(*arguments):
    handlers, propagate = log.handlers, log.propagate
    try:
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
    finally:
        log.handlers, log.propagate = handlers, propagate
    return exit_.value.code
