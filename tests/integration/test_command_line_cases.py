"""The flags of lines from public job scripts, with xrun in place of the first word."""

import json

import pytest

from support.commands import SOURCE_DIR, output_of

CASES = json.loads((SOURCE_DIR / "tests/data/command_line_cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_a_public_command_line_gives_its_ranks(xrun, tmp_path, case):
    for name, content in case["files"].items():
        (tmp_path / name).write_text(content)
        (tmp_path / name).chmod(0o755 if content.startswith("#!") else 0o644)
    env = {name: value.replace("{dir}", str(tmp_path)) for name, value in case["env"].items()}
    words = [word.replace("{dir}", str(tmp_path)) for word in case["args"]]
    result = xrun("--dry-run", "--json", *words, env=env)

    plan = json.loads(output_of(result))
    assert plan["size"] == case["size"]
    if "ranks_per_host" in case:
        counts = [len(host["ranks"]) for host in plan["hosts"] if host["ranks"]]
        assert counts == case["ranks_per_host"]
