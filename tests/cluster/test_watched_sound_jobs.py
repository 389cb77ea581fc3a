"""Jobs that look faulty to a careless observer, and are not, get no line from xrun."""

import pytest

from support.lab import running_lab
from support.watched_jobs import run
from support.watched_libraries import CAN_RECEIVE_FROM_ANYBODY, MPIS, libraries

# Longer than xrun lets ranks wait before it looks for proof of a fault.
DAWDLE = "nap 2600"

UNEVEN_ALLTOALL = ["uneven_alltoall 100", f"1: {DAWDLE}", "uneven_alltoall 5000"]
MASTER_AND_WORKERS = [
    *9 * ["0: recv 1 -1", "0: reply 1"],
    *[f"3: {DAWDLE}", *3 * ["123: send 1 0", "123: recv 1 0", "12: nap 30"], "barrier"],
]
LARGE_EXCHANGE = ["exchange 1000000", f"2: {DAWDLE}", "exchange 1000000"]
CHECKPOINTS = 3 * [*8 * ["nap 20", "allreduce 16"], "0: nap 900", "barrier"]
UNEVEN_END = ["reduce 16 0", f"0: {DAWDLE}", "finalize"]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


# One job for all, since starting costs more than any of them.
@libraries("pytorch", "intelmpi")
def test_uneven_calls_a_master_large_exchanges_and_an_uneven_end_are_no_fault(lab, library):
    master = MASTER_AND_WORKERS if library in CAN_RECEIVE_FROM_ANYBODY else []
    steps = ["init", *UNEVEN_ALLTOALL, *master, *LARGE_EXCHANGE, *UNEVEN_END]
    run(lab, library, steps).assert_is_sound()


@libraries("openmpi5", in_matrix=MPIS)
def test_a_derived_type_may_meet_its_elements(lab, library):
    broadcast = ["2: broadcast_strided 5000 0", "013: broadcast 5000 0"]
    steps = ["init", *broadcast, f"0: {DAWDLE}", *broadcast, "finalize"]
    run(lab, library, steps).assert_is_sound()


@libraries("openmpi4")
def test_a_rank_that_checkpoints_now_and_then_is_no_straggler(lab, library):
    ending = run(lab, library, ["init", *CHECKPOINTS, "finalize"])
    ending.assert_is_sound()
    assert ending.report["attempts"][0]["straggler"] is None


def test_ddp_may_join_with_uneven_inputs_while_rank_0_checkpoints(lab):
    epoch = [f"{rank}: train_and_join {2 + 3 * rank}" for rank in range(4)]
    steps = ["init", "ddp", *epoch, f"0: {DAWDLE}", *epoch, "finalize"]
    run(lab, "pytorch", steps).assert_is_sound()
