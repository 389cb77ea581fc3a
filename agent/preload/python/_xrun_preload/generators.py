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
TWISTER_WORDS = 624
SEARCHED_WORDS = 1 << 21  # a float takes two


class Generators:
    def __init__(self) -> None:
        self.pythons: WeakSet[random.Random] = WeakSet([RANDOM._inst])
        self.states: set[int] = set()  # hashes of those that were taken from `pythons`
        self.numpys: list[Any] = []  # the bit generators that are to get a seed
        self.wrappers: list[Any] = []  # RandomState objects
        self.entropy: set[int] = set()  # all that SystemRandom gave, where NumPy gets its seeds
        kind = random.Random
        self.originals = kind.seed, kind.getstate, kind.setstate, RANDOM._urandom

    def watch(self) -> None:
        seed, getstate, setstate, urandom = self.originals

        def note_seed(generator: Any, a: Any = None, version: int = 2) -> None:
            (self.pythons.add if a is None else self.pythons.discard)(generator)
            seed(generator, a, version)

        def note_saving(generator: Any) -> Any:
            state = getstate(generator)
            if generator in self.pythons:
                self.states.add(hash(state[1]))
            return state

        def note_state(generator: Any, state: Any) -> None:
            setstate(generator, state)
            is_from_entropy = hash(state[1]) in self.states
            (self.pythons.add if is_from_entropy else self.pythons.discard)(generator)

        def note_entropy(size: int) -> bytes:
            data: bytes = urandom(size)
            self.entropy.add(int.from_bytes(data, "big"))
            return data

        self.install(note_seed, note_saving, note_state, note_entropy)

    @staticmethod
    def install(seed: Any, getstate: Any, setstate: Any, urandom: Any) -> None:
        for name, method in ("seed", seed), ("getstate", getstate), ("setstate", setstate):
            setattr(random.Random, name, method)
            setattr(random, name, getattr(RANDOM._inst, name))
        RANDOM._urandom = urandom

    def stop_watching(self) -> None:
        """Must come before gc.freeze, which hides objects."""
        self.install(*self.originals)
        numpy = sys.modules.get("numpy.random")
        if numpy is not None and hasattr(numpy, "BitGenerator"):
            objects = gc.get_objects()
            self.numpys += [each for each in objects if numpy.BitGenerator in type(each).__mro__]
            self.wrappers += [each for each in objects if numpy.RandomState in type(each).__mro__]
            self.numpys = [bits for bits in self.numpys if self.is_from_entropy(bits, numpy)]

    def is_from_entropy(self, bits: Any, numpy: Any) -> bool:
        if bits._seed_seq is None and type(bits) is numpy.MT19937:
            # numpy.random.seed() keeps no seed, so look for its next words in each seed's stream.
            copy = numpy.MT19937(0)
            copy.state = bits.state
            sample = copy.random_raw(2 * TWISTER_WORDS)[-4:]
            streams = (numpy.MT19937(seed).random_raw(SEARCHED_WORDS) for seed in self.entropy)
            return any(sample.tobytes() in stream.tobytes() for stream in streams)
        entropy = getattr(bits._seed_seq, "entropy", None)
        return isinstance(entropy, int) and entropy in self.entropy

    def reseed(self) -> None:
        for generator in self.pythons:
            generator.seed()
        for bits in self.numpys:
            bits.__init__()
        for wrapper in self.wrappers:
            if wrapper._bit_generator in self.numpys:  # it may have a normal deviate in store
                wrapper.set_state(wrapper._bit_generator.state)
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
