import pytest

from support.commands import SOURCE_DIR, output_of, run

PROBE = SOURCE_DIR / "tests/benchmarks/probe.c"


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    output_of(run(["cmake", "--install", build_dir, "--prefix", path]))
    return path


def test_a_c_program_builds_with_pkg_config_and_runs(xrun, prefix):
    flags = "$(pkg-config --cflags --libs xrun)"
    script = f"cc -std=c99 -DXRUN '{PROBE}' -o mine {flags} && {prefix}/bin/xrun -np 3 mine"
    result = xrun.shell(script, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    assert output_of(result) == "ready size=3\n"


def test_a_cpp_program_builds_with_find_package_and_runs(xrun, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(outside CXX)
        set(CMAKE_CXX_STANDARD 20)
        find_package(xrun REQUIRED)
        add_executable(mine "{SOURCE_DIR}/worker_lib/examples/train.cpp")
        target_link_libraries(mine xrun::xrun)
    """)
    output_of(xrun.shell(f"cmake -B b -DCMAKE_PREFIX_PATH={prefix} && cmake --build b"))
    assert "training on 2 ranks" in output_of(xrun("-np", 2, "b/mine", "--steps", 1))


def test_the_library_exports_only_its_api(prefix):
    symbols = output_of(run(["nm", "-Dj", "--defined-only", prefix / "lib/libxrun.so"])).split()
    assert len(symbols) > 10
    assert [name for name in symbols if not name.lower().startswith("xrun_")] == []
