"""Command lines as the manuals of Horovod, Open MPI and MPICH give them, and srun before xrun."""

import json
import shlex

import pytest

from support.commands import only_message, output_of, sorted_lines
from support.lab import running_lab
from support.mpis import mpi_program, sums

HOROVODS_MPIRUN = (
    "-np 4 -H node1:2,node2:2 -bind-to none -map-by slot -x NCCL_DEBUG=INFO -x LD_LIBRARY_PATH "
    "-x PATH -mca pml ob1 -mca btl ^openib"
)
IN_ORDER = ["node1", "node1", "node2", "node2"]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2", "--slurm") as running:
        running.write("hosts", "node1 slots=2\nnode2 slots=2\n")
        running.write("machines", "node1\nnode2\n")
        yield running


def xrun(lab, line, *program):
    return lab.run("head", "xrun", *shlex.split(line), *program)


@pytest.mark.parametrize(
    ("line", "hosts", "variables"),
    [
        (HOROVODS_MPIRUN, IN_ORDER, {"NCCL_DEBUG": "INFO", "OMPI_MCA_btl": "^openib"}),
        (
            "-np 4 --hostfile hosts -x NCCL_SOCKET_IFNAME=^lo,docker0 --allow-run-as-root",
            IN_ORDER,
            {"NCCL_SOCKET_IFNAME": "^lo,docker0"},
        ),
        ("-n 4 -f machines -genv A b", 2 * ["node1", "node2"], {"A": "b"}),
        (
            "-np 4 -H node1:2,node2:2 --gloo --network-interfaces eth0,ib0 --start-timeout 300",
            IN_ORDER,
            {"HOROVOD_CONTROLLER": "gloo", "NCCL_SOCKET_IFNAME": "=eth0"},
        ),
        (
            "-np 2 -hostfile hosts --mpi --mpi-args='--map-by ppr:1:node' --timeline-filename t",
            ["node1", "node2"],
            {"HOROVOD_TIMELINE": "t"},
        ),
    ],
)
def test_recommended_forms_give_these_hosts_and_variables(lab, line, hosts, variables):
    script = "echo $XRUN_RANK $(hostname) " + " ".join(f"${name}" for name in variables)
    result = xrun(lab, line, "sh", "-c", script)
    values = " ".join(variables.values())
    assert sorted_lines(result) == [f"{rank} {host} {values}" for rank, host in enumerate(hosts)]
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("mpi", "line"),
    [
        ("openmpi4", HOROVODS_MPIRUN + " -mca btl_tcp_if_exclude lo,docker0 PROGRAM"),
        ("openmpi5", HOROVODS_MPIRUN + " PROGRAM"),
        ("mpich5", "-hosts node1,node2 -ppn 2 -n 1 PROGRAM : -env A b -n 3 PROGRAM"),
    ],
)
def test_real_mpi_programs_run_from_those_forms(lab, mpi, line):
    assert sorted_lines(xrun(lab, line.replace("PROGRAM", mpi_program(lab, mpi)))) == sums(4)


@pytest.fixture(scope="module")
def other_sshd(lab):
    """On port 12345 of node1, and taking only the key in ~/other."""
    output_of(lab.run("head", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "other"))
    lab.admin(
        "node1",
        "/usr/sbin/sshd -f /dev/null -p 12345 -h /etc/ssh/lab_host_key -o PidFile=none "
        "-o UsePAM=yes -o AuthorizedKeysFile=other.pub",
    )
    script = 'echo "[node1]:12345 $(cat /etc/ssh/lab_host_key.pub)" >>.ssh/known_hosts'
    output_of(lab.run("head", "sh", "-c", script))


@pytest.mark.parametrize("launcher", ["ssh", "libssh2"])
def test_ssh_takes_the_port_and_key(lab, other_sshd, launcher):
    def job(flags):
        return xrun(lab, f"--launcher {launcher} -H node1 {flags} printenv SSH_CONNECTION")

    for flags in ["-p 12345 -i other", "-mca plm_rsh_args '-p 12345 -i ~/other'"]:
        assert output_of(job(flags)).split()[-1] == "12345"
    assert job("-p 12345").returncode == 125


def test_a_host_file_gives_one_host_its_port(lab, other_sshd):
    lab.write("ports", "node1 port=12345\n")
    result = xrun(lab, "--hostfile ports -i other printenv SSH_CONNECTION")
    assert output_of(result).split()[-1] == "12345"


def test_programs_run_on_their_own_hosts(lab):
    show = "sh -c 'echo $XRUN_RANK $0 $(hostname)'"
    lab.write("app", f"-np 1 --host node2 {show} a\n-np 2 --hostfile machines {show} b\n")
    assert sorted_lines(xrun(lab, "--app app")) == ["0 a node2", "1 b node1", "2 b node2"]
    report = json.loads(xrun(lab, "--doctor --json --app app").stdout)
    examined = [(host["name"], host["ranks"], host["examined"]) for host in report["hosts"]]
    assert examined == [("node2", 2, True), ("node1", 1, True)]


def test_hydras_lists_limit_what_is_forwarded(lab):
    def seen(*flags):
        argv = ["xrun", "-H", "node1", *flags, "sh", "-c", "echo ${A--} ${B--}"]
        return output_of(lab.run("head", *argv, env={"A": "a", "B": "b"}))

    assert [seen("-genvlist", "B"), seen("-genvnone")] == ["- b\n", "- -\n"]


# As Kubeflow's MPI operator sets them in the launcher's pod.
KUBEFLOW = {
    "openmpi4": (
        "node1 slots=2\nnode2 slots=2\n",
        "OMPI_MCA_orte_default_hostfile",
        {
            "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
            "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
            "OMPI_MCA_orte_set_default_slots": "2",
        },
    ),
    "intelmpi": (
        "node1:2\nnode2:2\n",
        "I_MPI_HYDRA_HOST_FILE",
        {"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "-o ConnectionAttempts=10", "I_MPI_PERHOST": "2"},
    ),
    "mpich5": (
        "node1:2\nnode2:2\n",
        "HYDRA_HOST_FILE",
        {"HYDRA_LAUNCH_EXTRA_ARGS": "-o ConnectionAttempts=10"},
    ),
}


@pytest.mark.parametrize("mpi", KUBEFLOW)
def test_kubeflows_variables_send_the_ranks_to_the_workers(lab, mpi):
    hosts, name, env = KUBEFLOW[mpi]
    output_of(lab.run("head", "tee", "/tmp/hostfile", input=hosts))  # which the nodes cannot see
    script = f"hostname; exec {mpi_program(lab, mpi)}"
    result = lab.run("head", "xrun", "sh", "-c", script, env=env | {name: "/tmp/hostfile"})
    assert sorted_lines(result) == IN_ORDER + sums(4) and "xrun:" not in result.stderr


def in_job(lab, request, script):
    return lab.run("head", "salloc", "-Q", *request.split(), "sh", "-c", script)


def test_a_job_with_one_task_and_four_gpus_on_each_node_takes_four_ranks_there(lab):
    script = "xrun -N 4 sh -c 'echo $(hostname) $XRUN_GPU'"
    result = in_job(lab, "-N2 --ntasks-per-node=1 --gres=gpu:4", script)
    assert sorted_lines(result) == [f"node{node} {gpu}" for node in [1, 2] for gpu in range(4)]
    assert "xrun:" not in result.stderr


def test_a_host_file_from_scontrol_has_no_counts(lab):
    script = "scontrol show hostnames >names; xrun --hostfile names {} hostname"
    result = in_job(lab, "-N2 --ntasks-per-node=4", script.format(""))
    assert sorted_lines(result) == ["node1", "node2"]
    assert "only 2 ranks" in only_message(result) and "give -np 8" in only_message(result)
    result = in_job(lab, "-N2 --ntasks-per-node=4", script.format("-np 8"))
    assert sorted_lines(result) == 4 * ["node1"] + 4 * ["node2"] and "xrun:" not in result.stderr


def test_slurms_nodes_are_asked_for_their_cores(lab):
    result = in_job(lab, "-N2", "xrun -np 2 --map-by ppr:1:hwthread hostname")
    assert sorted_lines(result) == ["node1", "node1"] and "xrun:" not in result.stderr


def srun(lab, line):
    return lab.run("head", "srun", *shlex.split(line))


@pytest.mark.parametrize(
    "line", ["-n8 xrun", "-n8 xrun -H node1,node2", "-N2 -n8 --kill-on-bad-exit xrun -np 16"]
)
def test_eight_launchers_by_mistake_are_explained_once(lab, line):
    result = srun(lab, f"{line} echo ran")
    assert result.returncode != 0 and result.stdout == ""
    assert "srun started xrun 8 times" in only_message(result)


def test_they_are_caught_inside_an_allocation_too(lab):
    words = ["salloc", "-Q", "-J", "mine", "-N2", "-n8", "srun", "xrun", "echo", "ran"]
    result = lab.run("head", *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert "srun started xrun 8 times" in only_message(result)


def test_a_wrapper_that_runs_xrun_in_every_task_gets_one_warning(lab):
    result = srun(lab, "-n3 sh -c 'xrun -np 1 echo ran; true'")
    assert output_of(result) == 3 * "ran\n" and "leave out srun" in only_message(result)


def test_behind_env_the_job_runs_once_and_the_mistake_is_explained(lab):
    result = srun(lab, "-n3 --kill-on-bad-exit=0 env A=1 xrun probe")
    assert (result.returncode, result.stdout) == (2, "ready size=3\n")
    assert "leave out srun" in only_message(result)


@pytest.mark.parametrize(
    ("line", "marker", "times"),
    [
        ("-n8 xrun --dry-run", "8 ranks on 1 host", 8),
        ("-n1 xrun probe", "ready size=1", 1),
        ("-n4 sh -c '[ $SLURM_PROCID != 0 ] || exec xrun probe'", "ready size=4", 1),
        ("-N2 -n2 xrun -H localhost:3 probe", "ready size=3", 2),
        ("-N2 -n2 sh -c '[ $SLURM_PROCID = 1 ] || xrun xrun -np 1 echo inner'", "inner", 2),
    ],
)
def test_one_launcher_in_a_step_still_runs(lab, line, marker, times):
    result = srun(lab, line)
    assert output_of(result).count(marker) == times and "xrun:" not in result.stderr


def test_xrun_runs_from_an_interactive_shell_of_several_tasks(lab):
    argv = ["script", "-qec", "srun -n4 --pty bash --norc", "/dev/null"]
    output = output_of(lab.run("head", *argv, input="xrun probe; exit\n"))
    assert output.count("ready size=4") == 1 and "xrun:" not in output
