"""Where a lab can be made, a skipped cluster test fails, so that a pass means that they ran."""

import functools
import os
from pathlib import Path

import pytest

from support import commands

CLUSTER_TESTS = Path(__file__).resolve().parents[1] / "cluster"


class OptionalSkip(pytest.skip.Exception):
    __module__ = "builtins"  # as pytest's own, so that reports show a short name


def skip_optional(reason):
    """Skips for want of what scripts/test does not provide: hardware, or an opt-in installation."""
    __tracebackhide__ = True
    raise OptionalSkip(reason)


@functools.cache
def why_no_lab():
    """None where a lab can be made."""
    if os.geteuid() != 0:
        return "the lab's namespaces can only be made by root"
    probe = commands.run(["unshare", "--mount", "--net", "--pid", "--fork", "true"])
    return f"namespaces cannot be made here: {probe.stderr.strip()}" if probe.returncode else None


class SkipGuard:
    """A pytest plug-in."""

    def __init__(self, config):
        self.config = config
        self.ran_in_lab = False

    def fail_if_skipped(self, path, report):
        if not report.skipped or hasattr(report, "wasxfail") or CLUSTER_TESTS not in path.parents:
            return
        if self.config.getoption("allow_skips") or why_no_lab():
            return
        report.outcome = "failed"
        report.longrepr = (
            f"{report.longrepr[2]}\nA lab can be made here, so a cluster test may not be skipped. "
            "scripts/test installs what they need; --allow-skips goes on without."
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        report = (yield).get_result()
        if not (call.excinfo and call.excinfo.errisinstance(OptionalSkip)):
            self.fail_if_skipped(item.path.resolve(), report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector):
        self.fail_if_skipped(collector.path.resolve(), (yield).get_result())

    # With xdist, this is how the first process hears of the others' tests.
    def pytest_runtest_logreport(self, report):
        path = (self.config.rootpath / report.fspath).resolve()
        if report.when == "call" and not report.skipped and CLUSTER_TESTS in path.parents:
            self.ran_in_lab = True

    def misses_lab(self):
        return self.config.getoption("require_lab") and not self.ran_in_lab and not why_no_lab()

    def pytest_sessionfinish(self, session):
        is_worker = hasattr(self.config, "workerinput")
        if session.exitstatus == pytest.ExitCode.OK and not is_worker and self.misses_lab():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.config.getoption("require_lab") and not self.ran_in_lab:
            why = why_no_lab() or "that is a failure, since a lab can be made here"
            terminalreporter.write_line(f"No cluster test ran: {why}.", red=True)
