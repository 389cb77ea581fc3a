"""What the stand-ins have in common. An sshd on a port of its own plays each node's daemon."""

import os
import shlex
import sys

PORT = 2200


def refuse(text, status):
    print(f"{os.path.basename(sys.argv[0])}: {text}", file=sys.stderr)
    sys.exit(status)


def granted(host):
    """STAND_IN_GRANTS has words such as node2:CUDA_VISIBLE_DEVICES=1,3."""
    entries = (word.split(":", 1) for word in os.environ.get("STAND_IN_GRANTS", "").split())
    return dict(setting.split("=", 1) for name, setting in entries if name == host)


def task(host, argv, variables, redirections=""):
    """The command that runs argv there with just those variables. Killing it leaves the task."""
    with open("/home/alice/tasks", "a") as log:
        print(host, *argv, file=log)
    settings = [f"{name}={value}" for name, value in (variables | granted(host)).items()]
    script = f"exec {shlex.join(['env', '-i', *settings, *argv])} {redirections}"
    return ["/usr/bin/ssh", "-F/dev/null", f"-p{PORT}", "-oBatchMode=yes", host, script]


def become(command):
    os.execv(command[0], command)
