"""The variables that configure mpirun and mpiexec."""

import json
import shlex

import pytest

from support.commands import only_message, output_of, sorted_lines
from support.plans import placed

OPEN_MPIS_FILE = {"OMPI_MCA_orte_default_hostfile": "names"}
# What Slurm gives every job from release 23.11.
SLURM_JOB = {
    "SLURM_JOB_NODELIST": "c,d",
    "SLURM_TASKS_PER_NODE": "2(x2)",
    "HYDRA_BOOTSTRAP": "slurm",
    "I_MPI_HYDRA_BOOTSTRAP": "slurm",
    "HYDRA_LAUNCHER_EXTRA_ARGS": "--external-launcher",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "--external-launcher",
    "OMPI_MCA_plm_slurm_args": "--external-launcher",
    "PRTE_MCA_plm_slurm_args": "--external-launcher",
}


@pytest.mark.parametrize(
    ("line", "env", "hosts"),
    [
        ("", OPEN_MPIS_FILE, "ab"),
        ("", OPEN_MPIS_FILE | {"OMPI_MCA_orte_set_default_slots": "2"}, "aabb"),
        ("-np 2", OPEN_MPIS_FILE | {"PRTE_MCA_prte_set_default_slots": "2"}, "aa"),
        ("-H c", OPEN_MPIS_FILE | {"OMPI_MCA_orte_set_default_slots": "2"}, "c"),
        ("", OPEN_MPIS_FILE | SLURM_JOB, "ccdd"),
        ("-np 3", {"HYDRA_HOST_FILE": "names"}, "aba"),
        ("", {"I_MPI_HYDRA_HOST_FILE": "names", "I_MPI_PERHOST": "2"}, "aabb"),
        ("-ppn 1", {"I_MPI_HYDRA_HOST_FILE": "names", "I_MPI_PERHOST": "2"}, "ab"),
        ("", SLURM_JOB | {"I_MPI_PERHOST": "1"}, "ccdd"),
        ("", SLURM_JOB | {"I_MPI_PERHOST": "1", "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT": "0"}, "cd"),
        ("-machinefile counts", {"I_MPI_PERHOST": "1"}, "aabb"),
        ("-H a:2,b:2", {"I_MPI_PERHOST": "1"}, "aabb"),
        ("-H a:1,b:1 -np 2", {"I_MPI_PERHOST": "allcores"}, "ab"),
        ("-H a:2,b:2 -genv I_MPI_PERHOST 1", {}, "aabb"),
        ("-H a,b -genv I_MPI_PERHOST 2", {"I_MPI_PERHOST": "1"}, "aabb"),
        ("-H a:1 -np 2", {"OMPI_MCA_rmaps_base_oversubscribe": "t"}, "aa"),
        ("-H a:1 -np 2", {"OMPI_MCA_rmaps_base_oversubscribe": "y"}, "aa"),
        ("-H a:1", {"OMPI_MCA_rmaps_base_oversubscribe": "f", "I_MPI_PIN": "n"}, "a"),
        ("-H a,b", {"PALS_NRANKS": "3", "PALS_PPN": "2"}, "aab"),
        ("-H a:1,b:1 -np 4", {"OMPI_MCA_rmaps_base_oversubscribe": "yes"}, "aabb"),
        (
            "-H a:1 -np 2 --map-by slot",
            {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"},
            "aa",
        ),
        ("-H a:2,b:2", {"OMPI_MCA_rmaps_base_mapping_policy": "node"}, "abab"),
        ("-H a:2,b:2 --map-by slot", {"OMPI_MCA_rmaps_base_mapping_policy": "node"}, "aabb"),
        ("-H a:2,b:2 -N 1", {"OMPI_MCA_rmaps_base_mapping_policy": "ppr:2:socket"}, "ab"),
        ("-H a:2,b:2", {"OMPI_MCA_rmaps_base_mapping_policy": "node", "XRUN_RANK": "0"}, "aabb"),
        ("-H a", {"HYDRA_FULL_ERROR": "1", "OMPI_MCA_routed": "direct", "I_MPI_ROOT": "/x"}, "a"),
    ],
)
def test_their_variables_place_ranks_unless_a_flag_does(xrun, tmp_path, line, env, hosts):
    (tmp_path / "names").write_text("a\nb\n")
    (tmp_path / "counts").write_text("a:2\nb:2\n")
    assert placed(xrun, line, env) == hosts


def settings(xrun, line, env):
    """Those that are not xrun's defaults, with where they came from."""
    whole = json.loads(output_of(xrun("--show-config", "--json", *shlex.split(line), env=env)))
    rows = whole["settings"].items()
    return {key: (row["value"], row["from"]) for key, row in rows if row["from"] != "default"}


AGENT = "OMPI_MCA_plm_rsh_agent"
ARGUMENTS = "OMPI_MCA_plm_rsh_args"


@pytest.mark.parametrize(
    ("line", "env", "chosen"),
    [
        ("", SLURM_JOB, {}),
        ("", {AGENT: "/etc/mpi/kubexec.sh"}, {"remote-shell": ("/etc/mpi/kubexec.sh", AGENT)}),
        ("", {AGENT: "absent : sh -e", ARGUMENTS: "-u"}, {"remote-shell": ("sh -e -u", AGENT)}),
        ("", {ARGUMENTS: "-o A=1 -oB=2"}, {"ssh-option": ("A=1 B=2", ARGUMENTS)}),
        ("", {ARGUMENTS: "-F config"}, {"remote-shell": ("ssh -F config", ARGUMENTS)}),
        (
            "--ssh-option A=2",
            {ARGUMENTS: "-o A=1"},
            {"ssh-option": ("A=2 A=1", "flag --ssh-option")},
        ),
        ("--remote-shell s", {ARGUMENTS: "-o A=1"}, {"remote-shell": ("s", "flag --remote-shell")}),
        ("-mca plm_rsh_agent s", {AGENT: "t"}, {"remote-shell": ("s", "flag -mca plm_rsh_agent")}),
        (
            "-bootstrap-exec s -bootstrap-exec-args -t",
            {},
            {"remote-shell": ("s -t", "flag -bootstrap-exec")},
        ),
        ("--mca plm rsh", SLURM_JOB, {"launcher": ("ssh", "flag --mca plm")}),
        ("-launcher rsh", {}, {"remote-shell": ("rsh", "flag -launcher")}),
        ("-launcher fork", {}, {"launcher": ("local", "flag -launcher")}),
        ("-bootstrap ssh", SLURM_JOB, {"launcher": ("ssh", "flag -bootstrap")}),
        ("", {"HYDRA_LAUNCHER": "fork"}, {"launcher": ("local", "HYDRA_LAUNCHER")}),
        ("", {"I_MPI_PIN_CELL": "core"}, {}),
        ("", SLURM_JOB | {"HYDRA_LAUNCHER_EXEC": "/usr/bin/srun"}, {}),
        (
            "",
            {"MPIEXEC_PORT_RANGE": "5000:5100"},
            {"port-range": ("5000-5100", "MPIEXEC_PORT_RANGE")},
        ),
        ("--runtime-options timeout=5", {}, {"timeout": ("5 s", "flag --timeout")}),
        ("--timeout 5", {"MPIEXEC_TIMEOUT": "9"}, {"timeout": ("5 s", "flag --timeout")}),
        (
            "",
            {"I_MPI_JOB_TIMEOUT": "9", "XRUN_OPT_TIMEOUT": "7"},
            {"timeout": ("7 s", "XRUN_OPT_TIMEOUT")},
        ),
        (
            "",
            {"XRUN_RANK": "0", "MPIEXEC_TIMEOUT": "9", AGENT: "s"},
            {"remote-shell": ("s", AGENT)},
        ),
        ("--map-by :PE=2", {"HYDRA_BINDING": "socket"}, {}),
    ],
)
def test_show_config_names_the_variable_behind_a_setting(xrun, line, env, chosen):
    assert settings(xrun, line, env) == chosen


def test_show_config_says_what_became_of_each_variable(xrun, tmp_path):
    (tmp_path / "c.json").write_text('{"timeout": 1}')
    env = SLURM_JOB | OPEN_MPIS_FILE | {"MPIEXEC_TIMEOUT": "9"}
    whole = json.loads(output_of(xrun("--config", "c.json", "--show-config", "--json", env=env)))
    assert whole["settings"]["timeout"]["value"] == "9 s"
    assert {name: row["effect"] for name, row in whole["other_launchers"].items()} == {
        "MPIEXEC_TIMEOUT": "as --timeout",
        "OMPI_MCA_orte_default_hostfile": "none in a scheduler's job",
    }


SGE_JOB = {"PE_HOSTFILE": "pe"}
PBS_JOB = {"PBS_NODEFILE": "nodes"}
PLM = "OMPI_MCA_plm"


@pytest.mark.parametrize(
    ("env", "by_ssh"),
    [
        (SLURM_JOB | {PLM: "^tm"}, False),
        (SLURM_JOB | {PLM: "^lsf"}, False),
        (SLURM_JOB | {PLM: "^tm,slurm"}, True),
        (SLURM_JOB | {PLM: "rsh"}, True),
        (SLURM_JOB | {"OMPI_MCA_plm_rsh_disable_qrsh": "1"}, False),
        (PBS_JOB | {PLM: "^tm"}, True),
        (SGE_JOB | {PLM: "^slurm"}, False),
        (SGE_JOB | {PLM: "rsh"}, False),
        (SGE_JOB | {PLM: "rsh", "OMPI_MCA_plm_rsh_disable_qrsh": "1"}, True),
    ],
)
def test_open_mpis_module_chooses_ssh_only_against_this_scheduler(xrun, env, by_ssh):
    result = xrun("--show-config", "--json", env=env)
    launcher = json.loads(output_of(result))["settings"]["launcher"]["value"]
    assert launcher == ("ssh" if by_ssh else "auto")
    assert ("makes ssh start the agents" in result.stderr) == by_ssh


@pytest.mark.parametrize(
    ("name", "value"),
    [("I_MPI_HYDRA_BOOTSTRAP", "ssh"), ("HYDRA_LAUNCHER", "ssh"), ("HYDRA_LAUNCHER", "fork")],
)
def test_hydras_launcher_variable_gives_way_to_the_scheduler(xrun, name, value):
    env = SLURM_JOB | {name: value}
    whole = json.loads(output_of(xrun("--show-config", "--json", env=env)))
    assert whole["settings"]["launcher"]["value"] == "auto"
    assert whole["other_launchers"][name]["effect"] == "none in a scheduler's job"
    assert settings(xrun, "--launcher ssh", env) == {"launcher": ("ssh", "flag --launcher")}


def test_a_list_of_variables_is_split_on_its_own_delimiter(xrun):
    env = {"OMPI_MCA_mca_base_env_list": "A=1;2+B=3", "OMPI_MCA_mca_base_env_list_delimiter": "+"}
    line = "-n 1 printenv A B : -n 1 -mca mca_base_env_list A=4;5+B=6 printenv A B"
    assert sorted_lines(xrun(*line.split(), env=env)) == ["1;2", "3", "4;5", "6"]
    line = "-mca mca_base_env_list A=1;2,B=3 -mca mca_base_env_list_delimiter , printenv A B"
    assert output_of(xrun(*line.split())) == "1;2\n3\n"


@pytest.mark.parametrize(
    "flags",
    [
        "-genv I_MPI_PIN_DOMAIN omp:platform",
        "-env I_MPI_PIN_DOMAIN auto:scatter",
        "-genv I_MPI_PIN_PROCESSOR_LIST allcores:map=bunch",
    ],
)
def test_a_policy_in_genv_that_xrun_lacks_gets_a_warning(xrun, flags):
    _, name, value = flags.split()
    result = xrun(*flags.split(), "printenv", name)
    assert output_of(result) == value + "\n" and f"{name} has no effect" in only_message(result)


@pytest.mark.parametrize("name", ["HYDRA_IFACE", "I_MPI_HYDRA_IFACE"])
def test_a_sites_interface_does_not_stop_a_job_on_one_host(xrun, name):
    result = xrun("-np", 2, "echo", "ran", env={name: "absent0"})
    assert (output_of(result), result.stderr) == (2 * "ran\n", "")
    assert xrun("-iface", "absent0", "true", env={name: "lo"}).returncode == 125


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OMPI_MCA_rmaps_base_mapping_policy", "ppr:1:node"),
        ("OMPI_MCA_rmaps_base_mapping_policy", "seq"),
        ("I_MPI_PIN_PROCESSOR_LIST", "60000"),
    ],
)
def test_a_job_that_cannot_start_names_the_variables_in_effect(xrun, name, value):
    result = xrun("-np", 2, "true", env={name: value, "I_MPI_HYDRA_BOOTSTRAP": "ssh"})
    assert result.returncode == 2 and f"took effect: {name}='{value}'" in result.stderr
    assert "BOOTSTRAP" not in result.stderr


def test_a_ranks_own_failure_is_not_laid_on_variables(xrun):
    result = xrun("sh", "-c", "exit 2", env={"MPIEXEC_TIMEOUT": "60"})
    assert result.returncode == 2 and "MPIEXEC_TIMEOUT" not in result.stderr


def test_an_empty_default_host_file_leaves_the_job_here(xrun):
    result = xrun("-np", 2, "echo", "ran", env={"PRTE_MCA_prte_default_hostfile": "/dev/null"})
    assert (output_of(result), result.stderr) == (2 * "ran\n", "")


def test_their_time_limit_ends_the_job(xrun):
    assert xrun("sleep", 60, env={"MPIEXEC_TIMEOUT": "1"}).returncode == 124


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("OMPI_MCA_orte_abort_on_non_zero_status", "0", 0),
        ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "0", 0),
        ("OMPI_MCA_rmaps_base_mapping_policy", "dist:span", 0),
        ("OMPI_MCA_plm_slurm_args", "--external-launcher --mem=0", 0),
        ("HYDRA_LAUNCHER", "pdsh", 0),
        ("OMPI_MCA_orte_default_hostfile", "absent", 2),
        ("HYDRA_HOST_FILE", "/dev/null", 2),
        ("MPIEXEC_TIMEOUT", "soon", 2),
        ("I_MPI_PERHOST", "0", 2),
        ("OMPI_MCA_orte_set_default_slots", "many", 2),
    ],
)
def test_a_variable_that_cannot_be_honoured_is_named(xrun, name, value, status):
    result = xrun("true", env={name: value})
    assert result.returncode == status and name in only_message(result)
