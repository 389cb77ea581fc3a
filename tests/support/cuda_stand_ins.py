from support.skips import skip_optional


def environment(build_dir, nccl=True):
    """What a process needs to find the stand-ins. Skips the test if they were not built."""
    folder = build_dir / "tests/programs/bin/stand_in"
    if not (folder / "nccl/libnccl.so.2").exists():
        skip_optional("the stand-ins were not built: CMake found no cuda.h or no nccl.h")
    return {"LD_LIBRARY_PATH": f"{folder}:{folder}/nccl" if nccl else str(folder)}
