"""The test suite's own rule that cluster tests must run where they can, tried on small suites."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support import commands
from support.commands import SOURCE_DIR
from support.skips import why_no_lab

PASSES = "def test_passes(): pass\n"
SKIPS = "def test_skips(): pytest.skip('no Slurm')\n"
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


@pytest.fixture
def run_suite():
    if reason := why_no_lab():
        pytest.skip(reason)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        shutil.copy(SOURCE_DIR / "pyproject.toml", root)
        shutil.copytree(SOURCE_DIR / "tests/support", root / "tests/support")
        shutil.copy(SOURCE_DIR / "tests/conftest.py", root / "tests")
        (root / "tests/cluster").mkdir()
        (root / "tests/test_elsewhere.py").write_text("import pytest\n" + PASSES + SKIPS)

        def run(cluster_tests, *options, under=()):
            imports = "import pytest\nfrom support.skips import skip_optional\n"
            (root / "tests/cluster/test_it.py").write_text(imports + cluster_tests)
            commands.output_of(commands.run(["chmod", "-R", "a+rX", root]))
            argv = [*under, sys.executable, "-B", "-m", "pytest", "--require-lab", *options]
            return commands.run(argv, cwd=root, env={"PATH": os.environ["PATH"]})

        yield run


@pytest.mark.parametrize(
    "skipped",
    [
        SKIPS,
        "@pytest.fixture\ndef lab(): pytest.skip('no Slurm')\ndef test_it(lab): pass\n",
        "@pytest.mark.skipif(True, reason='no Slurm')\ndef test_it(): pass\n",
        "pytest.skip('no Slurm', allow_module_level=True)\n",
    ],
    ids=["test", "fixture", "mark", "module"],
)
def test_a_skipped_cluster_test_fails(run_suite, skipped):
    result = run_suite(PASSES + skipped)
    assert result.returncode != 0
    assert "no Slurm\nA lab can be made here" in result.stdout


def test_a_run_without_cluster_tests_fails(run_suite):
    result = run_suite(PASSES, "-k", "elsewhere")
    assert result.returncode == 1
    assert "No cluster test ran: that is a failure" in result.stdout


def test_what_is_optional_is_skipped_with_its_reason(run_suite):
    result = run_suite(PASSES + "def test_it(): skip_optional('opt in')\n", "--numprocesses", 1)
    assert "test_it.py:4: OptionalSkip: opt in" in commands.output_of(result)


def test_skips_can_be_allowed(run_suite):
    assert "2 passed, 2 skipped" in commands.output_of(run_suite(PASSES + SKIPS, "--allow-skips"))


def test_an_ordinary_user_is_told_why_no_cluster_test_ran(run_suite):
    output = commands.output_of(run_suite(SKIPS, under=AS_NOBODY))
    assert "No cluster test ran: the lab's namespaces can only be made by root" in output
