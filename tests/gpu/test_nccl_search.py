"""Which libnccl is loaded. The wheels here hold copies of the stand-in."""

import re
import shutil
import venv

import pytest

from support import python_ranks
from support.commands import output_of
from support.gpu_jobs import TRACE, assert_done, notices

SUM = ["gpu_scenarios", "sum"]
SITE = "lib/python3.12/site-packages"


@pytest.fixture
def install(build_dir):
    def install_wheel(packages, cuda=12):
        library = packages / "nvidia/nccl/lib/libnccl.so.2"
        library.parent.mkdir(parents=True)
        (packages / f"nvidia_nccl_cu{cuda}-2.28.9.dist-info").mkdir()
        shutil.copy(build_dir / "tests/programs/bin/stand_in/nccl/libnccl.so.2", library)
        return library

    return install_wheel


@pytest.fixture
def search(job):
    """A job in which the loader finds no NCCL that it can use."""
    return lambda *words, **settings: job(
        2, *words, nccl=False, **({"XRUN_OPT_NCCL_LIBRARY": ""} | TRACE | settings)
    )


def assert_used(result, library):
    output_of(result)
    assert set(re.findall(r"NCCL: rank .* \((.*)\)", result.stderr)) == {str(library)}
    assert notices(result) == []


@pytest.mark.parametrize(
    ("variable", "packages"),
    [
        ("VIRTUAL_ENV", SITE),
        ("VIRTUAL_ENV", "lib64/python3.9/site-packages"),
        ("CONDA_PREFIX", "lib/python3.13t/site-packages"),
        ("PYTHONUSERBASE", SITE),
        ("PYTHONPATH", ""),
    ],
)
def test_a_c_program_finds_the_active_environment(search, install, tmp_path, variable, packages):
    prefix = tmp_path / "an [env]"
    library = install(prefix / packages)
    assert_used(search(*SUM, **{variable: str(prefix)}), library)


@pytest.mark.parametrize("packages", [SITE, "local/lib/python3.11/dist-packages"])
def test_a_c_program_finds_the_python_on_its_path(search, install, tmp_path, packages):
    library = install(tmp_path / "usr" / packages)
    for folder in "usr/bin", "links":
        (tmp_path / folder).mkdir()
    (tmp_path / "usr/bin/python3").touch(mode=0o755)
    (tmp_path / "links/python3").symlink_to(tmp_path / "usr/bin/python3")
    script = f"PATH={tmp_path}/links:$PATH exec gpu_scenarios sum"
    assert_used(search("sh", "-c", script), library)


def test_an_environment_sees_the_packages_of_its_base_if_it_says_so(search, install, tmp_path):
    library = install(tmp_path / "base" / SITE)
    for folder in "base/bin", "env":
        (tmp_path / folder).mkdir()
    config = f"home = {tmp_path}/base/bin\ninclude-system-site-packages = true\n"
    (tmp_path / "env/pyvenv.cfg").write_text(config)
    assert_used(search(*SUM, VIRTUAL_ENV=str(tmp_path / "env")), library)


def test_a_python_program_prefers_its_own_environment(search, install, build_dir, tmp_path):
    venv.create(tmp_path / "own", symlinks=True, system_site_packages=True)
    library = install(next((tmp_path / "own/lib").glob("python*/site-packages")))
    install(tmp_path / "active" / SITE)
    env = python_ranks.environment(build_dir) | {"VIRTUAL_ENV": str(tmp_path / "active")}
    program = [tmp_path / "own/bin/python", python_ranks.PROGRAMS / "cuda_arrays.py", "one-call"]
    assert_used(search(*program, **env), library)


def test_a_folder_that_the_program_has_loaded_a_module_from(search, install, build_dir, tmp_path):
    library = install(tmp_path / "anywhere/site-packages")
    module = tmp_path / "anywhere/site-packages/module.so"
    shutil.copy(build_dir / "lib/libxrun.so", module)
    assert_used(search("gpu_scenarios", "loaded-nccl", OWN_NCCL=str(module)), library)


def test_the_environment_that_holds_the_program(search, install, build_dir, tmp_path):
    library = install(tmp_path / "env" / SITE)
    (tmp_path / "env/bin").mkdir()
    program = shutil.copy(build_dir / "tests/programs/bin/gpu_scenarios", tmp_path / "env/bin")
    assert_used(search(program, "sum"), library)


def test_the_environment_that_holds_xrun(search, install, build_dir, tmp_path):
    library = install(tmp_path / "env" / SITE)
    (tmp_path / "env/bin").mkdir()
    for name in "xrun", "xrun-agent":
        shutil.copy(build_dir / "bin" / name, tmp_path / "env/bin")
    wrapper = f"{build_dir}/tests/programs/bin/gpu_scenarios sum; exit"
    assert_used(search("sh", "-c", wrapper, PATH=f"{tmp_path}/env/bin:/usr/bin:/bin"), library)


def test_the_loaders_nccl_comes_before_a_wheel(job, install, build_dir, tmp_path):
    install(tmp_path / SITE)
    loaders = build_dir / "tests/programs/bin/stand_in/nccl/libnccl.so.2"
    assert_used(job(2, *SUM, VIRTUAL_ENV=str(tmp_path), **TRACE), loaders)


def test_a_loaded_nccl_comes_before_a_wheel_but_after_the_users_choice(search, install, tmp_path):
    _, loaded, chosen = (install(tmp_path / name / SITE) for name in ("env", "loaded", "chosen"))
    words = ["gpu_scenarios", "loaded-nccl"]
    env = {"VIRTUAL_ENV": str(tmp_path / "env"), "OWN_NCCL": str(loaded)}
    assert_used(search(*words, **env), loaded)
    assert_used(search(*words, **env, XRUN_OPT_NCCL_LIBRARY=str(chosen)), chosen)


def test_no_other_nccl_replaces_a_bad_choice(job):
    result = job(2, *SUM, XRUN_OPT_NCCL_LIBRARY="/no/libnccl.so")
    assert_done(result, 2)
    (notice,) = notices(result)
    assert "staged" in notice and "XRUN_OPT_NCCL_LIBRARY: /no/libnccl.so: cannot open" in notice


def test_a_wheel_that_cannot_work_is_passed_over(search, install, tmp_path):
    install(tmp_path / "newer", cuda=13)
    install(tmp_path / "broken").write_bytes(b"")
    library = install(tmp_path / "good")
    path = ":".join(str(tmp_path / name) for name in ("newer", "broken", "good"))
    assert_used(
        search("gpu_scenarios", "two", PYTHONPATH=path, STAND_IN_DRIVER_VERSION="12080"), library
    )


def test_the_reason_names_a_wheel_for_a_newer_driver(search, install, tmp_path):
    library = install(tmp_path / SITE, cuda=13)
    result = search(*SUM, VIRTUAL_ENV=str(tmp_path), STAND_IN_DRIVER_VERSION="9000")
    assert_done(result, 2)
    (notice,) = notices(result)
    assert f"{library} needs a driver for CUDA 13" in notice and "nvidia-nccl-cu9" in notice
