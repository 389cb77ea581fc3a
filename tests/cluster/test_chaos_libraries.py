"""Random PyTorch and MPI jobs: the right culprit for each fault, and no line for a sound job.

A few run with the other tests, and scripts/chaos --libraries runs hundreds.
"""

import pytest

from support.chaos import seeds
from support.lab import running_lab
from support.watched_chaos import faulty_scenario, sound_scenario
from support.watched_jobs import run

NODES = ["node1", "node2", "node3"]
# LLVM's OpenMP, which conda's PyTorch loads, leaves a file whenever its process is killed. MPICH
# does if it is killed while it sets up a communicator's shared memory.
LIBRARIES_OWN = "! -name '__KMP_REGISTERED_LIB_*' ! -name 'mpich_shar_tmp*'"
FIND_FILES = f"find /tmp /dev/shm -user alice {LIBRARIES_OWN}"
SEEDS = seeds(3, usual_first=6)  # a few that are cheap


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3") as running:
        yield running


def files_of_alice(lab):
    return {path for node in NODES for path in lab.admin(node, FIND_FILES).split()}


def run_without_trace(lab, scenario, *options):
    print(scenario.library, scenario.hosts, *options, "; ".join(scenario.steps))
    files = files_of_alice(lab)
    ending = run(lab, scenario.library, scenario.steps, *options, hosts=scenario.hosts)
    lab.assert_alice_runs_nothing(NODES)
    assert files_of_alice(lab) <= files, str(ending)
    return ending


def name_of_fault(seed):
    scenario, name, _ = faulty_scenario(seed)
    return f"{seed}-{scenario.library}-{name}"


@pytest.mark.parametrize("seed", SEEDS, ids=name_of_fault)
def test_a_fault_is_blamed_on_its_culprit(lab, seed):
    scenario, _, fault = faulty_scenario(seed)
    ending = run_without_trace(lab, scenario, *fault.options)
    if ending.status != 0 or not fault.may_finish:
        assert ending.status != 0 and ending.culprit in fault.culprits, str(ending)
    ending.assert_says_only(*fault.words)


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{seed}-{sound_scenario(seed).library}")
def test_a_sound_but_uneven_job_gets_no_line(lab, seed):
    run_without_trace(lab, sound_scenario(seed)).assert_is_sound()
