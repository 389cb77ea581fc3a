"""The results as Markdown."""

from collections import Counter
from math import isinf

from benchmarks.cases import IDLE_SECONDS, Case
from benchmarks.results import (
    BROKEN,
    FLOORS,
    MILLISECONDS,
    NAMES,
    NANOSECONDS,
    OURS,
    PEERS,
    RATE,
    Estimate,
    Results,
    geometric_mean,
)

NOTHING = "-"


def number(value: float | None) -> str:
    """About three significant digits."""
    if value is None:
        return NOTHING
    if value >= 99.95:
        return f"{float(f'{value:.3g}'):,.0f}"
    return f"{value:.1f}" if value >= 9.995 else f"{value:.2f}" if value >= 0.1 else f"{value:.3f}"


def times(ratio: float | None) -> str:
    return NOTHING if ratio is None else f"{number(ratio)}x"


def size_name(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def table(header: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, *rows]]
    return "\n".join([lines[0], "|" + "|".join(rule) + "|", *lines[1:]])


def run_count(results: Results, case: Case, launcher: str) -> str:
    counts = Counter(run.outcome for run in results.runs_of(case, launcher))
    bad = [f"{count} {outcome}" for outcome, count in sorted(counts.items()) if outcome != "ok"]
    return ", ".join([str(counts["ok"]), *bad])


def verdict(results: Results, case: Case, target: str, lead: float | None, sound: bool) -> str:
    """A target is never met by an xrun that hung or failed in any run."""
    if any(run.outcome != "ok" for run in results.runs_of(case, "xrun")):
        return f"{target}: **missed**"
    if lead is None:
        return NOTHING
    return f"{target}: met" if sound and lead >= case.target else f"{target}: **missed**"


def broken_share(results: Results, case: Case, launcher: str) -> float:
    return max(results.values(case, launcher, BROKEN), default=0)


def job_table(results: Results, cases: list[Case], figure: str) -> str:
    launchers = results.launchers(*cases)

    def cell(case: Case, launcher: str) -> str:
        if not results.runs_of(case, launcher):
            return NOTHING
        text = f"{number(results.median(case, launcher, figure))}"
        text += f" ({run_count(results, case, launcher)})"
        if figure == RATE and (share := broken_share(results, case, launcher)):
            text += f", {number(100 * share)}% broken"
        return text

    rows = []
    for case in cases:
        lead = results.lead(case, figure)
        whole = figure != RATE or broken_share(results, case, "xrun") == 0
        cells = [cell(case, launcher) for launcher in launchers]
        met = verdict(results, case, f"{case.target:g}x", lead, whole)
        rows.append([case.title, *cells, times(lead), met])
    return table(["Job", *(NAMES[launcher] for launcher in launchers), "Lead", "Target"], rows)


def allreduce_rows(results: Results, case: Case) -> list[list[str]]:
    figures = [str(size) for size in results.sizes]
    launchers = results.launchers(case)
    rows = []
    for launcher in launchers:
        if launcher not in FLOORS:
            medians = [results.median(case, launcher, figure) for figure in figures]
            name = f"{NAMES[launcher]} ({run_count(results, case, launcher)})"
            rows.append([name, *map(number, medians), number(geometric_mean(medians)), ""])
    if "other" in launchers:
        gains = [results.lead_over(case, "other", figure) for figure in figures]
        rows.append(["over other xrun", *map(times, gains), times(geometric_mean(gains)), ""])
    if "memcpy" in launchers:
        shares = [results.lead_over(case, "memcpy", figure) for figure in figures]
        cells = [NOTHING if share is None else f"{share:.0%}" for share in shares]
        rows.append(["share of `memcpy`", *cells, "", ""])
    if any(handoffs := [results.usual_handoff(case, figure) for figure in figures]):
        rows.append(["a cache line, in ns", *map(number, handoffs), "", ""])
    leads = [results.lead(case, figure) for figure in figures]
    mean = geometric_mean(leads)
    ahead = all(lead is not None and lead > 1 for lead in leads)
    target = "ahead" if case.target == 1 else f"ahead, {case.target:g}x"
    bold = [f"**{times(lead)}**" if lead else NOTHING for lead in [*leads, mean]]
    rows.append(["**lead**", *bold, verdict(results, case, target, mean, ahead)])
    return [[case.title if index == 0 else "", *row] for index, row in enumerate(rows)]


def allreduce_table(results: Results, cases: list[Case]) -> str:
    header = ["Layout", "", *map(size_name, results.sizes), "Geometric mean", "Target"]
    return table(header, [row for case in cases for row in allreduce_rows(results, case)], 2)


def signed(value: float) -> str:
    return ("-" if value < 0 else "+") + number(abs(value))


def watch_verdict(case: Case, cost: Estimate, unit: str) -> str:
    if isinf(case.target):
        return NOTHING
    target = f"under {case.target:g}{unit}" if case.target else "not measurable"
    if cost.low > case.target:
        return f"{target}: **missed**"
    is_met = cost.high < case.target if case.target else not isinf(cost.low)
    return f"{target}: {'met' if is_met else 'too noisy to tell'}"


def watch_row(results: Results, case: Case, launchers: list[str]) -> list[str]:
    figure = NANOSECONDS if case.is_mpi_call else MILLISECONDS
    cells = [case.title]
    for launcher in launchers:
        median = number(results.median(case, launcher, figure))
        cells.append(f"{median} {figure} ({run_count(results, case, launcher)})")
    cost, base = results.cost(case, figure), results.median(case, "unwatched", figure)
    if cost is None or base is None:
        return [*cells, NOTHING, NOTHING, NOTHING]
    unit = f" {figure}"
    if case.work == "ddp":
        cost, unit = Estimate(*(100 * each / base for each in cost)), "%"
    interval = NOTHING if isinf(cost.low) else f"{signed(cost.low)} to {signed(cost.high)}"
    is_sound = all(run.outcome == "ok" for run in results.runs_of(case, "xrun"))
    met = watch_verdict(case, cost, unit) if is_sound else "**missed**"
    return [*cells, signed(cost.median) + unit, interval, met]


def watch_table(results: Results, cases: list[Case]) -> str:
    launchers = results.launchers(*cases)
    header = ["Job", *(NAMES[key] for key in launchers), "Cost", "95% interval", "Target"]
    return table(header, [watch_row(results, case, launchers) for case in cases])


def report(results: Results) -> str:
    versions = ", ".join(
        f"{NAMES[key].rstrip('45 ')} {version}"
        for key, version in results.versions.items()
        if version and key in OURS | PEERS
    )
    parts = [
        f"{results.machine}. {versions}.",
        "Figures are medians, with the number of runs in brackets. The lead is how many times as\n"
        "fast xrun is as the best peer in that row or at that size.",
    ]
    if cases := results.cases("launch"):
        note = "In milliseconds. torchrun and horovodrun run only the local jobs of `true`."
        parts += ["## Start to exit", note, job_table(results, cases, MILLISECONDS)]
    if cases := results.cases("cold"):
        note = f"In milliseconds. The lab is idle for {IDLE_SECONDS} s before each run."
        parts += ["## A single launch", note, job_table(results, cases, MILLISECONDS)]
    for section, heading in (
        ("allreduce", "Allreduce"),
        ("collectives", "Other collectives"),
        ("layouts", "Other layouts and types"),
    ):
        if cases := results.cases(section):
            note = 'Microseconds for each call. "Ahead" means at every size.'
            parts += [f"## {heading}", note, allreduce_table(results, cases)]
    if cases := results.cases("output"):
        note = "In MB/s. Broken lines are those of the worst run; xrun's target allows none."
        parts += ["## Output", note, job_table(results, cases, RATE)]
    if cases := results.cases("watch"):
        note = "The cost is the median difference between xrun and `--no-watch` within a turn."
        parts += ["## The cost of watching", note, watch_table(results, cases)]
    return "\n\n".join(parts)
