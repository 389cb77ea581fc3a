"""What spares, growth and health checks accept, and how they show in a plan."""

import json
from pathlib import Path

import pytest

from support.commands import finish, only_message, output_of, wait_until


def plan_of(xrun, *words):
    plan = json.loads(output_of(xrun("--dry-run", "--json", *words)))
    return {
        host["name"]: "spare" if host.get("spare") else len(host["ranks"]) for host in plan["hosts"]
    }


@pytest.fixture
def script(tmp_path):
    def write(text):
        path = tmp_path / "find hosts"
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return ["--host-discovery-script", path]

    return write


@pytest.mark.parametrize(
    ("words", "hosts"),
    [
        ("-H a:2,b:2,c:2 --spare-nodes 1", {"a": 2, "b": 2, "c": "spare"}),
        ("-H a,b,c -np 8 --spare-nodes 1", {"a": 4, "b": 4, "c": "spare"}),
        ("-H a:2,b:2,c:2 -np 2 --max-np 5", {"a": 2, "b": 2, "c": 1}),
        ("-H a:4,b:4,c:4 -N 2 --max-np 9 --spare-nodes 1", {"a": 2, "b": 2, "c": "spare"}),
        (
            "-H a,b,c,d --nnodes 2 --nproc-per-node 2 --spare-nodes 1",
            {"a": 2, "b": 2, "c": "spare"},
        ),
    ],
)
def test_plan(xrun, words, hosts):
    assert plan_of(xrun, *words.split(), "train.py") == hosts


def test_a_discovery_script_prints_a_host_file(xrun, script):
    words = script(r"printf '\357\273\277a:2\r\n# none\r\nb\r\nc slots=1\r\n'")
    assert plan_of(xrun, *words, "--slots-per-host", 3, "true") == {"a": 2, "b": 3, "c": 1}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-H a,b --spare-nodes 2 true", "--spare-nodes 2 leaves no host for the ranks"),
        ("--spare-nodes 1 true", "since this machine has only 1 host"),
        ("-H a:4,b:2 --spare-nodes 1 true", "the spare b has 2 slots, but each other host runs"),
        ("-H a:4 -np 4 --max-np 2 true", "-np is 4, but --max-np is 2"),
        ("-H a:4 --min-np 4 --max-np 2 true", "--min-np is 4, but --max-np is 2"),
        ("--max-np 4 -np 1 true : -np 1 true", "--max-np cannot go with several programs"),
        ("-H a --host-discovery-script x true", "or a list of hosts, not both"),
        ("--host-discovery-script ./missing true", "'./missing' exited with status 127"),
    ],
)
def test_refusal(xrun, words, message):
    result = xrun("--dry-run", *words.split())
    assert result.returncode == 2 and message in only_message(result)


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("echo no credentials >&2; exit 4", 2, "exited with status 4: 'no credentials'"),
        ("echo localhost:many", 2, "line 1, 'localhost:many'"),
        ("exec sleep 600", 2, "did not end in 2 s (--start-timeout)"),
        ("true", 124, "gave up after 3 s (--elastic-timeout) waiting for"),
    ],
)
def test_a_script_that_gives_no_hosts(xrun, script, text, status, message):
    result = xrun(*script(text), "--start-timeout", 2, "--elastic-timeout", 3, "true")
    assert result.returncode == status and message in result.stderr


def test_the_jobs_timeout_covers_the_wait_for_its_first_hosts(xrun, script):
    result = xrun(*script("true"), "--timeout", 1, "true")
    assert result.returncode == 124 and "gave up after 1 s (--timeout)" in result.stderr


def test_status_and_report_of_a_job_that_waits_for_hosts(xrun, script, tmp_path):
    words = [*script("[ -e ran ] || echo localhost"), "--report", "report.json"]
    job = xrun.start(*words, "sh", "-c", "touch ran; exec sleep 600")
    wait_until(
        lambda: "waiting for more hosts" in xrun("--status", "--launcher", "local", job.pid).stdout
    )
    job.terminate()
    assert finish(job).returncode == 143
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["reason"] == "ending the job on SIGTERM"
    assert "has stopped listing localhost" in report["attempts"][0]["reason"]


def test_a_failed_check_before_a_restart_is_xruns_failure(xrun):
    result = xrun("--max-restarts", 2, "--health-check", "[ $XRUN_ATTEMPT = 0 ]", "false")
    assert result.returncode == 125 and "not restarting: on " in result.stderr


def test_the_health_check_runs_before_each_attempt_with_the_jobs_variables(xrun, tmp_path):
    check = ["--health-check", "echo check $XRUN_ATTEMPT $OWN >>log", "-x", "OWN=x"]
    rank = "echo rank $XRUN_ATTEMPT >>log; [ $XRUN_ATTEMPT = 1 ]"
    output_of(xrun(*check, "--wdir", tmp_path, "--max-restarts", 1, "sh", "-c", rank))
    assert (tmp_path / "log").read_text() == "check 0 x\nrank 0\ncheck 1 x\nrank 1\n"


@pytest.mark.parametrize("ending", ["exit 0", "wait"])
def test_a_health_check_leaves_nothing_behind(xrun, tmp_path, ending):
    check = f"sleep 600 & echo $! >{tmp_path}/pid; {ending}"
    result = xrun("--health-check", check, "--start-timeout", 3, "echo", "ran")
    if ending == "wait":
        assert (result.returncode, result.stdout) == (125, "")
        assert "--health-check did not end in 3 s (--start-timeout)" in only_message(result)
    else:
        assert (output_of(result), result.stderr) == ("ran\n", "")
    pid = (tmp_path / "pid").read_text().strip()
    wait_until(lambda: not Path("/proc", pid).exists())
