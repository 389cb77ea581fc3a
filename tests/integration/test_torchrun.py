"""The flags of torchrun, deepspeed and accelerate launch, in jobs of one node and in dry runs."""

import json
import os
import re

import pytest

from support.commands import finish, only_message, output_of, run, sorted_lines
from support.python_ranks import python_of

SLURM = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_NODELIST": "node[1-3]",
    "SLURM_JOB_NUM_NODES": "3",
    "SLURM_TASKS_PER_NODE": "1(x3)",
}
TWO_GPUS = {"CUDA_VISIBLE_DEVICES": "4,6"}
SHOW = "import os, sys; print(*(os.environ.get(name, '-') for name in sys.argv[1:]))"
# Each line in one write, since torchrun's workers share a pipe.
SPEAK = """import os
rank = os.environ["LOCAL_RANK"]
os.write(1, f"loss {rank}\\n".encode())
os.write(1, f"step {rank}\\n".encode())
os.write(2, f"warning {rank}\\n".encode())
"""


@pytest.fixture
def xrun(xrun):
    (xrun.directory / "show.py").write_text(SHOW)
    (xrun.directory / "speak.py").write_text(SPEAK)
    return xrun


def plan_of(xrun, line, env=None):
    return json.loads(output_of(xrun("--dry-run", "--json", *line.split(), env=env)))


@pytest.mark.parametrize(
    "line, env, layout",
    [
        ("--nproc_per_node=3", SLURM, [3]),
        ("--nproc 3 --nnode 2", SLURM, [3, 3]),
        ("--nnodes 2", SLURM, [1, 1]),
        ("--nnodes 2 -N 1", SLURM, [1, 1]),
        ("--nnodes 2:8 --nproc-per-node 2", SLURM, [2, 2, 2]),
        ("--nnodes 2 --nproc-per-node 4 --master-addr a --node-rank 1", {}, [4, 4]),
        ("--nnodes 2:3 --rdzv-backend c10d --rdzv-endpoint [fd00::1]:7", {}, [1, 1]),
        ("--nproc-per-node 2 -H a,b", {}, [2, 2]),
        ("--nproc-per-node gpu", TWO_GPUS, [2]),
        ("--nproc-per-node auto", TWO_GPUS, [2]),
        ("--nproc-per-node auto", {"CUDA_VISIBLE_DEVICES": ""}, [len(os.sched_getaffinity(0))]),
        ("--standalone --rdzv-endpoint a --nnodes 1:4", SLURM, [1]),
        ("--tee 3", SLURM, [1, 1, 1]),
        ("-np 5 --master-port 29501", {}, [5]),
        ("", {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "3", "PET_MASTER_ADDR": "a"}, [3, 3]),
        ("--nproc-per-node 2", {"PET_NPROC_PER_NODE": "3", "PET_STANDALONE": "0"}, [2]),
        ("", {"PET_NPROC_PER_NODE": "3", "XRUN_RANK": "0"}, [1]),
        ("--num_gpus 2 --num_nodes 2 -H a:8,b:8,c:8 --master_addr a", {}, [2, 2]),
        ("--num_nodes 2 -H a:8,b:4,c:8", {}, [8, 4]),
        ("--num_gpus -1", TWO_GPUS, [2]),
        ("--num_processes 8 --num_machines 2 --machine_rank 0 --main_process_ip a", {}, [4, 4]),
        ("--num_processes 4 -H a:2,b:2", {}, [2, 2]),
        ("--multi_gpu --gpu_ids 0,1,2", TWO_GPUS, [3]),
    ],
)
def test_ranks_on_each_node(xrun, line, env, layout):
    hosts = plan_of(xrun, f"{line} show.py", env)["hosts"]
    assert [len(host["ranks"]) for host in hosts] == layout


@pytest.mark.parametrize(
    "line, cause",
    [
        ("--nproc-per-node many", "takes gpu, cpu, auto or a number"),
        ("--nproc-per-node gpu -x CUDA_VISIBLE_DEVICES=", "has none for this job"),
        ("--nnodes= --rdzv-endpoint a", "--nnodes needs a value"),
        ("--nnodes 3:2", "or MIN:MAX, not '3:2'"),
        ("--nnodes 2", "2 nodes asked for, but this machine has only 1 host"),
        ("--nnodes 2 --standalone", "runs on one node"),
        ("--standalone -H a", "does not go with a list of hosts"),
        ("--node-rank 1", "the job has one node"),
        ("--nnodes 2 --master-addr a --node-rank 2", "--node-rank takes a number from 0 to 1"),
        ("--nnodes 2 --rdzv-endpoint a:0", "cannot meet at port 0"),
        ("--nnodes 2 --rdzv-endpoint a:http", "the port of --rdzv-endpoint takes a number"),
        ("--nnodes 2 --rdzv-endpoint $HOST", "takes a host such as"),
        ("--nnodes 2 --rdzv-endpoint a --rdzv-backend etcd", "'etcd' is not supported; use c10d"),
        ("--nnodes 2 --rdzv-endpoint a -np 4", "--nproc-per-node, not -np"),
        ("--nnodes 2 --rdzv-endpoint a --rdzv-conf timeout=soon", "timeout in --rdzv-conf takes"),
        ("--numa-binding all", "takes node, socket"),
        ("--logs-specs mine", "use --log-dir"),
        ("--tee 4", "takes 0 to 3"),
        ("--local-ranks-filter 0,x", "not 'x'"),
        ("-m --no-python", "not both"),
        ("--log-dir /proc/none", "--log-dir: cannot make"),
        ("--num_processes 3 --num_machines 2", "cannot be shared equally"),
        ("--config_file accelerate.yaml", "--num_processes"),
        ("--include localhost:0,1", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_bad_flags_are_refused_by_name(xrun, line, cause):
    dry = [] if "--log-dir" in line else ["--dry-run"]
    result = xrun(*dry, *line.split(), "show.py")
    assert result.returncode == 2 and cause in only_message(result)


def test_every_flag_of_the_installed_torchrun_is_known(xrun):
    listing = (
        "from torch.distributed.run import *; print(*get_args_parser()._option_string_actions)"
    )
    flags = output_of(run([python_of("pytorch"), "-c", listing], timeout=300)).split()
    assert "--nproc_per_node" in flags
    for flag in flags:
        assert "unknown option" not in xrun("--dry-run", flag, "1", "show.py").stderr


@pytest.mark.parametrize(
    "line, argv",
    [
        ("-np 2 show.py a", "python3 -u show.py a"),
        ("-np 2 runnable.py", "runnable.py"),
        ("-np 2 saved_on_windows.py", "python3 -u saved_on_windows.py"),
        ("-np 2 absent.py", "absent.py"),
        ("-np 1 show.py : -np 1 true", "python3 -u show.py"),
        ("--standalone runnable.py", "python3 -u runnable.py"),
        ("--standalone --no_python runnable.py", "runnable.py"),
        ("--standalone python3 show.py", "python3 show.py"),
        ("--standalone ./run.sh", "./run.sh"),
        ("--standalone /bin/true", "/bin/true"),
        ("-np 2 -m pkg.train -m 1", "python3 -u -m pkg.train -m 1"),
        ("--num_gpus 2 --no_local_rank show.py", "python3 -u show.py"),
    ],
)
def test_python_is_put_in_front(xrun, line, argv):
    for name, ending in ("runnable.py", b"\n"), ("saved_on_windows.py", b"\r\n"):
        (xrun.directory / name).write_bytes(b"#!/usr/bin/env python3" + ending)
        (xrun.directory / name).chmod(0o755)
    (xrun.directory / "run.sh").write_text("#!/bin/sh\n")
    (xrun.directory / "run.sh").chmod(0o755)
    (xrun.directory / "python3").mkdir()
    assert plan_of(xrun, line)["programs"][0]["argv"] == argv.split()


def test_python_exec_names_the_interpreter(xrun):
    result = xrun("--standalone", "show.py", env={"PYTHON_EXEC": "echo"})
    assert output_of(result) == "-u show.py\n"


def test_ranks_get_torchruns_variables_whatever_the_script_exported(xrun):
    names = "WORLD_SIZE MASTER_ADDR MASTER_PORT ROLE_NAME TORCHELASTIC_RUN_ID OMP_NUM_THREADS"
    flags = "--nproc_per_node 2 --master_addr localhost --master_port 29777 --role r --rdzv_id 7"
    stale = {"WORLD_SIZE": "1", "MASTER_ADDR": "elsewhere", "MASTER_PORT": "1"}
    result = xrun(*flags.split(), "show.py", *names.split(), env=stale)
    assert sorted_lines(result) == 2 * ["2 localhost 29777 r 7 1"] and result.stderr == ""
    result = xrun("--nproc-per-node=2", "show.py", "OMP_NUM_THREADS", env={"OMP_NUM_THREADS": "3"})
    assert sorted_lines(result) == ["3", "3"]


@pytest.mark.parametrize(
    "line, env, grace",
    [
        ("", {}, "10 s"),
        ("--standalone", {}, "30 s"),
        ("--standalone --grace 5", {}, "5 s"),
        ("--standalone", {"XRUN_OPT_GRACE": "6"}, "6 s"),
        ("--shutdown_timeout 7", {"XRUN_OPT_GRACE": "6"}, "7 s"),
    ],
)
def test_grace(xrun, line, env, grace):
    shown = output_of(xrun("--show-config", *line.split(), env=env))
    assert re.search(rf"(?m)^ *grace +{grace} ", shown), shown


def test_a_virtual_local_rank_is_0_and_sees_only_its_gpu(xrun):
    words = ["--nproc-per-node=2", "--virtual-local-rank", "show.py"]
    result = xrun(*words, "LOCAL_RANK", "CUDA_VISIBLE_DEVICES", env=TWO_GPUS)
    assert sorted_lines(result) == ["0 4", "0 6"]


@pytest.mark.parametrize(
    "flag, remark",
    [
        ("--numa-binding=exclusive", "whole NUMA node"),
        ("--signals-to-handle=SIGTERM,SIGALRM", "names 'SIGALRM', which xrun does not pass on"),
        ("--event-log-handler=console", "gets no events"),
        ("--rdzv-conf=read_timeout=5,protocol=https", "'protocol' in --rdzv-conf has no effect"),
    ],
)
def test_what_xrun_does_not_follow_is_named(xrun, flag, remark):
    result = xrun(flag, "show.py", "RANK")
    assert output_of(result) == "0\n" and remark in only_message(result)


def test_pet_variables_do_not_change_a_command_that_places_its_ranks(xrun):
    result = xrun("-np", 2, "show.py", "WORLD_SIZE", env={"PET_NNODES": "4", "PET_TEE": "3"})
    assert sorted_lines(result) == ["2", "2"]
    assert "PET_NNODES, PET_TEE are not read" in only_message(result)


def test_deepspeed_scripts_get_their_local_rank_and_accelerate_its_variables(xrun):
    (xrun.directory / "words.py").write_text("import sys; print(*sys.argv[1:])")
    result = xrun("--num_gpus=2", "words.py", "a")
    assert sorted_lines(result) == ["--local_rank=0 a", "--local_rank=1 a"]
    flags = ["--num_processes", 1, "--mixed_precision", "bf16", "--dynamo_backend", "no"]
    result = xrun(*flags, "show.py", "ACCELERATE_MIXED_PRECISION", "ACCELERATE_DYNAMO_BACKEND")
    assert output_of(result) == "bf16 NO\n"


def logs_in(folder):
    (run_folder,) = folder.iterdir()
    files = (file for file in run_folder.rglob("*.log") if file.stat().st_size > 0)
    return {str(file.relative_to(run_folder)): file.read_text() for file in files}


@pytest.mark.parametrize(
    "flags",
    [
        "--tee 0:1,1:3 --redirects 0:2 --role w --duplicate-stdout-filters loss,none",
        "-t 1 --local-ranks-filter 1",
        "-t 2 --duplicate-stderr-filters warning",
    ],
)
def test_console_and_logs_are_as_under_torchrun(xrun, flags):
    words = ["--standalone", "--nproc-per-node=3", *flags.split(), "--log-dir"]
    ours = xrun(*words, "ours", "speak.py")
    torchrun = [python_of("pytorch"), "-m", "torch.distributed.run"]
    theirs = run([*torchrun, *words, "theirs", "speak.py"], cwd=xrun.directory, timeout=300)
    assert sorted_lines(ours) == sorted_lines(theirs) != []

    def warnings(result):
        return sorted(line for line in result.stderr.splitlines() if re.search(r"warning \d", line))

    def in_any_order(folder):
        return {name: sorted(text.splitlines()) for name, text in logs_in(folder).items()}

    assert warnings(ours) == warnings(theirs)
    assert in_any_order(xrun.directory / "ours") == in_any_order(xrun.directory / "theirs")


def test_each_attempt_has_its_own_logs_and_error_files(xrun):
    script = 'echo $XRUN_ATTEMPT; echo {} >"$TORCHELASTIC_ERROR_FILE"; [ $XRUN_ATTEMPT = 1 ]'
    words = ["--rdzv-id", "a/b", "-r", 1, "--log_dir", "logs", "--no-python"]
    assert output_of(xrun(*words, "sh", "-c", script, env={"PET_MAX_RESTARTS": "1"})) == ""
    logs = xrun.directory / "logs"
    assert logs_in(logs) == {"attempt_0/0/stdout.log": "0\n", "attempt_1/0/stdout.log": "1\n"}
    assert len(list(logs.glob("a_b_*/attempt_?/0/error.json"))) == 2


def test_without_a_log_folder_only_hidden_output_gets_one(xrun):
    temporary = xrun.directory / "tmp"
    temporary.mkdir()
    env = {"TMPDIR": str(temporary), "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE": "${rank}|"}
    assert sorted_lines(xrun("-t3", "speak.py", env=env)) == ["0|loss 0", "0|step 0"]
    assert list(temporary.iterdir()) == []
    result = xrun("-r3", "speak.py", env=env)
    assert output_of(result) == "" and str(temporary) in only_message(result)
    assert logs_in(temporary)["attempt_0/0/stderr.log"] == "warning 0\n"


def test_a_hidden_ranks_last_words_are_shown_when_it_fails(xrun):
    script = "[ $RANK = 1 ] && echo no such dataset >&2 && exit 3; exec sleep 60"
    words = ["--nproc-per-node=2", "--local-ranks-filter=0", "--no-python", "sh", "-c", script]
    result = finish(xrun.start(*words))
    assert result.returncode == 3 and "no such dataset" in result.stderr
