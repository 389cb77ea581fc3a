"""Checking in through the tree, and starting without some of the hosts."""

import re

import pytest

from support.batch_jobs import sbatch
from support.commands import finish, only_message, output_of, sorted_lines, wait_until
from support.lab import PREFIX, running_lab

NODES = [f"node{number}" for number in range(1, 8)]
# node1 and node2 hang from the launcher, node3 and node4 from node1, and node7 from node3.
TREE = ["--fanout", 2, "-H", "node[1-7]"]
SHOW_HOST = ["sh", "-c", "probe >/dev/null && echo $(hostname) $XRUN_ADDR"]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "7", "--slurm") as running:
        yield running


def all_but(*missing):
    return [f"{node} 10.77.0.{node[-1]}" for node in NODES if node not in missing]


def agent_that(lab, deed, on):
    script = f"#!/bin/sh\ncase $(hostname) in {on}) {deed};; esac\nexec {PREFIX}/bin/xrun-agent\n"
    return ["--agent-path", lab.write("odd-agent", script, 0o755)]


def assert_went_without(lab, result, node, reason):
    assert sorted_lines(result) == all_but(node)
    assert re.match(f"xrun: {reason}", result.stderr), result.stderr
    lab.assert_alice_runs_nothing(NODES)


def test_only_the_launchers_children_shake_hands_with_it(lab):
    # A TLS client's first record begins 0x16 0x03. Linux's TCP header has 32 bytes.
    with lab.firewall("head", "ip saddr 10.77.0.3-10.77.0.7 @th,256,16 0x1603 drop"):
        assert sorted_lines(lab.run("head", "xrun", *TREE, *SHOW_HOST)) == all_but()
        flat = lab.run("head", "xrun", "-H", "node[1-3]", "--start-timeout", 2, "true")
    assert "start the agent on node3" in only_message(flat)


def test_a_late_parent_is_named_alone_and_its_subtree_waits_for_it(lab):
    late = agent_that(lab, "until [ -e ~/come ]; do sleep 0.05; done", on="node1")
    job = lab.start("head", "xrun", *TREE, *late, *SHOW_HOST)
    status = "xrun --status $(pgrep -ox xrun)"
    wanted = "6 of 7 agents up; waiting for .* to start the agent on node1\n"
    try:
        wait_until(lambda: re.search(wanted, lab.run("head", "sh", "-c", status).stdout))
    finally:
        lab.write("come", "")
    assert sorted_lines(finish(job)) == all_but()


def test_a_child_that_cannot_reach_its_parent_says_so(lab):
    with lab.firewall("node3", "ip saddr 10.77.0.7 meta l4proto tcp reject with tcp reset"):
        result = lab.run("head", "xrun", *TREE, "true")
    assert result.returncode == 125
    assert re.match("xrun: node7 cannot reach node3 .*10.77.0.3: Conn", only_message(result))
    lab.assert_alice_runs_nothing(NODES)


@pytest.mark.parametrize("node", ["node1", "node3", "node6"])
def test_min_np_starts_without_a_host_that_refuses_ssh(lab, node):
    with lab.firewall(node, "tcp dport 22 reject with tcp reset"):
        result = lab.run("head", "xrun", *TREE, "--min-np", 6, *SHOW_HOST)
    assert_went_without(lab, result, node, f"cannot start the agent on {node}: .*refused")


@pytest.mark.parametrize("node", ["node1", "node6"])
def test_min_np_starts_without_a_silent_host_at_the_deadline(lab, node):
    with lab.firewall(node, "ip saddr 10.77.0.0/24 drop"):
        result = lab.run("head", "xrun", *TREE, "--min-np", 6, "--start-timeout", 8, *SHOW_HOST)
    assert_went_without(lab, result, node, rf"[^\n]*the agent on {node}\b(?!,)")


def test_min_np_does_not_start_with_too_few(lab):
    with lab.firewall("node1", "tcp dport 22 reject with tcp reset"):
        result = lab.run("head", "xrun", *TREE, "--min-np", 7, "touch", "too-few")
    assert result.returncode == 125 and "cannot start the agent on node1" in only_message(result)
    assert not (lab.home / "too-few").exists()
    lab.assert_alice_runs_nothing(NODES)


@pytest.mark.parametrize("node", ["node3", "node5"])
def test_min_np_leaves_out_a_host_behind_a_firewall_and_not_those_who_call_it(lab, node):
    rule = "ip saddr 10.77.0.1-10.77.0.7 tcp flags & (syn|ack) == syn reject with tcp reset"
    with lab.firewall(node, rule):
        result = lab.run("head", "xrun", *TREE, "--min-np", 1, *SHOW_HOST)
    assert_went_without(lab, result, node, rf"node\d cannot reach {node} port")


def await_links(lab, **counts):
    links = "ss -Htnp state established | grep -c xrun-agent || true"
    wait_until(lambda: all(int(lab.admin(node, links)) == counts[node] for node in counts))


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_min_np_outlasts_a_parent_that_fails_after_its_children_have_checked_in(lab, signal):
    late = agent_that(lab, f"until [ -e ~/{signal} ]; do sleep 0.05; done", on="node6")
    words = ["--min-np", 6, "--heartbeat-timeout", 4, *late]
    job = lab.start("head", "xrun", *TREE, *words, *SHOW_HOST)
    await_links(lab, node1=3, node3=2)
    lab.admin("node1", f"kill -{signal} $(ps -C xrun-agent -o pid=)")
    lab.write(signal, "")
    result = finish(job)
    lab.admin("node1", "kill -CONT $(ps -C xrun-agent -o pid=) || true")
    assert_went_without(lab, result, "node1", "lost contact with the agent on node1")


def test_a_parent_that_is_cut_off_before_it_has_checked_in_is_named(lab):
    late = agent_that(lab, "exec cat >/dev/null", on="node1")
    job = lab.start("head", "xrun", *TREE, "--heartbeat-timeout", 2, *late, "true")
    # Beyond the handshake come heartbeats, once node3 has taken node7 as its child.
    link = "ss -Htinp state established | grep -A1 xrun-agent || true"
    wait_until(lambda: re.search(r"data_segs_in:([4-9]|\d\d)", lab.admin("node7", link)))
    with lab.firewall("node3", "ip saddr 10.77.0.0/24 drop"):
        result = finish(job)
    assert result.stderr.splitlines()[-1].startswith("xrun: node7 cannot reach node3 any more")


def test_one_srun_serves_a_deep_tree_and_outlasts_the_tasks_that_fail(lab):
    show = f"sh -c '{SHOW_HOST[2]}' 2>errors | sort"
    assert sbatch(lab, "-N7", f"xrun --fanout 2 {show}").splitlines() == all_but()

    failing = " ".join(agent_that(lab, "exit 3", on="node1|node5"))
    output = sbatch(lab, "-N7", f"xrun --fanout 2 --min-np 5 {failing} {show}")
    assert output.splitlines() == all_but("node1", "node5")
    errors = (lab.home / "errors").read_text()
    assert "srun reported a failure" in errors and "--start-timeout" not in errors


def test_agents_on_this_machine_form_a_tree_too(lab):
    words = ["--launcher", "local", "--fanout", 1, "-H", "a,b,c", "--min-np", 1, "probe"]
    assert output_of(lab.run("node1", "xrun", *words)) == "ready size=3\n"
