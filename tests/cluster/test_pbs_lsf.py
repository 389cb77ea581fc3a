"""Jobs under PBS and LSF, with stand-ins for pbs_tmrsh and blaunch. The script runs on node1."""

import json
import os
import re
import signal

import pytest

from support.commands import SOURCE_DIR, finish, only_message, output_of, sorted_lines, wait_until
from support.lab import PATH, PREFIX
from support.task_stand_ins import FOLDER, WORKERS, lab_with_stand_ins, tasks_of
from support.training import assert_loss_falls

GPU_VIEW = ["sh", "-c", "echo $XRUN_RANK $XRUN_GPU $CUDA_VISIBLE_DEVICES"]
GPU_VIEWS = ["0 0 0", "1 0 1,3", "2 1 1,3", "3 0 2"]
GRANTS = {
    "CUDA_VISIBLE_DEVICES": "0",
    "STAND_IN_GRANTS": "node2:CUDA_VISIBLE_DEVICES=1,3 node3:CUDA_VISIBLE_DEVICES=2",
}
TORQUE = {
    "PBS_ENVIRONMENT": "PBS_BATCH",
    "PBS_JOBID": "7.head",
    "PBS_NODEFILE": "/home/alice/nodefile",
    "PBS_TASKNUM": "1",
}
# Neither command is in PATH.
PBS = TORQUE | {"PBS_CONF_FILE": "/home/alice/pbs.conf"}
LSF = {"LSB_JOBID": "7", "LSB_MCPU_HOSTS": "node1 1 node2 2 node3 1 ", "LSF_BINDIR": FOLDER}
JOBS = {"pbs": (PBS, "pbs_tmrsh"), "lsf": (LSF, "blaunch")}
for_both = pytest.mark.parametrize(("job", "command"), JOBS.values(), ids=JOBS)


@pytest.fixture(scope="module")
def site(build_dir):
    with lab_with_stand_ins(build_dir) as lab:
        lab.write("nodefile", "node1\nnode2\nnode2\nnode3\n")
        lab.write("pbs.conf", "PBS_SERVER=head\nPBS_EXEC=/home/alice/site\n")
        yield lab


@pytest.fixture
def lab(site):
    site.write("job.out", "")
    tasks_of(site)
    yield site
    site.assert_alice_runs_nothing(WORKERS)
    assert not tickets(site)


def job_output(lab):
    return (lab.home / "job.out").read_text()


def with_command(lab, job, command, script):
    """The job's variables, with that script in place of the scheduler's command."""
    (lab.home / "broken").mkdir(exist_ok=True)
    lab.write(f"broken/{command}", f"#!/bin/sh\n{script}\n", 0o755)
    return job | {"PATH": f"/home/alice/broken:{PATH}"}


def tickets(lab):
    return list(lab.home.glob(".xrun-ticket-*"))


def starters(result):
    return dict(re.findall(r"^xrun: (\S+): agent started by (\w+)", result.stderr, re.M))


@pytest.mark.parametrize(
    ("job", "command"),
    [*JOBS.values(), (LSF | {"STAND_IN_NO_STDIN": "1"}, "blaunch")],
    ids=[*JOBS, "lsf-without-stdin"],
)
def test_ranks_get_their_own_nodes_gpus_and_stdin_from_the_stand_in(lab, job, command):
    script = "echo $XRUN_RANK $XRUN_GPU $CUDA_VISIBLE_DEVICES $(cat); probe >&2"
    argv = ["xrun", "-v", "--stdin", 3, "sh", "-c", script]
    result = lab.run("node1", *argv, env=job | GRANTS, input="typed")
    assert sorted_lines(result) == [*GPU_VIEWS[:3], "3 0 2 typed"]
    assert "ready size=4" in result.stderr
    assert starters(result) == {"node1": "xrun", "node2": command, "node3": command}
    assert job_output(lab) == ""


@pytest.mark.parametrize(("job", "script"), [(PBS, "train.pbs"), (LSF, "train.bsub")])
def test_the_example_scripts_commands_work_on_the_stand_in(lab, job, script):
    path = lab.write(script, (SOURCE_DIR / "conf" / script).read_text(), 0o755)
    result = lab.run("node1", path, env=job | {"PBS_O_WORKDIR": "/home/alice"})
    assert_loss_falls(output_of(result), 4, 3)
    assert len(tasks_of(lab)) == 2


def test_blaunchs_stand_in_does_not_carry_the_first_hosts_gpus_to_the_others(lab):
    first = {"CUDA_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES1": "0"}
    grants = {"STAND_IN_GRANTS": "node2:CUDA_VISIBLE_DEVICES2=1 node2:CUDA_VISIBLE_DEVICES3=3"}
    result = lab.run("node1", "xrun", *GPU_VIEW, env=LSF | first | grants)
    assert sorted_lines(result) == [*GPU_VIEWS[:3], "3"]


def test_torque_goes_by_ssh_and_its_file_names_each_hosts_gpus(lab):
    gpus = lab.write("gpufile", "node1-gpu0\nnode2-gpu3\nnode2-gpu1\nnode3-gpu2\n")
    result = lab.run("node1", "xrun", "-v", *GPU_VIEW, env=TORQUE | {"PBS_GPUFILE": gpus})
    assert sorted_lines(result) == GPU_VIEWS
    assert starters(result) == {"node1": "xrun", "node2": "libssh2", "node3": "libssh2"}
    assert "trying ssh" not in result.stderr
    refused = lab.run("node1", "xrun", "--launcher", "pbs", "true", env=TORQUE)
    assert refused.returncode == 2
    assert "needs pbs_tmrsh, which is not in PATH" in only_message(refused)


@for_both
def test_the_dry_run_and_the_doctor_name_the_stand_in(lab, job, command):
    hosts = ["-H", "node1,node2.lab,bob@node3,head"]
    plan = json.loads(output_of(lab.run("node1", "xrun", "--dry-run", "--json", *hosts, env=job)))
    assert [host["start"] for host in plan["hosts"]] == ["local", command, "ssh", "ssh"]
    insisting = ["--launcher", "pbs" if "PBS_JOBID" in job else "lsf"]
    assert "as the user 'bob'" in only_message(
        lab.run("node1", "xrun", *insisting, *hosts, "true", env=job)
    )
    assert tasks_of(lab) == []
    report = output_of(lab.run("node1", "xrun", "--doctor", "-H", "node2.lab", env=job))
    assert f"started by {command}\n" in report


@for_both
def test_a_stand_in_that_fails_gives_way_to_ssh_unless_it_was_asked_for(lab, job, command):
    job = with_command(lab, job, command, "echo no daemon >&2; exit 255")
    result = lab.run("node1", "xrun", "probe", env=job)
    assert output_of(result) == "ready size=4\n"
    assert re.search(f"trying ssh .*{command} exited .* 255: no daemon", only_message(result))

    launcher = "pbs" if "PBS_JOBID" in job else "lsf"
    result = lab.run("node1", "xrun", "--launcher", launcher, "probe", env=job)
    assert result.returncode == 125
    assert re.search(r"cannot start the agent on node\d: .*no daemon", only_message(result))

    report = output_of(lab.run("node1", "xrun", "--doctor", "-H", "node2", env=job))
    assert f"started by ssh, after {command} failed" in report


@pytest.mark.parametrize(
    ("home", "reason"),
    [("/tmp", "does not share this one's home"), ("/usr", "cannot write the ticket")],
)
def test_pbs_goes_by_ssh_if_the_ticket_cannot_wait_in_a_shared_home(lab, home, reason):
    result = lab.run("node1", "xrun", "probe", env=PBS | {"HOME": home})
    assert output_of(result) == "ready size=4\n"
    assert reason in only_message(result)


def test_a_ticket_that_pbs_fails_to_deliver_is_removed(lab):
    job = with_command(lab, PBS, "pbs_tmrsh", "ls -A >>job.out; exit 255")
    assert output_of(lab.run("node1", "xrun", "-H", "node2", "hostname", env=job)) == "node2\n"
    assert ".xrun-ticket-" in job_output(lab)
    assert not tickets(lab)


@for_both
def test_a_command_that_hangs_is_ended_and_leaves_no_ticket(lab, job, command):
    job = with_command(lab, job, command, "trap '' TERM; ls -A >>job.out; exec sleep 1000")
    result = lab.run("node1", "xrun", "--start-timeout", 2, "true", env=job)
    assert result.returncode == 124 and command in only_message(result)
    assert (".xrun-ticket-" in job_output(lab)) == (command == "pbs_tmrsh")
    assert not tickets(lab)
    lab.assert_alice_runs_nothing(["node1"])


def test_tickets_that_no_task_has_opened_go_when_xrun_is_killed(lab):
    job = with_command(lab, PBS, "pbs_tmrsh", "exec sleep 1000")
    process = lab.start("node1", "xrun", "true", env=job)
    wait_until(lambda: len(tickets(lab)) == 2)
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    wait_until(lambda: not tickets(lab))


def test_the_ticket_for_pbs_is_private_and_is_gone_before_the_agent_runs(lab):
    script = "#!/bin/sh\nstat -Lc '%a %h' /dev/stdin; exec " + f"{PREFIX}/bin/xrun-agent\n"
    agent = lab.write("agent", script, 0o755)
    output_of(lab.run("node1", "xrun", "-H", "node2", "--agent-path", agent, "true", env=PBS))
    assert job_output(lab) == "600 0\n"


def test_an_agent_that_fails_under_pbs_writes_why_in_the_jobs_output(lab):
    argv = ["xrun", "--launcher", "pbs", "-H", "node2", "--nic", "ib9", "true"]
    result = lab.run("node1", *argv, env=PBS)
    assert "the reason is in the PBS job's error output" in only_message(result)
    assert re.fullmatch(r"xrun-agent: no interface matches --nic ib9.*\n", job_output(lab))


@for_both
@pytest.mark.parametrize("ending", ["crash", "launcher killed"])
def test_a_job_that_ends_badly_leaves_nothing_and_does_not_upset_the_stand_in(
    lab, job, command, ending
):
    script = "echo up; [ $XRUN_RANK = 3 ] && read -r _ && kill -SEGV $$; exec sleep 1000"
    argv = ["xrun", "--stdin", 3, "sh", "-c", script]
    process = lab.start("node1", *argv, env=job, stdin=-1)
    assert [process.stdout.readline() for _ in range(4)] == 4 * ["up\n"]
    if ending == "crash":
        result = finish(process, "go\n")
        assert only_message(result) == "xrun: rank 3 on node3 was killed by SIGSEGV"
    else:
        os.killpg(process.pid, signal.SIGKILL)
        finish(process)
    wait_until(lambda: not any(map(lab.processes_of_alice, WORKERS)))
    assert len(tasks_of(lab)) == 2
    assert job_output(lab) == ""


@for_both
def test_a_signal_sent_to_every_process_of_the_job_reaches_each_rank_once(lab, job, command):
    program = "import os, signal\n"
    program += "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]); os.write(1, b'up\\n')\n"
    program += "signal.sigwait([signal.SIGUSR1]); print(signal.sigtimedwait([signal.SIGUSR1], 2))\n"
    program += "os.read(0, 1)"
    argv = ["xrun", "-H", "node2", "python3", "-u", "-c", program]
    process = lab.start("node1", *argv, env=job, stdin=-1)
    assert process.stdout.readline() == "up\n"
    (launcher,) = lab.admin("node1", "ps -o stat=,pid= -C xrun | awk '!/^Z/ {print $2}'").split()
    children = lab.admin("node1", f"ps -o pid=,args= --ppid {launcher}").splitlines()
    (starter,) = [line.split()[0] for line in children if "xrun-agent" in line]
    others = " ".join(line.split()[0] for line in children)
    lab.admin("node2", "kill -USR1 $(ps -o pid= -C rank-guardian,xrun-agent,python3)")
    lab.admin("node1", f"kill -USR1 {launcher} {others}")
    assert process.stdout.readline() == "None\n"
    assert "xrun-agent" in lab.admin("node1", f"ps -o args= -p {starter}")
    assert output_of(finish(process, "")) == ""
    assert job_output(lab) == ""
