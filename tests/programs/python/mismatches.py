"""Every way in which ranks can disagree on a call. Each must be an error on all of them."""

from array import array

from checks import raises, run_checks

import xrun

xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
LAST = SIZE - 1
ODD = RANK == LAST


def floats(count):
    return array("f", bytes(4 * count))


def disagree(usual, odd, *mentions, is_message=False):
    """Only the receiver of a message can tell at once, so the others find out in a barrier."""
    with raises(xrun.MismatchError, "disagree", *mentions):
        (odd if ODD else usual)()
        if is_message:
            xrun.barrier()
    with raises(xrun.MismatchError, "disagree"):
        xrun.barrier()
    xrun.shutdown()
    xrun.init()


def check_reduce():
    def usual():
        xrun.reduce(floats(4), 0)

    disagree(usual, lambda: xrun.reduce(floats(4), LAST), "root 0", f"root {LAST}")
    disagree(usual, lambda: xrun.reduce(floats(90_000), 0), "90000 x f32")
    disagree(usual, lambda: xrun.reduce(floats(4), 0, op=xrun.Max), "max")
    disagree(usual, lambda: xrun.allreduce(floats(4)), "allreduce")


def check_uneven_allgather():
    """The totals are equal."""
    rows, others = [1] * LAST + [2], [2] + [1] * LAST
    disagree(
        lambda: xrun.allgather(floats(1), rows=rows),
        lambda: xrun.allgather(floats(1), rows=others),
        "allgatherv",
        "other counts",
    )


def check_alltoall():
    def usual():
        xrun.alltoall(array("b", bytes(SIZE)))

    disagree(usual, lambda: xrun.alltoall(array("b", bytes(2 * SIZE))), "alltoall(2 x i8)")
    disagree(usual, lambda: xrun.alltoall(bytes(SIZE)), "i8", "u8")
    disagree(usual, lambda: xrun.broadcast(bytes(SIZE), 0), "broadcast")


def check_uneven_alltoall():
    ones = [1] * SIZE

    def usual():
        xrun.alltoall(floats(SIZE), ones, received_splits=ones)

    def expects_more():
        xrun.alltoall(floats(SIZE), ones, received_splits=[2, *ones[1:]])

    disagree(usual, expects_more, "rank 0 on", "sends 1 elements", "expects 2")
    disagree(usual, lambda: xrun.alltoall(floats(SIZE)), "alltoallv")
    with raises(xrun.MismatchError, "alltoall: ", "float32", "uint8"):
        xrun.alltoall(bytes(SIZE) if ODD else floats(SIZE), ones)


def check_split():
    disagree(lambda: xrun.split(0), xrun.barrier, "xrun_split")


def check_groups():
    def sums(*counts):
        with xrun.group():
            for count in counts:
                xrun.allreduce(floats(count))

    disagree(lambda: sums(1, 2), lambda: sums(2, 1), "group", "other calls")
    disagree(lambda: sums(1, 2), lambda: sums(1, 1, 1), "2 calls", "3 calls")
    disagree(lambda: sums(1, 2), lambda: sums(3), "group", "allreduce(3 x f32")


def check_requests():
    disagree(lambda: xrun.allreduce_async(floats(1)).wait(), lambda: xrun.allreduce(floats(2)))


def check_parts():
    def in_part(count):
        xrun.allreduce(floats(count), comm=xrun.split(0, key=-RANK))

    disagree(lambda: in_part(1), lambda: in_part(2), f"rank {LAST} on", "group of ranks")


def check_messages():
    def send():
        if RANK == 0:
            xrun.send(floats(4), LAST, tag=5)

    def after_another():
        xrun.recv(floats(1), 0, tag=6)
        xrun.recv(floats(3), 0, tag=5)

    def send_both():
        send()
        if RANK == 0:
            xrun.send(floats(1), LAST, tag=6)

    for usual, odd, mention in [
        (send, lambda: xrun.recv(floats(5), 0, tag=5), "recv(5 x f32"),
        (send, lambda: xrun.recv_async(array("i", [0] * 4), 0, tag=5).wait(), "i32"),
        (send, lambda: xrun.recv_any(floats(3), tag=5), "from any rank"),
        (send_both, after_another, "recv(3 x f32"),
    ]:
        disagree(usual, odd, "send(4 x f32, tag 5", mention, is_message=True)


run_checks(globals())
