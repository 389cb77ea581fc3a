"""xrun --doctor on real faults, over ssh, Slurm and SGE. GPUs and NCCL are the stand-ins."""

import json
import os
import re
import shutil
import signal

import pytest

from support import commands, cuda_stand_ins
from support.commands import finish, only_message, output_of, wait_until
from support.lab import PATH, PREFIX, running_lab
from support.mpis import mpi_program

WORKERS = ["node1", "node2", "node3"]
STAND_INS = f"LD_LIBRARY_PATH={PREFIX}/bin/stand_in:{PREFIX}/bin/stand_in/nccl"
ON_GPUS = ["-H", "node1:2,node2:2", "-x", STAND_INS, "-x", "CUDA_VISIBLE_DEVICES=0,1"]
MARKS_ITS_RUN = '__attribute__((constructor)) void mark(void) { creat("/home/alice/ran", 0644); }'


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm", "--sge") as running:
        yield running


def doctor(lab, *words, status=0):
    result = lab.run("head", "xrun", "--doctor", "--json", *words, timeout=180)
    assert result.returncode == status, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert (report["version"], report["ok"]) == (1, status == 0)
    assert all(check["remedy"] for check in report["checks"] if check["status"] != "ok")
    return report


def checks(report, status, topic=None):
    return [c for c in report["checks"] if c["status"] == status and topic in (None, c["topic"])]


def hosts_with(report, status, pattern):
    (check,) = [c for c in checks(report, status) if re.search(pattern, c["message"])]
    return check["hosts"]


def compile_c(source, output, *flags):
    argv = ["cc", "-x", "c", "-include", "fcntl.h", "-", "-x", "none", "-o", output, *flags]
    output_of(commands.run(argv, input=source, umask=0o022))


def in_batch_job(lab, submit, name):
    job = f"xrun --doctor --json train >{name}.json; echo $? >{name}.tmp; mv {name}.tmp {name}.end"
    script = lab.write(name, f"#!/bin/sh\nexport PATH={PATH}\n{job}\n", 0o755)
    output_of(lab.run("head", *submit.split(), script))
    wait_until((lab.home / f"{name}.end").exists, timeout=120)
    assert (lab.home / f"{name}.end").read_text() == "0\n", (lab.home / f"{name}.json").read_text()
    return json.loads((lab.home / f"{name}.json").read_text())


def test_a_sound_cluster_gets_a_folded_report_despite_the_decoy(lab):
    words = ["--doctor", "-H", "node[1-3]:2", "--tag-output", "--output-dir", "logs"]
    text = output_of(lab.run("head", "xrun", *words))
    for expected in [
        r"hosts +6 ranks on 3 hosts from -H",
        r"agents +started by ssh",
        r"addresses +ranks use eth0",
        r"reach +6 of 6 connections work, among all pairs of 3 hosts",
        r"gpus +GPUs: none",
        r"allreduce +host memory, 6 ranks: right sums; 8 MiB at [\d.]+ GB/s",
    ]:
        assert len(re.findall("^ok +" + expected, text, re.M)) == 1, text
    assert "The job can run: 0 failures" in text
    assert not (lab.home / "logs").exists()


def test_hosts_that_are_down_are_named_and_the_others_examined(lab):
    with lab.firewall("node2", "tcp dport 22 reject with tcp reset"):
        report = doctor(lab, "-H", "node1,node2,gone1,gone2,node3", status=1)
    assert hosts_with(report, "failure", "node2.*refused") == ["node2"]
    assert hosts_with(report, "failure", "resolve") == ["gone1", "gone2"]
    assert [host["name"] for host in report["hosts"] if host["examined"]] == ["node1", "node3"]
    assert report["allreduce"]["hosts"] == ["node1", "node3"]
    assert report["allreduce"]["host"]["bytes_per_second"] > 0


def test_a_firewall_at_the_launcher_is_one_finding(lab):
    with lab.firewall("head", "tcp flags & (syn|ack) == syn reject with tcp reset"):
        report = doctor(lab, "-H", "node[1-3]", status=1)
    (check,) = checks(report, "failure")
    assert check["hosts"] == WORKERS and "--port-range" in check["remedy"]


def test_a_silent_host_does_not_hang_it(lab):
    with lab.firewall("node2", "tcp dport 22 drop"):
        report = doctor(lab, "-H", "node2", "--start-timeout", 1, status=1)
    (check,) = checks(report, "failure")
    assert check["hosts"] == ["node2"] and "the host is up" in check["remedy"]


def test_a_firewalled_pair_is_named_in_the_direction_that_fails(lab):
    with lab.firewall("node3", "ip saddr 10.77.0.1 tcp flags & (syn|ack) == syn drop"):
        report = doctor(lab, "-H", "node[1-3]", status=1)
    assert [(pair["from"], pair["to"]) for pair in report["unreachable"]] == [("node1", "node3")]
    (check,) = checks(report, "failure")
    assert check["message"].startswith("node1 cannot reach node3 (10.77.0.3: no answer")
    assert report["allreduce"]["hosts"] == ["node1", "node2"]


def test_nic_and_port_range_are_obeyed_and_the_decoy_fools_nobody(lab):
    rule = "tcp dport != { 22, 22000-22003 } tcp flags & (syn|ack) == syn drop"
    with lab.firewall("node2", rule):
        report = doctor(lab, "-H", "node[1-2]", "--port-range", "22000-22003", "--nic", "eth0")
    assert report["hosts"][1]["findings"]["address"] == ["eth0 10.77.0.2"]
    # With one port on both hosts, a call to docker0 is answered by the caller itself.
    words = ["--port-range", "22000-22000", "--nic", "172.17.0.1,10.77.0.254"]
    report = doctor(lab, "-H", "node[1-2]", *words, status=1)
    assert [p["reason"] for p in report["unreachable"]] == 2 * [
        "172.17.0.1: something else answered"
    ]


def test_a_library_that_is_missing_or_differs_is_found_without_running_the_program(lab):
    folders = [lab.directory / f"nodes/{node}/tmp" for node in WORKERS]
    library = ["-shared", "-fPIC", "-Wl,-soname,libmpi.so.99"]
    compile_c(MARKS_ITS_RUN, folders[0] / "libmpi.so.99", *library)
    compile_c("int another_build;", folders[1] / "libmpi.so.99", *library)
    links = ["-Wl,--no-as-needed", folders[0] / "libmpi.so.99"]
    compile_c(MARKS_ITS_RUN + "int main(void) {}", lab.home / "solver", *links)
    report = doctor(lab, "-H", "node[1-3]", "-x", "LD_LIBRARY_PATH=/tmp", "solver", status=1)
    assert hosts_with(report, "ok", r"links libmpi.so.99 => /tmp/libmpi.so.99") == ["node1"]
    assert hosts_with(report, "warning", r"links libmpi.so.99 .* differs") == ["node2"]
    assert hosts_with(report, "failure", "^solver cannot find libmpi.so.99$") == ["node3"]
    assert not (lab.home / "ran").exists()


def test_a_library_that_lacks_a_symbol_version_is_a_failure(lab, tmp_path):
    for node, version in [("node1", "NEW"), ("node2", "OLD")]:
        (tmp_path / "versions").write_text(version + " { *; };")
        flags = ["-shared", "-Wl,-soname,libsum.so", f"-Wl,--version-script={tmp_path}/versions"]
        compile_c("void sum(void) {}", lab.directory / f"nodes/{node}/tmp/libsum.so", *flags)
    newer = lab.directory / "nodes/node1/tmp/libsum.so"
    compile_c("void sum(void); int main(void) { sum(); }", lab.home / "summer", newer)
    report = doctor(lab, "-H", "node[1-2]", "-x", "LD_LIBRARY_PATH=/tmp", "summer", status=1)
    assert hosts_with(report, "failure", "needs a newer library: /tmp/libsum.so.*NEW") == ["node2"]


def test_a_real_mpi_program_is_shown_with_its_mpi(lab):
    report = doctor(lab, "-H", "node1", mpi_program(lab, "openmpi4"))
    assert hosts_with(report, "ok", r"links libmpi\.so\.40 => /usr/lib") == ["node1"]
    assert hosts_with(report, "ok", r"^PMIx: \d+\.\d+.*libpmix") == ["node1"]


def test_each_program_is_examined_where_it_would_run(lab):
    lab.write("crlf", "#!/bin/sh\r\ntouch ran\r\n", 0o755)
    lab.write("wrapper", "#!/bin/sh\ntouch ran\n", 0o755)
    lab.write("plain", "")
    compile_c(MARKS_ITS_RUN + "int main(void) {}", lab.home / "static", "-static")
    words = "-np 1 crlf : -np 1 wrapper : -np 1 static : -np 1 plain : -np 2 absent"
    report = doctor(lab, "-H", "node1:2,node2:3,node3", *words.split(), status=1)
    assert [(c["message"], c["hosts"]) for c in checks(report, "failure")] == [
        ("crlf has Windows line ends", ["node1"]),
        ("plain is not executable", ["node2"]),
        ("absent is not found", ["node2", "node3"]),
    ]
    assert hosts_with(report, "ok", "wrapper is a script") == ["node1"]
    assert hosts_with(report, "ok", "static is linked statically") == ["node2"]
    assert not (lab.home / "ran").exists()


def test_a_script_that_one_host_lacks_or_has_otherwise_is_named_with_it(lab):
    for node, text in [("node1", "open('/home/alice/ran', 'w')"), ("node2", "pass")]:
        (lab.directory / f"nodes/{node}/tmp/job.py").write_text(text)
    report = doctor(lab, "-H", "node[1-3]", "/usr/bin/python3", "-u", "/tmp/job.py", status=1)
    assert hosts_with(report, "failure", "^/tmp/job.py is not found$") == ["node3"]
    assert hosts_with(report, "warning", "^/tmp/job.py is .* differs") == ["node2"]
    assert not (lab.home / "ran").exists()


def test_low_limits_and_a_crashing_library_are_warnings(lab):
    limits = '[ "$(hostname)" != node2 ] || { ulimit -l 64; ulimit -n 200; }'
    agent = lab.write(
        "xrun/bin/limited", f"#!/bin/sh\n{limits}\nexec {PREFIX}/bin/xrun-agent\n", 0o755
    )
    crash = "__attribute__((constructor)) void crash(void) { *(volatile int*)0 = 1; }"
    compile_c(crash, lab.directory / "nodes/node1/tmp/libucp.so.0", "-shared", "-fPIC")
    words = ["-H", "node[1-3]", "--agent-path", agent, "-x", "LD_LIBRARY_PATH=/tmp"]
    with lab.changed("node3", "mount -t tmpfs -o size=64m tmpfs /dev/shm", "umount /dev/shm"):
        report = doctor(lab, *words)
    assert hosts_with(report, "warning", "memlock.*: 64 KiB") == ["node2"]
    assert hosts_with(report, "warning", "open files.*: 200") == ["node2"]
    assert hosts_with(report, "warning", "/dev/shm: 64 MiB") == ["node3"]
    assert hosts_with(report, "warning", "UCX: .* SIGSEGV") == ["node1"]


def test_a_missing_examiner_is_explained(lab):
    shutil.copy(lab.home / "xrun/bin/xrun-agent", lab.home)
    report = doctor(lab, "-H", "node[1-2]", "--agent-path", "xrun-agent", status=1)
    (check,) = checks(report, "failure")
    assert check["hosts"] == ["node1", "node2"] and "beside xrun-agent" in check["remedy"]


def test_many_hosts_are_sampled_and_folded(lab):
    hosts = "n[01-33]"
    result = lab.run(
        "node1", "xrun", "--doctor", "--launcher", "local", "-H", hosts, "absent", timeout=180
    )
    assert result.returncode == 1 and len(result.stdout.splitlines()) < 25, result.stdout
    assert "330 of 330 connections work, among a sample of pairs of 33 hosts" in result.stdout
    assert f"{hosts}: absent is not found" in result.stdout


def test_a_killed_doctor_leaves_nothing(lab):
    def examiners():
        return [line for line in lab.processes_of_alice("node1") if "xrun" in line]

    with lab.firewall("node2", "tcp dport 22 drop"):
        running = lab.start("head", "xrun", "--doctor", "-H", "node[1-2]")
        wait_until(lambda: any("xrun-examine" in line for line in examiners()))
        os.killpg(running.pid, signal.SIGKILL)
        finish(running)
        wait_until(lambda: not examiners() and not lab.processes_of_alice("head"))


def test_gpus_are_described_and_reduced_over(lab, build_dir):
    cuda_stand_ins.environment(build_dir)
    report = doctor(lab, *ON_GPUS, "-x", "STAND_IN_DRIVER_VERSION=12040")
    for pattern in [
        "GPUs: .*Stand-in GPU 1",
        "peer access between all",
        "driver: 12.4 ",
        "GPU route: NCCL",
    ]:
        assert hosts_with(report, "ok", pattern) == ["node1", "node2"]
    assert report["allreduce"]["gpu"]["bytes_per_second"] > 0


def test_gpu_faults_are_told(lab, build_dir):
    cuda_stand_ins.environment(build_dir)
    faults = ["-x", "STAND_IN_NO_PEER=1", "-x", "STAND_IN_NCCL_FAULT=fail-init"]
    report = doctor(lab, *ON_GPUS, *faults, status=1)
    assert hosts_with(report, "warning", "no peer access between GPUs 0 and 1") == WORKERS[:2]
    (check,) = checks(report, "failure", "allreduce")
    assert "NCCL" in check["message"] and "NCCL_DEBUG" in check["remedy"]
    assert report["allreduce"]["host"] and not report["allreduce"]["gpu"]


def test_a_host_with_a_lost_gpu_is_named_and_no_rank_starts_anywhere(lab, build_dir):
    cuda_stand_ins.environment(build_dir)
    (lab.directory / "nodes/node2/tmp/broken").touch()
    machine = f"{STAND_INS} STAND_IN_ERROR='0 15' STAND_IN_BREAKS=/tmp/broken"
    agent = lab.write(
        "xrun/bin/with-nvml", f"#!/bin/sh\n{machine} exec {PREFIX}/bin/xrun-agent\n", 0o755
    )
    words = ["-H", "node[1-3]", "--agent-path", agent]
    result = lab.run("head", "xrun", *words, "touch", "ran")
    assert result.returncode == 125 and not (lab.home / "ran").exists()
    assert only_message(result).startswith("xrun: node2: GPU 1 has failed (GPU is lost")
    report = doctor(lab, *words, status=1)
    assert [(c["topic"], c["hosts"]) for c in checks(report, "failure")] == [("gpus", ["node2"])]
    assert report["allreduce"]["hosts"] == ["node1", "node3"]


def test_under_slurm_with_gpus_that_cuda_cannot_find(lab):
    report = in_batch_job(lab, "sbatch -N3 -n5 --gres=gpu:4", "slurm")
    assert (report["scheduler"], report["size"]) == ("slurm", 5)
    assert hosts_with(report, "ok", "started by srun") == WORKERS
    assert hosts_with(report, "warning", "given 4 GPUs, but CUDA finds 0") == WORKERS
    assert report["allreduce"]["hosts"] == WORKERS and report["allreduce"]["host"]


def test_under_sge(lab):
    report = in_batch_job(lab, "qsub -cwd -pe mpi 9", "sge")
    assert (report["scheduler"], report["size"]) == ("sge", 9)
    assert len(hosts_with(report, "ok", "started by qrsh")) == 2
    assert sorted(report["allreduce"]["hosts"]) == WORKERS and report["allreduce"]["host"]
