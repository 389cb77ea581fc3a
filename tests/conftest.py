import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(scope="session")
def build_dir():
    path = Path(os.environ.get("XRUN_BUILD_DIR", Path(__file__).parent.parent / "build")).resolve()
    if not (path / "bin/xrun").exists():
        pytest.exit(f"{path} holds no build; run scripts/test")
    return path
