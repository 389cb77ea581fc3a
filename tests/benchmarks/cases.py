"""What is measured, and the ratio to the best peer that xrun aims for."""

from dataclasses import dataclass
from math import inf
from typing import Literal, get_args

SIZES = [8, 1 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]
SECTIONS = ["launch", "cold", "allreduce", "collectives", "layouts", "output", "watch", "pytorch"]
SECTIONS += ["training"]
OUTPUT_BYTES_PER_RANK = 4_000_000
IDLE_SECONDS = 1  # before each cold run

Collective = Literal["alltoall", "allgather", "reduce-scatter", "broadcast", "reduce"]
Work = Literal["true", "hello", "float", "in-place", "bf16", "lines"]
WatchedWork = Literal["ddp", "openmpi5", "mpich5", "python", "printf", "setvbuf"]
TorchWork = Literal["torch-sum", "torch-restart", "torch-spare"]
TrainingWork = Literal["torch-calls", "torch-ddp", "horovod-recipe"]


@dataclass(frozen=True)
class Case:
    key: str
    section: str
    title: str
    work: Work | Collective | WatchedWork | TorchWork | TrainingWork
    nodes: int  # reached over ssh; with 0 the ranks run beside the launcher
    per_node: int
    # For a collective, on the geometric mean; it must also be ahead at every size. For the watch,
    # the most that it may cost, in the case's unit, or for DDP in percent.
    target: float
    runs: int
    seconds: float  # a launcher that has used these up gets no further run
    line_length: int = 0
    evicts: bool = False  # the launcher's programs and libraries, from the page cache

    @property
    def ranks(self) -> int:
        return max(self.nodes, 1) * self.per_node

    @property
    def hosts(self) -> list[str]:
        return [f"node{number}" for number in range(1, self.nodes + 1)]

    @property
    def is_collective(self) -> bool:
        return self.work in ("float", "in-place", "bf16", *get_args(Collective))

    @property
    def is_watch(self) -> bool:
        return self.section == "watch"

    @property
    def is_cold(self) -> bool:
        return self.section == "cold"

    @property
    def is_pytorch(self) -> bool:
        return self.section == "pytorch"

    @property
    def is_training(self) -> bool:
        return self.section == "training"

    @property
    def is_mpi_call(self) -> bool:
        return self.work in ("openmpi5", "mpich5")

    @property
    def first_time_limit(self) -> float:
        """Short for a launch, where Open MPI often hangs."""
        return (
            10 if self.section == "launch" else 120 if self.is_pytorch or self.is_training else 40
        )

    @property
    def lines_per_rank(self) -> int:
        return OUTPUT_BYTES_PER_RANK // self.line_length


CASES = [
    Case("true-8", "launch", "8 local ranks of `true`", "true", 0, 8, 1.3, 41, 3),
    Case("true-64", "launch", "64 local ranks of `true`", "true", 0, 64, 1.3, 31, 3),
    Case("hello-8", "launch", "8 local ranks, one allreduce", "hello", 0, 8, 10, 15, 4),
    Case("hello-4x2", "launch", "4 nodes x 2, one allreduce", "hello", 4, 2, 3, 11, 5),
    Case("true-32x2", "launch", "32 nodes x 2 of `true`", "true", 32, 2, 1.3, 7, 7),
    Case("cold-8", "cold", "8 local ranks of `true`", "true", 0, 8, 1.3, 11, 3),
    Case("cold-64", "cold", "64 local ranks of `true`", "true", 0, 64, 1.3, 11, 3),
    Case("cold-32x2", "cold", "32 nodes x 2 of `true`", "true", 32, 2, 1.3, 7, 7),
    Case("evicted-8", "cold", "8 local ranks, from disk", "true", 0, 8, 1.3, 11, 3, evicts=True),
    Case("float-2", "allreduce", "2 ranks, one node", "float", 0, 2, 2, 7, 12),
    Case("float-2x1", "allreduce", "2 nodes x 1", "float", 2, 1, 2, 7, 14),
    Case("alltoall-2", "collectives", "alltoall, one node", "alltoall", 0, 2, 1.5, 5, 6),
    Case("alltoall-2x1", "collectives", "alltoall, 2 x 1", "alltoall", 2, 1, 1.5, 5, 7),
    Case("allgather-2", "collectives", "allgather, one node", "allgather", 0, 2, 1.5, 5, 6),
    Case("allgather-2x1", "collectives", "allgather, 2 x 1", "allgather", 2, 1, 1.5, 5, 7),
    Case(
        "reduce-scatter-2",
        "collectives",
        "reduce-scatter, one node",
        "reduce-scatter",
        0,
        2,
        1.5,
        5,
        6,
    ),
    Case(
        "reduce-scatter-2x1",
        "collectives",
        "reduce-scatter, 2 x 1",
        "reduce-scatter",
        2,
        1,
        1.5,
        5,
        7,
    ),
    Case("broadcast-2", "collectives", "broadcast, one node", "broadcast", 0, 2, 1.5, 5, 6),
    Case("broadcast-2x1", "collectives", "broadcast, 2 x 1", "broadcast", 2, 1, 1.5, 5, 7),
    Case("reduce-2", "collectives", "reduce, one node", "reduce", 0, 2, 1, 5, 6),
    Case("reduce-2x1", "collectives", "reduce, 2 x 1", "reduce", 2, 1, 1, 5, 7),
    Case("float-3", "layouts", "3 ranks, one node", "float", 0, 3, 1, 3, 5),
    Case("float-4", "layouts", "4 ranks, one node", "float", 0, 4, 1, 3, 6),
    Case("float-8", "layouts", "8 ranks, one node", "float", 0, 8, 1, 3, 8),
    Case("float-4x2", "layouts", "4 nodes x 2", "float", 4, 2, 1, 3, 8),
    Case("in-place-2", "layouts", "2 ranks, in place", "in-place", 0, 2, 1, 3, 5),
    Case("in-place-2x1", "layouts", "2 nodes x 1, in place", "in-place", 2, 1, 1, 3, 5),
    Case("bf16-2", "layouts", "2 ranks, bf16", "bf16", 0, 2, 1, 3, 5),
    Case("bf16-2x1", "layouts", "2 nodes x 1, bf16", "bf16", 2, 1, 1, 3, 5),
    Case("short-8", "output", "8 local ranks, 80 B lines", "lines", 0, 8, 1, 5, 2, 80),
    Case("long-8", "output", "8 local ranks, 100 kB lines", "lines", 0, 8, 1, 5, 2, 100_000),
    Case("short-4x2", "output", "4 nodes x 2, 80 B lines", "lines", 4, 2, 1, 5, 3, 80),
    Case("long-4x2", "output", "4 nodes x 2, 100 kB lines", "lines", 4, 2, 1, 5, 3, 100_000),
    Case("watch-ddp", "watch", "A DDP step, 2 ranks on Gloo", "ddp", 0, 2, 1, 15, 150),
    Case("watch-openmpi5", "watch", "An 8 B allreduce, Open MPI 5", "openmpi5", 0, 2, 50, 31, 20),
    Case("watch-mpich5", "watch", "An 8 B allreduce, MPICH 5", "mpich5", 0, 2, 50, 31, 20),
    Case("watch-python", "watch", "2 ranks start Python", "python", 0, 2, 5, 101, 10),
    Case("watch-true", "watch", "64 ranks of `true`", "true", 0, 64, 0, 101, 10),
    Case("watch-printf", "watch", "8 ranks print 50,000 lines", "printf", 0, 8, inf, 15, 6, 80),
    Case("watch-setvbuf", "watch", "The same after `setvbuf`", "setvbuf", 0, 8, inf, 15, 6, 80),
    Case("torch-sum", "pytorch", "8 ranks to their first sum", "torch-sum", 0, 8, 3, 5, 50),
    Case("torch-restart", "pytorch", "A kill to the next step", "torch-restart", 0, 4, 20, 5, 80),
    Case("torch-spare", "pytorch", "A spare takes over", "torch-spare", 3, 2, 1, 3, 60),
    Case("backend-2", "training", "2 ranks, one node", "torch-calls", 0, 2, 10, 7, 30),
    Case("backend-2x1", "training", "2 nodes x 1", "torch-calls", 2, 1, 5, 7, 30),
    Case("ddp-2", "training", "DDP, 2 ranks on one node", "torch-ddp", 0, 2, 1, 5, 35),
    Case("ddp-2x1", "training", "DDP, 2 nodes x 1", "torch-ddp", 2, 1, 1, 5, 35),
    Case("horovod-2", "training", "Horovod's recipe, 2 ranks", "horovod-recipe", 0, 2, 1.5, 7, 30),
]
