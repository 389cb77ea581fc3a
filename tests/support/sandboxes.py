"""Wrappers that confine a rank as a container does, and what `misbehave place` prints."""

import shutil

import pytest

from support import commands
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
