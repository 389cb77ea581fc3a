"""Debuggers on other nodes than the user's terminal."""

import time

import pytest

from support.debugging import CTRL_A, ENVIRONMENT, DebugTerminal
from support.lab import running_lab
from support.python_ranks import python_of

NODES = ["node1", "node2"]
TRAINING = """import os, time, torch
import torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
total = torch.tensor(rank + 1)
dist.breakpoint(rank=1)
dist.all_reduce(total)
print("total", total.item(), flush=True)

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 1
    def __getitem__(self, index):
        breakpoint()
        return index

if rank == 1:
    list(torch.utils.data.DataLoader(Samples(), num_workers=1))
    time.sleep(600)
dist.barrier()
"""
STOP = """import os, time, xrun
rank = int(os.environ["XRUN_RANK"])
if rank == 1: breakpoint()
while not os.path.exists("go"): time.sleep(0.02)
xrun.init()
"""


@pytest.fixture(scope="module")
def running(build_dir):
    with running_lab(build_dir, "-n", "2") as lab:
        lab.write("training.py", TRAINING)
        lab.write("stop.py", STOP)
        yield lab


@pytest.fixture
def lab(running):
    yield running
    (running.home / "go").unlink(missing_ok=True)
    running.assert_alice_runs_nothing(NODES)


def start(terminal, lab, node, *argv):
    env = ENVIRONMENT | {"PYTHONPATH": "/home/alice/xrun/lib/python", "OMP_NUM_THREADS": "1"}
    return terminal.start(node, "xrun", *argv, start=lab.start, env=env)


def test_pytorchs_breakpoint_and_a_data_loaders_at_the_far_end_of_the_tree(lab):
    options = ["-H", "node1,node2", "--fanout", 1, "--stall-timeout", 5]
    with DebugTerminal(columns=160) as terminal:
        start(terminal, lab, "head", *options, python_of("pytorch"), "training.py")
        terminal.await_turn(1, timeout=120)
        assert terminal.text().index("on node2 has the keyboard") < terminal.text().index("ATTENT")
        terminal.ask("up\r")
        assert terminal.ask(f"total.add_(40){CTRL_A}p \r") == ["tensor(42)"]
        time.sleep(6)
        terminal.type("c\r")
        terminal.await_turn(1, times=2)
        assert terminal.ask("p torch.utils.data.get_worker_info().id\r") == ["0"]
        terminal.type("c\r")
        assert terminal.finish() == 124
        assert terminal.lines().count("total 43") == 2
        assert "(--stall-timeout) waiting for rank 1 on node2" in terminal.text()


def test_the_terminal_is_restored_when_the_debuggers_node_is_lost(lab):
    with DebugTerminal(columns=160) as terminal:
        argv = ["-H", "node1,node2", "--heartbeat-timeout", 2, "/usr/bin/python3", "stop.py"]
        start(terminal, lab, "head", *argv)
        terminal.await_turn(1)
        with lab.firewall("node2", "iifname != lo drop"):
            assert terminal.finish() == 125
        assert terminal.is_in_line_mode()
        assert any(line.startswith("xrun: lost") and "node2" in line for line in terminal.lines())


def test_with_an_xrun_on_each_node_a_rank_uses_its_own_nodes_terminal(lab):
    argv = ["--nnodes", 2, "--master-addr", "node1", "--init-timeout", 1]
    command = ["--no-python", "/usr/bin/python3", "stop.py"]
    with DebugTerminal(columns=160) as first, DebugTerminal() as second:
        start(first, lab, "node1", *argv, "--node-rank", 0, *command)
        start(second, lab, "node2", *argv, "--node-rank", 1, *command)
        second.await_turn(1)
        first.wait_for("rank 1 on node2 is stopped at stop.py:3;")
        lab.write("go", "")
        time.sleep(2)
        assert second.ask("p rank\r") == ["1"]
        second.type("c\r")
        assert (first.finish(), second.finish()) == (0, 0) and second.is_in_line_mode()
