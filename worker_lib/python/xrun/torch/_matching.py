"""Matches the ranks' calls by name. All ranks feed it the same reports, and so decide alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

JOIN = "join"
UNNAMED = "unnamed call"
# A rank that has joined takes part in these, with zeros.
_KINDS_FOR_JOINED = ("allreduce", "barrier")


class Signature(NamedTuple):
    """What the ranks must agree on in a call."""

    kind: str
    tensors: tuple[tuple[str, tuple[int, ...]], ...] = ()  # type and shape; -1 is any length
    on_gpu: bool = False
    op: int = 0
    options: str = ""

    def describe(self, other: Signature) -> str:
        """Of several tensors, it shows the first that differs from the other's."""
        parts = [self.kind]
        if self.tensors:
            pairs = enumerate(zip(self.tensors, other.tensors))
            index = next((index for index, (ours, theirs) in pairs if ours != theirs), 0)
            dtype, shape = self.tensors[index]
            which = f"{len(self.tensors)} tensors, with number {index} as "
            parts.append(f"of {which if len(self.tensors) > 1 else ''}{dtype}")
            parts.append(f"[{', '.join('*' if n < 0 else str(n) for n in shape)}]")
        if self.on_gpu:
            parts.append("on a GPU")
        if self.options:
            parts.append(f"({self.options})")
        return " ".join(parts)


class Report(NamedTuple):
    """One rank's part in a round."""

    new_calls: list[tuple[str, Signature]]
    blocked_on: list[str]  # empty if the rank may still make another call


class Decision(NamedTuple):
    name: str
    signature: Signature
    error: str | None = None
    is_disputed: bool = False


class Matcher:
    def __init__(self, ranks: Sequence[int]) -> None:
        self._ranks = ranks
        self.unmatched: dict[str, dict[int, Signature]] = {}

    def decide(self, reports: Sequence[Report]) -> list[Decision]:
        """The calls that run or fail now, in order."""
        for rank, report in zip(self._ranks, reports):
            for name, signature in report.new_calls:
                self.unmatched.setdefault(name, {})[rank] = signature
        complete = [name for name in self.unmatched if not self._missing(name)]
        decisions = [self._compare(name) for name in sorted(complete, key=JOIN.__eq__)]
        if not decisions and all(report.blocked_on for report in reports):
            awaited = dict.fromkeys(name for report in reports for name in report.blocked_on)
            error = f"every rank waits for a call that another has not made: {self.gaps(awaited)}"
            decisions = self.give_up(awaited, error)
        for decision in decisions:
            self.unmatched.pop(decision.name, None)
        return decisions

    def give_up(self, names: Iterable[str], error: str) -> list[Decision]:
        return [Decision(name, self.unmatched.pop(name).popitem()[1], error) for name in [*names]]

    def gaps(self, names: Iterable[str]) -> str:
        """Who has made each of these calls, and who has not."""
        gaps = [
            f"{name} was called by {_named(sorted(self.unmatched[name]))} "
            f"but not by {_named(self._missing(name))}"
            for name in names
        ]
        return "; ".join(_first_few(gaps))

    def _missing(self, name: str) -> list[int]:
        callers, joined = self.unmatched[name], self.unmatched.get(JOIN, {})
        return [rank for rank in self._ranks if rank not in callers and rank not in joined]

    def _compare(self, name: str) -> Decision:
        callers = self.unmatched[name]
        (first, ours), *others = sorted(callers.items())
        for rank, theirs in others:
            if theirs != ours:
                error = (
                    f"ranks disagree on {name}: rank {first} calls {ours.describe(theirs)} "
                    f"but rank {rank} calls {theirs.describe(ours)}"
                )
                return Decision(name, ours, error, is_disputed=True)
        joined = [rank for rank in self._ranks if rank not in callers]
        if joined and ours.kind not in _KINDS_FOR_JOINED:
            error = f"{ours.kind} needs every rank, but {_named(joined)} called join instead"
            return Decision(name, ours, error)
        return Decision(name, ours)


def _first_few(items: list[str]) -> list[str]:
    return items if len(items) <= 5 else [*items[:4], f"and {len(items) - 4} more"]


def _named(ranks: Sequence[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(_first_few([*map(str, ranks)]))}"
