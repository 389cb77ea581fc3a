"""One PyTorch program on libxrun and on the library that it replaces. xrun starts both."""

import re
import shutil
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.cluster import ENVIRONMENTS, HERE, HOME, Command, Ending
from benchmarks.launchers import Launcher, Xrun
from benchmarks.pytorch import PYTHON, verdict
from benchmarks.results import MILLISECONDS, NAMES, Results, geometric_mean
from benchmarks.tables import NOTHING, number, run_count, size_name, table, times

LIBXRUN = "libxrun"
OPERATIONS = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all"]
SIZES = [1 << 10, 1 << 16, 1 << 20, 1 << 24]
CALLS = [f"{operation} {size}" for operation in OPERATIONS for size in SIZES]
LEAST_LEAD_ON_ONE_NODE, LEAST_LEAD_ACROSS_NODES = 4, 2

# For each work: its Python, its program, and that program's argument for each library. A program
# prints "ready size=N", and all but the first print "step MILLISECONDS".
PROGRAMS = {
    "torch-calls": (PYTHON, "torch_calls.py", {LIBXRUN: "xrun", "gloo": "gloo"}),
    "torch-ddp": (PYTHON, "ddp_step.py", {LIBXRUN: "xrun", "gloo": "gloo"}),
    "horovod-recipe": (
        ENVIRONMENTS / "horovod/bin/python",
        "horovod_recipe.py",
        {LIBXRUN: "xrun.torch", "horovod": "horovod.torch"},
    ),
}
# On a busy machine these save Horovod a fifth. xrun.torch has no cycle, and takes a threshold of 0
# as its default.
TUNING = {"HOROVOD_CYCLE_TIME": "3", "HOROVOD_FUSION_THRESHOLD": "0"}


class Library(Launcher):
    def __init__(self, key: str, xrun: Xrun) -> None:
        super().__init__(key, xrun.program)
        self._xrun = xrun

    def takes_part_in(self, case: Case) -> bool:
        return self.key in PROGRAMS[case.work][2]

    def install(self, home: Path) -> str:
        for _, program, _ in PROGRAMS.values():
            shutil.copyfile(HERE / program, home / program)
        return ""

    def work(self, case: Case, sizes: list[int]) -> list[str]:
        python, program, arguments = PROGRAMS[case.work]
        return [str(python), f"{HOME}/{program}", arguments[self.key]]

    def command(self, case: Case, work: list[str]) -> Command:
        """The watch would slow only the peer."""
        argv = self._xrun.command(case, ["--no-watch", *work]).argv
        return Command(argv, {"PYTHONPATH": f"{HOME}/{self._xrun.key}/lib/python"} | TUNING)


def peers(xrun: Xrun) -> list[Launcher]:
    keys = {key for _, _, arguments in PROGRAMS.values() for key in arguments} - {LIBXRUN}
    return [Library(key, xrun) for key in sorted(keys)]


def figures_in(case: Case, ending: Ending) -> dict[str, float] | None:
    if case.work != "torch-calls":
        found = re.search(r"(?m)^step ([\d.]+)$", ending.stdout)
        return found and {MILLISECONDS: float(found[1])}
    rows = dict(re.findall(r"(?m)^(\w+ \d+) ([\d.]+)$", ending.stdout))
    return {call: float(rows[call]) for call in CALLS} if set(rows) == set(CALLS) else None


def peer_in(case: Case) -> str:
    return next(key for key in PROGRAMS[case.work][2] if key != LIBXRUN)


def compare(results: Results, case: Case, figure: str) -> tuple[list[str], float | None]:
    """Both medians, and the lead."""
    ours, theirs = (results.median(case, key, figure) for key in (LIBXRUN, peer_in(case)))
    return [number(ours), number(theirs)], theirs / ours if ours and theirs else None


def judge(results: Results, case: Case, target: str, lead: float | None, holds: bool) -> str:
    is_sound = all(run.outcome == "ok" for run in results.runs_of(case, LIBXRUN))
    if lead is None and is_sound:
        return NOTHING
    return verdict(target, is_sound and holds and lead is not None and lead >= case.target)


def runs_in(results: Results, case: Case) -> str:
    return " and ".join(run_count(results, case, key) for key in (LIBXRUN, peer_in(case)))


def calls_rows(results: Results, case: Case) -> list[list[str]]:
    compared = {call: compare(results, case, call) for call in CALLS}
    cells = [f"{' / '.join(pair)}, **{times(lead)}**" for pair, lead in compared.values()]
    rows = [
        ["", operation, *cells[index * len(SIZES) :][: len(SIZES)], "", ""]
        for index, operation in enumerate(OPERATIONS)
    ]
    leads = [lead for _, lead in compared.values()]
    least = LEAST_LEAD_ACROSS_NODES if case.nodes else LEAST_LEAD_ON_ONE_NODE
    mean, holds = geometric_mean(leads), all(lead and lead >= least for lead in leads)
    rows[0][0] = f"{case.title} ({runs_in(results, case)})"
    target = f"{case.target:g}x, and {least}x at each size"
    rows[0][-2:] = times(mean), judge(results, case, target, mean, holds)
    return rows


def step_row(results: Results, case: Case) -> list[str]:
    medians, lead = compare(results, case, MILLISECONDS)
    title = f"{case.title} ({runs_in(results, case)})"
    met = judge(results, case, f"{case.target:g}x", lead, True)
    return [title, NAMES[peer_in(case)], *medians, times(lead), met]


def report(results: Results) -> str:
    cases = results.cases("training")
    parts = ["## Training with PyTorch"]
    if rows := [r for c in cases if c.work == "torch-calls" for r in calls_rows(results, c)]:
        header = ["Layout", "", *map(size_name, SIZES), "Geometric mean", "Target"]
        parts += ["Microseconds for xrun / for Gloo, and the lead.", table(header, rows, 2)]
    if rows := [step_row(results, case) for case in cases if case.work != "torch-calls"]:
        header = ["Step", "Peer", "xrun", "The peer", "Lead", "Target"]
        parts += ["Milliseconds for a whole step.", table(header, rows, 2)]
    return "\n\n".join(parts)
