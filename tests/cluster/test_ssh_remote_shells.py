"""--remote-shell with programs that are not ssh. kubectl is a stand-in."""

import json
import os
import re
import signal

import pytest

from support.commands import finish, only_message, output_of, sorted_lines, wait_until
from support.lab import PREFIX
from support.task_stand_ins import FOLDER, WORKERS, lab_with_stand_ins, tasks_of

KUBECTL = f"{FOLDER}/kubectl exec"
# Like Kubeflow's kubexec.sh, it traces itself, and does not pass stdin on.
KUBEXEC = f'set -x; pod=$1; shift; {KUBECTL} $pod -- /bin/sh -c "$*"'
WITH_STDIN = f'pod=$1; shift; exec {KUBECTL} -i $pod -- /bin/sh -c "$*"'

NO_CALLS = "iif eth0 tcp flags == syn tcp dport != 2200"


@pytest.fixture(scope="module")
def site(build_dir):
    with lab_with_stand_ins(build_dir) as lab:
        for node in WORKERS:
            lab.admin(node, "kill $(cat /run/sshd.pid)")
        yield lab


@pytest.fixture
def lab(site):
    tasks_of(site)
    yield site
    site.assert_alice_runs_nothing(["head", *WORKERS])


def xrun_through(lab, script, *words, hosts="node1,node2:2"):
    shell = lab.write("shell.sh", f"#!/bin/sh\n{script}\n", 0o755)
    return ["head", "xrun", "--remote-shell", shell, "-H", hosts, *words]


@pytest.mark.parametrize(
    "script",
    [
        KUBEXEC,
        WITH_STDIN + " >/dev/null",
        f'printf "no newline"; pod=$1; shift; {KUBECTL} $pod -- "$@"',
        "read -r eaten; " + WITH_STDIN,
        f'pod=$1; shift; {KUBECTL} $pod -- sh -c "mkfifo /tmp/$$; $* <>/tmp/$$"',
    ],
    ids=["kubexec", "only-stdin", "no-shell", "stdin-partly-read", "stdin-silent"],
)
def test_a_job_runs_through_a_wrapper(lab, script):
    program = ["--stdin", 2, "sh", "-c", "echo $(hostname) $(cat); probe"]
    result = lab.run(*xrun_through(lab, script, *program), input="typed")
    assert sorted_lines(result) == ["node1", "node2", "node2 typed", "ready size=3"]
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("stdout", "calls"), [(" >/dev/null", "accept"), ("", "reject with tcp reset"), ("", "drop")]
)
def test_a_ticket_that_comes_late_on_stdin_is_taken(lab, stdout, calls):
    # The rank outlasts a call that is never answered.
    words = ["--start-timeout", 16, "sh", "-c", f"sleep {4 if calls == 'drop' else 0}; echo up"]
    late = (
        f'exec 3<&0; pod=$1; shift; {KUBECTL} -i $pod -- /bin/sh -c "$*" < <(sleep 4; exec cat <&3)'
    )
    shell = f"exec bash -c '{late}' - \"$@\"{stdout}"
    with lab.firewall("node1", f"{NO_CALLS} {calls}"):
        result = lab.run(*xrun_through(lab, shell, *words, hosts="node1"))
    assert (output_of(result), result.stderr) == ("up\n", "")


def test_an_agent_does_not_take_its_own_port_for_the_launchers(lab):
    """Both hosts have docker0's address."""
    words = ["--port-range", "22000-22000", "true"]
    with lab.firewall("head", "iif eth0 tcp dport 22000 tcp flags == syn reject with tcp reset"):
        result = lab.run(*xrun_through(lab, KUBEXEC, *words, hosts="node1,node2"))
    assert re.search("cannot reach the launcher.*172.17.0.1: Connection refused", result.stderr)


def test_an_agent_without_stdin_stops_calling_when_the_launcher_is_killed(lab):
    words = ["--port-range", "22000-22000", "--start-timeout", 600, "true"]
    with lab.firewall("head", "iif eth0 tcp dport 22000 tcp flags == syn drop"):
        process = lab.start(*xrun_through(lab, KUBEXEC, *words, hosts="node1,node2"))
        wait_until(lambda: "10.77.0.254:22000" in lab.admin("node1", "ss -tn state syn-sent"))
        os.killpg(process.pid, signal.SIGKILL)
        finish(process)
        lab.assert_alice_runs_nothing(WORKERS)


def test_the_command_line_holds_no_key_and_the_call_keeps_to_the_port_range(lab):
    words = ["--port-range", "22000-22000", "--start-timeout", 40, "echo", "up"]
    rule = "iif eth0 tcp flags == syn tcp dport != { 2200, 22000 } reject"
    with lab.firewall("node1", rule):
        assert output_of(lab.run(*xrun_through(lab, KUBEXEC, *words))) == 3 * "up\n"
    agent = f"{PREFIX}/bin/xrun-agent --may-ask-for-ticket 22000,22000,0,20000"
    assert tasks_of(lab) == [f"{node} /bin/sh -c {agent}" for node in ("node1", "node2")]


def test_an_agents_path_stays_text(lab):
    folder = "my $(touch oops)'s"
    (lab.home / folder).symlink_to("xrun/bin")
    words = ["--agent-path", f"/home/alice/{folder}/xrun-agent", "hostname"]
    assert output_of(lab.run(*xrun_through(lab, KUBEXEC, *words, hosts="node1"))) == "node1\n"
    assert not (lab.home / "oops").exists()


@pytest.mark.parametrize(
    ("script", "words", "expected"),
    [
        (KUBEXEC, ["-H", "node9"], 'node9: shell.sh exited with status 1: .*"node9" not found'),
        (KUBEXEC, ["--agent-path", "/none"], "status 127: .*/none: not found"),
        (KUBEXEC, ["--nic", "ib9"], "no interface matches --nic ib9"),
        ("exit 0", [], "must wait for the command that it runs"),
        (KUBEXEC.replace("$*", "$* >/dev/null"), [], "stdout leads nowhere; .*kubectl exec -i"),
        (KUBEXEC + " >/dev/null", ["--start-timeout", 6], "in vain; .*kubectl exec -i"),
    ],
    ids=["no-pod", "no-agent", "no-nic", "detaches", "no-streams", "no-streams-unseen"],
)
def test_a_failed_start_is_explained(lab, script, words, expected):
    result = lab.run(*xrun_through(lab, script, *words, "true", hosts="node1"))
    assert result.returncode == 125
    assert re.search(expected, only_message(result))


def test_a_firewall_that_stops_the_call_is_named(lab):
    with lab.firewall("node1", f"{NO_CALLS} reject with tcp reset"):
        result = lab.run(*xrun_through(lab, KUBEXEC, "true", hosts="node1"))
    assert re.search(
        r"shell.sh drops stdin.*10.77.0.1: Connection refused.*--port-range", only_message(result)
    )


def test_killing_the_launcher_ends_the_ranks(lab):
    process = lab.start(*xrun_through(lab, KUBEXEC, "sh", "-c", "echo up; exec sleep 1000"))
    assert [process.stdout.readline() for _ in range(3)] == 3 * ["up\n"]
    assert any("sleep" in line for line in lab.processes_of_alice("node2"))
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    wait_until(lambda: not lab.processes_of_alice("node2"))


def test_the_dry_run_and_the_doctor_name_the_remote_shell(lab):
    plan = json.loads(output_of(lab.run(*xrun_through(lab, KUBEXEC, "--dry-run", "--json"))))
    assert [host["start"] for host in plan["hosts"]] == 2 * ["shell.sh"]
    assert tasks_of(lab) == []
    assert "started by shell.sh" in output_of(lab.run(*xrun_through(lab, KUBEXEC, "--doctor")))
