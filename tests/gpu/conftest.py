"""One-node jobs on the stand-ins for CUDA and NCCL. They connect only over loopback."""

import pytest

from support import commands, cuda_stand_ins


@pytest.fixture
def job(build_dir, tmp_path):
    def run(ranks, *words, nccl=True, **settings):
        env = cuda_stand_ins.environment(build_dir, nccl)
        env["PATH"] = f"{build_dir}/bin:{build_dir}/tests/programs/bin:/usr/bin:/bin"
        env["HOME"] = str(tmp_path)
        if not nccl:  # so that the machine's own is not found either
            (tmp_path / "libnccl.so.2").touch()
            env["LD_LIBRARY_PATH"] += f":{tmp_path}"
            env["XRUN_OPT_NCCL_LIBRARY"] = "libnccl.so.2"  # nor a wheel's
        return commands.run(["xrun", "-np", ranks, *words], env=env | settings, cwd=tmp_path)

    return run
