"""Random calls on random parts of the world, against NumPy. The argument is the seed.

All ranks draw the same plan and everybody's data from it. Each has a seed of its own for what ranks
may do differently: whether to block, to work in place, and in which order to receive and to wait.
"""

import itertools
import random
import sys
from functools import partial

import numpy as np
from checks import run_checks

import xrun

xrun.init()
plan = random.Random(sys.argv[1])
own = random.Random(f"{sys.argv[1]} {xrun.rank()}")
DTYPES = ["float16", "float32", "float64", "int32", "int64", "uint8", "int8"]
OPERATIONS = [xrun.Sum, xrun.Average, xrun.Product, xrun.Min, xrun.Max]
NODES = xrun.allgather(xrun.node_rank())


class Part:
    """Every rank knows of every part, but only its members have a communicator."""

    def __init__(self, members, comm):
        self.members, self.comm, self.size = members, comm, len(members)
        self.rank = members.index(xrun.rank()) if xrun.rank() in members else None
        self.api = comm or xrun
        if comm is not None:
            nodes = [NODES[member] for member in members]
            here = nodes[self.rank]
            assert (comm.rank, comm.size) == (self.rank, self.size)
            assert (comm.local_rank, comm.local_size) == (
                nodes[: self.rank].count(here),
                nodes.count(here),
            )
            assert comm.node_rank == list(dict.fromkeys(nodes)).index(here)
            assert comm.num_nodes == len(set(nodes))

    def split(self):
        colors = plan.choices([0, 2**31 - 1, None], [6, 3, 1], k=self.size)
        keys = [plan.randint(-2, 2) for _ in self.members]
        made = None if self.rank is None else self.api.split(colors[self.rank], keys[self.rank])
        assert (made is None) == (self.rank is None or colors[self.rank] is None)
        order = sorted(range(self.size), key=keys.__getitem__)
        for color in sorted(set(colors) - {None}):
            members = [self.members[rank] for rank in order if colors[rank] == color]
            yield Part(members, made if xrun.rank() in members else None)

    def subset(self):
        ranks = plan.sample(range(self.size), max(1, self.size - plan.randint(0, 1)))
        made = self.api.subset(ranks) if self.rank in ranks else None
        yield Part([self.members[rank] for rank in ranks], made)


def nested_parts():
    parts = [Part(list(range(xrun.size())), None)]
    for divide in (Part.split, Part.subset) * 2:
        parts += divide(plan.choices(parts, [part.size**2 for part in parts])[0])
    return parts


def close(parts):
    """A parent may go before its parts."""
    for part in own.sample(parts, len(parts)):
        if part.comm is not None:
            part.comm.close()


class Case:
    """One collective. Its methods give the function's name, its arguments, and the result."""

    def __init__(self, part, kind=None, dtype=None, op=None):
        self.part, self.rank, self.size = part, part.rank, part.size
        self.kind = kind or plan.choice(KINDS)
        self.dtype = np.dtype(dtype or plan.choice(DTYPES))
        self.op = op or plan.choice(OPERATIONS)
        self.root = plan.randrange(part.size)
        self.longest = plan.choices([0, 3, 40, 700, 20_000], [1, 6, 6, 4, 1])[0]
        self.row = plan.choice([(), (), (3,)])
        self.seed = plan.getrandbits(32)

    def rows(self, *shape):
        return self.draw.integers(0, self.longest + 1, shape)

    def values(self, rows):
        """Integers overflow. Floats are powers of two, so only an average rounds."""
        shape = (int(rows), *self.row)
        if self.dtype.kind == "f":
            return self.draw.choice(np.array([-2, -1, 0.5, 1, 2], self.dtype), shape)
        limits = np.iinfo(self.dtype)
        return self.draw.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)

    def of_each(self, rows):
        return [self.values(rows) for _ in range(self.size)]

    def reduced(self, arrays):
        how = {xrun.Product: np.multiply, xrun.Min: np.minimum, xrun.Max: np.maximum}
        total = how.get(self.op, np.add).reduce(arrays, dtype=self.dtype)
        if self.op is not xrun.Average:
            return total
        if self.dtype.kind == "f":
            return (total.astype("float64") / self.size).astype(self.dtype)
        return (total - np.fmod(total, self.size)) // self.size  # towards zero

    def allreduce(self):
        arrays = self.of_each(self.rows())
        name = own.choice(["allreduce", "allreduce_"])
        return name, [arrays[self.rank]], {"op": self.op}, self.reduced(arrays)

    def reduce(self):
        arrays = self.of_each(self.rows())
        options = {"op": self.op, "out": own.choice([None, arrays[self.rank]])}
        expected = self.reduced(arrays) if self.rank == self.root else None
        return "reduce", [arrays[self.rank], self.root], options, expected

    def reducescatter(self):
        arrays = self.of_each(self.rows() * self.size)
        expected = np.split(self.reduced(arrays), self.size)[self.rank]
        out = own.choice([None, np.split(arrays[self.rank], self.size)[self.rank]])
        return "reducescatter", [arrays[self.rank]], {"op": self.op, "out": out}, expected

    def broadcast(self):
        arrays = self.of_each(self.rows())
        name = own.choice(["broadcast", "broadcast_"])
        return name, [arrays[self.rank], self.root], {}, arrays[self.root].copy()

    def allgather(self):
        return self.gather([self.rows()] * self.size)

    def allgatherv(self):
        return self.gather(self.rows(self.size) * (self.draw.random(self.size) < 0.8))

    def gather(self, rows):
        arrays = list(map(self.values, rows))
        mine, expected, out = arrays[self.rank], np.concatenate(arrays), None
        if own.random() < 0.5:
            out = np.zeros_like(expected)
            mine = np.split(out, np.cumsum(rows))[self.rank]
            mine[:] = arrays[self.rank]
        return "allgather", [mine], {"out": out, "rows": rows if self.seed % 3 else None}, expected

    def alltoall(self):
        arrays = self.of_each(self.rows() * self.size)
        expected = np.concatenate([np.split(array, self.size)[self.rank] for array in arrays])
        return "alltoall", [arrays[self.rank]], {}, expected

    def alltoallv(self):
        rows = self.rows(self.size, self.size) * (self.draw.random((self.size, self.size)) < 0.7)
        blocks = [list(map(self.values, sent)) for sent in rows]
        received = rows[:, self.rank].tolist()
        expected = np.concatenate([sent[self.rank] for sent in blocks]), received
        options = {"received_splits": received if self.seed % 3 else None}
        return "alltoall", [np.concatenate(blocks[self.rank]), rows[self.rank]], options, expected

    def barrier(self):
        return "barrier", [], {}, None

    def call(self, in_background=False):
        self.draw = np.random.default_rng(self.seed)
        name, arguments, options, self.expected = getattr(self, self.kind)()
        if in_background:
            name = name.rstrip("_") + "_async" + "_" * name.endswith("_")
        return getattr(xrun, name)(*arguments, **options, comm=self.part.comm)

    def verify(self, result):
        about = f"{self.kind}, {self.dtype}, {self.op}, root {self.root}, {self.part.members}"
        expected = self.expected
        if expected is None:
            assert result is None, about
            return
        if self.kind == "alltoallv":
            assert result[1] == expected[1], about
            result, expected = result[0], expected[0]
        assert (result.dtype, result.shape) == (self.dtype, expected.shape), about
        if self.op is xrun.Average and self.dtype.kind == "f":
            assert np.allclose(result, expected, np.finfo(self.dtype).eps, 0), about
        else:
            assert np.array_equal(result, expected), about


REDUCTIONS = ["allreduce", "reduce", "reducescatter"]
KINDS = [*REDUCTIONS, "broadcast", "allgather", "allgatherv", "alltoall", "alltoallv", "barrier"]


def check_every_call_type_and_operation():
    world = Part(list(range(xrun.size())), None)
    for kind, dtype in itertools.product(KINDS, DTYPES):
        for op in OPERATIONS if kind in REDUCTIONS else [xrun.Sum]:
            case = Case(world, kind, dtype, op)
            case.verify(case.call())


def start_collective(part):
    """Gives what waits for it and verifies it."""
    case = Case(part)
    if part.rank is None:
        return []
    if own.random() < 0.3:
        case.verify(case.call())
        return []
    request = case.call(in_background=True)
    return [lambda: case.verify(request.wait())]


def start_group(part):
    """Calls that are alike travel together, so many are."""
    dtypes, kinds = plan.sample(DTYPES, 2), plan.sample(KINDS, 3)
    op = plan.choice(OPERATIONS)
    cases = [
        Case(part, plan.choice(kinds), plan.choice(dtypes), op) for _ in range(plan.randrange(9))
    ]
    if part.rank is None:
        return []
    with own.choice([xrun.group, xrun.group_async])(comm=part.comm) as request:
        results = [case.call() for case in cases[:2]]
        with xrun.group(comm=part.comm):
            results += [case.call() for case in cases[2:]]

    def finish():
        if request is not None:
            request.wait()
        for case, result in zip(cases, results):
            case.verify(result)

    return [finish]


def verify_message(request, expected):
    assert np.array_equal(request.wait(), expected)


def start_messages(part):
    """Receives come in any order, except that one sender's messages with one tag keep theirs."""
    if part.size == 1:
        return []
    lanes, waits = {}, []
    for _ in range(3 * part.size):
        source, destination = plan.sample(range(part.size), 2)
        tag = plan.choice([0, 1, 2**31 - 1])
        count = plan.choices([0, 5, 3000, 300_000], [1, 12, 4, 1])[0]
        data = (np.arange(count) % 97 + plan.randrange(30)).astype(plan.choice(DTYPES))
        if part.rank == source:
            waits.append(xrun.send_async(data, destination, tag, comm=part.comm).wait)
        elif part.rank == destination:
            lanes.setdefault((source, tag), []).append(data)
    while lanes:
        lane = own.choice(sorted(lanes))
        data = lanes[lane].pop(0)
        if not lanes[lane]:
            del lanes[lane]
        out = np.full_like(data, 127)
        if own.random() < 0.3:
            assert np.array_equal(xrun.recv(out, *lane, comm=part.comm), data)
        else:
            waits.append(partial(verify_message, xrun.recv_async(out, *lane, comm=part.comm), data))
    return waits


def check_overlapping_calls_on_nested_parts():
    for _ in range(3):
        parts = nested_parts()
        waits = []
        for _ in range(30):
            start = plan.choices([start_collective, start_group, start_messages], [4, 2, 1])[0]
            waits += start(plan.choices(parts, [part.size for part in parts])[0])
        for wait in own.sample(waits, len(waits)):
            wait()
        close(parts)


def check_messages_from_any_rank():
    parts = nested_parts()
    for part in parts:
        root = plan.randrange(part.size)
        if part.rank not in (None, root):
            for number in range(3):
                xrun.send(np.array([part.rank, number]), root, 7, comm=part.comm)
        if part.rank != root:
            continue
        outs = np.zeros((3 * (part.size - 1), 2), int)
        requests = [xrun.recv_any_async(out, 7, comm=part.comm) for out in outs[:2]]
        later = [xrun.recv_any(out, 7, comm=part.comm) for out in outs[2:]]
        assert [request.wait() for request in requests] + later == outs[:, 0].tolist()
        for sender in set(range(part.size)) - {root}:
            assert outs[outs[:, 0] == sender, 1].tolist() == [0, 1, 2]
    close(parts)


def check_a_ring_of_long_messages_beside_a_sum_in_one_group():
    rank, size = xrun.rank(), xrun.size()
    if size > 1:
        with xrun.group():
            xrun.send(np.full(1 << 20, rank), (rank + 1) % size)
            total = xrun.allreduce(np.ones(2), op=xrun.Sum)
            received = xrun.recv(np.full(1 << 20, -1), (rank - 1) % size)
        assert (received == (rank - 1) % size).all() and (total == size).all()


def check_that_sums_which_round_have_identical_bits():
    parts = nested_parts()
    for part in parts:
        seed, dtype = plan.getrandbits(32), plan.choice(DTYPES[:3])
        if part.rank is None:
            continue
        draw = np.random.default_rng(seed)
        arrays = [draw.normal(size=(part.size, n)).astype(dtype) for n in (7, 300, 20_000)]
        sums = [xrun.allreduce(each[part.rank], op=xrun.Sum, comm=part.comm) for each in arrays]
        with xrun.group(comm=part.comm):
            sums += [xrun.allreduce(a[part.rank], op=xrun.Sum, comm=part.comm) for a in arrays]
        for total, each in zip(sums, arrays * 2):
            exact = each.sum(0, "float64")
            assert np.allclose(total, exact, 0, 8 * part.size * np.finfo(dtype).eps)
        bits = np.concatenate(sums).tobytes()
        assert set(xrun.allgather_object(bits, comm=part.comm)) == {bits}
    close(parts)


run_checks(globals())
