"""Asking about a scheduler's job from the lab's login node."""

import contextlib
import json
import re

from support.commands import only_message, output_of, wait_until
from support.lab import PATH


def status(lab, *words, **options):
    return lab.run("head", "xrun", "--status", *words, **options)


def refusal(lab, *words, exit_status=2, **options):
    result = status(lab, *words, **options)
    assert result.returncode == exit_status, result
    only_message(result)
    return result.stderr


@contextlib.contextmanager
def submitted(lab, submit, script):
    """Gives the id of a job of sbatch or qsub, and ends the job afterwards."""
    path = lab.write("looked-at", f"#!/bin/bash\nexport PATH={PATH}\n{script}\n", 0o755)
    job = re.search(r"\d+", output_of(lab.run("head", *submit.split(), path)))[0]
    try:
        yield job
    finally:
        lab.run("head", "qdel" if submit.startswith("qsub") else "scancel", job)


def await_ranks(lab, *words):
    """The job's status, once all its ranks have started."""

    def look():
        seen = json.loads(status(lab, *words, "--json").stdout or "null")
        return seen and all(rank["pid"] for rank in seen["ranks"]) and seen

    return wait_until(look, timeout=60)
