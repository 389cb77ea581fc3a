"""A lab that has the stand-ins for pbs_tmrsh, blaunch and kubectl."""

import contextlib
import shutil

from support.commands import SOURCE_DIR
from support.lab import running_lab

FOLDER = "/home/alice/site/bin"
WORKERS = ["node1", "node2", "node3"]


@contextlib.contextmanager
def lab_with_stand_ins(build_dir):
    with running_lab(build_dir, "-n", "3") as lab:
        shutil.copytree(SOURCE_DIR / "tests/stand_ins/launchers", lab.home / "site/bin")
        lab.admin("head", "chmod -R a+rX /home/alice/site")
        for node in WORKERS:
            lab.admin(
                node,
                "/usr/sbin/sshd -p 2200 -o PidFile=/run/daemon.pid\n"
                "until test -s /run/daemon.pid; do sleep 0.01; done",
            )
        yield lab


def tasks_of(lab):
    """The hosts and command lines that the stand-ins have run since the last call."""
    log = lab.home / "tasks"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(lines)
