"""--report-html on several hosts."""

import re

import pytest

from support.commands import finish
from support.elastic_job import ElasticJob, signal_agent
from support.lab import running_lab
from support.mpis import mpi_program
from support.report_page import Page

REPORT = ["--report-html", "page.html"]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3") as running:
        yield running


def test_a_lost_host_keeps_its_history_and_the_job_changes_size(lab):
    job = ElasticJob(lab, *REPORT, "-H", "node[1-3]:2", "--min-np", 2, "--fanout", 1)
    assert job.layout(0) == "1 1 2 2 3 3"
    signal_agent(lab, "node2")
    assert job.layout(1) == "1 1 3 3"
    job.stop()
    page = Page(job.folder / "page.html")
    assert page.text().startswith("Succeeded after 1 restart")
    hosts = [["node1", "node2", "node3"], ["node1", "node3"]]
    assert [world["hosts"] for world in page.worlds] == hosts
    assert re.fullmatch(r"[SIa-u]+\.*", page.states(2, world=0))
    assert page.worlds[0]["ranks"][2][3] == -1  # its end was never heard of
    assert "lost contact with the agent on node2" in page.text("attempts")
    assert "rank 3 on node3 attempt 1 3 4 node3" in page.text("output")


def test_a_spawned_rank_can_be_the_culprit(lab):
    program = [mpi_program(lab, "mpich5", "mpi_family"), "fault=kill"]
    words = ["xrun", *REPORT, "-H", "node1:3,node2", "-np", 2, *program]
    assert lab.run("node1", *words, env={"MPIR_CVAR_CH4_NETMOD": "ofi"}).returncode == 137
    page = Page(lab.home / "page.html")
    assert page.text().startswith("Failed Culprit: rank 1 of spawn 1 on node2")
    assert [(world["spawn"], world["culprit"]) for world in page.worlds] == [(0, -1), (1, 1)]
    assert re.search("[SIa-u]", page.states(1, world=1))


def test_with_an_xrun_on_each_node_the_page_has_the_output_of_all(lab):
    flags = ["--rdzv-endpoint", "node1:21000", "--nnodes", 2, "--no-python"]
    xruns = [
        lab.start(node, "xrun", *flags, "--report-html", f"{node}.html", "hostname")
        for node in ["node1", "node2"]
    ]
    assert [finish(each).stdout for each in xruns] == ["node1\n", "node2\n"]
    assert not (lab.home / "node2.html").exists()
    output = Page(lab.home / "node1.html").text("output")
    assert output == "Last output rank 0 on node1 node1 rank 1 on node2 node2"
