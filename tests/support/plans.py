"""Where a dry run puts the ranks."""

import json
import shlex

from support.commands import output_of


def placed(xrun, line, env=None):
    """The hosts of the ranks, whose names are letters. xrun must have nothing to say."""
    result = xrun("--dry-run", "--json", *shlex.split(line), env=env)
    hosts = json.loads(output_of(result))["hosts"]
    assert result.stderr == ""
    by_rank = {rank: host["name"] for host in hosts for rank in host["ranks"]}
    return "".join(name for _, name in sorted(by_rank.items()))
