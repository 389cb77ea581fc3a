"""Wrappers that confine a rank as a container does, and what `misbehave place` prints."""

import shutil

import pytest

from support import commands
from support.mpis import ENVIRONMENTS, conda_environment
from support.skips import skip_optional

OWN_FILES_AND_PIDS = (
    "--dev-bind / / --tmpfs /tmp --tmpfs /dev/shm --unshare-pid --unshare-ipc --proc /proc"
)


def bubblewrap(extra="", run=commands.run):
    """The words before the program. Where `run` cannot run them, the test is skipped."""
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed; scripts/install-mpis does that")
    words = ["bwrap", *OWN_FILES_AND_PIDS.split(), *extra.split()]
    trial = run([*words, "true"])
    if trial.returncode != 0:
        skip_optional(f"bubblewrap cannot make a container here: {trial.stderr.strip()}")
    return words


def apptainer(lab, *flags, name="apptainer"):
    """The words before a program in the lab. The image is a folder, and borrows the host's /usr."""
    image = lab.home / "image"
    if not image.exists():
        for folder in ["etc", "usr", "tmp", "var/tmp", "home", "proc", "sys", "dev"]:
            (image / folder).mkdir(parents=True)
        for link in ["bin", "sbin", "lib", "lib64"]:
            (image / link).symlink_to(f"usr/{link}")
        for file in ["passwd", "group", "hosts"]:
            (image / "etc" / file).touch()
        commands.output_of(commands.run(["chmod", "-R", "a+rX", image]))
    program = conda_environment("apptainer") / "bin" / name
    binds = f"/usr,/etc/alternatives,/etc/ld.so.cache,/etc/openmpi,{ENVIRONMENTS},/home/alice/xrun"
    return [str(program), "exec", "--bind", binds, *flags, "/home/alice/image"]


def denying(call, ranks, rank_variable="XRUN_RANK"):
    """The words before a program that deny a system call to the ranks that match a pattern."""
    return [
        "sh",
        "-c",
        f'case ${rank_variable} in {ranks}) exec deny {call} "$@";; esac; "$@"',
        "-",
    ]


def places(node_of_rank, gpus=None):
    size, nodes = len(node_of_rank), len(set(node_of_rank))
    return [
        f"rank {rank}/{size} local {node_of_rank[:rank].count(node)}/{node_of_rank.count(node)} "
        f"node {node}/{nodes} gpu {gpus[rank] if gpus else -1} sum {size}"
        for rank, node in enumerate(node_of_rank)
    ]
