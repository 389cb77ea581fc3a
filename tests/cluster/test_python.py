"""The Python package and the wheel across nodes, as an ordinary user, away from the checkout."""

import os
import re
import shutil
from pathlib import Path

import cloudpickle
import pytest

from support.commands import SOURCE_DIR, finish, output_of, run
from support.lab import PREFIX, running_lab
from support.packages import hide_dependencies
from support.python_ranks import EXAMPLES, PROGRAMS, assert_checks_pass, python_of
from support.skips import skip_optional
from support.training import assert_loss_falls

UNEVEN = ["-H", "node1:2,node2:1"]
VERSION = re.search(r"project\(xrun VERSION (\S+)", (SOURCE_DIR / "CMakeLists.txt").read_text())[1]


@pytest.fixture
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        for program in [*PROGRAMS.glob("*.py"), *EXAMPLES.glob("*.py")]:
            running.write(program.name, program.read_text())
        yield running


def test_pytorch_tensors_and_the_example_beside_distributed_data_parallel(lab):
    argv = ["xrun", *UNEVEN, python_of("horovod"), "tensors.py"]
    result = lab.run("head", *argv, env={"PYTHONPATH": f"{PREFIX}/lib/python"}, timeout=300)
    assert_checks_pass(result, "tensors.py", 3)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", result.stdout)]
    assert losses[-1] < losses[0] / 5, result.stdout


def test_xrun_torch_gives_what_horovod_gives(lab):
    argv = ["xrun", *UNEVEN, python_of("horovod"), "hvd_beside_horovod.py"]
    env = {"PYTHONPATH": f"{PREFIX}/lib/python", "OMP_NUM_THREADS": "1"}
    assert_checks_pass(lab.run("head", *argv, env=env, timeout=400), "hvd_beside_horovod.py", 3)


def assert_works_without_dependencies(lab, wheel):
    shutil.copy(wheel, lab.home)
    (lab.home / wheel.name).chmod(0o644)
    output_of(lab.run("head", "/usr/bin/python3", "-m", "venv", "--without-pip", "venv"))
    pip = [python_of("wheel"), "-m", "pip", "--python", "venv/bin/python"]
    output_of(lab.run("head", *pip, "install", "--no-index", "--no-deps", wheel.name, timeout=120))
    assert (lab.home / "venv/bin/xrun").read_bytes().startswith(b"\x7fELF")
    for node in ["head", "node1", "node2"]:
        hide_dependencies(lab, node, lab.home / "venv", spared=["libz.so.1"])  # for Python itself
    assert lab.run("head", "xrun", *UNEVEN, "true").returncode != 0, "nothing was hidden"

    def in_venv(*argv):
        return lab.run("head", *argv, env={"PATH": "/home/alice/venv/bin:/usr/bin:/bin"})

    assert_loss_falls(output_of(in_venv("xrun", "-np", 8, "train")), 8, 1)
    assert_loss_falls(output_of(in_venv("xrun", "-H", "node1:4,node2:4", "train")), 8, 2)
    assert_checks_pass(in_venv("xrun", *UNEVEN, "python", "store.py"), "store.py", 3)
    output_of(in_venv("xrun", "--doctor", *UNEVEN))
    preload = in_venv("XRUN_OPT_RESOLVE_OWN_NAME=1", "xrun", "-np", 1, "sh", "-c", "ls $LD_PRELOAD")
    assert output_of(preload).startswith("/home/alice/venv/lib/xrun/")
    assert list(lab.home.glob("venv/lib/python3*/site-packages/xrun/py.typed"))
    (entry_points,) = lab.home.glob("venv/lib/python3*/site-packages/xrun-*/entry_points.txt")
    assert "[torch.distributed.backends]\nxrun = xrun._c10d:register" in entry_points.read_text()
    assert "Requires-Dist: cloudpickle" in entry_points.with_name("METADATA").read_text()
    assert_launches_a_function(lab, entry_points.parent.parent)


def assert_launches_a_function(lab, packages):
    """The environment is not activated, and the script is in a folder that only its host has."""
    shutil.copytree(Path(cloudpickle.__file__).parent, packages / "cloudpickle")
    script = """if True:
        import os, socket, sys, xrun
        data = os.urandom(3 << 20)
        def work(fails):
            xrun.init()
            assert not fails or xrun.rank() < 2, "bad batch"
            xrun.barrier()
            return socket.gethostname(), data
        names = ["node1", "node1", "node2"]
        assert xrun.run(work, [False], hosts=names) == [(name, data) for name in names]
        xrun.run(work, [True], hosts=names)
    """
    shell = "cat >/tmp/script.py; venv/bin/python /tmp/script.py"
    result = lab.run("head", "sh", "-c", shell, input=script)
    assert "JobError: rank 2 on node2 raised" in result.stderr, result.stderr
    assert "in work\n    assert not fails" in result.stderr

    script = """if True:
        import os, time, xrun
        xrun.run(lambda pid: (print(pid), time.sleep(600)), [os.getpid()], hosts="node1,node2")
    """
    caller = lab.start("head", "venv/bin/python", "-c", script)
    output_of(lab.run("head", "kill", "-KILL", caller.stdout.readline().strip()))
    finish(caller)
    lab.assert_alice_runs_nothing(["head", "node1", "node2"])


def make_wheel(folder, source, *options, timeout=120):
    pip = [python_of("wheel"), "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder]
    output_of(run([*pip, *options, source], timeout=timeout, umask=0o022))
    (wheel,) = folder.glob("*.whl")
    assert wheel.name.startswith(f"xrun-{VERSION}-py3-none-linux_")
    return wheel


def test_a_wheel_of_this_build(lab, build_dir, tmp_path):
    """pyproject.toml packs it, but in place of compiling, CMake installs the build that we have."""
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(prebuilt NONE)
        install(SCRIPT "{build_dir}/cmake_install.cmake")
        if(XRUN_BUNDLE_LIBRARIES)
          install(SCRIPT "{build_dir}/bundle.cmake")
          install(CODE [[xrun_bundle_libraries("${{CMAKE_INSTALL_PREFIX}}")]])
        endif()
    """)
    options = ["--no-build-isolation", f"--config-settings=cmake.source-dir={tmp_path}"]
    assert_works_without_dependencies(lab, make_wheel(tmp_path, SOURCE_DIR, *options))


def test_a_wheel_from_a_git_url(lab, tmp_path):
    if "XRUN_TEST_PIP" not in os.environ:
        skip_optional("it compiles xrun again; set XRUN_TEST_PIP=1")
    wheel = make_wheel(tmp_path, f"git+file://{SOURCE_DIR}", timeout=3600)
    assert_works_without_dependencies(lab, wheel)
