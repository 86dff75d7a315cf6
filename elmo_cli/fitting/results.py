"""What each stage of a fit returns, and whose network is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

from elmo_cli.fitting.state import FitState
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.lesson import Net
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.recipes import HEAD, MAX_HEADS, Role, Stage


@dataclass(frozen=True, eq=False)
class Result(Generic[Net]):
    network: Net  # with its best weights
    state: FitState
    planned_steps: int
    words_read: float
    is_cut_short: bool  # whether it was the clock that ended it
    is_starved: bool  # whether that was so early that its weights are of no use
    raw: Sequence[Example[Any]] = ()  # the unlabelled examples that it learned from

    @property
    def score(self) -> float:
        """On the dev examples."""
        assert self.state.best
        return float(self.state.best["score"])

    def after(self, start: Self) -> Self:
        """With the history of the stage whose weights it started from."""
        words_read, is_cut_short = start.words_read + self.words_read, start.is_cut_short or self.is_cut_short
        return replace(self, words_read=words_read, is_cut_short=is_cut_short, raw=max(start.raw, self.raw, key=len))


def _rank(result: Result[Network]) -> tuple[float, int]:
    return result.score, -sum(weight.numel() for weight in result.network.parameters())


class Results(dict[Stage, Result[Any]]):
    """Of the stages that have finished, in order."""

    @property
    def learned(self) -> dict[Stage, Result[Any]]:
        """Without those that are starved."""
        return {stage: result for stage, result in self.items() if not result.is_starved}

    def of(self, *roles: Role) -> list[Result[Network]]:
        return [result for stage, result in self.learned.items() if stage.role in roles]

    @property
    def first_head(self) -> Result[Network]:
        return next(result for stage, result in self.items() if stage.name == HEAD)

    def start_of(self, stage: Stage) -> Result[Network] | None:
        """The stage whose weights this one starts from."""
        return [self.first_head, *self.of(Role.STUDENT)][-1] if stage.warm_start else None

    @property
    def kept(self) -> Result[Network]:
        """The rule for which stage is kept.

        It has the highest dev score; of equals, the smallest network, and then the latest. Where the dev examples are
        too few to choose by, it is the latest, unless the clock let that read less than the first head did.
        """
        first, latest_first = self.first_head, self.of(Role.CANDIDATE, Role.STUDENT)[::-1]
        if first.state.stops_early:
            return max(latest_first, key=_rank)
        return next(each for each in latest_first if not each.is_cut_short or each.words_read >= first.words_read)

    @property
    def networks(self) -> list[Network]:
        """The kept one, and those that are averaged with it."""
        kept, members = self.kept, self.of(Role.MEMBER)
        if kept is self.first_head:
            members += [result for stage, result in self.learned.items() if stage.joins_first_head]
        return [each.network for each in (kept, *members)][:MAX_HEADS]
