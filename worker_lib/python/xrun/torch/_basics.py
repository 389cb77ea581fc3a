"""Where this rank is, and what Horovod's questions about its build come to."""

import torch

from .._world import Place
from ._process_sets import current

_place = Place(current)
rank, size = _place.rank, _place.size
local_rank, local_size = _place.local_rank, _place.local_size
cross_rank, cross_size = _place.cross_rank, _place.cross_size


def cuda_built() -> bool:
    """libxrun opens CUDA and NCCL when it needs them, so PyTorch's build decides."""
    return torch.version.cuda is not None


def _no() -> bool:
    """xrun.torch does not use that library."""
    return False


nccl_built = cuda_built
mpi_built = mpi_enabled = gloo_built = gloo_enabled = ddl_built = ccl_built = rocm_built = _no
