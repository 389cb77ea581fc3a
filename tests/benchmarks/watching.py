"""The jobs that show what watching costs, and the proof that a run was watched or was not."""

import re
import shlex

from benchmarks.cases import Case
from benchmarks.cluster import ENVIRONMENTS, HOME, Ending

PYTHON = str(ENVIRONMENTS / "pytorch/bin/python")
# For programs that cannot tell. It is a job of its own, outside the timing.
WITNESS = ["/bin/cat", "/proc/self/maps"]


def work_of(case: Case) -> list[str]:
    """A job that times itself runs with -v, which makes xrun say what it watches."""
    if case.work == "ddp":
        return ["-v", PYTHON, f"{HOME}/ddp_step.py"]
    if case.is_mpi_call:
        return ["-v", f"{HOME}/probe-{case.work}", "bench", "float", "8"]
    if case.work == "python":
        return [PYTHON, "-c", "import sys; print('hooked:', '_xrun_hooks' in sys.modules)"]
    if case.work == "true":
        return ["/bin/true"]
    mode = "print" if case.work == "printf" else "write"
    return [f"{HOME}/lines", mode, str(case.line_length), str(case.lines_per_rank)]


def without_output(argv: list[str]) -> list[str]:
    return ["/bin/sh", "-c", f"exec {shlex.join(argv)} >/dev/null"]


def needs_witness(case: Case) -> bool:
    return case.work in ("true", "printf", "setvbuf")


def was_watched(case: Case, ending: Ending) -> bool:
    """Takes the witness's ending if the case needs one."""
    if needs_witness(case):
        return "libxrun_hooks" in ending.stdout
    if case.work == "python":
        return "hooked: True" in ending.stdout
    return set(re.findall(r"(?m)^xrun: (.*)watching ", ending.stderr)) == {""}
