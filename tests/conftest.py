import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


def pytest_configure():
    from support.commands import NO_CONFIG  # not before its asserts are set to be rewritten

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
