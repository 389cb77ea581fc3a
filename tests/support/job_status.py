"""Asking a running job what its ranks are doing."""

import json

from support.commands import output_of


def phases_of_ranks(xrun, launcher_pid):
    """`xrun` runs that program on the launcher's host. The answer comes by way of the agents."""
    jobs = json.loads(output_of(xrun("--status", "--json")))["jobs"]
    [job_id] = [job["job_id"] for job in jobs if job["pid"] == launcher_pid]
    ranks = json.loads(output_of(xrun("--status", job_id, "--json")))["ranks"]
    return [rank["phase"] for rank in ranks]
