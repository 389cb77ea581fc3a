"""--preload across nodes."""

import pytest

from support.commands import finish, only_message, output_of, sorted_lines, wait_until
from support.elastic_job import signal_agent
from support.lab import running_lab
from support.preloading import LOG_IMPORT, await_line

NODES = ["node1", "node2", "node3"]
HOSTS = ["-H", "node1:2,node2:2,node3:2"]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3") as running:
        yield running


def test_servers_are_warm_on_a_spare_and_after_a_restart_on_fewer_ranks(lab):
    def count(module):
        return (lab.home / "imports").read_text().split().count(module)

    def has_ranks_ready(node):
        expected = 1 + 2 + (0 if node == "node3" else 2)  # the server, its copies and the ranks
        return sum("python3" in line for line in lab.processes_of_alice(node)) == expected

    output_of(lab.run("head", "mkdir", "site-packages"))
    lab.write("marker.py", f"{LOG_IMPORT}\nimport numpy")  # which reads OMP_NUM_THREADS
    lab.write("site-packages/late.py", LOG_IMPORT)
    code = """import marker, late, os, time
print(*(os.environ[name] for name in ('XRUN_ATTEMPT', 'RANK', 'WORLD_SIZE')))
if os.environ['XRUN_ATTEMPT'] != '2': time.sleep(600)"""
    words = [
        *HOSTS,
        "--spare-nodes",
        1,
        "--min-np",
        2,
        "--preload",
        "marker",
        "python3",
        "-c",
        code,
    ]
    job = lab.start("head", "xrun", *words, env={"PYTHONPATH": "/home/alice/site-packages"})
    await_line(job.stdout, "\n", count=4)
    wait_until(lambda: count("late") == 4 + len(NODES) and all(map(has_ranks_ready, NODES)))
    signal_agent(lab, "node1")
    replaced = await_line(job.stdout, "\n", count=4)
    assert sorted(replaced.splitlines()) == [f"1 {rank} 4" for rank in range(4)]
    signal_agent(lab, "node2")
    assert sorted_lines(finish(job)) == ["2 0 2", "2 1 2"]
    assert (count("marker"), count("late")) == (len(NODES), 4 + len(NODES))
    lab.assert_alice_runs_nothing(NODES)


def test_an_unsafe_import_is_named_once_for_all_nodes(lab):
    lab.write("by_rank.py", "import os; print(os.environ['RANK'])")
    words = ["-H", ",".join(NODES), "--preload", "by_rank", "python3", "-c", "import by_rank"]
    result = lab.run("head", "xrun", *words)
    assert sorted_lines(result) == ["0", "1", "2"]
    assert "since importing by_rank read RANK, which differs" in only_message(result)
