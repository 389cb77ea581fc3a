"""What xrun makes of container commands that it only reads. No container runs here."""

import json

import pytest

from support.commands import only_message, output_of

SHOW = 'echo "$UCX_TLS/$MPIR_CVAR_CH4_CMA_ENABLE"'
BRANCH = f'if [ -n "$USE_IMAGE" ]; then exec apptainer exec --compat i.sif x; fi\n{SHOW}\n'
CLEANING = ["true", "apptainer", "exec", "--cleanenv", "--env", "LORA_RANK=8", "i.sif", "x"]
WARNING = "--cleanenv keeps the job's variables out of the container"


def test_an_argument_that_names_a_runtime_changes_nothing(xrun):
    result = xrun("-np", 2, "sh", "-c", SHOW, "x", "--sandbox", "bwrap", "task", "--unshare-pid")
    assert (output_of(result), result.stderr) == (2 * "/\n", "")


def test_settings_for_a_container_that_may_not_run_are_named_and_can_be_undone(xrun):
    (xrun.directory / "run.sh").write_text(BRANCH)

    def run(**env):
        return xrun("-np", 2, "sh", "run.sh", env=env)

    result = run()
    assert output_of(result) == 2 * "^sm/0\n"
    cleaning, settings = result.stderr.splitlines()
    assert "'run.sh' has a container command; if it runs, --compat keeps" in cleaning
    for words in ["UCX_TLS=^sm", "MPIR_CVAR_CH4_CMA_ENABLE=0", "set XRUN_OPT_CONTAINER=0 if"]:
        assert words in settings

    result = run(XRUN_OPT_CONTAINER="0")
    assert (output_of(result), result.stderr) == (2 * "/\n", "")
    result = run(XRUN_OPT_CONTAINER="1")
    assert output_of(result) == 2 * "^sm/0\n"
    assert ": --compat keeps" in only_message(result)
    assert "XRUN_OPT_CONTAINER is 0 or 1, not 'no'" in only_message(run(XRUN_OPT_CONTAINER="no"))


@pytest.mark.parametrize("words", [[], ["-x", "XRUN_OPT_MPI=0"], ["--dry-run"]])
def test_a_cleaning_container_is_warned_of_once(xrun, words):
    assert WARNING in only_message(xrun("-np", 2, *words, *CLEANING))
    assert xrun("-np", 1, *words, *CLEANING).stderr == ""


def test_the_doctor_counts_a_cleaning_container_as_a_warning(xrun):
    result = xrun("--doctor", "--json", "-np", 2, *CLEANING)
    (check,) = [each for each in json.loads(result.stdout)["checks"] if WARNING in each["message"]]
    assert (check["status"], check["remedy"], result.stderr) == ("warning", "leave it out", "")
    report = output_of(xrun("--doctor", "-np", 2, *CLEANING)).splitlines()
    warnings = [line for line in report if line.startswith("warning")]
    assert any(WARNING in line for line in warnings)
    assert f" {len(warnings)} warning" in report[-1]


def test_only_the_agent_reads_a_jobs_scripts_and_it_does_so_under_the_start_timeout(xrun):
    """A stand-in for a dead mount: looking at the script never returns."""
    (xrun.directory / "stuck.c").write_text(
        "#define _GNU_SOURCE\n#include <fcntl.h>\n#include <string.h>\n"
        "#include <sys/stat.h>\n#include <unistd.h>\n"
        "int stat(const char* path, struct stat* status) {\n"
        '  while (strstr(path, "/dead/")) pause();\n'
        "  return fstatat(AT_FDCWD, path, status, 0);\n}\n"
    )
    output_of(xrun.shell("cc -shared -fPIC stuck.c -o stuck.so"))
    env = {"LD_PRELOAD": str(xrun.directory / "stuck.so")}
    result = xrun("-np", 2, "--start-timeout", 2, "--grace", 0, "sh", "/dead/run.sh", env=env)
    assert result.returncode == 124
    assert "stuck file server" in result.stderr
