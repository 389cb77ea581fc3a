"""Ranks on other nodes, when xrun's output is a terminal."""

import pytest

from support.commands import finish, output_of
from support.drawings import DRAWING, PYTHON, TERMINAL_ENV, assert_clean_and_live
from support.lab import running_lab
from support.mpis import mpi_program
from support.terminal import Terminal

STARTS = {
    "ssh": ["xrun", "-H", "node1:2,node2:1", "--fanout", 1],
    "slurm": ["salloc", "--quiet", "-N2", "-n3", "xrun"],
}


@pytest.fixture(scope="module")
def running(build_dir):
    with running_lab(build_dir, "-n", "2", "--slurm") as lab:
        lab.write(DRAWING.name, DRAWING.read_text())
        yield lab


@pytest.fixture
def lab(running):
    for name in ("go", "drawn"):
        (running.home / name).unlink(missing_ok=True)
    return running


def draw(terminal, lab, node, *words):
    terminal.start(
        node, *words[:-1], PYTHON, DRAWING.name, words[-1], start=lab.start, env=TERMINAL_ENV
    )


@pytest.mark.parametrize(("start", "part"), [("ssh", "nested_bars"), ("slurm", "rich_progress")])
def test_bars_are_live_and_clean(lab, start, part):
    with Terminal() as terminal:
        draw(terminal, lab, "head", *STARTS[start], part)
        assert_clean_and_live(terminal, part, 3, lab.home)


@pytest.mark.parametrize("start", STARTS)
def test_a_resize_reaches_every_node(lab, start):
    with Terminal(30, 100) as terminal:
        draw(terminal, lab, "head", *STARTS[start], "sizes")
        terminal.wait_for("has 30x100 xterm-256color", times=3)
        terminal.resize(40, 120)
        terminal.wait_for("has 40x120", times=3)
        (lab.home / "go").touch()
        assert terminal.finish() == 0


def test_ranks_spawned_on_another_node_get_the_present_size(lab):
    family = mpi_program(lab, "mpich5", "mpi_family")
    child = lab.write(
        "child", f'#!/bin/sh\necho child has $(stty size <&2)\nexec {family} "$@"', 0o755
    )
    parent = f"echo up; until [ -e go ]; do sleep 0.02; done; exec {family} run={child} children=1"
    with Terminal(30, 100) as terminal:
        terminal.start(
            "head",
            "xrun",
            "-H",
            "node1,node2",
            "-np",
            1,
            "sh",
            "-c",
            parent,
            start=lab.start,
            env=TERMINAL_ENV,
        )
        terminal.wait_for("up")
        terminal.resize(40, 120)
        (lab.home / "go").touch()
        assert terminal.finish() == 0, terminal.text()
        assert "child has 40 120" in terminal.lines()


def test_each_nodes_xrun_has_a_terminal_of_its_own_or_none(lab):
    joined = ["xrun", "--nnodes", 3, "--rdzv-endpoint", "head:21000", "--no-python"]
    with Terminal(30, 100) as first, Terminal(20, 60) as second:
        draw(first, lab, "head", *joined, "sizes")
        draw(second, lab, "node1", *joined, "sizes")
        third = lab.start("node2", *joined, PYTHON, DRAWING.name, "sizes")
        first.wait_for("has 30x100")
        second.wait_for("has 20x60")
        first.resize(40, 120)
        first.wait_for("has 40x120")
        second.resize(25, 70)
        second.wait_for("has 25x70")
        (lab.home / "go").touch()
        assert (first.finish(), second.finish()) == (0, 0)
        assert len(first.lines()) == len(second.lines()) == 2
        assert output_of(finish(third)).startswith("rank 2 has 0x0")
