"""What every rank must report when one misbehaves; see programs/misbehave.cpp."""

from support.commands import only_message

MISMATCH, PEER_LEFT, TIMEOUT, ABORTED = (f"status {number}: " for number in (3, 4, 5, 6))


def assert_ranks_report(result, ranks, status, *mentions):
    lines = result.stdout.splitlines()
    assert len(lines) == ranks, result.stdout + result.stderr
    for line in [*lines, only_message(result)]:
        assert all(mention in line for mention in mentions), line
    assert all(line.startswith(status) for line in lines), lines
