"""The plot of docs/performance.md: each peer's time as a multiple of xrun's."""

# The linters' environment has no Matplotlib.
# mypy: disable-error-code=import-not-found

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from benchmarks.cases import Case
from benchmarks.results import MILLISECONDS, PEERS, Results
from benchmarks.tables import size_name

# Told apart by shape too, and by colours that suit colour-blind readers.
STYLES = {
    "openmpi4": {"color": "#0072b2", "marker": "o"},
    "openmpi5": {"color": "#56b4e9", "marker": "s"},
    "mpich5": {"color": "#d55e00", "marker": "^"},
    "intelmpi": {"color": "#e69f00", "marker": "P"},
    "torchrun": {"color": "#009e73", "marker": "D"},
    "horovodrun": {"color": "#cc79a7", "marker": "v"},
}
XRUN_STYLE = {"color": "black", "linewidth": 1.5, "label": "xrun"}
MULTIPLE = StrMethodFormatter("{x:g}x")


def draw_launches(axes: Any, results: Results, cases: list[Case]) -> None:
    axes.axvline(1, **XRUN_STYLE)
    for peer in filter(PEERS.__contains__, results.launchers(*cases)):
        leads = [results.lead_over(case, peer, MILLISECONDS) for case in cases]
        axes.plot(leads, range(len(cases)), linestyle="", label=PEERS[peer], **STYLES[peer])
    axes.set_yticks(range(len(cases)), [case.title.replace("`", "") for case in cases])
    axes.set(title="Start to exit", xscale="log", ylim=(len(cases) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(MULTIPLE)
    axes.xaxis.set_minor_formatter("")


def draw_allreduce(axes: Any, results: Results, case: Case) -> None:
    axes.axhline(1, **XRUN_STYLE)
    names = [size_name(size) for size in results.sizes]
    for peer in filter(PEERS.__contains__, results.launchers(case)):
        leads = [results.lead_over(case, peer, str(size)) for size in results.sizes]
        axes.plot(names, leads, label=PEERS[peer], **STYLES[peer])
    axes.set(title=f"Float sum: {case.title}", ylim=(0, None))
    axes.yaxis.set_major_formatter(MULTIPLE)


def write_plot(results: Results, path: Path) -> None:
    matplotlib.rcParams.update(
        {
            "axes.grid": True,
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 11,
            "grid.color": "#e4e4e4",
            "svg.hashsalt": "xrun",  # the same results give the same file
        }
    )
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    figure.suptitle("Each peer's time, as a multiple of xrun's", fontweight="bold")
    top, bottom = figure.subfigures(2, 1)
    launches, sums = top.subplots(), results.cases("allreduce")
    draw_launches(launches, results, results.cases("launch"))
    launches.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for axes, case in zip(bottom.subplots(1, len(sums), squeeze=False)[0], sums, strict=True):
        draw_allreduce(axes, results, case)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
