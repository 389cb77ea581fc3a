"""Running the ranks in tests/programs/python."""

import re

import pytest

from support.commands import SOURCE_DIR, output_of
from support.mpis import ENVIRONMENTS
from support.skips import skip_optional

PROGRAMS = SOURCE_DIR / "tests/programs/python"
EXAMPLES = SOURCE_DIR / "worker_lib/python/examples"
OPTIONAL = ["horovod-gloo", "tensorflow", "transformers"]


def python_of(name):
    if not (ENVIRONMENTS / name / ".complete").exists():
        command = "scripts/install-frameworks" + (" --all" if name in OPTIONAL else "")
        skip = skip_optional if name in OPTIONAL else pytest.skip
        skip(f"{ENVIRONMENTS / name} is not installed; {command} does that")
    return ENVIRONMENTS / name / "bin/python"


def environment(build_dir):
    return {"PYTHONPATH": f"{build_dir}/lib/python:{EXAMPLES}", "OMP_NUM_THREADS": "1"}


def assert_checks_pass(result, program, ranks):
    """`program` may be a pattern, for checks that are in several files."""
    text = "".join(file.read_text() for file in PROGRAMS.glob(program))
    checks = len(re.findall(r"(?m)^def check_", text))
    assert f"{checks} checks passed on {ranks} ranks\n" in output_of(result)
    assert "Exception ignored" not in result.stderr, result.stderr
