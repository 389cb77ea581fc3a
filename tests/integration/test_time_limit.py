"""--checkpoint-signal before --timeout, and the files of a job that runs again."""

import signal

import pytest

from support.commands import finish, only_message, output_of, sorted_lines, wait_until

SOON = ["--timeout", "10m", "--checkpoint-signal", "USR2@597"]
WAIT = "while :; do sleep 1000 & wait; done"
SGE_TASK = {"SGE_TASK_ID": "undefined", "JOB_ID": "7"}


@pytest.mark.parametrize(
    "value", ["", "@2m", "KILL@2m", "STOP", "B:USR1@60", "USR1@", "USR1@0", "USR1@-1", "USR1@2:00"]
)
def test_a_bad_signal_or_time_is_refused(xrun, value):
    result = xrun("--checkpoint-signal", value, "true")
    assert result.returncode == 2
    assert "--checkpoint-signal" in only_message(result)


@pytest.mark.parametrize(
    ("value", "shown"),
    [("USR1@2m", "SIGUSR1@2 min"), ("sigterm", "SIGTERM@60 s"), ("1@90", "SIGHUP@90 s")],
)
def test_the_signals_spellings(xrun, value, shown):
    for spelling in value, shown:
        assert shown in output_of(xrun("--checkpoint-signal", spelling, "--show-config"))


def test_a_rank_that_fails_after_the_signal_neither_cuts_the_others_short_nor_restarts(xrun):
    script = f"""save() {{ [ $XRUN_RANK = 1 ] && exit 3; sleep 1; echo saved; exit; }}
        trap save USR2; {WAIT}"""
    result = xrun(*SOON, "--max-restarts", 1, "-np", 2, "sh", "-c", script)
    assert (result.returncode, result.stdout) == (3, "saved\n")
    assert "xrun: sending SIGUSR2 to the ranks: --timeout is in " in result.stderr
    assert "xrun: not restarting: --timeout is near\n" in result.stderr


def test_ctrl_c_still_ends_ranks_that_are_left_to_save(xrun, tmp_path):
    script = f"trap '[ $XRUN_RANK = 1 ] && exit 3' USR2; {WAIT}"
    with open(tmp_path / "err", "w") as errors:
        job = xrun.start(*SOON, "-np", 2, "sh", "-c", script, stderr=errors)
    wait_until(lambda: "exited with status 3" in (tmp_path / "err").read_text())
    job.send_signal(signal.SIGINT)
    assert finish(job, timeout=20).returncode == 3


def test_a_lead_that_leaves_no_time_to_work_is_halved(xrun):
    script = f"trap 'echo saved; exit 0' USR1; {WAIT}"
    result = xrun("--timeout", 6, "--checkpoint-signal", "USR1@1h", "sh", "-c", script)
    assert output_of(result) == "saved\n"
    assert "until --timeout, so they get SIGUSR1 halfway, and not 60 min before it" in result.stderr


def test_train_saves_on_a_signal_to_one_rank(xrun, tmp_path):
    train = ["train", "--steps", 2 * 10**9, "--checkpoint", "state", "--save", "weights"]
    script = 'echo $$ >pid.$XRUN_RANK; exec "$@"'
    job = xrun.start("-np", 2, "sh", "-c", script, "-", *train)
    wait_until((tmp_path / "state").exists)
    output_of(xrun.shell("kill -USR1 $(cat pid.1)"))
    step = output_of(finish(job)).splitlines()[-1].removeprefix("saved step ").split()[0]
    assert not (tmp_path / "weights").exists()
    assert f"resuming at step {step}" in sorted_lines(xrun(*train, "--steps", step))


@pytest.mark.parametrize(
    ("words", "env", "message"),
    [
        (["--requeue"], {}, "--requeue has no effect: this is not a job of Slurm or SGE"),
        (
            ["--checkpoint-signal", "USR1"],
            {},
            "--checkpoint-signal has no effect: the job has no time limit, and no --timeout",
        ),
        (
            ["--requeue"],
            {"LSB_JOBID": "7"},
            "--requeue has no effect: xrun cannot requeue a job of LSF",
        ),
        (
            ["--checkpoint-signal", "USR1"],
            {"PBS_TASKNUM": "1"},
            "cannot read PBS's time limit: xrun reads only Slurm's and SGE's; give it as --timeout",
        ),
        (
            ["--checkpoint-signal", "USR1", "--timeout", "1h"],
            SGE_TASK,
            "cannot read SGE's time limit: the job's folder, SGE_JOB_SPOOL_DIR, cannot be read; "
            "going by --timeout",
        ),
    ],
)
def test_what_cannot_be_done_is_said(xrun, words, env, message):
    result = xrun(*words, "true", env=env)
    assert (result.returncode, only_message(result)) == (0, f"xrun: {message}")


def test_without_slurms_programs_the_limit_is_taken_from_its_variable(xrun):
    script = f"trap 'echo saved; exit 0' USR1; PATH=/bin; {WAIT}"
    command = f"""SLURM_JOB_ID=7 SLURM_JOB_END_TIME=$((EPOCHSECONDS + 600)) PATH=/none \
        {xrun.program} --checkpoint-signal USR1@597 --requeue /bin/sh -c "{script}" """
    result = xrun.shell(command)
    assert output_of(result) == "saved\n"
    assert "xrun: --requeue has no effect: scontrol is not in PATH\n" in result.stderr


def test_only_a_rerun_keeps_the_earlier_files(xrun, tmp_path):
    for word, restarted in [("stale", "0"), ("first", "0"), ("second", "1")]:
        words = ["--output-dir", "logs", "--report", "report", "echo", word]
        output_of(xrun(*words, env=SGE_TASK | {"RESTARTED": restarted}))
    assert (tmp_path / "logs/rank.0/stdout").read_text() == "first\nsecond\n"
    assert sorted(path.name for path in tmp_path.glob("report*")) == ["report", "report.1"]
    assert '"first"' in (tmp_path / "report.1").read_text()
