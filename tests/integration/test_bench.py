"""The checks and the arithmetic of scripts/bench. Nothing here depends on a time."""

import os
import sys

import pytest

from benchmarks import pytorch, training, watching
from benchmarks.cases import CASES
from benchmarks.cluster import Ending
from benchmarks.measure import BadRun, check_transport, check_watch, figures_of
from benchmarks.results import (
    BROKEN,
    MILLISECONDS,
    NANOSECONDS,
    RATE,
    Results,
    Run,
    estimate_median,
)
from benchmarks.tables import report
from support.commands import SOURCE_DIR, output_of, run

CASE = {case.key: case for case in CASES}
SUMS = ["float", "in-place", "bf16"]
OTHER_COLLECTIVES = ["reduce", "broadcast", "reduce-scatter", "allgather", "alltoall"]


@pytest.fixture(scope="module")
def programs(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    tests = SOURCE_DIR / "tests"
    sources = [tests / "benchmarks/probe.c", tests / "programs/faulty_sum.c"]
    flags = ["-DXRUN", f"-I{SOURCE_DIR}/worker_lib/include", f"-L{build_dir}/lib", "-lxrun"]
    flags += [f"-Wl,-rpath,{build_dir}/lib", "-Wl,--wrap=xrun_allreduce,--wrap=xrun_alltoall"]
    output_of(run(["cc", *sources, "-o", folder / "faulty", *flags]))
    output_of(run(["cc", tests / "benchmarks/lines.c", "-o", folder / "lines"]))
    return folder


@pytest.mark.parametrize("variant", [*SUMS, "memcpy", *OTHER_COLLECTIVES])
def test_the_probe_accepts_right_sums(xrun, variant):
    lines = output_of(xrun("-np", 2, "probe", "bench", variant, 4000)).splitlines()
    assert [line.split()[0] for line in lines] == ["4000", "ready"]


@pytest.mark.parametrize("fault", ["flip-one-bit", "skip-one-call"])
@pytest.mark.parametrize("variant", [*SUMS, "alltoall"])
def test_the_probe_notices_a_wrong_sum(xrun, programs, variant, fault):
    result = xrun("-np", 2, programs / "faulty", "bench", variant, 4000, env={"FAULT": fault})
    assert (result.returncode, result.stdout) == (8, "")
    assert "WRONG SUM" in result.stderr


def test_a_pytorch_run_counts_only_with_the_right_sum():
    ending = Ending(9, 0, "sum 8 after 1.500 with 2048\n", "")
    assert figures_of(CASE["torch-sum"], [], ending) == {MILLISECONDS: 1500, "MiB": 2}
    for case, stdout in [("torch-sum", "sum 7 after 1.500 with 2048\n"), ("torch-restart", "")]:
        with pytest.raises(BadRun):
            figures_of(CASE[case], [], Ending(9, 0, stdout, ""))


@pytest.mark.parametrize(("ours", "verdict"), [(250, "20.0x | 20x: met"), (500, "**missed**")])
def test_a_restart_is_judged_against_torchrun(ours, verdict):
    times = {"preloaded": ours, "torchrun-new": 5000, "plain": 4000}
    runs = [Run("torch-restart", key, "ok", {MILLISECONDS: ms}) for key, ms in times.items()]
    assert pytorch.report(Results("", {}, [], runs)).endswith(f"{verdict} |")


@pytest.mark.parametrize(
    ("usual", "worst", "verdict"), [(20, 4, "met"), (20, 3.9, "**missed**"), (9, 9, "**missed**")]
)
def test_the_backend_must_lead_gloo_on_the_mean_and_at_each_size(usual, worst, verdict):
    gloos = dict.fromkeys(training.CALLS, usual) | {training.CALLS[-1]: worst}
    figures = {"libxrun": dict.fromkeys(training.CALLS, 1), "gloo": gloos}
    runs = [Run("backend-2", key, "ok", each) for key, each in figures.items()]
    assert f"10x, and 4x at each size: {verdict} |" in training.report(Results("", {}, [], runs))


def test_only_whole_lines_are_counted(programs):
    text = "aaa\naabbb\na\nbab\nbbb\nccc"
    counts = output_of(run([programs / "lines", "read", 4], input=text)).split()
    assert counts[:2] == [str(len(text)), "2"]


@pytest.mark.parametrize(
    "case, stdout, reason",
    [
        ("hello-8", "ready size=1\n" * 8, "no world of 8"),
        ("float-2", "ready size=2\n", "not a time for each size"),
        ("short-8", "80 1 0.5\n", "80 of 32000000 bytes"),
        ("evicted-8", "", "nothing was read from disk"),
    ],
)
def test_a_run_that_did_less_work_is_refused(case, stdout, reason):
    with pytest.raises(BadRun, match=reason):
        figures_of(CASE[case], [8], Ending(1, 0, stdout, ""))


def test_a_run_on_the_wrong_transport_is_refused():
    ending = Ending(1, 0, "1000000 5.0 3\nready size=2\n", "")
    check_transport(CASE["float-2x1"], ending, {"eth0": 3_000_000, "lo": 0})
    with pytest.raises(BadRun, match="crossed the network"):
        check_transport(CASE["float-2x1"], ending, {"eth0": 2_999_999, "lo": 0})
    with pytest.raises(BadRun, match="loopback"):
        check_transport(CASE["float-2"], ending, {"eth0": 0, "lo": 3_000_000})


def results_of(*runs):
    return Results("A machine", {"xrun": "1.0.0"}, [8, 1024], list(runs))


def launches(launcher, *times):
    return [Run("true-8", launcher, "ok", {MILLISECONDS: time}) for time in times]


def sums(**times):
    return [Run("float-2", key, "ok", {"8": a, "1024": b}) for key, (a, b) in times.items()]


def test_a_launch_is_compared_with_the_best_peer_and_not_with_the_floor():
    peers = launches("openmpi4", 60) + launches("mpich5", 9, 11) + [Run("true-8", "mpich5", "hung")]
    text = report(results_of(*launches("xrun", 4, 90, 5), *peers, *launches("shell", 1)))
    assert "| 5.00 (3) | 60.0 (1) | 10.0 (2, 1 hung) | 1.00 (1) | 2.00x | 1.3x: met |" in text


def test_cold_launches_have_their_own_table():
    cold = [
        Run("cold-8", key, "ok", {MILLISECONDS: ms}) for key, ms in [("xrun", 8), ("mpich5", 10)]
    ]
    text = report(results_of(*launches("xrun", 4), *launches("mpich5", 8), *cold))
    warm_table, cold_table = text.split("## A single launch")
    assert "| 2.00x | 1.3x: met |" in warm_table
    assert "| 1.25x | 1.3x: **missed** |" in cold_table


def test_one_failure_of_xrun_misses_the_target():
    runs = launches("xrun", 1) + [Run("true-8", "xrun", "failed")] + launches("mpich5", 9)
    assert "| 9.00x | 1.3x: **missed** |" in report(results_of(*runs))


def test_only_runs_whose_cores_were_equally_far_apart_are_compared(xrun):
    env = {"PROBE_HANDOFF_FILE": "line"}
    stdout = output_of(xrun("-np", 2, "probe", "bench", "float", 8, env=env))
    assert figures_of(CASE["float-2"], [8], Ending(1, 0, stdout, ""))["handoff 8"] > 0

    def timed(launcher, microseconds, handoff):
        return Run("float-2", launcher, "ok", {"8": microseconds, "handoff 8": handoff})

    ours = [timed("xrun", 1, 40), timed("xrun", 1, 41), timed("xrun", 3, 190)]
    results = results_of(*ours, *(timed("mpich5", 6, handoff) for handoff in (185, 200, 210)))
    assert results.lead(CASE["float-2"], "8") == 2


def test_each_size_has_its_own_best_peer():
    text = report(results_of(*sums(xrun=(1, 4), openmpi4=(2, 99), mpich5=(7, 32), memcpy=(0.1, 1))))
    assert "| **2.00x** | **8.00x** | **4.00x** | ahead, 2x: met |" in text
    assert "| share of `memcpy` | 10% | 25% |" in text


@pytest.mark.parametrize("peer", [(0.9, 100), (1.4, 1.4)])
def test_an_allreduce_must_lead_at_every_size_and_on_the_mean(peer):
    assert "2x: **missed**" in report(results_of(*sums(xrun=(1, 1), mpich5=peer)))


@pytest.mark.parametrize("broken, verdict", [(0, "met"), (1e-6, "**missed**")])
def test_output_must_be_faster_and_whole(broken, verdict):
    ours = Run("short-8", "xrun", "ok", {RATE: 900, BROKEN: broken})
    theirs = Run("short-8", "mpich5", "ok", {RATE: 300, BROKEN: 0.25})
    assert f"| 300 (1), 25.0% broken | 3.00x | 1x: {verdict} |" in report(results_of(ours, theirs))


@pytest.mark.parametrize("case", ["watch-true", "watch-python"])
def test_a_run_must_prove_that_the_watch_was_on_or_off(xrun, case):
    work = watching.work_of(CASE[case])
    work = watching.WITNESS if case == "watch-true" else [sys.executable, *work[1:]]
    for flag, launcher, other in [
        ("--watch", "xrun", "unwatched"),
        ("--no-watch", "unwatched", "xrun"),
    ]:
        ending = Ending(1, 0, output_of(xrun("-np", 2, flag, *work)), "")
        check_watch(CASE[case], launcher, ending)
        with pytest.raises(BadRun, match="no proof that the watch was"):
            check_watch(CASE[case], other, ending)


@pytest.mark.parametrize(
    "notes",
    [
        [],
        ["not watching PyTorch 2.1: too old"],
        ["watching PyTorch 2.10's calls", "no longer watching PyTorch: an error"],
    ],
)
def test_a_library_that_was_not_watched_throughout_is_refused(notes):
    def ending(*notes):
        return Ending(1, 0, "", "".join(f"xrun: {note}\n" for note in notes))

    check_watch(CASE["watch-ddp"], "xrun", ending("watching PyTorch 2.10's calls"))
    with pytest.raises(BadRun, match="watch was on"):
        check_watch(CASE["watch-ddp"], "xrun", ending(*notes))


def test_the_interval_of_a_median_is_that_of_the_sign_test():
    assert estimate_median(list(range(1, 16))) == (8, 4, 12)
    assert estimate_median(list(range(1, 7))) == (3.5, 1, 6)
    assert estimate_median([1, 2, 3, 4, 5]).high == float("inf")


@pytest.mark.parametrize(
    "case, costs, cells",
    [
        ("watch-mpich5", [20] * 6, "+20.0 ns | +20.0 to +20.0 | under 50 ns: met"),
        ("watch-mpich5", [20] * 5 + [60], "+20.0 to +60.0 | under 50 ns: too noisy to tell"),
        ("watch-ddp", [4] * 6, "+2.00% | +2.00 to +2.00 | under 1%: **missed**"),
        ("watch-true", [-1, 1] * 3, "-1.00 to +1.00 | not measurable: met"),
        ("watch-true", [1] * 6, "not measurable: **missed**"),
        ("watch-true", [1] * 5, "+1.00 ms | - | not measurable: too noisy to tell"),
    ],
)
def test_the_cost_of_watching_is_judged_by_its_interval(case, costs, cells):
    runs = [
        Run(case, launcher, "ok", dict.fromkeys([MILLISECONDS, NANOSECONDS], time))
        for turn, cost in enumerate(costs)
        for drifting in [200 + 100 * (-1) ** turn]
        for launcher, time in [("xrun", drifting + cost), ("unwatched", drifting)]
    ]
    assert f" {cells} |" in report(results_of(*runs))


def test_saved_results_print_the_same_tables(tmp_path):
    results = results_of(*launches("xrun", 4), *sums(xrun=(1, 2), mpich5=(3, 4)))
    results.save(tmp_path / "saved.json")
    argv = [sys.executable, "-m", "benchmarks", "--load", tmp_path / "saved.json"]
    env = os.environ | {"PYTHONPATH": str(SOURCE_DIR / "tests")}
    assert output_of(run(argv, env=env)) == report(results) + "\n"
