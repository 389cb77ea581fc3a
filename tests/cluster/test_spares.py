"""Spare nodes, health checks, and the tree of a job that loses agents."""

import pytest

from support.commands import wait_until
from support.elastic_job import ElasticJob, signal_agent
from support.lab import PREFIX, running_lab
from support.standing_job import assert_nothing_is_left

NODES = [f"node{number}" for number in range(1, 6)]
IS_WELL = "[ ! -e sick.$(hostname) ] || { echo the fan has stopped >&2; exit 3; }"


@pytest.fixture(scope="module")
def running(build_dir):
    with running_lab(build_dir, "-n", "5", "--slurm") as lab:
        yield lab


@pytest.fixture
def lab(running):
    yield running
    assert_nothing_is_left(running, ["head", *NODES])


@pytest.mark.parametrize("fanout", [1, 2, 32])
def test_spares_take_over_the_ranks_of_lost_hosts(lab, fanout):
    job = ElasticJob(lab, "-H", "node[1-5]:2", "--spare-nodes", 2, "--fanout", fanout)
    assert job.layout(0) == "1 1 2 2 3 3"
    signal_agent(lab, "node1")
    assert job.layout(1) == "4 4 2 2 3 3"
    signal_agent(lab, "node2", "TERM")
    assert job.layout(2) == "4 4 5 5 3 3"
    signal_agent(lab, "node4")
    assert job.status() == 125
    assert job.restarts()[1] == (
        "restart with node5 in place of node2: the agent on node2 received SIGTERM"
    )
    assert "cannot go on without node4: no spare is left that could take over" in job.messages()


def test_a_spare_under_slurm(lab):
    job = ElasticJob(lab, "--spare-nodes", 1, submit="sbatch -N3 --ntasks-per-node=2 --no-kill")
    assert job.layout(0) == "1 1 2 2"
    signal_agent(lab, "node2")
    assert job.layout(1) == "1 1 3 3"
    job.stop()


def test_the_loss_of_a_spare_disturbs_no_rank_and_no_spare_below_it(lab):
    job = ElasticJob(lab, "-H", "node[1-4]", "--spare-nodes", 2, "--fanout", 1)
    assert job.layout(0) == "1 2"
    signal_agent(lab, "node3")
    job.wait_for("err", "going on without the spare node3")
    assert job.read("saved") == ""
    signal_agent(lab, "node2")
    assert job.layout(1) == "1 4"
    job.stop()


def test_min_np_keeps_the_tree_and_orphans_find_the_launcher(lab):
    def launchers_links():
        links = lab.admin("head", "ss -Htnp state established not dport = 22").splitlines()
        return sorted(link.split()[3].split(":")[-2].split(".")[-1].rstrip("]") for link in links)

    job = ElasticJob(lab, "-H", "node[1-5]", "--min-np", 2, "--fanout", 2, "--heartbeat-timeout", 3)
    assert job.layout(0) == "1 2 3 4 5"
    wait_until(lambda: launchers_links() == ["1", "2"])
    lab.control("cut", "node1")
    try:
        assert job.layout(1) == "2 3 4 5"
        assert launchers_links() == ["2", "3", "4"]
        job.stop()
    finally:
        lab.control("heal", "node1")


@pytest.mark.parametrize("fault", ["frozen", "cut from the launcher"])
def test_the_hosts_below_a_bad_one_stay_in_the_job(lab, fault):
    job = ElasticJob(lab, "-H", "node[1-4]", "--min-np", 1, "--fanout", 2, "--heartbeat-timeout", 3)
    assert job.layout(0) == "1 2 3 4"
    if fault == "frozen":
        pids = " ".join(lab.admin("node1", "ps -u alice -o pid=").split())
        trouble = lab.changed("node1", f"kill -STOP {pids} || :", f"kill -CONT {pids} || :")
    else:
        trouble = lab.firewall("node1", "ip saddr 10.77.0.254 drop")
    with trouble:
        assert job.layout(1) == "2 3 4"
    wait_until(lambda: not any("attempt" in line for line in lab.processes_of_alice("node1")))
    # A rank that wakes beside the next attempt gets no chance to save.
    assert job.read("saved").count("saved 0") == (3 if fault == "frozen" else 4)
    job.stop()


def test_verbose_tells_spares_from_ranks(lab):
    result = lab.run("head", "xrun", "-v", "-H", "node[1-2]:2", "--spare-nodes", 1, "true")
    assert "xrun: ranks 0-1 on node1: address 10.77.0.1" in result.stderr
    assert "xrun: the spare node2: address 10.77.0.2" in result.stderr


def test_a_host_and_its_child_are_lost_together(lab):
    job = ElasticJob(lab, "-H", "node[1-4]", "--min-np", 2, "--fanout", 1, "--heartbeat-timeout", 2)
    assert job.layout(0) == "1 2 3 4"
    signal_agent(lab, "node3", "STOP")
    signal_agent(lab, "node2")
    signal_agent(lab, "node3")
    assert job.layout(1) == "1 4"
    job.stop()


def test_sick_hosts_get_no_ranks(lab):
    words = ["-H", "node[1-5]", "--spare-nodes", 3, "--fanout", 2, "--health-check", IS_WELL]
    job = ElasticJob(lab, *words, files=["sick.node1", "sick.node3"])
    assert job.layout(0) == "4 2"
    fault = "--health-check exited with status 3: 'the fan has stopped'"
    assert job.restarts() == [f"starting with node4 in place of node1: on node1, {fault}"]
    assert f"going on without the spare node3: on node3, {fault}" in job.messages()
    wait_until(lambda: not any("xrun" in line for line in lab.processes_of_alice("node1")))

    # The failure turns out to be the host's, so it needs no --max-restarts.
    (job.folder / "sick.node2").touch()
    (job.folder / "fail.node2").touch()
    assert job.layout(1) == "4 5"
    (job.folder / "fail.node5").touch()
    assert job.status() == 7


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_host_with_a_sick_gpu_gives_way(lab, from_the_start):
    """NVML is the stand-in."""
    nvml = f"LD_LIBRARY_PATH={PREFIX}/bin/stand_in STAND_IN_ERROR=15 STAND_IN_BREAKS=/run/broken"
    agent = lab.write("agent", f'#!/bin/sh\n{nvml} exec {PREFIX}/bin/xrun-agent "$@"\n', 0o755)
    words = ["-H", "node[1-3]", "--spare-nodes", 1, "--agent-path", agent]
    if not from_the_start:
        job = ElasticJob(lab, *words)
        assert job.layout(0) == "1 2"
    with lab.changed("node2", "touch /run/broken", "rm /run/broken"):
        if from_the_start:
            job = ElasticJob(lab, *words)
        (job.folder / "fail.node2").touch()
        assert job.layout(0 if from_the_start else 1) == "1 3"
    job.stop()
    assert "GPU 0 has failed (GPU is lost" in job.restarts()[0]


def test_a_host_that_is_blamed_twice_running_gives_way(lab):
    words = ["-H", "node[1-3]", "--spare-nodes", 1, "--max-restarts", 2]
    job = ElasticJob(lab, *words, files=["fail.node2"])
    assert job.layout(2) == "1 3"
    job.stop()
    assert job.restarts()[1].startswith(
        "restart 2 of 2 with node3 in place of node2: node2 was blamed twice running: rank 1 on "
    )
