"""Adds up the ranks' numbers through the devices."""

import jax
import numpy
from jax.experimental import multihost_utils

jax.distributed.initialize()
rank, size = jax.process_index(), jax.process_count()
total = multihost_utils.process_allgather(numpy.int32(rank + 1)).sum()
print(f"rank {rank} of {size}: sum {total}")
