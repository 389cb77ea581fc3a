"""Jobs that take in new and returning hosts."""

import signal

import pytest

from support.commands import finish, output_of, wait_until
from support.elastic_job import RANK, ElasticJob, layout_in, signal_agent
from support.lab import running_lab
from support.standing_job import assert_nothing_is_left, kill

NODES = [f"node{number}" for number in range(1, 5)]
DISCOVERY = ["--host-discovery-script", "cat ~/listed"]


@pytest.fixture(scope="module")
def running(build_dir):
    with running_lab(build_dir, "-n", "4") as lab:
        yield lab


@pytest.fixture
def lab(running):
    yield running
    assert_nothing_is_left(running, ["head", *NODES])


def list_hosts(lab, *hosts):
    lab.write("listed.new", "".join(f"{host}\n" for host in hosts))
    (lab.home / "listed.new").rename(lab.home / "listed")


def test_a_job_grows_and_shrinks_with_its_discovery_script(lab):
    list_hosts(lab, "node1")
    words = [*DISCOVERY, "--min-np", 2, "--max-np", 5, "--tf-config", "--output-dir", "logs"]
    job = ElasticJob(lab, *words)
    job.wait_for("err", "to list 2 slots; it lists 1")
    list_hosts(lab, "node1:2")
    assert job.layout(0) == "1 1"
    list_hosts(lab, "node1:2", "node2:2", "node3:2", "node4:2")
    assert job.layout(1) == "1 1 2 2 3"
    assert job.read("saved") == 2 * "saved 0\n"
    assert not lab.processes_of_alice("node4")
    list_hosts(lab, "node2:2", "node3:2")
    assert job.layout(2) == "2 2 3 3"

    list_hosts(lab)
    job.wait_for("err", "for more hosts")
    list_hosts(lab, "node4:3")
    assert job.layout(3) == "4 4 4"
    job.stop()
    assert job.restarts()[0] == "restart with node2, node3, on 5 ranks"
    assert "attempt 1 4 5 node3" in job.read("logs/rank.4/stdout")


def test_a_script_that_fails_later_changes_nothing(lab):
    list_hosts(lab, "node1", "node2")
    job = ElasticJob(lab, *DISCOVERY)
    assert job.layout(0) == "1 2"
    (lab.home / "listed").unlink()
    job.wait_for("err", "keeping the hosts that it listed last")
    list_hosts(lab, "node1", "node2", "node3")
    assert job.layout(1) == "1 2 3"
    job.stop()
    assert job.read("err").count("keeping the hosts") == 1


def test_a_lost_host_returns(lab):
    words = ["-H", "node[1-3]", "--min-np", 1, "--max-np", 3, "--fanout", 1]
    job = ElasticJob(lab, *words, "--blacklist-cooldown-range", 1, 1)
    assert job.layout(0) == "1 2 3"
    with lab.firewall("node2", "tcp dport 22 tcp flags syn reject with tcp reset"):
        signal_agent(lab, "node2")
        assert job.layout(1) == "1 3"
        job.wait_for("err", "node2 cannot join, and is left out for 1 s: ")
    assert job.layout(2) == "1 3 2"
    job.stop()


def test_a_sick_newcomer_does_not_disturb_the_job(lab):
    list_hosts(lab, "node1")
    job = ElasticJob(lab, *DISCOVERY, "--health-check", "[ ! -e sick.$(hostname) ]")
    assert job.layout(0) == "1"
    (job.folder / "sick.node2").touch()
    list_hosts(lab, "node1", "node2")
    job.wait_for("err", "on node2, --health-check exited with status 1")
    assert job.read("saved") == ""
    (job.folder / "sick.node2").unlink()
    assert job.layout(1) == "1 2"
    job.stop()


def test_a_job_that_waits_for_hosts_can_be_ended(lab):
    list_hosts(lab, "node1")
    job = ElasticJob(lab, *DISCOVERY)
    assert job.layout(0) == "1"
    list_hosts(lab)
    job.wait_for("err", "for more hosts")
    kill(lab, "head", "INT", job.pid("launcher"))
    assert job.status() == 128 + signal.SIGINT


def test_xruns_join_and_leave_a_job_with_a_range_of_nodes(lab):
    words = ["--nnodes", "1:3", "--rdzv-backend", "c10d", "--rdzv-endpoint", "node1:22051"]
    words += ["--rdzv-conf", "last_call_timeout=0", "--no-python", "sh", "-c"]
    lab.write("out", "")

    def join(node, *own):
        return lab.start(node, "xrun", *own, *words, f"exec >>out; {RANK}")

    def layout(attempt):
        return wait_until(lambda: layout_in((lab.home / "out").read_text(), attempt), 40)

    first = join("node1")
    assert layout(0) == "1"
    second = join("node2", "--nproc-per-node", 2)
    assert layout(1) == "1 2 2"
    stranger = finish(join("node4", "--rdzv-id", "another"))
    assert stranger.returncode == 2 and "a job needs one id" in stranger.stderr
    third = join("node3")
    assert layout(2) == "1 2 2 3"
    # The job is full, so this one stands by.
    fourth = join("node4")
    wait_until(lambda: any("xrun-agent" in line for line in lab.processes_of_alice("node4")))
    signal_agent(lab, "node3")
    assert layout(3) == "1 2 2 4"
    assert finish(third).returncode == 125
    lab.write("stop", "")
    for each in (first, second, fourth):
        output_of(finish(each))
