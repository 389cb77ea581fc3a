"""Waits in libxrun's parts, messages and requests: --status, stall reports and deadlocks."""

import contextlib
import json
import re

import pytest

from support.commands import wait_until
from support.lab import PREFIX, running_lab
from support.watched_jobs import TWO_NODES, run, started

LARGE = 8 << 20  # floats: more than sockets hold
LATER = "nap 5500"  # well after a deadlock would have been proved
LAYOUTS = ["head:4", TWO_NODES]
EVERYWHERE = pytest.mark.parametrize("hosts", LAYOUTS)
CROSSED = ["02: subset 02", "0: barrier", "2: use 1", "2: allreduce 4"]

# The steps, and the words that xrun says in this order.
DEADLOCKS = {
    "two communicators": (
        [*CROSSED, "13: hang"],
        "rank 0| waits in call 1, barrier for rank 2|waits in call 1, allreduce(4 x f32, sum)"
        " in the group of ranks 0,2 for rank 0",
    ),
    "a request, beside idle threads": (
        [
            "idler",
            "split 1212",
            "0: iallreduce 4",
            "0: nap 100",
            "0: wait",
            "2: use 1",
            "2: barrier",
            "13: hang",
        ],
        "rank 0|call 2, allreduce(4 x f32, sum) for rank 2|call 1, barrier in the group",
    ),
    "receives": (
        ["0: send 1 2", "2: recv 1 0", "0: recv 1 2", "2: recv 1 3", "3: recv 1 0", "1: hang"],
        "rank 0| waits in recv(1 x f32, tag 0, from rank 2) for rank 2|for rank 3|for rank 0",
    ),
    "a wrong tag": (
        ["1: send 1 2 7", "2: recv 1 1 8", "barrier"],
        "rank 2|recv(1 x f32, tag 8, from rank 1)|barrier for rank 2"
        "|; rank 1 has sent rank 2 a message with tag 7",
    ),
    "a wrong communicator": (
        ["13: subset 31", "1: send 1 3", "3: use 1", "3: recv 1 1", "barrier"],
        "rank 3|recv(1 x f32, tag 0, from rank 1) in the group of ranks 1,3 for rank 1",
    ),
    "large sends": (
        [f"1: send {LARGE} 2", f"2: send {LARGE} 1", "03: hang"],
        f"rank 1|send({LARGE} x f32, tag 0, to rank 2) for rank 2|send({LARGE} x f32, tag 0, to",
    ),
    "a receive from anybody": (
        ["3: recv 1 -1", "barrier"],
        "rank 3|recv(1 x f32, tag 0, from any rank) for rank 0|barrier for rank 3",
    ),
    "two threads of a rank": (
        ["split 1212", "0: thread 1", "0: recv 1 1", "02: use 1", "0: recv 1 2", "barrier"],
        "rank 0|from rank 2) in the group of ranks 0,2 for rank 2|barrier in the group",
    ),
    "a thread that is joined": (
        ["0: thread 1", "0: recv 1 2", "0: join", "barrier"],
        "rank 0|recv(1 x f32, tag 0, from rank 2) for rank 2|barrier for rank 0",
    ),
    "other lists": (
        ["01: subset 012", "2: subset 02", "012: use 1", "012: barrier", "3: hang"],
        "the group of ranks 0,2 for rank 0|the group of ranks 0-2 for rank 2"
        "|; rank 0 has not made that group, but has made one of ranks 0-2",
    ),
    "another order": (
        ["0: subset 02", "2: subset 20", "02: use 1", "02: barrier", "13: hang"],
        "; rank 2 has not made that group, but has made one of ranks 0,2 in the order 2,0",
    ),
}

# Each looks like one of those for a while.
SOUND = {
    "a wait in the background": [
        *["0: iallreduce 4", f"0: {LATER}", "0: send 1 2", "2: recv 1 0"],
        *["123: allreduce 4", "0: wait"],
    ],
    "another thread is to call": [
        *["02: subset 02", "0: thread 3", f"0: {LATER}", "0: use 1", "0: allreduce 4"],
        *["2: use 1", "2: allreduce 4", "2: use 0", "barrier", "join"],
    ],
    "another thread's wait is to end": [
        *["split 1212", "0: thread 3", "0: use 1", "0: recv 1 2", "0: send 1 2 1"],
        *["2: thread 3", "2: recv 1 3", "2: use 1", "2: send 1 0", f"3: {LATER}", "3: send 1 2"],
        *["2: subset 02", "0: subset 02", "02: use 2", "0: recv 1 2", "2: join", "2: use 1"],
        *["2: recv 1 0 1", "2: use 2", "2: send 1 0", "0: join"],
    ],
    "anybody else may send": [
        *["0: recv 1 -1", "2: recv 1 0", "1: recv 1 2", f"3: {LATER}", "3: send 1 0"],
        *["0: send 1 2", "2: send 1 1"],
    ],
    "a request is polled": [
        *["0: irecv 1 3", "0: poll", f"3: {LATER}", "3: send 1 0", "0: send 1 2", "2: recv 1 0"]
    ],
}


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


def whole(steps):
    return ["init", *steps, "finalize"]


@contextlib.contextmanager
def all_started(lab, scripts, hosts):
    """Their ranks only sleep, so they share the time that a proof takes."""
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(started(lab, "libxrun", whole(steps), hosts=hosts))
            for name, steps in scripts.items()
        }


def status_when(job, holds):
    def look():
        seen = json.loads(job.status("--json"))
        return len(seen["ranks"]) == 4 and holds(seen["ranks"]) and seen

    job.wait_for("step 1", "stdout")
    return wait_until(look, timeout=40)


@EVERYWHERE
def test_deadlocks_are_proved(lab, hosts):
    with all_started(lab, {name: steps for name, (steps, _) in DEADLOCKS.items()}, hosts) as jobs:
        for name, job in jobs.items():
            ending = job.finish()
            assert ending.status == 1, f"{name}: {ending}"
            # The circle may be told from any of its ranks.
            for words in DEADLOCKS[name][1].split("|"):
                ending.assert_says_only("ranks wait for each other: ", words)


@EVERYWHERE
def test_no_deadlock_is_claimed_while_a_rank_can_go_on(lab, hosts):
    with all_started(lab, SOUND, hosts) as jobs:
        for job in jobs.values():
            job.finish().assert_is_sound()


def test_messages_that_the_network_holds_back_prove_nothing(lab):
    scripts = {
        # Once the lines are up, one message of each job is on its way for long.
        "receives": ["0: send 1 2", "0: recv 1 2", "2: recv 1 0", "2: send 1 0"],
        "a large send": [f"0: send {LARGE} 2", f"2: recv {LARGE} 0", "barrier"],
    }
    before = ["0: send 1 2", "2: recv 1 0", "barrier", "0: say 1", "hang"]
    with all_started(lab, {name: before + s for name, s in scripts.items()}, TWO_NODES) as jobs:
        for job in jobs.values():
            job.wait_for("step 1", "stdout")
        address = lab.admin("head", "getent ahostsv4 node1").split()[0]
        with lab.firewall("node2", f"ip saddr {address} drop"):
            for job in jobs.values():
                job.release()
            lab.run("head", "sleep", 5)
            for job in jobs.values():
                assert "waiting" in job.status()
        for job in jobs.values():
            job.finish().assert_is_sound()


def test_a_deadlock_is_proved_without_the_hooks_and_left_to_a_programs_own_deadline(lab):
    steps = [*CROSSED, "13: nap 7000"]
    with (
        started(lab, "libxrun", ["init", *steps], "--no-watch") as unwatched,
        started(lab, "libxrun", ["init 5", *steps]) as impatient,
    ):
        unwatched.finish().assert_blames(0, "ranks wait for each other", status=1)
        assert "gave up at the program's own" in impatient.finish().stdout


@EVERYWHERE
def test_status_follows_a_chain_through_parts_and_pairs(lab, hosts):
    steps = ["split 1212", "3: subset 31", "1: subset 31", "13: use 2", "13: broadcast 2 3"]
    steps += ["3: say 1", "3: hang", "13: grouped 5", "1: use 0", "2: recv 8 1 5", "1: send 8 2 5"]
    steps += ["02: use 1", "0: iallreduce 4", "0: nap 100", "0: wait", "2: allreduce 4"]
    with started(lab, "libxrun", whole(steps), hosts=hosts) as job:
        phases = ["waiting"] * 3 + ["joined"]
        seen = status_when(job, lambda ranks: [rank["phase"] for rank in ranks] == phases)
        text = job.status()
        job.release()
        job.finish().assert_is_sound()
    assert [rank["waits_for"] for rank in seen["ranks"]] == [2, 3, 1, None]
    assert seen["awaited"] == [3]
    calls = [rank["last_call"] for rank in seen["ranks"]]
    assert [(call["number"], call["call"], call.get("group")) for call in calls] == [
        (1, "allreduce(4 x f32, sum)", "ranks 0,2"),
        (2, "group(3 calls, 160 bytes)", "ranks 1,3"),
        (0, "recv(8 x f32, tag 5, from rank 1)", None),
        (1, "broadcast(2 x f32, root 3)", "ranks 1,3"),
    ]
    assert re.search(r"(?m)^1 .* waiting +#2 group\(3 calls, 160 bytes\) among ranks 1,3 +3$", text)
    assert re.search(r"for rank 3 on \w+ in call 2, group.* in the group of ranks 1,3; it", text)


def test_a_rank_whose_wait_is_in_the_background_is_not_taken_for_blocked(lab):
    steps = ["3: iallreduce 4", "3: send 2 0 9", "3: say 1", "3: hang", "012: recv 1 3"]
    with started(lab, "libxrun", whole(steps), "--stall-timeout", 4) as job:
        seen = status_when(job, lambda ranks: all(rank["waits_for"] is not None for rank in ranks))
        ending = job.finish()
    odd = seen["ranks"][3]
    assert (odd["phase"], odd["last_call"]["in_background"]) == ("joined", True)
    assert seen["awaited"] == [3]
    words = "waiting for rank 3 on node2 in recv(", "it is in no call, and in the background waits"
    ending.assert_blames(3, *words, status=124)


@EVERYWHERE
@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (
            [
                "split 1212",
                "3: hang",
                "1: use 1",
                "1: barrier",
                f"2: send {LARGE} 1",
                "0: recv 1 2",
            ],
            "in call 1, barrier in the group of ranks 1,3; it has made no call",
        ),
        (
            ["3: subset 23", "23: hang", "01: subset 0132", "01: use 1", "01: barrier"],
            "of ranks 0-3; it has not made that group, but has made one of ranks 2-3",
        ),
    ],
)
def test_the_stall_timeout_blames_the_end_of_the_chain(lab, hosts, steps, words):
    ending = run(lab, "libxrun", whole(steps), "--stall-timeout", 1, hosts=hosts)
    ending.assert_blames(3, "(--stall-timeout) waiting for rank 3 on ", words, status=124)


def test_a_part_that_is_only_slow_is_not_blamed_for_the_stall_of_another(lab):
    slow = 10 * ["4: nap 700", "234: barrier"]
    steps = ["split 11222", "use 1", "1: hang", "0: barrier", *slow]
    ending = run(lab, "libxrun", whole(steps), "--stall-timeout", 3, hosts="node1:3,node2:2")
    ending.assert_blames(1, "waiting for rank 1 on node1 in call 1, barrier in the group of")


def test_a_mismatch_in_a_part_names_the_minority(lab):
    steps = ["123: subset 321", "123: use 1", "1: grouped 5", "23: grouped 6", "hang"]
    run(lab, "libxrun", whole(steps)).assert_blames(
        1,
        "ranks disagree on call 1 in the group of ranks 1-3: rank 1 on node1 calls group(3 calls, "
        "160 bytes) with other calls in it but ranks 2-3 on node2 call group(",
    )


def test_a_rank_that_finalizes_a_part_and_runs_on_has_left_it(lab):
    steps = ["split 1212", "use 1", "barrier", "2: free", "0: barrier", "hang"]
    words = "rank 2 on node2 left while others wait for it in call 2, barrier in the group of"
    run(lab, "libxrun", whole(steps)).assert_blames(2, words)


def test_pytorchs_backend_is_reported_once_and_its_deadlock_is_proved(lab):
    """Rank 1 is late to a sum. Then both stages of a pipeline receive first."""
    steps = [
        "allreduce_async 8",
        "1: say 1",
        "1: hang",
        "allreduce 4",
        "0: recv 2 1",
        "1: recv 2 0",
    ]
    options = ["-v", "-x", "BACKEND=xrun", "-x", f"PYTHONPATH={PREFIX}/lib/python"]
    with started(lab, "pytorch", whole(steps), *options, hosts="node1,node2") as job:
        job.wait_for("step 1", "stdout")
        text = wait_until(lambda: "waiting for" in (seen := job.status()) and seen)
        job.release()
        ending = job.finish()
    assert "waiting for rank 1 on node2 in call 2, allreduce(4 x f32, sum); it last called" in text
    [verdict] = [line for line in ending.messages if "wait" in line]
    assert verdict.startswith("ranks wait for each other: rank 0 on node1 waits in recv("), verdict
    assert "not watching" not in ending.stderr
    assert ending.status == 1
