"""Gives each rank its own seeds for the generators that imports seeded from the system's entropy.

One that an import gave a fixed seed is the same in all ranks, as it would be without a fork.
"""

from __future__ import annotations

import gc
import os
import random
import sys
from typing import Any
from weakref import WeakSet

RANDOM: Any = random
# PyTorch's own seeds have 53 bits or more, and few that people choose have more than 32.
LEAST_RANDOM_TORCH_SEED = 1 << 32


class Generators:
    def __init__(self) -> None:
        self.pythons: WeakSet[random.Random] = WeakSet([RANDOM._inst])
        self.numpys: list[Any] = []
        self.entropy: set[int] = set()  # all that SystemRandom gave, where NumPy gets its seeds
        self.originals = random.Random.seed, random.Random.setstate, RANDOM._urandom

    def watch(self) -> None:
        seed, setstate, urandom = self.originals

        def note_seed(generator: Any, a: Any = None, version: int = 2) -> None:
            (self.pythons.add if a is None else self.pythons.discard)(generator)
            seed(generator, a, version)

        def note_state(generator: Any, state: Any) -> None:
            self.pythons.discard(generator)
            setstate(generator, state)

        def note_entropy(size: int) -> bytes:
            data: bytes = urandom(size)
            self.entropy.add(int.from_bytes(data, "big"))
            return data

        self.install(note_seed, note_state, note_entropy)

    @staticmethod
    def install(seed: Any, setstate: Any, urandom: Any) -> None:
        RANDOM.Random.seed, RANDOM.Random.setstate, RANDOM._urandom = seed, setstate, urandom
        RANDOM.seed, RANDOM.setstate = RANDOM._inst.seed, RANDOM._inst.setstate

    def stop_watching(self) -> None:
        """Must come before gc.freeze, which hides objects."""
        self.install(*self.originals)
        kind = getattr(sys.modules.get("numpy.random"), "BitGenerator", None)
        if kind is not None:
            self.numpys += [each for each in gc.get_objects() if kind in type(each).__mro__]

    def is_from_entropy(self, bits: Any) -> bool:
        if bits._seed_seq is None:  # numpy.random.seed() leaves this mark if it had no number
            state = bits.state["state"]
            return "key" in state and bool(state["key"][0] == 1 << 31)
        entropy = getattr(bits._seed_seq, "entropy", None)
        return isinstance(entropy, int) and entropy in self.entropy

    def reseed(self) -> None:
        for generator in self.pythons:
            generator.seed()
        for bits in filter(self.is_from_entropy, self.numpys):
            bits.__init__()
        default = getattr(sys.modules.get("torch"), "default_generator", None)
        if default is not None and default.initial_seed() >= LEAST_RANDOM_TORCH_SEED:
            default.seed()


def fork() -> int:
    """Python's own would reseed `random`, even after an import has chosen its seed."""
    state = random.getstate()
    child = os.fork()
    if child == 0:
        random.setstate(state)
    return child
