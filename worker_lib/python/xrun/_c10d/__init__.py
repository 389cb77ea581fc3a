"""The backend "xrun" of torch.distributed. The manual is docs/torch-backend.md."""

from __future__ import annotations

import functools


@functools.cache
def register() -> None:
    """Called by `import xrun.torch`, or by PyTorch through the entry point."""
    import torch.distributed as dist

    if not dist.is_available():
        return
    from .creation import create_group
    from .dynamo import hide_backend
    from .env_rendezvous import extend_env_rendezvous

    dist.Backend.register_backend("xrun", create_group, extended_api=True, devices=["cpu", "cuda"])
    extend_env_rendezvous()
    hide_backend()
