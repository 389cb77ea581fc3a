"""--doctor follows a command to its script or module, and agrees with really running it."""

import os
import re
import shlex
import shutil
import sys

import pytest

from support.commands import output_of, run
from support.doctor_reports import findings

MARKS_ITS_RUN = "open('ran', 'w')\n"
FILES = {
    "job.py": MARKS_ITS_RUN,
    "job.sh": "touch ran\n",
    "job.pl": "open F, '>ran';\n",
    "app/__init__.py": MARKS_ITS_RUN,
    "app/__main__.py": "",
    "app/deep/er/train.py": "",
    "lib/extra.py": "",
    "lib/in-path.sh": "",
    "mpi4py.py": "import runpy, sys; runpy.run_path(sys.argv[1])\n",
    "moved/__init__.py": "__path__.append('lib')\n",
    "by-env": "#!/usr/bin/env python\n",
    "shim/python": '#!/bin/sh\nexec python "$@"\n',
    "by-absent": "#!/usr/bin/env absent\n",
}


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    path = tmp_path_factory.mktemp("python") / "venv"
    output_of(run([sys.executable, "-m", "venv", "--without-pip", path]))
    (next(path.glob("lib/*/site-packages")) / "installed.py").write_text(MARKS_ITS_RUN)
    return path


@pytest.fixture(autouse=True)
def project(xrun, venv, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755 if text.startswith("#!") else 0o644)
    xrun.env["PATH"] = f"{venv}/bin:{tmp_path}/lib:{xrun.env['PATH']}"


@pytest.mark.parametrize(
    ("command", "failure"),
    [
        ("python missing.py", "missing.py is not found"),
        ("python3 -uB -W ignore -Xdev -- missing.py job.py", "missing.py is not found"),
        ("python " + 120 * "long/" + "x.py", "long/x.py is not found"),
        ("python lib", "lib is a directory with no __main__.py"),
        ("python -m missing", "module missing is not found by .*/venv/bin/python"),
        ("python -umapp.missing", "module app.missing is not found by .*"),
        ("python -m app.deep", "which has no app.deep.__main__"),
        ("python -m job.py", "module job.py is not found by .*"),
        ("shim/python -m missing", "module missing is not found by shim/python"),
        ("python -I -m job", "module job is not found by .*"),
        ("python -m mpi4py missing.py", "missing.py is not found"),
        ("python -m cProfile -o times missing.py", "missing.py is not found"),
        ("-np 1 python job.py : -np 1 python missing.py", "missing.py is not found"),
        ("--wdir lib python job.py", "job.py is not found"),
        ("env A=1 python missing.py", "missing.py is not found"),
        ("env -C lib python job.py", "job.py is not found"),
        ("env PATH=/absent python job.py", "python is not found in PATH"),
        ("env by-env", "by-env is not found in PATH"),
        ("nice -n 1 timeout -k 1 60 stdbuf -oL python missing.py", "missing.py is not found"),
        ("bash -euo pipefail missing.sh", "missing.sh is not found"),
        ("bash lib", "lib is a directory"),
        ("perl -w -I lib -Mstrict missing.pl", "missing.pl is not found"),
        ("by-absent", "by-absent lacks its interpreter 'absent' in PATH"),
        ("python -W ignore job.py missing.py -m missing", None),
        ("python app", None),
        ("python -c pass missing.py", None),
        ("python -uc pass", None),
        ("python - missing.py", None),
        ("python -V missing.py", None),
        ("python", None),
        ("python -m installed -c missing.py", None),
        ("python -m app", None),
        ("python -m app.deep.er.train", None),
        ("python -m moved.extra", None),
        ("python -m site", None),
        ("env PYTHONPATH=lib python -m extra", None),
        ("env -u A -C lib python extra.py", None),
        ("env -S 'python job.py'", None),
        ("bash -ec 'true missing.sh'", None),
        ("bash +x job.sh", None),
        ("bash in-path.sh", None),
        ("perl -lne print /dev/null", None),
        ("perl job.pl", None),
        ("by-env missing.py", None),
    ],
)
def test_the_doctor_foresees_whether_a_command_finds_its_code(xrun, tmp_path, command, failure):
    found = findings(xrun, "program", *shlex.split(command))
    assert not (tmp_path / "ran").exists() and not list(tmp_path.rglob("*.pyc"))
    assert (found["can run"], found["warning"]) == (failure is None, [])
    if failure:
        (message,) = found["failure"]
        assert re.search(failure + "$", message)
    assert (xrun(*shlex.split(command)).returncode == 0) == (failure is None)


@pytest.mark.parametrize(
    "command", ["julia --project -t 4 -O3", "Rscript --vanilla", "ruby -w", "node --expose-gc"]
)
def test_other_interpreters_are_known_by_name(xrun, tmp_path, command):
    shutil.copy(shutil.which("true"), tmp_path / "lib" / command.split()[0])
    assert findings(xrun, "program", *command.split(), "gone")["failure"] == ["gone is not found"]


def test_the_venvs_python_is_shown_with_what_it_would_run(xrun, venv, tmp_path):
    told = "\n".join(findings(xrun, "program", "env", "python", "job.py")["ok"])
    assert f"python is {venv}/bin/python (build " in told
    assert os.path.realpath(sys.executable) not in told
    assert f"job.py is {tmp_path}/job.py (build " in told
    told = "\n".join(findings(xrun, "program", "python", "-m", "installed")["ok"])
    assert f"module installed is {venv}/lib/" in told


def test_code_that_was_not_examined_is_called_so(xrun):
    found = findings(xrun, "program", "sh", "-c", "python missing.py")
    assert "sh: what it is given to run was not examined" in found["ok"]
