"""Every run's figures, their medians and ratios, and the JSON file that keeps them."""

import json
import math
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from benchmarks.cases import CASES, Case

PEERS = {
    "openmpi4": "Open MPI 4",
    "openmpi5": "Open MPI 5",
    "mpich5": "MPICH 5",
    "intelmpi": "Intel MPI",
    "torchrun": "torchrun",
    "horovodrun": "horovodrun",
    "torchrun-new": "current torchrun",
    "ft_launcher": "ft_launcher",
    "gloo": "Gloo",
    "horovod": "Horovod",
}
FLOORS = {"shell": "shell loop", "memcpy": "memcpy"}
OURS = {"xrun": "xrun", "unwatched": "`--no-watch`", "other": "other xrun"}
OURS |= {"plain": "xrun", "preloaded": "`--preload torch`"}  # in PyTorch's cases
OURS |= {"libxrun": "xrun"}  # in training
NAMES = OURS | PEERS | FLOORS

MILLISECONDS = "ms"
NANOSECONDS = "ns"
MEBIBYTES = "MiB"
RATE = "MB/s"
BROKEN = "broken"  # the share of lines that did not arrive whole


def handoff_at(figure: str) -> str:
    """The name of the time that a cache line took between two ranks during that measurement."""
    return f"handoff {figure}"


class Estimate(NamedTuple):
    """A median, and its 95% confidence interval."""

    median: float
    low: float
    high: float


@dataclass
class Run:
    case: str
    launcher: str
    outcome: Literal["ok", "hung", "failed"]
    # Under the names above. An allreduce has microseconds under each size in bytes.
    figures: dict[str, float] = field(default_factory=dict)
    reason: str = ""


@dataclass
class Results:
    machine: str
    versions: dict[str, str]
    sizes: list[int]
    runs: list[Run] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_bytes())
        return Results(**saved | {"runs": [Run(**run) for run in saved["runs"]]})

    def cases(self, *sections: str) -> list[Case]:
        measured = {run.case for run in self.runs}
        return [case for case in CASES if case.section in sections and case.key in measured]

    def launchers(self, *cases: Case) -> list[str]:
        return [name for name in NAMES if any(self.runs_of(case, name) for case in cases)]

    def runs_of(self, case: Case, launcher: str) -> list[Run]:
        return [run for run in self.runs if (run.case, run.launcher) == (case.key, launcher)]

    def values(self, case: Case, launcher: str, figure: str) -> list[float]:
        """Of the runs in which the cores were as far apart as in most, if there are any."""
        good = [run.figures for run in self.runs_of(case, launcher) if run.outcome == "ok"]
        if usual := self.usual_handoff(case, figure):
            good = [one for one in good if 2 / 3 < one[handoff_at(figure)] / usual < 3 / 2] or good
        return [figures[figure] for figures in good]

    def usual_handoff(self, case: Case, figure: str) -> float | None:
        name = handoff_at(figure)
        times = [
            run.figures[name] for run in self.runs if run.case == case.key and name in run.figures
        ]
        return statistics.median_low(times) if times else None

    def median(self, case: Case, launcher: str, figure: str) -> float | None:
        values = self.values(case, launcher, figure)
        return statistics.median(values) if values else None

    def lead_over(self, case: Case, launcher: str, figure: str) -> float | None:
        """How many times as fast xrun is."""
        ours, theirs = self.median(case, "xrun", figure), self.median(case, launcher, figure)
        if ours is None or theirs is None:
            return None
        return ours / theirs if figure == RATE else theirs / ours

    def lead(self, case: Case, figure: str) -> float | None:
        """Over the best peer at this very figure."""
        leads = (self.lead_over(case, peer, figure) for peer in PEERS)
        return min((lead for lead in leads if lead is not None), default=None)

    def cost(self, case: Case, figure: str) -> Estimate | None:
        """What the watch adds. Runs of one turn are compared, since the machine's speed drifts."""
        watched, unwatched = (self.runs_of(case, key) for key in ("xrun", "unwatched"))
        return estimate_median(
            [
                one.figures[figure] - other.figures[figure]
                for one, other in zip(watched, unwatched, strict=False)
                if one.outcome == other.outcome == "ok"
            ]
        )


def estimate_median(values: list[float]) -> Estimate | None:
    """The interval is that of the sign test, which assumes no distribution."""
    count, ordered = len(values), sorted(values)
    if count == 0:
        return None
    outside = 0
    while 2 * sum(math.comb(count, below) for below in range(outside + 1)) <= 0.05 * 2**count:
        outside += 1
    if outside == 0:
        return Estimate(statistics.median(values), -math.inf, math.inf)
    return Estimate(statistics.median(values), ordered[outside - 1], ordered[-outside])


def geometric_mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if len(known) == len(values) else None
