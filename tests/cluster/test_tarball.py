"""The tarball, in a shared home, on nodes where its user can read none of xrun's dependencies."""

import re

import pytest

from support.commands import SOURCE_DIR, output_of, run, sorted_lines
from support.lab import running_lab
from support.mpis import mpi_program, sums
from support.packages import dynamic_entries, hide_dependencies, make_package, needs_beyond_glibc
from support.training import assert_loss_falls

FOLDER = "my tools"
BIN = f"/home/alice/{FOLDER}/bin"
HOSTS = ["-H", "node1:2,node2:2"]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as lab:
        tarball = make_package(build_dir, "TGZ", lab.home)
        tarball.chmod(0o644)
        unpack = 'mkdir "$1" && tar -xf "$0" -C "$1" --strip-components=1'
        output_of(lab.run("head", "sh", "-c", unpack, tarball.name, FOLDER))
        for node in ["head", "node1", "node2"]:
            hide_dependencies(lab, node, lab.home / FOLDER)
        yield lab


def xrun(lab, *words):
    return lab.run("head", f"{BIN}/xrun", *HOSTS, *words)


def test_an_ordinary_installation_cannot_run_on_these_nodes(lab):
    result = lab.run("head", "xrun", *HOSTS, "true")
    assert result.returncode != 0
    assert re.search(r"lib(ssl|crypto|ssh2)\.so", result.stderr)


def test_it_trains_over_ssh(lab):
    result = xrun(lab, "--bind-to", "core", f"{BIN}/train", "--steps", 300)
    assert_loss_falls(output_of(result), 4, 2)
    assert result.stderr == ""


def test_it_serves_pmix_with_its_own_library(lab):
    program = f"/home/alice/xrun/bin/{mpi_program(lab, 'openmpi5')}"
    # By its soname alone, so that the rank's own libpmix cannot stand in.
    result = xrun(lab, "-x", "XRUN_OPT_PMIX_LIBRARY=libpmix.so.2", program)
    assert (sorted_lines(result), result.stderr) == (sums(4), "")


def test_libpmix_loads_the_bundled_plugins(lab):
    program = f"/home/alice/xrun/bin/{mpi_program(lab, 'openmpi5')}"
    loads = lab.run(
        "node1",
        f"{BIN}/xrun",
        "-np",
        1,
        program,
        env={
            "LD_DEBUG": "files",
            "LD_DEBUG_OUTPUT": "loads",
            "XRUN_OPT_PMIX_LIBRARY": "libpmix.so.2",
        },
    )
    output_of(loads)
    assert any("/lib/xrun/pmix/" in log.read_text() for log in lab.home.glob("loads.*"))


def test_it_reads_yaml(lab):
    settings = lab.write("horovod.yaml", "params:\n  cache_capacity: 7\n")
    result = xrun(lab, "--config-file", settings, "printenv", "HOROVOD_CACHE_CAPACITY")
    assert sorted_lines(result) == 4 * ["7"]


def test_it_looks_nowhere_else_and_carries_the_licences(lab):
    prefix = lab.home / FOLDER
    bundled = {path.name.split(".so")[0]: path for path in prefix.glob("lib/xrun/*.so.*")}
    for file in [*prefix.glob("bin/*"), *bundled.values()]:
        assert needs_beyond_glibc(file) <= bundled.keys()
        assert set(dynamic_entries(file, "R(?:UN)?PATH")) <= {"$ORIGIN/../lib/xrun"}
    licensed = " ".join(path.parent.name for path in prefix.glob("share/doc/xrun/licenses/*/*"))
    for name in ["ssl", "ssh2", "hwloc", "pmix|openmpi", "yaml", "boost", "cli11", "fmt", "json"]:
        assert re.search(name, licensed)
    floor = (prefix / "share/doc/xrun/glibc-version").read_text().strip()
    assert f"GLIBC_{floor}\n" in output_of(
        run(["objdump", "-p", *prefix.glob("**/*.so*"), *prefix.glob("bin/*")])
    )


def test_libxrun_finds_the_bundled_libcrypto(lab):
    prefix = lab.home / FOLDER
    sources = [SOURCE_DIR / "tests/benchmarks/probe.c", prefix / "lib/libxrun.so"]
    flags = ["-DXRUN", f"-I{prefix}/include", f"-Wl,-rpath,/home/alice/{FOLDER}/lib"]
    output_of(run(["cc", *flags, *sources, "-o", lab.home / "mine"], umask=0o022))
    key = lab.write("job.key", 32 * "k", mode=0o600)
    script = f"""
        "$0/xrun-rendezvous" --ranks 2 --listen :29400 --key-file {key} >&2 &
        export XRUN_OPT_RENDEZVOUS=node1:29400 XRUN_OPT_RENDEZVOUS_KEY_FILE={key}
        ./mine & ./mine && wait
    """
    assert output_of(lab.run("node1", "sh", "-c", script, BIN)) == "ready size=2\n"
