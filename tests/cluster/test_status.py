"""Looking into a job from another shell. In the lab, where the only jobs are the test's own."""

import contextlib
import json
import os
import pty
import re
import select
import signal

import pytest

from support.commands import finish, only_message, output_of, wait_until
from support.lab import PATH, PREFIX, running_lab
from support.login_node import await_ranks, refusal, status, submitted
from support.mpis import NAMES, mpi_program

HOSTS = ["-H", "node[1-3]:2"]
AWAIT_FILE = "until [ -e {0} ]; do sleep 0.05; done"
REQUEST = "03000000 00000000 47 000000"  # a StatusRequest for the summary


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as running:
        yield running


def as_json(lab, *words):
    return json.loads(output_of(status(lab, *words, "--json")))


def rows(text):
    return [re.split(r"  +", line) for line in text.splitlines()]


@contextlib.contextmanager
def running_job(lab, *words, under=(), **options):
    """Gives the job's entry in the list."""
    before = {job["job_id"] for job in as_json(lab)["jobs"]}
    process = lab.start("head", *under, "xrun", "--grace", 1, *words, **options)
    [job] = wait_until(lambda: [j for j in as_json(lab)["jobs"] if j["job_id"] not in before])
    try:
        yield job
    finally:
        lab.run("head", "kill", "-KILL", job["pid"])
        os.killpg(process.pid, signal.SIGCONT)  # nsenter stops when its child does
        finish(process)


def await_phases(lab, job, phases):
    def look():
        seen = as_json(lab, job["job_id"])
        return [rank["phase"] for rank in seen["ranks"]] == phases and seen

    return wait_until(look, timeout=40)


def slow_agent(lab, go):
    wait = f"[ $(hostname) != node2 ] || {AWAIT_FILE.format(go)}"
    script = f'#!/bin/sh\n{wait}\nexec xrun/bin/xrun-agent "$@"\n'
    return ["--agent-path", lab.write(f"agent-{go}", script, 0o755)]


def test_a_stall_is_shown_with_its_stacks(lab):
    with running_job(lab, "--fanout", 1, *HOSTS, "holdup.py", "skip", 5) as job:
        seen = await_phases(lab, job, ["waiting"] * 5 + ["joined"])
        odd = seen["ranks"][5]
        assert (seen["awaited"], odd["last_line"], odd["waits_for"]) == ([5], "saving", None)
        environment = lab.run("node3", "cat", f"/proc/{odd['pid']}/environ").stdout.split("\0")
        assert {"XRUN_RANK=5", f"XRUN_JOB_ID={job['job_id']}"} <= set(environment)

        text = output_of(status(lab, job["job_id"][:5], "--stacks"))
    call = "#3 allreduce(3 x f32, sum)"
    assert ["5", "node3", str(odd["pid"]), "-", "joined", call, "-"] in rows(text)
    assert re.search(r"^4 +node3 +\d+ +- +waiting +#4 allreduce\(4 x .*\) +5$", text, re.M)
    assert "waiting for rank 5 on node3 in call 4" in text
    assert re.search(
        r"^stack of rank 5 on node3:\n(  .*\n)*  .*(Py_RunMain|write_check)", text, re.M
    )


def test_jobs_are_listed_and_found_by_any_name(lab):
    assert output_of(status(lab)) == "you have no job on head\n"
    salloc = ["salloc", "-N1", "-n2", "-w", "node1"]
    script = r"printf '\033]0;x\007\302\233\377\n'; sleep 1000 # " + "\x1b[2J"
    with (
        running_job(lab, *HOSTS, "sleep", 1000) as first,
        running_job(
            lab,
            "sh",
            "-c",
            f"[ $XRUN_RANK = 1 ] || exec probe; {script}",
            under=salloc,
            errors="replace",
        ) as second,
    ):
        await_phases(lab, first, ["running"] * 6)
        slurm_id = output_of(lab.run("head", "squeue", "-ho", "%i")).strip()
        listed = rows(output_of(status(lab)))
        assert listed[1][:6] == [first["job_id"], str(first["pid"]), "-", "running", "6", "3"]
        assert listed[2][:3] == [second["job_id"], str(second["pid"]), slurm_id]
        assert as_json(lab, first["pid"])["job_id"] == first["job_id"]
        assert as_json(lab, slurm_id)["job_id"] == second["job_id"]
        await_phases(lab, second, ["in init", "running"])
        wait_until(lambda: as_json(lab, slurm_id)["ranks"][1]["last_line"])
        text = output_of(status(lab, slurm_id))
        assert "waiting for rank 1 on node1 to join" in text
        assert r"'\xc2\x9b\xff'" in text
        for words, error in [
            (["--stacks"], "name one of these"),
            (["xyz"], "no job 'xyz' on head"),
        ]:
            result = status(lab, *words)
            assert result.returncode == 2 and error in result.stderr
    assert as_json(lab)["jobs"] == []


def test_a_suspended_launcher_and_a_silent_host(lab):
    with running_job(lab, *HOSTS, "sleep", 1000) as job:
        await_phases(lab, job, ["running"] * 6)
        lab.admin("head", f"kill -STOP {job['pid']}")
        assert as_json(lab)["jobs"][0]["state"] == "suspended"
        assert "the launcher is stopped" in output_of(status(lab, job["job_id"]))
        lab.admin("head", f"kill -CONT {job['pid']}")
        lab.control("cut", "node2")
        try:
            text = output_of(status(lab, job["job_id"]))
        finally:
            lab.control("heal", "node2")
    assert [row[4] for row in rows(text)[3:9:2]] == ["running", "no answer", "running"]
    assert text.endswith("\nno answer from node2\n")


def test_other_users_are_turned_away_in_both_directions(lab):
    connect = """import socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect("\\0" + sys.argv[1])
try:
    s.sendall(bytes.fromhex(sys.argv[2]))
    print(len(s.recv(999)) > 0)
except ConnectionError:
    print(False)"""
    pretend = """import socket, sys
s = socket.socket(socket.AF_UNIX)
s.bind("\\0" + sys.argv[1])
s.listen()
print(flush=True)
print(s.accept()[0].recv(999))"""
    with running_job(lab, "sleep", 1000):
        name = re.search(r"@(xrun-status/\S+)", lab.admin("head", "cat /proc/net/unix"))[1]
        words = ["head", "python3", "-c", connect, name, REQUEST]
        assert output_of(lab.run(*words)) == "True\n"
        assert output_of(lab.run_as_stranger(*words)) == "False\n"
    become = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    impostor = lab.start("head", *become, "python3", "-c", pretend, name, root=True)
    impostor.stdout.readline()
    assert as_json(lab)["jobs"] == []
    assert output_of(finish(impostor)) == "b''\n"


def test_a_slow_start_is_shown_to_status_and_on_a_terminal(lab):
    ours, theirs = pty.openpty()
    shown = bytearray()

    def shows(text):
        if select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 4096))
        return f"xrun: starting: {text}\r\n".encode() in shown

    script = "[ $XRUN_RANK != 4 ] || sleep 1000; probe"
    with running_job(lab, *HOSTS, *slow_agent(lab, "go"), "sh", "-c", script, stderr=theirs) as job:
        wait_until(lambda: shows("2 of 3 agents up"))
        text = output_of(status(lab, job["job_id"]))
        assert re.search(r": starting, .*\n2 of 3 agents up; waiting for .* on node2\n", text)
        assert text.count("not started") == 6
        lab.write("go", "")
        wait_until(lambda: shows("5 of 6 ranks joined"))
    os.close(ours)
    os.close(theirs)


def test_a_timeout_shows_the_ranks_and_their_stacks(lab):
    script = "[ $XRUN_RANK != 3 ] || { mkfifo /tmp/f; exec cat /tmp/f; }; exec sleep 1000"
    result = lab.run("head", "xrun", *HOSTS, "--timeout", 4, "sh", "-c", script)
    assert result.returncode == 124
    assert only_message(result) == "xrun: the job has run for 4 s (--timeout)"
    assert "starting:" not in result.stderr
    assert len(re.findall(r"^xrun:   \d +node\d +\d+ +- +running", result.stderr, re.M)) == 6
    groups = re.findall(r"^xrun:   stack of (.*):", result.stderr, re.M)
    assert groups == ["rank 3 on node2", "ranks 0-2,4-5 on node[1-3]"], result.stderr


@pytest.mark.parametrize("program", ["probe", NAMES[0]])
def test_the_report_has_each_ranks_timeline(lab, program):
    program = program if program == "probe" else mpi_program(lab, program)
    script = f"[ $XRUN_RANK != 3 ] || sleep 0.5; exec {program}"
    output_of(lab.run("head", "xrun", *HOSTS, "--report", "r.json", "sh", "-c", script))
    report = json.loads((lab.home / "r.json").read_text())
    [attempt] = report["attempts"]
    assert [rank["host"] for rank in attempt["ranks"]] == sorted(["node1", "node2", "node3"] * 2)
    for rank in attempt["ranks"]:
        times = [attempt["started"], rank["started"], rank["joined"], rank["ended"]]
        assert times == sorted(times) and times[-1] <= attempt["ended"] <= report["seconds"]
    assert attempt["ranks"][3]["joined"] - attempt["started"] >= 0.45


def test_ssh_serves_where_srun_does_not(lab):
    lab.run("head", "mkdir", "-p", "refusing", "hanging", "old")
    lab.write("refusing/srun", "#!/bin/sh\necho 'srun: not at this site' >&2; exit 1\n", 0o755)
    lab.write("hanging/srun", "#!/bin/sh\nexec sleep 600\n", 0o755)
    lab.write("old/xrun", '#!/bin/sh\necho "xrun: unknown option $1" >&2; exit 2\n', 0o755)
    shell = '#!/bin/sh\necho "$@" >shell-words; printf Welcome; exec ssh "$@"\n'
    chatty = {"remote-shell": lab.write("chatty", shell, 0o755)}
    settings = {"XRUN_OPT_CONFIG": lab.write("chatty.json", json.dumps(chatty))}

    def with_srun(folder):
        return {"PATH": f"/home/alice/{folder}:{PATH}"}

    with submitted(lab, "sbatch -w node2", "xrun sleep 600") as job:
        heading = f"job {await_ranks(lab, job)['job_id']}"
        result = status(lab, job, env=with_srun("refusing") | settings)
        assert output_of(result).startswith(heading)
        assert (lab.home / "shell-words").read_text() == f"node2 {PREFIX}/bin/xrun --status-relay\n"

        closed = ["--ssh-option", "Port=23", "--start-timeout", 1]
        why = refusal(lab, job, *closed, env=with_srun("hanging"), exit_status=125)
        assert "srun did not answer in 1 s" in why and "port 23: Connection refused" in why
        why = refusal(lab, job, "--agent-path", "old/xrun-agent", exit_status=125)
        assert why.count("finds an xrun there that is older than 0.2") == 2
        assert "you have no job" in refusal(lab, f"{job};touch made")
        assert not (lab.home / "made").exists()
    lab.assert_alice_runs_nothing(["head", "node2"])


def test_a_launcher_under_salloc_on_another_host_is_followed(lab):
    salloc = ["salloc", "-N2", "-n2", "-w", "node[1-2]", "xrun", "sleep", 600]
    process = lab.start("node3", *salloc)
    job = re.search(r"allocation (\d+)", process.stderr.readline())[1]
    try:
        await_ranks(lab, job)
        viewer = lab.start("head", "xrun", "--status", job, "--follow")
        lab.control("cut", "node2")
        wait_until(
            lambda: re.match(r"1 +node2 +no answer .* silent host", viewer.stdout.readline())
        )
    finally:
        lab.control("heal", "node2")
        lab.run("node3", "sh", "-c", "kill $(pgrep -ox xrun)")
        finish(process)
    assert "ended with status 143" in output_of(finish(viewer))
