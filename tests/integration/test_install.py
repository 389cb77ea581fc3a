"""What `cmake --install` and `cpack -G DEB` make of this build."""

import re
import shlex
import shutil

import pytest

from support.commands import SOURCE_DIR, output_of, run
from support.mpis import conda_environment
from support.packages import dynamic_entries, make_package, needs_beyond_glibc

PROBE = SOURCE_DIR / "tests/benchmarks/probe.c"
# Programs in the field depend on these being at XRUN_1.
FIRST_NAMES = """
    abort allgather allreduce barrier broadcast finalize gpu gpu_describe gpu_report gpu_start
    init last_error local_rank local_size node_rank num_nodes rank reduce_scatter rendezvous_abort
    rendezvous_add rendezvous_allgather rendezvous_close rendezvous_compare_and_set
    rendezvous_fence rendezvous_get rendezvous_local_rank rendezvous_local_size
    rendezvous_node_rank rendezvous_num_nodes rendezvous_open rendezvous_peer rendezvous_put
    rendezvous_rank rendezvous_server_port rendezvous_server_start rendezvous_server_stop
    rendezvous_size set_interrupt_check size wait
"""
FIRST_CALLS = [f"xrun_{name}" for name in FIRST_NAMES.split()]


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of(run(["cmake", "--install", build_dir, "--prefix", folder / "first"]))
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a script that has the installed xrun in PATH, and not the built one."""

    def run_script(script, **variables):
        env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": tmp_path, "prefix": prefix}
        return output_of(run(["bash", "-ec", script], env=env | variables, cwd=tmp_path))

    return run_script


def test_a_c_program_builds_with_pkg_config_and_runs(shell, prefix):
    flags = shell("pkg-config --cflags --libs xrun", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    script = f"cc -std=c99 -DXRUN '{PROBE}' -o mine {flags.strip()}; xrun -np 3 mine"
    assert shell(script) == "ready size=3\n"


def test_a_cpp_program_builds_with_find_package_and_runs(shell, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(outside CXX)
        set(CMAKE_CXX_STANDARD 20)
        find_package(xrun 0.1 REQUIRED)
        find_package(CLI11 REQUIRED)
        add_executable(mine "{SOURCE_DIR}/worker_lib/examples/train.cpp")
        target_link_libraries(mine xrun::xrun CLI11::CLI11)
    """)
    shell('cmake -B b -DCMAKE_PREFIX_PATH="$prefix"; cmake --build b')
    assert "training on 2 ranks" in shell("xrun -np 2 b/mine --steps 1")


def test_the_preloaded_library_is_found_despite_the_space(shell, prefix):
    maps = shell("xrun -np 1 cat /proc/self/maps", XRUN_OPT_RESOLVE_OWN_NAME="1")
    assert f"{prefix}/lib/xrun/preload/libxrun_own_name.so" in maps
    assert f"{prefix}/lib/xrun/preload/libxrun_hooks.so" in shell("xrun env cat /proc/self/maps")


def test_ranks_are_forked_despite_the_space(shell):
    code = "import os, sys; print('json' in sys.modules, os.getenv('LD_LIBRARY_PATH'))"
    assert shell(f'xrun --preload json /usr/bin/python3 -c "{code}"') == "True None\n"


def test_no_program_looks_for_libraries_in_the_current_directory(build_dir, prefix):
    for program in [*prefix.glob("bin/*"), build_dir / "bin/xrun"]:
        (path,) = dynamic_entries(program, "RPATH")
        assert "$ORIGIN/../lib/xrun" in path.split(":")
        assert all(entry.startswith(("/", "$ORIGIN/")) for entry in path.split(":"))


def test_the_example_files_are_installed(prefix):
    examples = {path.name for path in (SOURCE_DIR / "conf").iterdir()} - {"environment.yml"}
    assert {path.name for path in (prefix / "share/xrun/conf").iterdir()} == examples


def lmod():
    return str(conda_environment("lmod") / "lmod/lmod/libexec/lmod")


def environment_modules():
    return shutil.which("modulecmd") or pytest.skip("Environment Modules' modulecmd is not in PATH")


@pytest.mark.parametrize("find_tool", [lmod, environment_modules])
def test_a_link_to_the_modulefile_loads_and_unloads(shell, prefix, tmp_path, find_tool):
    (modulefile,) = prefix.glob("share/modulefiles/xrun/*")
    (tmp_path / "site/xrun").mkdir(parents=True)
    (tmp_path / "site/xrun" / modulefile.name).symlink_to(modulefile)
    command = shlex.quote(find_tool())
    script = f"""
        module() {{ eval "$({command} bash "$@")"; }}
        PATH=/usr/bin:/bin
        module load xrun
        xrun -np 1 printenv PYTHONPATH
        pkg-config --exists xrun
        module unload xrun
        echo "$PATH ${{PYTHONPATH-}}"
    """
    assert shell(script, MODULEPATH=tmp_path / "site") == f"{prefix}/lib/python\n/usr/bin:/bin \n"


def test_the_library_exports_its_headers_calls_each_at_the_version_that_brought_it(prefix):
    library = prefix / "lib/libxrun.so"
    assert dynamic_entries(library, "SONAME") == ["libxrun.so.1"]
    headers = "".join(path.read_text() for path in prefix.glob("include/xrun/*.h"))
    declared = set(re.findall(r"(?m)^XRUN_API .*?(xrun_\w+)\(", headers))
    assert declared > set(FIRST_CALLS)
    expected = {f"{name}@@XRUN_{1 if name in FIRST_CALLS else 2}" for name in declared}
    symbols = set(output_of(run(["nm", "-Dj", "--defined-only", library])).split())
    assert symbols == expected | {"XRUN_1", "XRUN_2"}


def test_a_program_linked_with_the_first_versions_calls_still_runs(shell, tmp_path):
    """It is linked with empty functions, and declares what it uses as that version's header did."""
    (tmp_path / "old.c").write_text("".join(f"void {name}(void) {{}}" for name in FIRST_CALLS))
    (tmp_path / "old.map").write_text("XRUN_1 { global: xrun_*; local: *; };")
    (tmp_path / "mine.c").write_text(r"""
        #include <stdio.h>
        struct options { size_t size; double stall_timeout_seconds; };
        int xrun_init(const struct options*, void**), xrun_finalize(void*);
        int xrun_allreduce(void*, const void*, void*, size_t, int, int, void*);
        int main(void) {
          struct { struct options options; long beyond[8]; } given = {{16, 30}, {-1, -1, -1, -1}};
          void* comm;
          float value = 1.5;
          if (xrun_init(&given.options, &comm) || xrun_allreduce(comm, &value, &value, 1, 2, 0, 0))
            return 1;
          printf("%g\n", value);
          return xrun_finalize(comm);
        }
    """)
    script = """
        cc -shared -fPIC old.c -o old.so -Wl,-soname,libxrun.so.1,--version-script,old.map
        cc mine.c old.so -o mine -Wl,-rpath,"$prefix/lib"
        xrun -np 2 ./mine
    """
    assert shell(script) == "3\n3\n"


def test_the_library_needs_only_the_compilers_own_to_load(prefix):
    assert needs_beyond_glibc(prefix / "lib/libxrun.so") <= {"libgcc_s", "libstdc++"}


def test_the_library_works_beside_anothers_hwloc(shell, prefix, tmp_path):
    """Every function of the real hwloc is defined globally, and aborts."""
    real = shell("nm -Dj --defined-only $(pkg-config --variable=libdir hwloc)/libhwloc.so").split()
    assert "hwloc_topology_init" in real
    functions = [f"void {name}(void) {{ __builtin_abort(); }}" for name in real]
    (tmp_path / "clash.c").write_text("\n".join(functions))
    script = f"""
        cc -shared -fPIC clash.c -o libclash.so
        cc -DXRUN '{PROBE}' -o mine -I"$prefix/include" "$prefix/lib/libxrun.so" \\
            -Wl,-rpath,"$prefix/lib"
        xrun -np 3 -x LD_PRELOAD=./libclash.so mine 2>&1
    """
    assert shell(script) == "ready size=3\n"


def test_the_deb_holds_the_product_and_names_what_it_opens(build_dir, prefix, tmp_path):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("a .deb takes dpkg-dev to make")
    deb = make_package(build_dir, "DEB", tmp_path)
    depends = output_of(run(["dpkg-deb", "--field", deb, "Depends"]))
    for name in ["libc6", "libssl", "libssh2-", "libhwloc", "libpmix", "libyaml-"]:
        assert re.search(rf"\b{name}\S* \(>= \d", depends)
    output_of(run(["dpkg-checkbuilddeps", "-d", depends.strip(), "/dev/null"]))

    listing = [line.split() for line in output_of(run(["dpkg-deb", "-c", deb])).splitlines()]
    assert [line for line in listing if line[1] != "root/root" or line[0][7] != "r"] == []
    files = {line[5].removeprefix("./usr/") for line in listing}
    installed = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}
    installed = {name for name in installed if "__pycache__" not in name}  # of other tests' ranks
    assert {name.split("/")[1] for name in installed - files} <= {"modulefiles", "zsh"}
    assert {"bin/xrun-agent", "lib/libxrun.so.1", "include/xrun/xrun.h"} <= files

    output_of(run(["dpkg-deb", "--extract", deb, tmp_path]))
    job = [tmp_path / "usr/bin/xrun", "-np", 2, tmp_path / "usr/bin/train", "--steps", 1]
    assert "training on 2 ranks" in output_of(run(job, env={}))
