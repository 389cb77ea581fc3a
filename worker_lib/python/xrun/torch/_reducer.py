"""Watches the backward pass, and starts each bucket of gradients as soon as it is full."""

from __future__ import annotations

from typing import Any

from ._gradients import Bucket, Options
from ._tensors import Tensor


class Reducer:
    """It does not refer to the optimizer, so that its hooks do not keep that alive."""

    def __init__(self, options: Options, passes: int) -> None:
        self._options = options
        self.passes = passes
        self._buckets: list[Bucket] = []
        self._hooks: dict[int, Any] = {}
        self._bucket_of: dict[int, Bucket] = {}
        self._passes_seen: dict[int, int] = {}

    def lacks(self, parameter: Tensor) -> bool:
        """Whether it needs a bucket."""
        key = id(parameter)
        return key not in self._bucket_of and (parameter.requires_grad or key in self._passes_seen)

    def add(self, names: dict[Tensor, str]) -> None:
        for device in dict.fromkeys(parameter.device for parameter in names):
            here = {p: name for p, name in names.items() if p.device == device}
            self._buckets.append(bucket := Bucket(here, self._options))
            for parameter in here:
                self._bucket_of[id(parameter)] = bucket
                if id(parameter) not in self._hooks:
                    hook = parameter.register_post_accumulate_grad_hook(self._on_gradient)
                    self._hooks[id(parameter)] = hook

    def remove_hooks(self) -> None:
        for hook in self._hooks.values():
            hook.remove()

    def is_busy(self) -> bool:
        return bool(self._passes_seen)

    def _on_gradient(self, parameter: Tensor) -> None:
        key = id(parameter)
        seen = self._passes_seen[key] = self._passes_seen.get(key, 0) + 1
        if seen == self.passes and (bucket := self._bucket_of.get(key)):
            bucket.missing -= 1
            if not bucket.missing:
                bucket.start(in_background=True)
        elif seen > self.passes:
            raise AssertionError(
                f"a gradient was computed {seen} times before step() or synchronize(), but "
                f"backward_passes_per_step is {self.passes}"
            )

    def _drop_frozen(self) -> None:
        """They must neither get zeros nor delay their buckets. Their hooks stay."""
        for bucket in self._buckets:
            for parameter in [] if bucket.is_started else bucket.frozen():
                if id(parameter) not in self._passes_seen:
                    bucket.remove(parameter)
                    del self._bucket_of[id(parameter)]
        self._buckets = [bucket for bucket in self._buckets if not bucket.is_empty()]

    def finish(self, start_the_rest: bool = True) -> None:
        try:
            if start_the_rest:
                self._drop_frozen()
            for bucket in self._buckets:
                if start_the_rest and not bucket.is_started:
                    bucket.start(in_background=False)
            for bucket in self._buckets:
                bucket.finish()
        finally:
            self._passes_seen.clear()
            for bucket in self._buckets:
                bucket.reset()
