"""Collectives on NumPy's arrays, plain buffers, numbers and objects."""

import array
import ctypes
import sys
import tracemalloc

import xrun

assert "numpy" not in sys.modules

import numpy as np  # noqa: E402
from checks import OnlyDlpack, raises, refused, run_checks  # noqa: E402

xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
LAST = SIZE - 1
TOTAL = SIZE * (SIZE + 1) // 2


def of_rank(rank, shape=(4, 3), dtype="float32"):
    return np.random.default_rng(rank).integers(1, 5, shape).astype(dtype)


def of_all(*arguments):
    return np.stack([of_rank(rank, *arguments) for rank in range(SIZE)])


def assert_same(got, expected):
    assert type(got) is np.ndarray and got.dtype == expected.dtype, repr(got)
    assert got.shape == expected.shape and (got == expected).all(), (got, expected)


def check_every_type_and_operation():
    operations = {xrun.Sum: np.sum, xrun.Product: np.prod, xrun.Min: np.min, xrun.Max: np.max}
    for dtype in ["float16", "float32", "float64", "int32", "int64", "uint8", "int8"]:
        mine = of_rank(RANK, (4, 3), dtype)
        for op, reference in operations.items():
            expected = reference(of_all((4, 3), dtype), axis=0).astype(dtype)
            assert_same(xrun.allreduce(mine, op=op), expected)
        assert_same(mine, of_rank(RANK, (4, 3), dtype))


def check_horovods_arguments():
    mine = np.array([RANK + 1.0])
    assert xrun.allreduce(mine) == xrun.allreduce(mine, True, "loss") == TOTAL / SIZE
    assert xrun.allreduce(mine, average=False, name="loss") == TOTAL
    with refused("not both"):
        xrun.allreduce(mine, average=True, op=xrun.Sum)
    with refused("op="):
        xrun.allreduce(mine, xrun.Max)
    with refused("xrun.Sum"):
        xrun.allreduce(mine, op="sum")
    for root in (-1, SIZE, 1 << 32, 0.0):
        with refused("root_rank"):
            xrun.broadcast(mine, root)


def check_that_nothing_is_copied():
    mine, out = np.ones(1 << 18), np.empty(1 << 18)
    gathered = np.empty(TOTAL << 14)
    tracemalloc.start()
    for given in (mine, OnlyDlpack(mine), memoryview(mine)):
        assert xrun.allreduce_(given, op=xrun.Sum) is given
    assert xrun.broadcast(mine, LAST, out=out) is out
    xrun.allgather(mine[: (RANK + 1) << 14], out=gathered)
    assert tracemalloc.get_traced_memory()[1] < 1 << 16
    tracemalloc.stop()
    assert (out == SIZE**3).all() and (gathered == SIZE**3).all()


def check_other_layouts():
    expected = of_all().sum(axis=0)
    # The layout may differ from rank to rank.
    mine = np.asfortranarray(of_rank(RANK)) if RANK == 0 else of_rank(RANK, dtype=">f4")
    assert_same(xrun.allreduce(mine, op=xrun.Sum), expected)
    assert (xrun.allreduce_(mine, op=xrun.Sum) == expected).all()
    assert_same(xrun.allreduce(of_rank(RANK, dtype=">f4"), op=xrun.Sum), expected)

    mine = of_rank(RANK)
    xrun.allreduce_(mine[::-1, 1], op=xrun.Sum)
    assert_same(mine[:, 1], expected[:, 1])
    assert_same(mine[:, ::2], of_rank(RANK)[:, ::2])
    for wrap in (memoryview, OnlyDlpack):
        with refused("not contiguous"):
            xrun.allreduce_(wrap(mine[:, 1]))
    with refused("byte order"):
        xrun.allreduce_(memoryview(mine.astype(">f4")))

    unaligned = np.frombuffer(bytearray(49), "float32", offset=1).reshape(4, 3)
    unaligned[:] = of_rank(RANK)
    assert_same(xrun.allreduce_(unaligned, op=xrun.Sum), expected)


def check_read_only_arrays():
    mine = of_rank(RANK)
    mine.flags.writeable = False
    assert_same(xrun.broadcast(mine, LAST), of_rank(LAST))
    for given in (mine, mine.T, b"text", memoryview(mine), OnlyDlpack(mine)):
        with refused("read"):
            xrun.broadcast_(given, 0)


def check_arrays_without_dimensions_or_elements():
    assert_same(xrun.allreduce(np.array(RANK + 1), op=xrun.Sum), np.array(TOTAL))
    assert_same(xrun.allgather(np.array(RANK)), np.arange(SIZE))
    assert_same(xrun.allreduce(np.empty((0, 3))), np.empty((0, 3)))
    assert_same(xrun.broadcast(np.empty(0), LAST), np.empty(0))
    assert_same(xrun.allgather(np.empty((0, 3))), np.empty((0, 3)))
    assert_same(xrun.allgather(np.empty((2, 0))), np.empty((2 * SIZE, 0)))
    assert xrun.allreduce(array.array("d")) == array.array("d")
    assert xrun.allgather(b"") == b""


def check_types_that_can_only_be_moved():
    for dtype in ["bool", "int16", "uint16", "complex64", "S3", "datetime64[s]", "i2,f8"]:
        mine = of_rank(RANK, (2, 3), dtype)
        assert_same(xrun.broadcast(mine, LAST), of_rank(LAST, (2, 3), dtype))
        assert_same(xrun.allgather(mine), np.concatenate(of_all((2, 3), dtype)))
        with refused("cannot reduce", "float32"):
            xrun.allreduce(mine)


def check_what_is_no_array():
    with refused("list is not an array"):
        xrun.allreduce([1.0])
    with refused("Python objects"):
        xrun.broadcast(np.array([{}]), 0)
    with refused("not supported"):
        xrun.broadcast_((ctypes.py_object * 1)(), 0)
    with refused("mask"):
        xrun.allreduce(np.ma.array([1.0], mask=[True]))
    with refused("float is not an array"):
        xrun.allreduce_(1.0)


def check_out():
    mine = of_rank(RANK)
    for wrong in (np.empty((3, 4), "float32"), np.empty((4, 3))):
        with refused("must be float32 of shape (4, 3)"):
            xrun.allreduce(mine, out=wrong)
    with refused("overlap"):
        xrun.allreduce(mine[:3], out=mine[1:])
    with refused("give out="):
        xrun.allreduce(OnlyDlpack(mine))
    out = np.empty((3, 4), "float32").T
    assert_same(xrun.broadcast(OnlyDlpack(mine), LAST, out=out), of_rank(LAST))


def check_allgather_of_differing_lengths():
    for rows_of in (lambda rank: 2, lambda rank: rank, lambda rank: 9000 * (LAST - rank)):
        parts = [of_rank(rank, (rows_of(rank), 3)) for rank in range(SIZE)]
        assert_same(xrun.allgather(parts[RANK]), np.concatenate(parts))


def check_allgather_of_unlike_rows():
    if SIZE == 1:
        return
    with raises(xrun.MismatchError, "float32 of shape (3, 2)", f"rank {LAST} is", "(2, 3)"):
        xrun.allgather(np.zeros((1, 2, 3) if RANK == LAST else (1, 3, 2), "float32"))
    with raises(xrun.MismatchError, "int8", "bool"):
        xrun.allgather(np.zeros(1, "int8" if RANK == LAST else "bool"))


def check_reducescatter():
    shape = (2 * SIZE, 3)
    expected = of_all(shape).sum(axis=0)[2 * RANK : 2 * RANK + 2]
    assert_same(xrun.reducescatter(of_rank(RANK, shape), op=xrun.Sum), expected)
    assert np.allclose(xrun.reducescatter(of_rank(RANK, shape)), expected / SIZE)
    with refused("evenly"):
        xrun.reducescatter(np.ones(SIZE + 1 if SIZE > 1 else ()))


def check_plain_buffers():
    assert xrun.allreduce(array.array("i", [RANK + 1]), op=xrun.Sum) == array.array("i", [TOTAL])
    assert xrun.allgather(b"ab" * RANK) == b"ab" * (TOTAL - SIZE)
    assert list(xrun.broadcast_((ctypes.c_double * 2)(RANK, 7), LAST)) == [LAST, 7]
    assert xrun.broadcast(memoryview(of_rank(RANK)), LAST).tolist() == of_rank(LAST).tolist()
    resizable = xrun.broadcast_(bytearray([RANK]), LAST)
    resizable += b"."  # the export has been released
    assert resizable == bytes([LAST]) + b"."


def check_dlpack_releases_what_it_borrows():
    mine = of_rank(RANK)
    wrapped = OnlyDlpack(mine)
    references = sys.getrefcount(mine)
    xrun.allreduce_(wrapped)
    assert sys.getrefcount(mine) == references


def check_numbers():
    assert xrun.allreduce(RANK + 1) == TOTAL / SIZE
    assert repr(xrun.allreduce(2**53 + RANK, op=xrun.Max)) == repr(2**53 + LAST)
    assert repr(xrun.allreduce(np.float32(RANK + 1), op=xrun.Sum)) == repr(np.float32(TOTAL))
    assert xrun.broadcast(RANK == LAST, LAST) is True
    assert xrun.allgather(RANK / 2) == [rank / 2 for rank in range(SIZE)]
    with refused("64 bits"):
        xrun.allreduce(2**63, op=xrun.Sum)


def check_objects():
    assert xrun.broadcast_object({"from": RANK}) == {"from": 0}
    assert xrun.broadcast_object("é" * 99999 if RANK == LAST else sys.stdin, LAST) == "é" * 99999
    for scale in (1, 70000):
        gathered = xrun.allgather_object([RANK, "x" * RANK * scale])
        assert gathered == [[rank, "x" * rank * scale] for rank in range(SIZE)]


def check_parameters():
    names = ["a", "b"] if RANK == 0 else ["b", "a"]
    named = {name: np.array([RANK + ord(name)]) for name in names}
    xrun.broadcast_parameters(named, root_rank=LAST)
    assert (named["a"], named["b"]) == (LAST + ord("a"), LAST + ord("b"))
    with refused("parameter 'extra'"):
        xrun.broadcast_parameters({"extra": None})


run_checks(globals())
