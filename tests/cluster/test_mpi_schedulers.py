"""Unmodified MPI programs on two nodes under Slurm and SGE, with ssh switched off."""

import pytest

from support.commands import output_of, sorted_lines, wait_until
from support.lab import PATH, running_lab
from support.mpis import ALL_NAMES, mpi_program, sums


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2", "--slurm", "--sge") as running:
        for node in ["node1", "node2"]:
            running.admin(node, "kill $(cat /run/sshd.pid)")
        yield running


@pytest.mark.parametrize("submit", ["sbatch -N2 --ntasks-per-node=2", "qsub -cwd -pe mpi 8"])
def test_each_mpi_in_a_batch_job(lab, submit):
    programs = " ".join(mpi_program(lab, mpi) for mpi in ALL_NAMES)
    name = submit.split()[0]
    script = f"""#!/bin/sh
        PATH={PATH}
        for program in {programs}; do xrun -N 2 -np 4 $program; done >{name}.part 2>&1
        mv {name}.part {name}.out"""
    output_of(lab.run("head", *submit.split(), lab.write(f"{name}.sh", script, 0o755)))
    output = lab.home / f"{name}.out"
    wait_until(output.exists, timeout=120)
    assert sorted(output.read_text().splitlines()) == sorted(len(ALL_NAMES) * sums(4))


@pytest.mark.parametrize(
    ("flavour", "mpi"), [("pmix", "openmpi4"), ("pmi2", "mpich5"), ("pmix", "intelmpi")]
)
def test_the_variables_of_an_outer_srun_do_not_reach_mpi(lab, flavour, mpi):
    step = ["salloc", "-N2", "--ntasks-per-node=2", "srun", "-N1", "-n1", f"--mpi={flavour}"]
    assert sorted_lines(
        lab.run("head", *step, "xrun", "-H", "node1:2,node2:2", mpi_program(lab, mpi))
    ) == sums(4)


@pytest.mark.parametrize(
    ("allocation", "placement", "sharing"),
    [
        ("--ntasks-per-node=2", "", "2 2 2 2"),
        ("--ntasks-per-node=2", "--map-by node", "2 2 2 2"),
        ("--ntasks-per-node=3 --distribution=cyclic", "-H node1:3,node2:1", "3 3 3 1"),
    ],
)
def test_intel_mpi_takes_xruns_placement_and_not_slurms(lab, allocation, placement, sharing):
    # As when the rank's own script loads the site's module.
    program = ["env", "I_MPI_PMI_LIBRARY=/usr/lib64/libpmi2.so"]
    program += [mpi_program(lab, "intelmpi", "mpi_deeds"), "describe"]
    job = ["salloc", "-N2", *allocation.split(), "xrun", *placement.split(), *program]
    described = [line for line in sorted_lines(lab.run("head", *job)) if line[0].isdigit()]
    assert described == [f"{rank} 0 {ranks} 6" for rank, ranks in enumerate(sharing.split())]
