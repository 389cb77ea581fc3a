"""Where this rank is, and what Horovod's questions about its build come to."""

import torch

from ._process_sets import current


def rank() -> int:
    return current().rank


def size() -> int:
    return current().size


def local_rank() -> int:
    return current().local_rank


def local_size() -> int:
    return current().local_size


def cross_rank() -> int:
    return current().cross_rank


def cross_size() -> int:
    return current().cross_size


def cuda_built() -> bool:
    """libxrun opens CUDA and NCCL when it needs them, so PyTorch's build decides."""
    return torch.version.cuda is not None


def _no() -> bool:
    """xrun.torch does not use that library."""
    return False


nccl_built = cuda_built
mpi_built = mpi_enabled = gloo_built = gloo_enabled = ddl_built = ccl_built = rocm_built = _no
