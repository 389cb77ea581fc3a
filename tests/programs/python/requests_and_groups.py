"""What Python adds to libxrun's requests, groups and parts. It needs two ranks or more."""

import concurrent.futures
import os
import weakref

import numpy as np
from checks import raises, refused, run_checks

import xrun

xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE


def on_another_thread(function):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return pool.submit(function).result()


def check_a_dropped_request_holds_its_arrays_until_it_is_done():
    base = np.zeros((2, 2))
    column = base[:, 1]  # it is received into a copy, which is then copied back
    is_alive = weakref.ref(column)
    xrun.recv_async(column, PREVIOUS)
    del column
    xrun.barrier_async().wait()
    assert is_alive() is not None
    xrun.barrier()
    for tag in (0, 1):
        xrun.send(np.ones(2), NEXT, tag)
    xrun.recv(np.zeros(2), PREVIOUS, 1)
    xrun.barrier_async().wait()
    assert is_alive() is None and base.tolist() == [[0, 1], [0, 1]]


def check_any_later_wait_copies_back_a_dropped_request():
    def a_group():
        with xrun.group():
            xrun.barrier()

    waits = [xrun.barrier, a_group, lambda: xrun.allreduce(1), lambda: xrun.allgather_object(1)]
    waits += [lambda: xrun.broadcast_object(1), lambda: xrun.barrier_async().wait()]
    with_a_receive_open = np.zeros(1)
    xrun.recv_async(with_a_receive_open, PREVIOUS)
    for wait in waits:
        column = np.ones((2, 2))[:, 1]
        xrun.allreduce_async_(column, op=xrun.Sum)
        wait()
        assert column.tolist() == [SIZE, SIZE]
    xrun.send(np.ones(1), NEXT)


def check_a_copy_back_that_fails_keeps_its_error():
    column = np.ones((2, 2))[:, 1]
    request = xrun.allreduce_async_(column)
    column.flags.writeable = False
    for _ in range(2):
        with raises(ValueError, "read-only"):
            request.wait()


def check_no_call_of_a_group_uses_what_another_writes():
    a, b = np.ones((2, 2)), np.ones((2, 2))
    for start in xrun.group, xrun.group_async:
        for written, used in (a, a), (a, a[1]), (a[:, 1], a[:, 1]), (a[:, 1], a):
            for second in xrun.allreduce_, xrun.allreduce:
                with refused("calls 1 and 3 of the group use the same memory"), start():
                    xrun.allreduce_(written, op=xrun.Sum)
                    xrun.barrier()
                    second(used)
    with xrun.group():
        for part in a[:, 0], a[:, 1], a[:0]:
            xrun.allreduce_(part, op=xrun.Sum)
        copies = [xrun.allreduce(b, op=xrun.Sum) for _ in range(2)]
    assert all((total == SIZE).all() for total in (a, *copies))


def check_a_request_can_be_polled_and_awaited_again_by_any_thread():
    out = np.zeros(1)
    request = xrun.recv_async(out, PREVIOUS)
    assert not request.done()
    xrun.barrier()
    xrun.send(np.array([RANK + 1.0]), NEXT)
    assert on_another_thread(request.wait) is out and out == PREVIOUS + 1
    assert request.done() and request.wait() is out


def check_closing_finishes_requests_and_cancels_receives():
    base = np.ones((2, 2))
    with xrun.split(0) as part:
        summing = xrun.allreduce_async_(base[:, 0], op=xrun.Sum, comm=part)
        receiving = xrun.recv_async(np.zeros(1), PREVIOUS, comm=part)
    assert base.tolist() == [[SIZE, 1]] * 2 and summing.done()
    for _ in range(2):
        with raises(xrun.AbortedError, "finalized"):
            receiving.wait()
    with raises(xrun.StateError, "closed"):
        xrun.barrier(comm=part)


def check_a_group_that_raises_makes_no_call():
    mine = np.ones(3)
    with raises(KeyError), xrun.group():
        xrun.allreduce_(mine[: RANK + 1], op=xrun.Sum)
        raise KeyError
    with refused("overlap"), xrun.group():
        xrun.allreduce_(np.ones(RANK + 1), op=xrun.Sum)
        xrun.allreduce(mine[:2], out=mine[1:])
    with xrun.group():
        xrun.allreduce_(mine[:1], op=xrun.Sum)
        with raises(KeyError), xrun.group():
            xrun.allreduce_(mine[1:], op=xrun.Sum)
            raise KeyError
        assert mine[0] == 1
    assert mine.tolist() == [SIZE, 1, 1]


def check_what_a_group_refuses():
    with xrun.group_async() as request:
        for call in (xrun.barrier_async, lambda: xrun.allreduce(1), lambda: xrun.recv_any(b"")):
            with refused("cannot be part of a group"):
                call()
        with raises(xrun.StateError, "group is open"):
            on_another_thread(xrun.barrier)
        with raises(xrun.StateError, "not started"):
            request.wait()
    request.wait()
    with refused("a number"):
        xrun.allreduce_async(1.0)


def check_arguments():
    rows = np.ones(SIZE)
    for call, mention in [
        (lambda: xrun.split(-1), "color is -1"),
        (lambda: xrun.split(0, 2**31), "key is"),
        (lambda: xrun.subset(2), "list of integers"),
        (lambda: xrun.subset([]), "empty"),
        (lambda: xrun.subset([RANK, SIZE]), "a rank of the subset"),
        (lambda: xrun.subset([NEXT]), "not in the list"),
        (lambda: xrun.barrier(comm=0), "comm must come from"),
        (lambda: xrun.reduce(rows, SIZE), "root_rank"),
        (lambda: xrun.send(rows, RANK), "needs another"),
        (lambda: xrun.send(rows, NEXT, 2**32), "tag is"),
        (lambda: xrun.recv(b"text", PREVIOUS), "read-only"),
        (lambda: xrun.recv_async(rows, -2), "source is -2"),
        (lambda: xrun.alltoall(rows[1:]), "evenly"),
        (lambda: xrun.alltoall(rows, out=rows), "in place"),
        (lambda: xrun.alltoall(rows, [SIZE]), f"there are {SIZE} ranks"),
        (lambda: xrun.alltoall(rows, [2] * SIZE), "add up"),
        (lambda: xrun.alltoall(rows, rows), "must be an integer"),
        (lambda: xrun.alltoall(rows, received_splits=[1] * SIZE), "needs splits"),
        (lambda: xrun.allgather(rows, rows=[0] * SIZE), f"its array has {SIZE}"),
    ]:
        with refused(mention):
            call()


def check_numbers_objects_and_parameters_in_a_part():
    with xrun.subset(range(SIZE)[::-1]) as part:
        assert xrun.reduce(RANK, 0, op=xrun.Max, comm=part) == (None if part.rank else RANK)
        assert xrun.allgather(RANK, comm=part) == xrun.allgather_object(RANK, comm=part)
        assert xrun.broadcast_object(RANK, comm=part) == SIZE - 1
        tied = np.full(3, RANK)
        named = {"a": tied, "b": tied, "c": np.full((2, 2), RANK, "complex64").T}
        named |= {"d": named["c"], "e": named["c"][0], "a slice": tied[1:]}
        xrun.broadcast_parameters(named, comm=part)
        assert all((value == SIZE - 1).all() for value in named.values())


def check_a_forked_child_leaves_parts_and_requests_alone():
    with xrun.split(0) as part:
        request = xrun.recv_async(np.zeros(1), PREVIOUS, comm=part)
        if (child := os.fork()) == 0:
            for call in (request.wait, request.done, lambda: part.split(0)):
                with raises(xrun.StateError, "forked child"):
                    call()
            raise SystemExit
        assert os.waitpid(child, 0)[1] == 0
        xrun.send(np.ones(1), NEXT, comm=part)
        assert request.wait() == 1


def check_shutting_down_closes_parts():
    part = xrun.split(0).subset([RANK])
    xrun.shutdown()
    with raises(xrun.StateError, "closed"):
        xrun.barrier(comm=part)
    xrun.init()


run_checks(globals())
