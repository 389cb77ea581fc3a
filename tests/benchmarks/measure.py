"""Runs a case with the launchers taking turns, and accepts only runs that did the work."""

import shlex
import sys
import time

from benchmarks import pytorch, training, watching
from benchmarks.cases import IDLE_SECONDS, Case
from benchmarks.cluster import HOME, Cluster, Command, Ending, evict_from_page_cache
from benchmarks.launchers import Launcher
from benchmarks.results import BROKEN, MILLISECONDS, NANOSECONDS, RATE, Run, handoff_at

MOST_BAD_RUNS = 3
CONTROL_BYTES_PER_RANK = 1 << 20  # PMIx uses loopback, and sends each rank up to 200 kB


class BadRun(Exception):
    pass


def figures_of(case: Case, sizes: list[int], ending: Ending) -> dict[str, float]:
    lines = ending.stdout.splitlines()
    if ending.status != 0:
        raise BadRun(f"exit status {ending.status}: {(ending.stderr or ending.stdout)[:600]}")
    if case.evicts and ending.blocks_read == 0:
        raise BadRun("nothing was read from disk; is the launcher on a tmpfs, or in use?")
    if case.work == "lines":
        received, whole, seconds = map(float, ending.stdout.split())
        written = case.ranks * case.lines_per_rank
        if received != written * case.line_length:
            raise BadRun(f"{received:.0f} of {written * case.line_length} bytes arrived")
        return {RATE: received / seconds / 1e6, BROKEN: 1 - whole / written}
    if case.is_pytorch:
        if figures := pytorch.figures_in(case, ending):
            return figures
        raise BadRun(f"no right result: {ending.stdout[:600]}")
    has_world = case.work not in ("true", "python", "printf", "setvbuf")
    if has_world and f"ready size={case.ranks}" not in lines:
        raise BadRun(f"no world of {case.ranks} ranks: {ending.stdout[:600]}")
    if case.is_training:
        if figures := training.figures_in(case, ending):
            return figures
        raise BadRun(f"not every time: {ending.stdout[:600]}")
    if case.work == "ddp":
        return {MILLISECONDS: float(ending.stdout.partition("step ")[2].split()[0])}
    if case.is_mpi_call:
        return {NANOSECONDS: timing_rows(ending)[0][1] * 1e3}
    if not case.is_collective:
        return {MILLISECONDS: ending.seconds * 1e3}
    times = {size: microseconds for size, microseconds, _ in timing_rows(ending)}
    if list(times) != sizes:
        raise BadRun(f"not a time for each size: {ending.stdout[:600]}")
    handoffs = (line.split()[1:] for line in lines if line.startswith("handoff "))
    figures = {handoff_at(size): float(nanoseconds) for size, nanoseconds in handoffs}
    return figures | {str(size): microseconds for size, microseconds in times.items()}


def timing_rows(ending: Ending) -> list[tuple[int, float, int]]:
    rows = (line.split() for line in ending.stdout.splitlines())
    return [(int(r[0]), float(r[1]), int(r[2])) for r in rows if len(r) == 3 and r[0].isdigit()]


def check_transport(case: Case, ending: Ending, sent: dict[str, int]) -> None:
    """A node must send at least the data once to other nodes, and none of it to itself."""
    payload = sum(size * calls for size, _, calls in timing_rows(ending))
    if case.section == "collectives":  # a rank sends one block, or is not always the sender
        payload = sum(size * (calls - 1) for size, _, calls in timing_rows(ending)) // case.ranks
    if case.nodes and sent["eth0"] < payload:
        raise BadRun(f"only {sent['eth0']} of {payload} bytes crossed the network")
    if sent["lo"] > CONTROL_BYTES_PER_RANK * case.per_node:
        raise BadRun(f"{sent['lo']} bytes went over loopback, not through shared memory")


def check_watch(case: Case, launcher: str, evidence: Ending) -> None:
    """Another build is taken as it is, since it may be from before the watch."""
    if launcher == "other":
        return
    is_wanted = launcher == "xrun"
    if evidence.status != 0 or watching.was_watched(case, evidence) != is_wanted:
        said = (evidence.stdout + evidence.stderr)[-600:]
        raise BadRun(f"no proof that the watch was {'on' if is_wanted else 'off'}: {said}")


def run_once(
    cluster: Cluster, case: Case, launcher: Launcher, sizes: list[int], limit: float
) -> tuple[Run, float]:
    work = launcher.work(case, sizes)
    if case.is_collective:
        work = ["/usr/bin/env", f"PROBE_HANDOFF_FILE={HOME}/handoff", *work]
    command = launcher.command(case, work)
    if case.work == "lines":
        pipeline = f"{shlex.join(command.argv)} | {HOME}/lines read {case.line_length}"
        command = Command(["/bin/bash", "-o", "pipefail", "-c", pipeline], command.env)
    if case.work in ("printf", "setvbuf"):
        command.argv = watching.without_output(command.argv)
    node = case.hosts[0] if case.nodes else "head"
    if case.evicts:
        evict_from_page_cache(launcher.own_binaries(cluster.home))
    if case.is_cold:
        time.sleep(IDLE_SECONDS)
    before = cluster.bytes_sent(node)
    ending = cluster.run(command, limit)
    sent = {name: total - before[name] for name, total in cluster.bytes_sent(node).items()}
    if ending.status is None:
        return Run(case.key, launcher.key, "hung", reason=f"ended after {limit:.0f} s"), limit
    try:
        figures = figures_of(case, sizes, ending)
        if case.is_collective:
            check_transport(case, ending, sent)
        if case.is_watch:
            if watching.needs_witness(case):
                evidence = cluster.run(launcher.command(case, watching.WITNESS), limit)
            else:
                evidence = ending
            check_watch(case, launcher.key, evidence)
    except BadRun as fault:
        return Run(case.key, launcher.key, "failed", reason=str(fault).strip()), ending.seconds
    return Run(case.key, launcher.key, "ok", figures), ending.seconds


def enters(launcher: Launcher, case: Case) -> bool:
    """PyTorch's cases have launchers of their own."""
    if isinstance(launcher, training.Library) != case.is_training:
        return False
    is_for_pytorch = isinstance(launcher, pytorch.TorchLauncher)
    return is_for_pytorch == case.is_pytorch and launcher.takes_part_in(case)


def measure(
    cluster: Cluster,
    case: Case,
    launchers: list[Launcher],
    sizes: list[int],
    exact_runs: int | None,
    time_limit: float | None,
) -> list[Run]:
    entrants = [launcher for launcher in launchers if enters(launcher, case)]
    durations: dict[str, list[float]] = {launcher.key: [] for launcher in entrants}
    bad_runs = dict.fromkeys(durations, 0)
    spent = dict.fromkeys(durations, 0.0)
    runs: list[Run] = []

    def wants_more(launcher: Launcher) -> bool:
        good = durations[launcher.key]
        if bad_runs[launcher.key] >= MOST_BAD_RUNS:
            return False
        if exact_runs:
            return len(good) < exact_runs
        return len(good) < case.runs and spent[launcher.key] < case.seconds

    turn = 0
    while waiting := list(filter(wants_more, entrants)):
        first = turn % len(waiting)
        turn += 1
        for launcher in waiting[first:] + waiting[:first]:
            good = durations[launcher.key]
            limit = time_limit or (3 + 5 * max(good) if good else case.first_time_limit)
            run, seconds = run_once(cluster, case, launcher, sizes, limit)
            runs.append(run)
            if run.outcome != "hung":
                spent[launcher.key] += seconds
            if run.outcome == "ok":
                good.append(seconds)
            else:
                bad_runs[launcher.key] += 1
                print(f"{case.key}: {launcher.key} {run.outcome}: {run.reason}", file=sys.stderr)
    return runs
