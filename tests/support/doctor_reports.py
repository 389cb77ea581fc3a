"""xrun --doctor on this machine alone."""

import json


def findings(xrun, topic, *words, env=None):
    """The messages of one topic by their status, and under "can run" the report's verdict."""
    result = xrun("--doctor", "--json", *words, env=env)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    found = {"can run": report["ok"], "ok": [], "warning": [], "failure": []}
    for check in report["checks"]:
        assert check["status"] == "ok" or check["remedy"]
        if topic in (None, check["topic"]):
            found[check["status"]].append(check["message"])
    return found
