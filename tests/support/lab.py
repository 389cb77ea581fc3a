"""A cluster of namespaces, made by scripts/lab, with this build installed in alice's home."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from support import commands
from support.commands import SOURCE_DIR, output_of, wait_until
from support.skips import why_no_lab

PREFIX = "/home/alice/xrun"
PATH = f"{PREFIX}/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Lab:
    def __init__(self, directory):
        self.directory = directory
        self.home = directory / "home/alice"

    def _options(self):
        return {"env": os.environ | {"LAB_DIR": str(self.directory)}, "cwd": self.directory}

    def _on_node(self, node, argv, root, env):
        env = {"PATH": PATH} | commands.NO_CONFIG | (env or {})
        variables = [f"{name}={value}" for name, value in env.items()]
        user = ["--root"] if root else []
        return [SOURCE_DIR / "scripts/lab/lab", "run", *user, node, "env", *variables, *argv]

    def control(self, *words):
        argv = [SOURCE_DIR / "scripts/lab/lab", *words]
        output_of(commands.run(argv, timeout=180, **self._options()))

    def start(self, node, *argv, root=False, env=None, **options):
        return commands.start(self._on_node(node, argv, root, env), **self._options(), **options)

    def run(self, node, *argv, root=False, env=None, **options):
        """Runs as alice, in her home, with xrun and the test programs in PATH."""
        return commands.run(self._on_node(node, argv, root, env), **self._options(), **options)

    def run_as_stranger(self, node, *argv, **options):
        """Runs as a user who is neither alice nor root."""
        become = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        return self.run(node, *become, *argv, root=True, **options)

    def admin(self, node, script):
        return output_of(self.run(node, "sh", "-ec", script, root=True))

    @contextlib.contextmanager
    def changed(self, node, change, undo):
        self.admin(node, change)
        try:
            yield
        finally:
            self.admin(node, undo)

    def add_firewall(self, node, rule, hook="input"):
        chain = f"chain {hook} {{ type filter hook {hook} priority 0; {rule}; }}"
        self.admin(node, f"nft 'table inet lab {{ {chain}; }}'")

    @contextlib.contextmanager
    def firewall(self, node, rule, hook="input"):
        self.add_firewall(node, rule, hook)
        try:
            yield
        finally:
            self.admin(node, "nft delete table inet lab")

    def copy_as_other_version(self, program):
        """Gives the copy's path, the real version and the one that the copy claims."""
        version = output_of(self.run("head", "xrun", "--version")).split()[1]
        other = re.sub(r"\d", "9", version)
        original = (self.home / "xrun/bin" / program).read_bytes()
        name = f"other-{program}"
        path = self.write(name, "", 0o755)
        (self.home / name).write_bytes(original.replace(version.encode(), other.encode()))
        return path, version, other

    def write(self, name, text, mode=0o644):
        """Makes a file of alice's, and returns its path on the nodes."""
        path = self.home / name
        path.write_text(text)
        path.chmod(mode)
        os.chown(path, self.home.stat().st_uid, self.home.stat().st_gid)
        return f"/home/alice/{name}"

    def processes_of_alice(self, node):
        lines = self.run(node, "ps", "-u", "alice", "-o", "stat=,args=", root=True).stdout
        return [line for line in lines.splitlines() if not line.startswith("Z")]

    def assert_alice_runs_nothing(self, nodes):
        wait_until(lambda: not any(map(self.processes_of_alice, nodes)))


@contextlib.contextmanager
def running_lab(build_dir, *options):
    if reason := why_no_lab():
        pytest.skip(reason)
    # Under /tmp, which nodes do not see, so that commands start in the user's home.
    lab = Lab(Path(tempfile.mkdtemp(prefix="xrun-lab-", dir="/tmp")))
    try:
        lab.control("up", "--decoy-nic", *options)
        prefix = lab.home / "xrun"
        output_of(commands.run(["cmake", "--install", build_dir, "--prefix", prefix], umask=0o022))
        shutil.copytree(build_dir / "tests/programs/bin", prefix / "bin", dirs_exist_ok=True)
        yield lab
    finally:
        lab.control("down")
