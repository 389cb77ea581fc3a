"""scripts/gpu-check from end to end, on the stand-ins."""

import os
import re
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import commands, cuda_stand_ins
from support.commands import SOURCE_DIR, output_of
from support.gpu_jobs import TRACE
from support.packages import GLIBC
from support.python_ranks import python_of
from support.training import assert_loss_falls

SCRIPT = SOURCE_DIR / "scripts/gpu-check"
PATH = {"PATH": "/usr/bin:/bin"}


@pytest.fixture(scope="module")
def script(build_dir):
    cuda_stand_ins.environment(build_dir)
    if not (build_dir / "worker_lib/examples/kernels.fatbin").exists():
        pytest.skip("train has no kernels: CMake found no working nvcc")

    def run(*words, **settings):
        env = PATH | {"XRUN_BUILD_DIR": build_dir} | settings
        return commands.run([SCRIPT, *words], env=env, timeout=300, umask=0o077)

    return run


@pytest.fixture(scope="module")
def archive(script, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "new folder/gpu-check.tar.gz"
    output_of(script("--bundle", path))
    return path


@pytest.fixture(scope="module")
def bundle(archive):
    with tarfile.open(archive) as files:
        files.extractall(archive.parent)
    return (archive.parent / "xrun-gpu-check").rename(archive.parent / "moved $here")


@pytest.fixture
def check(build_dir, bundle):
    def run(*words, folder=bundle, **settings):
        env = PATH | cuda_stand_ins.environment(build_dir) | {"STAND_IN_GPUS": "2"} | settings
        return commands.run([folder / "gpu-check", "--max-mib", 1, *words], env=env, timeout=600)

    return run


@pytest.fixture
def imitation(bundle, tmp_path):
    """A bundle that takes the stand-ins for real GPUs, with a shell command for each step."""

    def make(gpus, **steps):
        copy = shutil.copytree(bundle, tmp_path / "copy", copy_function=os.link, symlinks=True)
        program = copy / "bin/gpu-check-rank"
        program.rename(copy / "bin/gpu-check-rank.real")
        cases = "".join(f"{step}) {command};; " for step, command in steps.items())
        real = '*) exec "$0.real" "$@";;'
        write_program(program, f'case $1 in "") echo "{gpus} x Other";; {cases}{real} esac')
        return copy

    return make


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def only(*texts):
    return [word for text in texts for word in ("--only", text)]


def summary(result, verdict):
    lines = result.stdout.split("== Summary\n")[1].splitlines()
    return [line[6:] for line in lines if line.startswith(f"{verdict}  ")]


def test_the_bundle_is_small_and_holds_every_library_but_glibc(bundle):
    assert sum(path.lstat().st_size for path in bundle.rglob("*")) < 50 << 20
    listing = output_of(commands.run(["ldd", *bundle.glob("bin/*")], env=PATH))
    found = re.findall(r"(\S+) => (.*)", listing)
    outside = {name.split(".")[0] for name, path in found if not path.startswith(str(bundle))}
    assert {"libc"} <= outside <= GLIBC


def test_the_commands_in_contributing_pass_on_one_gpu_with_no_network(build_dir, archive):
    """As an ordinary user, who has no home and sees neither the checkout nor the build."""
    if os.geteuid() != 0 or commands.run(["unshare", "--net", "--mount", "true"]).returncode != 0:
        pytest.skip("it takes root, and leave to make namespaces")
    text = (SOURCE_DIR / "CONTRIBUTING.md").read_text()
    steps = re.search(r"    tar -xzf .*?\n\n", text, re.DOTALL)[0]
    steps = steps.replace("/gpu-check ", "/gpu-check --max-mib 1 ")
    isolate = """
        PATH=$PATH:/usr/sbin ip link set lo up
        exec 3<"$1"
        cd "$2/tests/programs/bin"
        mount -t tmpfs tmpfs /mnt
        cp -r stand_in /mnt
        cd /mnt
        cat <&3 >gpu-check.tar.gz
        chmod -R a+rX .
        mount -t tmpfs tmpfs "$2"
        mount -t tmpfs tmpfs "$3"
        exec setpriv --reuid=nobody --regid=nogroup --clear-groups bash -c "$4"
    """
    argv = ["unshare", "--net", "--mount", "sh", "-ec", isolate, "-", archive, build_dir]
    env = PATH | {"STAND_IN_GPUS": "1", "LD_LIBRARY_PATH": "/mnt/stand_in:/mnt/stand_in/nccl"}
    result = commands.run([*argv, SOURCE_DIR, steps], env=env, timeout=600)
    checked, _, trained = output_of(result).partition("gpu-check: PASS on stand-ins only, ")
    assert checked.startswith("exit status 0\n"), checked
    passed = [name for name in summary(result, "PASS") if not name.endswith("on the CPU only")]
    assert len(passed) == 34 and "xrun -np 8 train" in passed
    assert re.search("SKIP  nccl: Python with CuPy: .*(no module cupy|needs a real GPU)", checked)
    assert "device: gpu" in trained
    assert_loss_falls(trained, 8, 1)


def test_the_script_checks_several_gpus_in_one_command(script, build_dir):
    env = cuda_stand_ins.environment(build_dir) | {"STAND_IN_GPUS": "3"}
    result = script(*only("nccl: "), "--max-mib", 1, **env)
    assert "f32 sums on 3 ranks" in output_of(result)
    assert "STAND-INS: these figures" in result.stdout
    for part in ["the same in place", "the per-thread stream", "graph capture"]:
        assert result.stdout.count(f"right: {part}\n") == 2
    assert len(re.findall(r"(?m)^right: .*average", result.stdout)) == 5
    assert sum(not name.endswith("CPU only") for name in summary(result, "PASS")) == 16
    assert summary(result, "PASS")[-1] == "nccl: managed memory"


def test_a_run_installs_nothing(tmp_path):
    for name in ["apt-get", "apt", "sudo", "dpkg-query", "cmake"]:
        write_program(tmp_path / name, f'echo {name} >>"{tmp_path}/called"; exit 1')
    result = commands.run([SCRIPT], env={"PATH": f"{tmp_path}:{PATH['PATH']}"})
    assert (tmp_path / "called").read_text() == "cmake\n"
    assert result.returncode == 2 and "bring a bundle" in result.stderr


@pytest.mark.parametrize(
    ("environment", "names"),
    [
        (
            "pytorch",
            [
                "Python with PyTorch",
                "the backend of torch.distributed",
                "Horovod's interface",
                "PyTorch's DistributedDataParallel",
            ],
        ),
        ("jax", ["Python with JAX"]),
    ],
)
def test_the_checks_of_a_framework_run_on_the_cpu(check, environment, names):
    result = check("--route", "nccl", "--python", python_of(environment), *only(*names))
    output_of(result)
    assert summary(result, "PASS")[2:] == [f"nccl: {name}: on the CPU only" for name in names]
    assert len(re.findall(r"rank \d: ([1-9]\d*) of \1 right", result.stdout)) == 2 * len(names)


def test_the_checks_of_preloading_run(check):
    result = check("--route", "staged", "--python", python_of("pytorch"), *only("preload"))
    assert output_of(result).count("a spawned rank is right with CUDA memory") == 2
    assert summary(result, "PASS")[1:] == [
        "--preload with CUDA memory",
        "--preload with PyTorch: on the CPU only",
    ]


def test_the_checks_of_the_watch_run_on_gloo(check):
    result = check("--route", "nccl", "--python", python_of("pytorch"), *only("watching"))
    assert "waiting for rank 1 on " in output_of(result)
    assert summary(result, "PASS")[2:] == [
        f"nccl: watching PyTorch, {name}: on the CPU only"
        for name in ["a skipped call", "a sound job"]
    ]


@pytest.mark.parametrize(
    ("line", "status", "verdict", "reasons"),
    [
        (
            "xrun: waiting for rank 0 on a in call 6, allreduce(43520 x f32, sum)",
            "$(echo $2 | grep -c skip)",
            "FAIL",
            ["did not name rank 1 and its call", "waiting for rank 0"],
        ),
        ("gpu-check: xrun cannot watch it: old", "1", "SKIP", 2 * ["cannot watch it: old"]),
    ],
)
def test_a_wrong_blame_fails_and_an_old_pytorch_is_skipped(
    check, tmp_path, line, status, verdict, reasons
):
    python = tmp_path / "python"
    write_program(python, f'case $1 in *watched.py) echo "{line}"; exit {status};; esac')
    found = summary(check("--route", "nccl", "--python", python, *only("watching")), verdict)
    assert len(found) == 2 and all(map(str.__contains__, found, reasons)), found


def test_a_library_that_fails_without_xrun_is_skipped_with_its_reason(check, tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('the driver is too old')")
    result = check("--route", "staged", *only("PyTorch"), PYTHONPATH=tmp_path)
    assert result.returncode == 0
    assert summary(result, "SKIP") == [
        f"{name} with PyTorch: it fails here without xrun: OSError: the driver is too old"
        for name in ["staged: Python", "--preload"]
    ]


@pytest.fixture
def no_nccl(build_dir, tmp_path):
    (tmp_path / "libnccl.so.2").touch()  # so that the machine's own is not found either
    driver = cuda_stand_ins.environment(build_dir, nccl=False)["LD_LIBRARY_PATH"]
    return {"LD_LIBRARY_PATH": f"{driver}:{tmp_path}"}


def python_with_wheel(build_dir, venv, cuda_major):
    """Returns the Python, under a name that libxrun does not look for, and its NCCL."""
    output_of(commands.run([sys.executable, "-m", "venv", "--without-pip", venv]))
    (packages,) = venv.glob("lib/python*/site-packages")
    (packages / f"nvidia_nccl_cu{cuda_major}-2.28.9.dist-info").mkdir()
    wheel = packages / "nvidia/nccl/lib"
    wheel.mkdir(parents=True)
    shutil.copy(build_dir / "tests/programs/bin/stand_in/nccl/libnccl.so.2", wheel)
    python = venv.with_suffix(".sh")
    write_program(python, f'exec "{venv}/bin/python" "$@"')
    return python, wheel / "libnccl.so.2"


def test_libxrun_finds_nccl_in_the_wheel_of_the_chosen_python(check, build_dir, no_nccl, tmp_path):
    python, library = python_with_wheel(build_dir, tmp_path / "a venv", 12)
    _, too_new = python_with_wheel(build_dir, tmp_path / "comes first", 99)
    settings = no_nccl | TRACE | {"PYTHONPATH": too_new.parents[3]}
    result = check("--python", python, *only("nccl: speed", "nccl: Python with CUDA"), **settings)
    assert "ncclAllReduce  deferred/yardstick" in output_of(result)
    assert summary(result, "PASS")[1].endswith(f" from {library}")
    assert set(re.findall(r"NCCL: rank \d init \((.*)\)", result.stdout)) == {str(library)}
    assert "nccl: Python with CUDA memory" in summary(result, "PASS")


def test_a_missing_nccl_fails_once_and_the_other_route_is_checked(check, no_nccl):
    result = check(*only("sums"), **no_nccl)
    assert result.returncode == 1
    (failure,) = summary(result, "FAIL")
    assert failure.startswith("NCCL: ") and "python3 has no nvidia-nccl wheel" in failure
    assert summary(result, "SKIP") == ["nccl: sums from 8 B to 1 MiB: there is no NCCL"]
    assert "staged: sums from 8 B to 1 MiB" in summary(result, "PASS")


def test_wrong_sums_fail_and_the_checks_go_on(check):
    names = only("results, deferred", "nccl: train", "sums", "CUDA memory")
    result = check("--route", "nccl", *names, STAND_IN_NCCL_FAULT="corrupt:0:1")
    assert result.returncode == 1
    failures = "\n".join(summary(result, "FAIL"))
    assert "results, deferred: allreduce sum of 1000 f16: element 999 is" in failures
    assert "right: graph capture" in result.stdout
    assert "train: the weights are not within 1e-4" in failures
    assert "1 MiB: a wrong sum at 8 B" in failures
    assert "broadcast on the default stream: AssertionError: element 1999 is" in failures
    assert "rank 0: 29 of 30 right" in result.stdout


def test_averages_that_are_left_to_nccl_fail(check):
    """Even with two ranks, where NCCL's 1/n is exact."""
    result = check(*only("averages"), CUDA_DISABLE_PTX_JIT="1")
    (failure,) = summary(result, "FAIL")
    assert failure.startswith("nccl: averages: ") and "not left to NCCL" in failure
    assert "staged: averages" in summary(result, "PASS")


def test_a_shutdown_that_hangs_fails(check):
    """Side by side, since each waits until libxrun gives up."""
    faults = {
        "nccl: sums": "hang-finalize",
        "nccl: train": "hang-finalize",
        "nccl: a killed rank, checked": "hang-abort",
    }
    with ThreadPoolExecutor() as pool:
        sums, train, killed = pool.map(
            lambda name: summary(check(*only(name), STAND_IN_NCCL_FAULT=faults[name]), "FAIL"),
            faults,
        )
    assert sums == ["nccl: sums from 8 B to 1 MiB: NCCL's shutdown hangs"]
    assert len(train) == 1 and "NCCL is slow to shut down" in train[0]
    assert len(killed) == 1 and "and 0 closed and exited well" in killed[0]


def test_a_survivor_that_dies_as_it_exits_fails(check, imitation):
    folder = imitation(2, mismatch='"$0.real" "$@" && [ $XRUN_RANK = 0 ] || kill -USR1 $$')
    (failure,) = summary(check(*only("staged: a mismatch, checked"), folder=folder), "FAIL")
    assert "2 of 2 ranks were told why, and 1 closed and exited well" in failure


def test_a_hang_in_nccl_is_named_before_the_time_limit(check, imitation):
    """libxrun's deadline is noted, and then cut short."""
    folder = imitation(2)
    (folder / "bin/xrun").rename(folder / "bin/xrun.real")
    shorten = """
        for word; do
          if [ "$last" = --stall-timeout ]; then echo "deadline $word"; word=1; fi
          shift; set -- "$@" "$word"; last=$word
        done
        exec "$0.real" "$@"
    """
    write_program(folder / "bin/xrun", shorten)
    words = ["--time-limit", 60, *only("nccl: results, checked")]
    result = check(*words, folder=folder, STAND_IN_NCCL_FAULT="hang")
    assert 1 < int(re.search(r"deadline (\d+)", result.stdout)[1]) < 60
    (failure,) = summary(result, "FAIL")
    assert "allreduce(1000 x f16" in failure


def test_a_check_that_never_ends_leaves_time_for_the_later_ones(check, imitation):
    """The first has 3 s to itself, and the second is due 15."""
    folder = imitation(2, sums="true")
    write_program(folder / "bin/sh", "exec sleep 600")  # the first check's ranks
    result = check("--time-limit", 18, *only("a GPU", "staged: sums"), folder=folder)
    (failure,) = summary(result, "FAIL")
    assert re.fullmatch("xrun gives each rank a GPU: not done after [23] s", failure)
    assert "staged: sums from 8 B to 1 MiB" in summary(result, "PASS")


def test_a_rank_that_is_not_told_of_a_fault_fails(check, imitation):
    folder = imitation(2, kill="true", mismatch="true")
    result = check("--route", "staged", *only("killed", "mismatch"), folder=folder)
    assert sum(" ranks were told why" in line for line in summary(result, "FAIL")) == 4


def test_no_gpu_fails(check):
    result = check(STAND_IN_GPUS="0")
    assert result.returncode == 1
    assert summary(result, "FAIL") == ["a GPU and its driver: cuInit: CUDA_ERROR_NO_DEVICE"]


def test_on_real_gpus_speed_is_judged_by_the_table(check, imitation):
    result = check("--route", "staged", *only("speed"), folder=imitation(2))
    percent = re.search(r"^ +1 MiB .* (\S+)%$", result.stdout, re.MULTILINE)[1]
    verdict, word = ("PASS", "met") if float(percent) >= 80 else ("SLOW", "missed")
    judgement = f"target {word}: 80% from 1 MiB up; the worst is {percent}%, at 1 MiB"
    assert f"staged: speed beside pinned copies: {judgement}" in summary(result, verdict)


@pytest.mark.parametrize(
    ("gpus", "timing", "verdict", "outcome", "status"),
    [
        (2, "echo target met", "PASS", "PASS", 0),
        (2, "echo target missed", "SLOW", "PASS for correctness, but SLOW", 3),
        (1, "echo target missed", "NOTE", "PASS", 0),
        (1, "exec sleep 600", "NOTE", "PASS", 0),
        (1, "exit 1", "FAIL", "FAIL", 1),
    ],
)
def test_speed_is_judged_apart_and_only_noted_on_one_gpu(
    check, imitation, gpus, timing, verdict, outcome, status
):
    limit = ["--time-limit", 3] if "sleep" in timing else []
    folder = imitation(gpus, bandwidth=timing)
    result = check("--route", "staged", *only("speed"), *limit, folder=folder)
    assert summary(result, verdict)[-1].startswith("staged: speed beside pinned copies: ")
    assert result.stdout.endswith(f"\ngpu-check: {outcome}\n") and result.returncode == status


def test_only_with_no_such_check_is_refused(check):
    result = check(*only("nothing"))
    assert result.returncode == 2 and "--only" in result.stderr


@pytest.mark.parametrize(
    "words",
    ["--max-mib 0", "--route fast", "--time-limit", "--bundle", "--fast", "--only", "--python no"],
)
def test_a_bad_option_is_refused(script, words):
    result = script(*words.split())
    assert result.returncode == 2
    assert words.split()[0] in result.stderr


def test_a_bundle_does_not_go_among_other_files(script, tmp_path):
    (tmp_path / "notes").touch()
    assert "neither empty nor an earlier bundle" in script("--bundle", tmp_path).stderr
    assert os.listdir(tmp_path) == ["notes"]
