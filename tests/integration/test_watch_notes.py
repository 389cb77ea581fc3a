"""-v and --doctor say which calls are watched, and why others are not."""

import re
import shlex
import shutil
import sys

import pytest

from support.commands import output_of, run
from support.doctor_reports import findings
from support.mpis import NAMES, find_mpi
from support.python_ranks import python_of

SKIPS_HOOK = "with {}, Python skips xrun's hook"
PLAIN = "int main(void) {}"
HOLDS_MPI = 'const char* name = "MPI_COMM_WORLD";' + PLAIN


def write_scripts(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watch-notes")

    def compile_c(name, text, *flags):
        output_of(run(["cc", "-xc", "-", "-o", name, *flags], input=text, cwd=folder))

    compile_c("static", PLAIN, "-static")
    compile_c("static-mpi", HOLDS_MPI, "-s")
    library = "void PMPI_Comm_rank(void) {} __attribute__((constructor)) void f() { *(int*)8 = 0; }"
    compile_c("libmpi.so.1", library, "-shared", "-fPIC", "-Wl,-soname,libmpi.so.1")
    links = ["-Wl,--no-as-needed", "-L.", "-l:libmpi.so.1", f"-Wl,-rpath,{folder}"]
    compile_c("other-mpi", PLAIN, *links)
    output_of(run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"]))
    scripts = {
        "isolated.py": "#!/usr/bin/env -S python -Es\n",
        "job.sh": "#!/bin/sh\n",
        "apptainer": "#!/bin/sh\n",
        "shim/python": '#!/bin/sh\nXRUN_OPT_HOOKS=0 exec python "$@"\n',
    }
    write_scripts(folder, scripts)
    return folder


@pytest.fixture(autouse=True)
def in_programs(xrun, programs):
    xrun.directory = programs
    xrun.env["PATH"] = f"{programs}/venv/bin:{xrun.env['PATH']}"


def notes_of(result):
    return re.findall(r"(?m)^xrun: .*not watching (.*)", result.stderr)


def examine(xrun, *words, env=None):
    found = findings(xrun, "watch", "-np", 2, *words, env=env)
    assert found["can run"]
    return found["ok"], found["warning"]


@pytest.mark.parametrize(
    ("command", "note"),
    [
        ("--no-watch true", "any calls: turned off by --no-watch"),
        ("-x XRUN_OPT_HOOKS=0 true", "any calls: turned off by XRUN_OPT_HOOKS=0"),
        ("static", "MPI: 'static' cannot load xrun's hooks, since it is static"),
        ("python -I -c pass", SKIPS_HOOK.format("-I")),
        ("nice python3 -W ignore -uSc pass", SKIPS_HOOK.format("-S")),
        ("python -Xdev -E -m site", SKIPS_HOOK.format("-E")),
        ("python -s -WI -cI=1 -I", None),
        ("python -X -I /dev/null -I", None),
        ("true", None),
    ],
)
def test_only_with_v_each_reason_is_given_once(xrun, command, note):
    notes = notes_of(xrun("-v", "-np", 2, *shlex.split(command)))
    assert [note in each for each in notes] == ([True] if note else [])
    quiet = xrun("-np", 2, *shlex.split(command))
    assert quiet.returncode == 0 and "xrun:" not in quiet.stderr


def test_a_program_that_is_not_found_is_not_called_static(xrun):
    result = xrun("-v", "-np", 2, "absent")
    assert (result.returncode, notes_of(result)) == (127, [])


@pytest.mark.parametrize(
    ("file", "calls", "warning"),
    [
        ("libxrun_watch.so", "any calls", "xrun's libxrun_watch.so is missing"),
        ("libxrun_hooks.so", "MPI", "xrun's libxrun_hooks.so is missing"),
        ("python/sitecustomize.py", "PyTorch or Horovod", "Python does not run xrun's hook"),
    ],
)
def test_a_missing_file_is_named(xrun, build_dir, tmp_path, file, calls, warning):
    for folder in ["bin", "lib/xrun"]:
        shutil.copytree(build_dir / folder, tmp_path / folder)
    (missing := tmp_path / "lib/xrun/preload" / file).unlink()
    xrun.program = tmp_path / "bin/xrun"
    assert notes_of(xrun("-v", "-np", 2, "true")) == [f"{calls}: {missing} is missing"]
    _, (message,) = examine(xrun, "python", "-c", "pass")
    assert warning in message


@pytest.mark.parametrize(
    ("command", "is_warning", "words"),
    [
        ("--no-watch static-mpi", False, "turned off by --no-watch"),
        ("env XRUN_OPT_HOOKS=0 ./static-mpi", False, "turned off by XRUN_OPT_HOOKS=0"),
        ("static", False, "no MPI would be watched: static cannot load xrun's hooks"),
        ("job.sh", False, "job.sh: what it runs or loads is not known"),
        ("train", False, "train: what it runs or loads is not known"),
        ("sh -c true", False, "sh: what it runs or loads is not known"),
        ("apptainer exec image.sif solver", False, "a container is watched only if"),
        ("python -s -c pass", False, "no PyTorch, Horovod or MPI was found"),
        ("nice ./static-mpi", True, "MPI is not watched: it seems to be linked statically"),
        ("other-mpi", True, "MPI (libmpi.so.1) is not watched: xrun does not know its ABI"),
        ("python -uIc pass", True, SKIPS_HOOK.format("-I")),
        ("isolated.py", True, SKIPS_HOOK.format("-E")),
        ("shim/python -c pass", True, "Python does not run xrun's hook"),
    ],
)
def test_the_doctor_warns_only_of_a_certain_loss(xrun, command, is_warning, words):
    notes, warnings = examine(xrun, *command.split())
    (message,) = notes + warnings
    assert words in message and bool(warnings) == is_warning


@pytest.mark.parametrize("name", NAMES)
def test_the_doctor_knows_the_mpis_that_are_watched(xrun, tmp_path, name):
    program = tmp_path / find_mpi(name).build(tmp_path)
    (note,), warnings = examine(xrun, program)
    assert re.search(r": MPI \(libmpi\.so\.\d+\) is watched$", note) and not warnings


@pytest.mark.parametrize("name", ["openmpi5", "mpich5"])
def test_the_doctor_finds_an_mpi_inside_a_program(xrun, programs, tmp_path, name):
    """No static MPI is installed, so the shared one's bytes stand in."""
    program = shutil.copy(programs / "static", tmp_path / "solver")
    with open(program, "ab") as file:
        file.write((find_mpi(name).prefix / "lib/libmpi.so").read_bytes())
    _, (warning,) = examine(xrun, program)
    assert warning.endswith("it seems to be linked statically")


def test_the_doctor_asks_the_recorder_about_pytorch(xrun):
    notes, warnings = examine(xrun, python_of("pytorch"), "-c", "pass")
    assert re.search(r": PyTorch \d+\.\d+ is watched$", notes[0]) and not warnings


def test_an_old_pytorch_is_a_warning_unless_horovod_is_there(xrun, tmp_path):
    """The recorder takes this imitation for an old version, as it lacks the flight recorder."""
    files = {
        "torch/__init__.py": "import types\n__version__ = '2.1.2'\n"
        "_C = types.SimpleNamespace(_distributed_c10d=None)\n",
        "torch/distributed/__init__.py": "from . import distributed_c10d",
        "torch/distributed/distributed_c10d.py": "",
        "jax.py": "raise SystemExit",
    }
    write_scripts(tmp_path, files)
    old = (
        "python: PyTorch 2.1 is watched in part: only init_process_group is seen before version 2.8"
    )
    jax = "python: JAX is watched only by comparing stacks after a long silence"
    command, env = ["python", "-c", "pass"], {"PYTHONPATH": str(tmp_path)}
    assert examine(xrun, *command, env=env) == ([jax], [old])
    (tmp_path / "horovod.py").touch()
    horovod = "python: Horovod for PyTorch is watched"
    assert examine(xrun, *command, env=env) == ([old, horovod, jax], [])


def test_the_doctor_says_that_one_rank_is_not_watched(xrun):
    found = findings(xrun, "watch", "-np", 1, "static-mpi")
    assert "one rank is not watched" in found["ok"][0] and not found["warning"]
