"""What xrun loads into ranks: no line is lost in a crash, and no program is harmed."""

import os
import random
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.commands import SOURCE_DIR, only_message, output_of, run, sorted_lines
from support.sandboxes import bubblewrap

SOURCE = SOURCE_DIR / "tests/programs/frameworks/last_words.c"
DELICATE = SOURCE_DIR / "tests/programs/frameworks/delicate.c"
LINE = "reached step 1\n"
LIBRARY = "libxrun_hooks.so"
# A program that xrun starts, and one that a rank's script starts.
directly_and_wrapped = pytest.mark.parametrize(
    "wrapper", [[], ["sh", "-c", '"$@"; exit', "-"]], ids=["direct", "wrapped"]
)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("last-words")

    def compile_once(name, *flags):
        if not (folder / name).exists():
            output_of(run(["cc", SOURCE, "-o", folder / name, *flags]))
        return folder / name

    return compile_once


@pytest.fixture
def program(compiled):
    return compiled("last_words")


@pytest.mark.parametrize(
    ("ending", "status"), [("segv", 139), ("abort", 134), ("_exit", 3), ("kill", 137)]
)
def test_a_line_outlives_its_program(xrun, program, ending, status):
    result = xrun(program, ending)
    assert (result.stdout, result.returncode) == (LINE, status)


@pytest.mark.parametrize("grace", [0, 10])
def test_a_line_outlives_a_rank_that_xrun_ends(xrun, program, grace):
    fail = ["sh", "-c", "until [ -e printed ]; do sleep 0.02; done; exit 4"]
    result = xrun("--grace", grace, "-np", 1, program, "wait", ":", "-np", 1, *fail)
    assert (result.stdout, result.returncode) == (LINE, 4)


@pytest.mark.parametrize(
    ("compiler", "name", "text"),
    [
        (
            "c++",
            "p.cpp",
            '#include <iostream>\nint main() { std::cout << "reached step 1\\n"; throw 1; }',
        ),
        ("gfortran", "p.f90", "print '(a,i2)', 'reached step', 1\ncall kill(getpid(), 9)\nend\n"),
    ],
    ids=["c++", "fortran"],
)
def test_a_line_outlives_a_program_in_another_language(xrun, compiler, name, text):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed; scripts/test does that")
    (xrun.directory / name).write_text(text)
    output_of(run([compiler, name, "-o", "crash"], cwd=xrun.directory))
    result = xrun("crash")
    assert (result.stdout, result.returncode > 128) == (LINE, True)


@pytest.mark.parametrize(
    "words",
    [
        ["bash", "-c", "env -i LD_PRELOAD=libm.so.6 $0 segv; exit", "{}"],
        ["timeout", "60", "nice", "{}", "segv"],
        ["./script", "{}"],
        ["./no-interpreter", "{}"],
        [sys.executable, "-c", "import subprocess; subprocess.run(['{}', 'segv'])"],
        [sys.executable, "-c", "import os; os.system(\"'{}' segv # \\\\'\")"],
        ["xrun", "{}", "segv"],
        *(["{}", f"exec{kind}", "segv"] for kind in ["v", "ve", "vp", "vpe", "l", "le", "lp"]),
        *(["{}", function, "segv"] for function in ["posix_spawn", "posix_spawnp"]),
    ],
    ids=" ".join,
)
def test_a_line_outlives_a_program_that_a_rank_starts(xrun, program, words):
    for name, head in [("script", "#! /usr/bin/env sh\n"), ("no-interpreter", "")]:
        (xrun.directory / name).write_text(head + '"$1" segv\n')
        (xrun.directory / name).chmod(0o755)
    path = {"PATH": f"{xrun.env['PATH']}:{program.parent}"}
    assert xrun(*(word.format(program) for word in words), env=path).stdout == LINE


@pytest.mark.parametrize("deed", ["handler", "auxv"])
def test_a_small_stack_and_the_auxiliary_vector_are_left_alone(xrun, tmp_path, deed):
    # So that the loader's own look-ups take none of that stack.
    output_of(run(["cc", DELICATE, "-Wl,-z,now", "-o", tmp_path / "delicate"]))
    assert output_of(xrun("./delicate", deed, env={f"V{i}": "" for i in range(500)})) == "ok\n"


def test_a_constructor_may_wait_for_a_thread_that_looks_up_an_address(xrun, tmp_path):
    output_of(run(["cc", DELICATE, "-DLIBRARY", "-shared", "-fPIC", "-o", tmp_path / "lib.so"]))
    load = "import ctypes; ctypes.CDLL('./lib.so')"
    assert output_of(xrun("--timeout", 20, sys.executable, "-c", load)) == "ok\n"


def test_system_still_takes_any_command_and_gives_its_status(xrun):
    command = "printf '%s|' \"$0\" $# 'a  b' \"it's\" \\\\ '\n'; exit 7"
    script = "import os, sys; print(os.system(sys.argv[1]), os.system('kill $$'))"
    result = xrun(sys.executable, "-c", script, command)
    assert output_of(result) == f"sh|0|a  b|it's|\\|\n|{7 << 8} 15\n"


@pytest.mark.parametrize(
    ("script", "mode"),
    [
        ("$0 mode", "line"),
        ("$0 mode >file", "full"),
        ("$0 mode | cat", "full"),
        ("exec 3>&1 >file; sh -c '$0 mode >&3' $0", "line"),
        ("$0 mode full", "full"),
        ("stdbuf -o0 $0 mode", "none"),
        ("stdbuf -o4K $0 mode", "full"),
        ("XRUN_OPT_HOOKS=0 $0 mode", "full"),
        ("XRUN_OPT_LINE_BUFFER=0 xrun $0 mode", "full"),
    ],
)
def test_only_the_ranks_own_stdout_is_buffered_by_line(xrun, program, script, mode):
    assert xrun("sh", "-c", script, program).stderr == f"{mode}\n"


def test_binary_output_is_unchanged(xrun, program):
    data = random.Random(1).randbytes(300_000)
    assert output_of(xrun(program, "copy", input=data, text=False)) == data


@pytest.mark.parametrize("variable", ["XRUN_OPT_HOOKS", "XRUN_OPT_LINE_BUFFER"])
def test_the_library_is_left_out_only_with_all_hooks(xrun, variable):
    assert LIBRARY in output_of(xrun("cat", "/proc/self/maps", env={variable: "1"}))
    maps = output_of(xrun("cat", "/proc/self/maps", env={variable: "0"}))
    assert (LIBRARY not in maps) == (variable == "XRUN_OPT_HOOKS")
    refused = xrun("true", env={variable: "off"})
    assert refused.returncode == 2
    assert f"{variable} is 0 or 1, not 'off'" in only_message(refused)


@directly_and_wrapped
@pytest.mark.parametrize("preload", [None, "", "libm.so.6 libutil.so.1"])
def test_a_rank_sees_only_the_users_own_preloads(xrun, wrapper, preload):
    env = {} if preload is None else {"LD_PRELOAD": preload}
    lines = sorted_lines(xrun(*wrapper, "env", env=env))
    seen = [line for line in lines if line.startswith(("LD_", "XRUN_HOOKS"))]
    assert seen == [f"{name}={value}" for name, value in env.items()]
    maps = output_of(xrun(*wrapper, "cat", "/proc/self/maps", env=env))
    assert [name for name in [LIBRARY, *(preload or "").split()] if name not in maps] == []


@directly_and_wrapped
def test_a_program_with_address_sanitizer_runs_and_keeps_its_line(xrun, compiled, wrapper):
    program = compiled("sanitized", "-fsanitize=address")
    result = xrun(*wrapper, program, "_exit", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result.stdout, result.returncode) == (LINE, 3), result.stderr


@directly_and_wrapped
def test_a_static_program_passes_nothing_on(xrun, compiled, wrapper):
    """As a container's runtime would, to programs that cannot see the library."""
    static = compiled("static", "-static")
    assert xrun(*wrapper, static, "mode").stderr == "full\n"
    (xrun.directory / "static").symlink_to("/usr/bin/env")
    result = xrun(*wrapper, static, "execvp", "-0", env={"PATH": f"{xrun.directory}:/usr/bin:/bin"})
    assert "XRUN_RANK=0" in output_of(result)
    assert not re.search("LD_PRELOAD|XRUN_HOOKS", result.stdout)


@directly_and_wrapped
def test_a_32_bit_program_runs_with_no_complaint(xrun, wrapper):
    program = Path("/lib32/libc.so.6")  # prints its version
    if not os.access(program, os.X_OK) or os.system(f"{program} >/dev/null 2>&1") != 0:
        pytest.skip("no 32-bit program runs here; on x86-64, scripts/install-frameworks adds one")
    result = xrun(*wrapper, program)
    assert ("GNU C Library" in output_of(result), result.stderr) == (True, "")


@directly_and_wrapped
def test_a_program_of_another_glibc_is_left_alone(xrun, compiled, program, wrapper):
    """An older one would refuse to start it. A copy of this one's loader stands in."""
    (loader,) = re.findall(r"interpreter: (.*)\]", output_of(run(["readelf", "-l", program])))
    copy = shutil.copy(loader, program.parent / "other-ld.so")
    other = compiled("other-glibc", f"-Wl,--dynamic-linker={copy}")
    assert xrun(*wrapper, other, "mode").stderr == "full\n"


@pytest.mark.parametrize(("hides_xrun", "mode"), [(False, "line"), (True, "full")])
def test_a_sandbox_gets_the_library_only_if_it_can_see_it(xrun, program, hides_xrun, mode):
    shown = f"--ro-bind {program} /tmp/program"
    if hides_xrun:
        shown += f" --tmpfs {xrun.program.parent.parent}"
    else:
        shown += f" --ro-bind {xrun.program.parent.parent} {xrun.program.parent.parent}"
    result = xrun(*bubblewrap(shown), "sh", "-c", "/tmp/program mode; exit")
    assert (result.returncode, result.stderr) == (0, f"{mode}\n")


@pytest.mark.parametrize("folder", ["a b", "a:b", "$LIB", "/".join(3 * [200 * "x"]), "bare"])
def test_xrun_may_lie_anywhere_and_may_lack_the_library(xrun, program, folder):
    prefix = xrun.directory / folder
    (prefix / "bin").mkdir(parents=True)
    for name in ["xrun", "xrun-agent"]:
        shutil.copy(xrun.program.parent / name, prefix / "bin")
    if folder != "bare":
        shutil.copytree(xrun.program.parent.parent / "lib/xrun", prefix / "lib/xrun")
    argv = [prefix / "bin/xrun", "sh", "-c", "$0 mode; exit", program]
    assert run(argv, env=xrun.env).stderr == ("full\n" if folder == "bare" else "line\n")


@pytest.fixture
def under_slurm(xrun):
    """A batch script on one node, where xrun starts its agent itself."""
    host = os.uname().nodename
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": host, "SLURM_TASKS_PER_NODE": "1"}
    job |= {"SLURMD_NODENAME": host, "PYTHONDONTWRITEBYTECODE": "1"}
    job["PATH"] = str(xrun.directory)  # so that no Slurm of this machine's is asked

    def run_python(*words, **variables):
        return xrun("--launcher", "local", sys.executable, *words, env=job | variables)

    return run_python


def test_python_gets_the_hook_if_wanted(xrun):
    ask = ["-c", "import sys; print('_xrun_hooks' in sys.modules)"]
    assert output_of(xrun(sys.executable, *ask)) == "True\n"
    assert output_of(xrun(sys.executable, "-I", *ask)) == "False\n"
    assert output_of(xrun("--no-watch", sys.executable, *ask)) == "False\n"
    assert output_of(xrun(sys.executable, *ask, env={"XRUN_OPT_HOOKS": "0"})) == "False\n"


def test_lightning_is_awaited_only_under_slurm_and_if_wanted(xrun, under_slurm):
    ask = ["-c", "import _xrun_hooks as h; print(h.AWAITED.issuperset(h.LIGHTNING))"]
    assert output_of(under_slurm(*ask)) == "True\n"
    assert output_of(xrun(sys.executable, *ask)) == "False\n"
    assert output_of(under_slurm(*ask, XRUN_OPT_FRAMEWORKS="0")) == "False\n"


@pytest.mark.parametrize("own", ["", "mine", "mine::other"])
def test_the_python_hook_leaves_the_users_path_and_sitecustomize(xrun, under_slurm, own):
    (xrun.directory / "mine").mkdir()
    (xrun.directory / "mine/sitecustomize.py").write_text("print('customized')")
    ask = ["-c", "import sys; print(sys.path, sys.modules.get('sitecustomize'))"]
    hooked = under_slurm(*ask, PYTHONPATH=own)
    plain = under_slurm(*ask, PYTHONPATH=own, XRUN_OPT_HOOKS="0")
    assert (output_of(hooked), hooked.stderr) == (output_of(plain), "")
    assert hooked.stdout.count("customized") == (1 if own else 0)


def test_an_unknown_version_of_lightning_is_left_alone(xrun, under_slurm):
    package = xrun.directory / "lightning/fabric/plugins/environments"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("novelty = 5")
    result = under_slurm(
        "-c", "import lightning.fabric.plugins.environments as e; print(e.novelty)"
    )
    assert (output_of(result), result.stderr) == ("5\n", "")
