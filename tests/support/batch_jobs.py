"""Running a script as a job of the lab's Slurm or SGE."""

import itertools

from support.commands import output_of, wait_until
from support.lab import PATH

job_numbers = itertools.count()


def run_script(lab, submit, script, env=None):
    """What the job printed. `sbatch --wait` would add seconds, so the script marks its end."""
    name = f"job{next(job_numbers)}"
    body = f"#!/bin/bash\nexport PATH={PATH}\n(\n{script}\n) >{name}.out 2>&1\ntouch {name}.end\n"
    output_of(lab.run("head", *submit.split(), lab.write(name, body, 0o755), env=env))
    wait_until((lab.home / f"{name}.end").exists, timeout=60)
    return (lab.home / f"{name}.out").read_text()


def await_empty_queue(lab):
    """A job holds its GPUs for a moment after its script ends, and the next would get others."""
    wait_until(lambda: output_of(lab.run("head", "squeue", "--noheader")) == "")


def sbatch(lab, options, script, env=None):
    await_empty_queue(lab)
    return run_script(lab, f"sbatch {options}", script, env)


def qsub(lab, slots, script):
    return run_script(lab, f"qsub -cwd -pe mpi {slots}", script)
