import json

import pytest

from support.commands import SOURCE_DIR, only_message, output_of

CASES = json.loads((SOURCE_DIR / "tests/data/allocation_cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_allocation_case(xrun, tmp_path, case):
    for name, content in case["files"].items():
        (tmp_path / name).write_bytes(content.encode())
    env = {name: value.replace("{dir}", str(tmp_path)) for name, value in case["env"].items()}
    words = [word.replace("{dir}", str(tmp_path)) for word in case["args"]]
    result = xrun("--dry-run", "--json", *words, "true", env=env)

    if "error_mentions" in case["expect"]:
        assert result.returncode == 2
        assert case["expect"]["error_mentions"] in only_message(result)
    else:
        hosts = json.loads(output_of(result))["hosts"]
        assert [[host["name"], host["slots"]] for host in hosts] == case["expect"]["hosts"]


def test_the_plan_lists_every_host_with_its_ranks(xrun):
    words = ["--dry-run", "-np", 3, "-H", "a:2,me@b:2,c:2"]
    plan = json.loads(output_of(xrun(*words, "--json", "echo", b"\xff")))
    assert plan["hosts"] == [
        {"name": "a", "slots": 2, "ranks": [0, 1], "start": "ssh"},
        {"name": "b", "slots": 2, "ranks": [2], "start": "ssh", "user": "me"},
        {"name": "c", "slots": 2, "ranks": []},
    ]
    assert output_of(xrun(*words)).splitlines()[2].split() == ["a", "2", "ssh", "0-1"]


def test_a_host_file_gives_ports(xrun, tmp_path):
    (tmp_path / "hosts").write_text("a port=2222\nb\n")
    plan = json.loads(output_of(xrun("--dry-run", "--json", "--hostfile", "hosts")))
    assert [host.get("port") for host in plan["hosts"]] == [2222, None]


def test_a_slurm_job_id_alone_is_no_allocation(xrun):
    result = xrun("-np", 3, "printenv", "XRUN_SIZE", env={"SLURM_JOB_ID": "7"})
    assert output_of(result) == "3\n3\n3\n"


def test_bad_input_starts_nothing(xrun, tmp_path):
    result = xrun("-np", 3, "-H", "localhost:2", "touch", "started")
    assert result.returncode == 2
    assert "3 ranks" in only_message(result) and "2 slots" in only_message(result)
    assert not (tmp_path / "started").exists()
