"""What every rank must report when one misbehaves; see programs/misbehave.cpp."""

import re

from support.commands import only_message

MISMATCH, PEER_LEFT, TIMEOUT, ABORTED = (f"status {number}: " for number in (3, 4, 5, 6))
# For programs/desert.cpp. A receive from any rank is in vain only if no third rank is left.
DESERTED_CALLS = ["allreduce", "alltoall", "split", "ireduce", "send", "recv", "recv_any", "poll"]


def assert_ranks_report(result, ranks, status, *mentions):
    lines = result.stdout.splitlines()
    assert len(lines) == ranks, result.stdout + result.stderr
    for line in [*lines, only_message(result)]:
        assert all(mention in line for mention in mentions), line
    assert all(line.startswith(status) for line in lines), lines


def assert_desertion_is_reported(result, ranks, how):
    """A deserter that only finalizes lives on, and reports it too."""
    lines = result.stdout.splitlines()
    assert len(lines) == ranks - (how == "exit"), result.stdout + result.stderr
    for line in lines:
        assert re.match(rf"{PEER_LEFT}xrun_\w+: rank {ranks - 1} on \S+ left while", line), line
    assert result.returncode != 0
