"""Watching does no harm: sound jobs get no line, and the user's own tools keep working."""

import dataclasses
import re
import shutil
import sys

import pytest

from support.commands import finish, only_message, output_of
from support.mpis import find_mpi
from support.python_ranks import python_of
from support.watched_libraries import MPIS, PROGRAMS, python_for

PATHS = PROGRAMS / "harm_paths.py"
PYTORCH = PROGRAMS / "harm_pytorch.py"


def run_together(xrun, *jobs):
    """These jobs mostly wait. Each has two ranks, unless it says otherwise."""
    sized = [job if "-np" in job else ["-np", 2, *job] for job in jobs]
    env = {"OMP_NUM_THREADS": "1"}
    started = [xrun.start("--grace", 0, "--timeout", 200, *job, env=env) for job in sized]
    return [finish(each, timeout=240) for each in started]


def assert_sound(*results):
    for result in results:
        assert output_of(result) == "ok\n" and "xrun:" not in result.stderr, result


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watch-harm")

    def build(mpi, source="harm.c", *flags, name=""):
        program = folder / f"{mpi.name}-{name or source.replace('.', '-')}"
        mpi.compile(PROGRAMS / source, program, *flags)
        return program

    return build


@pytest.mark.parametrize("name", MPIS)
def test_an_mpi_rank_has_left_only_after_its_last_callback(xrun, built, name):
    program = built(mpi := find_mpi(name))
    sound = [[program, "self-callback"], [built(mpi, "harm.F90")]]
    if not name.startswith("openmpi"):  # which deletes the world's attributes too late for calls
        sound.append([program, "world-callback"])
    early, first, *others = run_together(
        xrun, [program, "finalize-early"], [program, "finalize-first"], *sound
    )
    assert_sound(*others)
    for result in early, first:
        assert re.search("rank 0 .*called MPI_Finalize while", only_message(result))


def test_forks_freed_communicators_and_the_standard_abi_are_no_fault(xrun, built):
    mpich, open_mpi = find_mpi("mpich5"), find_mpi("openmpi5")
    standard = dataclasses.replace(mpich, name="abi", mpicc=mpich.mpicc.with_name("mpicc_abi"))
    *quiet, verbose = run_together(
        xrun,
        [built(mpich), "fork"],
        [built(open_mpi), "fork"],
        ["-np", 3, built(open_mpi), "free-while-receiving"],
        ["-np", 3, built(open_mpi), "free-one-of-two"],
        [built(standard), "self-callback"],
        ["-v", built(standard), "fork"],
    )
    assert_sound(*quiet)
    assert output_of(verbose) == "ok\n" and "not watching MPI: its ABI" in verbose.stderr


def test_a_pmpi_tool_sees_the_calls_and_a_deadlock_is_still_named(xrun, built):
    jobs = []
    for mpi in map(find_mpi, ["openmpi5", "mpich5"]):
        tool = built(mpi, "harm_tool.c", "-shared", "-fPIC")
        linked = built(mpi, "harm.c", PROGRAMS / "harm_tool.c", name="with-tool")
        jobs += [["-x", f"LD_PRELOAD={tool}", built(mpi), "deadlock"], [linked, "deadlock"]]
    for result in run_together(xrun, *jobs):
        assert sorted(result.stdout.splitlines()) == 2 * ["tool: barrier"] + 2 * ["tool: recv"]
        assert "wait for each other" in only_message(result)


@pytest.fixture
def with_own_modules(xrun):
    for name in "src", "mine":
        (xrun.directory / name).mkdir()
        (xrun.directory / name / "sitecustomize.py").write_text(f"OWNER = {name!r}")
    xrun.env |= {"PYTHON": sys.executable, "PATHS": str(PATHS)}
    return xrun


@pytest.mark.parametrize(("own", "in_children"), [(None, "src"), ("mine", "mine")])
def test_python_sees_the_users_path_and_its_children_get_the_hook(
    with_own_modules, own, in_children
):
    result = with_own_modules(sys.executable, PATHS, "parent", env=own and {"PYTHONPATH": own})
    children = [
        f"{way} {in_children} {in_children} True" for way in ["subprocess", "system", "spawn"]
    ]
    assert output_of(result).splitlines() == [f"parent {own} {own} True", *children]


@pytest.mark.parametrize(
    ("own", "script", "seen"),
    [
        ("mine", 'PYTHONPATH=src "$PYTHON" "$PATHS" rank', "src src True"),
        ("mine", 'unset PYTHONPATH; "$PYTHON" "$PATHS" rank', "None None True"),
        (None, 'PYTHONPATH=${PYTHONPATH:-src} "$PYTHON" "$PATHS" rank', "src src True"),
        ("mine", 'PYTHONPATH=${PYTHONPATH:-src} "$PYTHON" "$PATHS" rank', "mine mine True"),
        (None, "make -s", "src src True"),
        ("mine", "./gmake -s", "mine mine True"),
    ],
)
def test_a_script_sees_the_users_path_and_may_replace_it(with_own_modules, own, script, seen):
    xrun = with_own_modules
    if "make" in script:
        (xrun.directory / "gmake").symlink_to(shutil.which("make") or pytest.skip("no make here"))
        makefile = 'export PYTHONPATH ?= src\nall:\n\t"$(PYTHON)" "$(PATHS)" rank\n'
        (xrun.directory / "Makefile").write_text(makefile)
    result = xrun("bash", "-c", script, env=own and {"PYTHONPATH": own})
    assert (output_of(result), result.stderr) == (f"rank {seen}\n", "")


def test_without_the_library_python_keeps_the_hook_in_its_path(xrun, build_dir):
    """Nothing else would hand it on to its children."""
    env = {"PYTHONPATH": str(build_dir / "lib/xrun/preload/python")}
    lines = output_of(xrun.shell(f"'{sys.executable}' '{PATHS}' parent", env=env)).splitlines()
    assert [line.split()[-1] for line in lines] == 4 * ["True"]


def test_an_isolated_python_runs_without_the_hook(with_own_modules):
    result = with_own_modules(
        "-np", 2, sys.executable, "-I", PATHS, "rank", env={"PYTHONPATH": "mine"}
    )
    assert (output_of(result).count(" None False\n"), result.stderr) == (2, "")


def test_v_says_that_python_is_too_old(xrun):
    """No such Python is installed, so this one pretends."""
    module = xrun.directory / "horovod/torch/mpi_ops.py"
    module.parent.mkdir(parents=True)
    module.touch()
    script = (
        "import sys, time; sys.version_info = 3, 8; import horovod.torch.mpi_ops; time.sleep(.5)"
    )
    result = xrun("-v", "-np", 2, sys.executable, "-c", script)
    assert result.returncode == 0 and "Horovod: that needs Python 3.9" in result.stderr


def assert_is_only_seen_to_join(result, reason):
    assert output_of(result).count(" joined ") == 2, result.stdout
    assert re.search(
        f"not watching PyTorch .*: only init_process_group is seen {reason}", result.stderr
    )


def test_pytorch_gets_a_line_only_for_a_fault(xrun):
    program = [python_for("pytorch"), PYTORCH]
    *sound, failed, unseen = run_together(
        xrun,
        [*program, "sound"],
        [*program, "interrupted"],
        [*program, "exit_in_except"],
        ["-v", *program, "other_backend"],
    )
    assert_sound(*sound)
    assert re.search("rank 1 .*ValueError: bad batch", only_message(failed))
    assert_is_only_seen_to_join(unseen, "with backend other")


def test_an_old_pytorch_is_watched_until_it_has_joined(xrun):
    rank = [python_of("horovod"), PYTORCH, "show_status"]
    beside = ["sh", "-c", '[ $RANK = 0 ] && exec "$@"; $0']
    sound, late, gone = run_together(
        xrun,
        ["-v", *rank],
        ["--init-timeout", 1, *beside, "sleep 200", *rank],
        [*beside, "true", *rank],
    )
    assert_is_only_seen_to_join(sound, "before version 2.8")
    assert re.search("rank 1 .*init_process_group", only_message(late))
    assert re.search("rank 1 .*exited.*init_process_group", only_message(gone))
