"""Ranks in real Apptainer containers, which an ordinary user starts with no setuid helper."""

import re
import shlex

import pytest

from support.commands import SOURCE_DIR, finish, only_message, output_of, sorted_lines
from support.lab import PREFIX, running_lab
from support.mpis import ALL_NAMES, mpi_program, sums
from support.python_ranks import python_of
from support.sandboxes import apptainer, places
from support.watched_jobs import as_argument
from support.watched_libraries import scripted_program

ONE_NODE = ["-H", "node1:2"]
TWO_NODES = ["-H", "node1:2,node2:2"]
CMA = "MPIR_CVAR_CH4_CMA_ENABLE"
PROBE = f"{PREFIX}/bin/probe"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


def xrun(lab, *words, **env):
    return lab.run("node1", "xrun", *words, env=env, timeout=120)


def large(lab, mpi):
    return f"{PREFIX}/bin/{mpi_program(lab, mpi, 'mpi_large')}"


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_large_messages_pass_between_containers(lab, mpi):
    result = xrun(lab, *TWO_NODES, *apptainer(lab), large(lab, mpi))
    assert sorted_lines(result) == sums(4)
    assert not re.search("xrun:|WARNING|ERROR", result.stderr), result.stderr
    assert output_of(lab.run("node1", "ls", "/dev/shm")) == ""


@pytest.mark.parametrize(
    ("mpi", "flags", "env"),
    [
        ("openmpi4", [], {"OMPI_MCA_pml": "ucx"}),
        ("openmpi4", [], {"OMPI_MCA_pml": "ucx", "UCX_TLS": "sm,self,tcp"}),
        ("mpich5", ["--pid"], {}),
    ],
)
def test_large_messages_pass_through_ucx_too(lab, mpi, flags, env):
    result = xrun(lab, *ONE_NODE, *apptainer(lab, *flags), large(lab, mpi), **env)
    assert sorted_lines(result) == sums(2)


def test_a_container_in_a_script_counts_even_beside_a_rank_with_none(lab):
    script = lab.write("boxed", f'#!/bin/sh\nexec {shlex.join(apptainer(lab))} "$@"\n', 0o755)
    program = large(lab, "mpich5")
    result = xrun(lab, *ONE_NODE, "-np", 1, program, ":", "-np", 1, script, program)
    assert sorted_lines(result) == sums(2)


def test_a_user_who_asks_for_single_copy_gets_it_and_its_failure(lab):
    result = xrun(lab, *ONE_NODE, *apptainer(lab), large(lab, "mpich5"), **{CMA: 1})
    assert "process_vm_readv failed" in result.stderr


def test_single_copy_stays_on_where_it_works(lab):
    show = ["sh", "-c", f'echo "${CMA}$UCX_TLS"; exec "$0"', large(lab, "mpich5")]
    for container in [[], apptainer(lab, "--sharens")]:
        assert sorted_lines(xrun(lab, *ONE_NODE, *container, *show)) == ["", "", *sums(2)]


def test_single_copy_stays_on_under_a_stand_in_for_a_setuid_installation(lab):
    for folder in ["bin", "libexec/apptainer/bin", "etc/apptainer"]:
        output_of(lab.run("node1", "mkdir", "-p", f"site/{folder}"))
    program = lab.write("site/bin/apptainer", f'#!/bin/sh\necho "${CMA}"\n', 0o755)
    starter = lab.write("site/libexec/apptainer/bin/starter-suid", "")
    output_of(lab.run("node1", "chmod", "u+s", starter))

    def value(*flags):
        return output_of(xrun(lab, "-np", 1, program, "exec", *flags, "image", "solver")).strip()

    assert (value(), value("--userns")) == ("", "0")
    lab.write("site/etc/apptainer/apptainer.conf", "# The site's choice\nallow setuid = no\n")
    assert value() == "0"


def test_libxrun_shares_memory_between_containers(lab):
    result = xrun(lab, *TWO_NODES, *apptainer(lab), f"{PREFIX}/bin/misbehave", "place", 0, 10)
    assert (sorted_lines(result), result.stderr) == (places([0, 0, 1, 1]), "")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *(("apptainer", flag) for flag in ["--cleanenv", "-C", "--compat", "APPTAINER_CLEANENV"]),
        ("singularity", "-e"),
    ],
)
def test_worlds_of_one_are_announced_with_a_remedy_that_works(lab, name, cause):
    flags, env = ([cause], {}) if cause.startswith("-") else ([], {cause: 1})
    result = xrun(lab, *ONE_NODE, *apptainer(lab, *flags, name=name), PROBE, **env)
    assert output_of(result) == 2 * "ready size=1\n"
    warning = only_message(result)
    assert warning.startswith(
        f"xrun: node1: {cause} keeps the job's variables out of the container"
    )
    remedy = warning.partition(" and give ")[2].split()
    result = xrun(lab, *ONE_NODE, *apptainer(lab, *remedy, name=name), PROBE)
    assert output_of(result) == "ready size=2\n" and "xrun:" not in result.stderr


def test_worlds_of_one_are_announced_once_when_each_node_has_an_xrun_and_one_rank(lab):
    words = ["--nnodes", 2, "--rdzv-endpoint", "node1:29400", "--no-python"]
    words += [*apptainer(lab, "--cleanenv"), PROBE]
    started = [lab.start(node, "xrun", *words) for node in ("node1", "node2")]
    results = [finish(process) for process in started]
    assert [output_of(result) for result in results] == 2 * ["ready size=1\n"]
    assert results[0].stderr.count("--cleanenv keeps the job's variables out") == 1


def test_the_manuals_script_takes_the_job_into_a_clean_container(lab):
    page = (SOURCE_DIR / "docs/containers.md").read_text()
    script = lab.write("clean-exec", re.search(r"(?s)```bash\n(.*?)```", page)[1], 0o755)
    program, _, *container = apptainer(lab)
    ddp = (SOURCE_DIR / "tests/programs/frameworks/pytorch_ddp.py").read_text()
    programs = [PROBE, large(lab, "openmpi4"), large(lab, "mpich5")]
    programs.append(f"{python_of('pytorch')} {lab.write('ddp.py', ddp)}")
    steps = ["sh", "-ec", "; ".join(['test -z "$STRAY"', *programs])]
    path = f"{program.rpartition('/')[0]}:{PREFIX}/bin:/usr/bin:/bin"
    result = xrun(lab, "-H", "node1:2,node2", script, *container, *steps, PATH=path, STRAY=1)
    trained = [f"rank {rank} of 3: weight 10.0, gradient 2.0" for rank in range(3)]
    assert sorted_lines(result) == sorted(["ready size=3", *2 * sums(3), *trained])
    assert "xrun:" not in result.stderr


def test_pytorch_is_watched_in_a_container(lab):
    steps = map(as_argument, ["init", "0: recv 1 1", "1: recv 1 0"])
    result = xrun(lab, *ONE_NODE, *apptainer(lab), *scripted_program(lab, "pytorch"), *steps)
    assert "ranks wait for each other" in only_message(result)


def test_only_the_library_for_host_names_gets_in_and_only_on_request(lab):
    script = (
        "import socket; print(socket.getaddrinfo(socket.gethostname(), 0)[0][4][0],"
        "'libxrun_hooks' in open('/proc/self/maps').read())"
    )
    words = ["-H", "node1,node2", *apptainer(lab), "python3", "-c", script]
    assert sorted_lines(xrun(lab, *words)) == 2 * ["127.0.1.1 False"]
    result = xrun(lab, *words, XRUN_OPT_RESOLVE_OWN_NAME=1)
    assert sorted_lines(result) == ["10.77.0.1 False", "10.77.0.2 False"]
