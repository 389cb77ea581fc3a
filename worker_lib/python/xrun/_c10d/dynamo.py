"""Keeps torch.compile out of the backend, as it stays out of one in C++.

It would trace whatever Python runs below a compiled function, even if C++ called that, as DDP does.
torch.compiler.disable would cost every program the import of Dynamo, and every call a wrapper.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import CodeType, FunctionType

import torch


def _skip(code: CodeType) -> None:
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "_FrameExecStrategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
        return
    frames.skip_code(code)  # which leaves out what it calls
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _skip(inner)


def _hide(members: Iterable[object], module: str) -> None:
    for member in members:
        if isinstance(member, property):
            _hide([member.fget], module)
        elif isinstance(member, type) and member.__module__ == module:
            _hide(vars(member).values(), module)
        elif isinstance(member, FunctionType) and member.__module__ == module:
            _skip(member.__code__)
            vars(member)["_torchdynamo_disable"] = True  # or its caller's trace would go into it


def hide_backend() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(("xrun._c10d.", "xrun._torch")):
            _hide(vars(module).values(), name)
