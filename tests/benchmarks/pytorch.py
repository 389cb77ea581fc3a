"""How soon a PyTorch job has its first sum, and how soon it trains again after a kill."""

import re
import shlex
import shutil
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.cluster import ENVIRONMENTS, HERE, HOME, Command, Ending, output_of
from benchmarks.launchers import Launcher, Xrun, host_list, version_in
from benchmarks.results import MEBIBYTES, MILLISECONDS, NAMES, Results
from benchmarks.tables import NOTHING, number, run_count, table, times

PYTHON = ENVIRONMENTS / "pytorch/bin/python"
SECONDS_BEFORE_THE_KILL = 5
# The servers of three nodes learn their imports on the same cores.
SECONDS_BEFORE_THE_LOSS = 15
# After an agent is killed, xrun knows only by waiting this long that its ranks are gone.
SECONDS_FOR_LOST_RANKS = 3
PRELOADED, TORCHRUN = "preloaded", "torchrun-new"


def in_turn(case: Case, launcher: list[str], python: list[str]) -> Command:
    """Every launcher is started by the same shell, which notes the time."""
    job = [*launcher, "--nproc-per-node", str(case.ranks)]
    if case.work == "torch-sum":
        job += [*python, f"{HOME}/torch_sum.py"]
    elif case.work == "torch-spare":
        job = [*launcher, "-H", host_list(case), "--spare-nodes", "1", *python]
        job += [f"{HOME}/torch_restart.py", "kill-time", str(SECONDS_BEFORE_THE_LOSS), "agent"]
    else:
        job += ["--max-restarts", "1", *python, f"{HOME}/torch_restart.py", "kill-time"]
        job.append(str(SECONDS_BEFORE_THE_KILL))
    script = f"rm -f kill-time; BEGAN=$EPOCHREALTIME exec {shlex.join(job)}"
    return Command(["/bin/bash", "-c", script], {"LC_ALL": "C.UTF-8"})


class TorchLauncher(Launcher):
    """It runs a program of this file's, whatever work it is given."""


class TorchXrun(TorchLauncher):
    def __init__(self, key: str, xrun: Xrun, options: list[str]) -> None:
        super().__init__(key, xrun.program)
        self._words = [f"{HOME}/{xrun.key}/bin/xrun", *options]

    def install(self, home: Path) -> str:
        for program in ("torch_sum.py", "torch_restart.py"):
            shutil.copyfile(HERE / program, home / program)
        return ""

    def command(self, case: Case, work: list[str]) -> Command:
        return in_turn(case, self._words, [str(PYTHON), "-u"])


class TorchPeer(TorchLauncher):
    def __init__(self, key: str, program: Path, package: str, options: list[str]) -> None:
        super().__init__(key, program)
        self._package = package
        self._words = [str(program), "--standalone", "--monitor-interval=0.01", *options]

    def takes_part_in(self, case: Case) -> bool:
        return case.work != "torch-spare"

    def install(self, home: Path) -> str:
        script = f"from importlib.metadata import version; print(version('{self._package}'))"
        return version_in(output_of(self.program.with_name("python"), "-c", script))

    def command(self, case: Case, work: list[str]) -> Command:
        command = in_turn(case, self._words, [])
        if case.work == "torch-restart":  # or Gloo often dials the last attempt's addresses
            command.env["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        return command


def ours(xrun: Xrun) -> list[Launcher]:
    return [TorchXrun("plain", xrun, []), TorchXrun(PRELOADED, xrun, ["--preload", "torch"])]


def peers() -> list[Launcher]:
    nvidias = ENVIRONMENTS / "ft-launcher/bin/ft_launcher"
    return [
        TorchPeer(TORCHRUN, PYTHON.with_name("torchrun"), "torch", []),
        TorchPeer("ft_launcher", nvidias, "nvidia-resiliency-ext", []),
    ]


def figures_in(case: Case, ending: Ending) -> dict[str, float] | None:
    if case.work != "torch-sum":
        wait = SECONDS_FOR_LOST_RANKS if case.work == "torch-spare" else 0
        found = re.search(r"(?m)^recovered in ([\d.]+)$", ending.stdout)
        return found and {MILLISECONDS: 1e3 * (float(found[1]) - wait)}
    found = re.search(rf"(?m)^sum {case.ranks} after ([\d.]+) with (\d+)$", ending.stdout)
    return found and {MILLISECONDS: 1e3 * float(found[1]), MEBIBYTES: int(found[2]) / 1024}


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def row_of(results: Results, case: Case, figure: str, launchers: list[str]) -> list[str]:
    medians = {key: results.median(case, key, figure) for key in launchers}
    cells = [f"{number(medians[key])} ({run_count(results, case, key)})" for key in launchers]
    preloaded, torchrun = medians.get(PRELOADED), medians.get(TORCHRUN)
    lead = torchrun / preloaded if preloaded and torchrun else None
    is_memory = figure == MEBIBYTES
    title, target = ("Memory at that sum", 1.0) if is_memory else (case.title, case.target)
    is_sound = all(run.outcome == "ok" for run in results.runs_of(case, PRELOADED))
    if case.work == "torch-spare":  # its target is in seconds
        is_met = is_sound and preloaded is not None and preloaded < 1e3 * target
        return [f"{title}, in {figure}", *cells, NOTHING, verdict(f"{target:g} s", is_met)]
    is_met = is_sound and lead is not None and lead >= target
    met = verdict(f"{target:g}x", is_met) if lead or not is_sound else NOTHING
    return [f"{title}, in {figure}", *cells, times(lead), met]


def report(results: Results) -> str:
    cases = results.cases("pytorch")
    launchers = results.launchers(*cases)
    rows = []
    for case in cases:
        figures = [MILLISECONDS, MEBIBYTES] if case.work == "torch-sum" else [MILLISECONDS]
        rows += [row_of(results, case, figure, launchers) for figure in figures]
    header = ["Measure", *(NAMES[key] for key in launchers), "Lead", "Target"]
    note = "The lead is that of `--preload torch` over torchrun. Memory is the job's PSS."
    return "\n\n".join(["## Starting and restarting PyTorch", note, table(header, rows)])
