import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption(
        "--require-lab",
        action="store_true",
        help="fail if a lab can be made here and no cluster test runs",
    )
    parser.addoption(
        "--allow-skips",
        action="store_true",
        help="let cluster tests be skipped even where a lab can be made",
    )


def pytest_configure(config):
    # Not before their asserts are set to be rewritten.
    from support.commands import NO_CONFIG
    from support.skips import SkipGuard

    config.pluginmanager.register(SkipGuard(config))
    for name in [name for name in os.environ if name.startswith("XRUN_OPT_")]:
        del os.environ[name]
    os.environ.update(NO_CONFIG)
    # What nohup or a background job ignores, xrun would too. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def build_dir():
    path = Path(os.environ.get("XRUN_BUILD_DIR", Path(__file__).parent.parent / "build")).resolve()
    if not (path / "bin/xrun").exists():
        pytest.exit(f"{path} holds no build; run scripts/test")
    return path
