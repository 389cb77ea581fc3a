"""One-node jobs, on this machine. They connect to nothing outside it."""

import os

import pytest

from support import commands
from support.preloading import LOG_IMPORT
from support.rendezvous import Meeting


class Xrun:
    def __init__(self, build_dir, directory):
        self.program = build_dir / "bin/xrun"
        self.directory = directory
        self.stand_ins = build_dir / "tests/programs/bin/stand_in"
        path = f"{build_dir}/bin:{build_dir}/tests/programs/bin:{os.environ['PATH']}"
        self.env = {"PATH": path, "HOME": str(directory)}

    def _options(self, env, options):
        return {"env": self.env | (env or {}), "cwd": self.directory} | options

    def __call__(self, *words, env=None, **options):
        return commands.run([self.program, *words], **self._options(env, options))

    def start(self, *words, env=None, **options):
        return commands.start([self.program, *words], **self._options(env, options))

    def shell(self, script, env=None, **options):
        """Runs a bash script that has xrun in its PATH."""
        return commands.run(["bash", "-c", script], **self._options(env, options))


@pytest.fixture
def xrun(build_dir, tmp_path):
    return Xrun(build_dir, tmp_path)


@pytest.fixture
def meeting(xrun):
    one = Meeting(xrun)
    yield one
    one.end()


@pytest.fixture
def add_file(xrun, tmp_path):
    """Makes a file for Python ranks. Those under site-packages/ count as installed."""
    xrun.env |= {"PYTHONPATH": f"{tmp_path}/site-packages", "PYTHONDONTWRITEBYTECODE": "1"}

    def make(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    make("site-packages/marker.py", LOG_IMPORT)
    return make
