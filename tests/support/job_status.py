"""Asking a running job what its ranks are doing."""

import json

from support.commands import output_of


def phases_of_ranks(xrun, launcher_pid):
    """`xrun` runs that program on the launcher's host. The answer comes by way of the agents."""
    ranks = json.loads(output_of(xrun("--status", launcher_pid, "--json")))["ranks"]
    return [rank["phase"] for rank in ranks]
