"""Which environment variables the imports read, and whether ranks agree on them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from .channel import RankPlan, as_line
from .library import C, lasting_block, show_in_proc, take_variables

# These tell a rank apart even where it is alone on its node, as does any that ends in RANK.
OF_RANK = b"SLURM_PROCID", b"SLURM_LOCALID", b"TF_CONFIG", b"MPI_LOCALRANKID"
OF_MPI = b"PMI_ID", b"PMI_RANK", b"PMI_PORT", b"PMIX_RANK", b"PMIX_NAMESPACE", b"PMIX_SERVER_URI"
AGENT_SOCKET = b"XRUN_AGENT_SOCKET"
# These may change at a restart, as may any that ends in SIZE.
OF_ATTEMPT = b"XRUN_", b"PMI", b"TORCHELASTIC_", b"MASTER_", b"HOROVOD_GLOO_RENDEZVOUS", b"SLURM_N"
NEVER_HIDDEN = b"XRUN_JOB_ID", b"XRUN_HOOKS"  # the first marks a copy of the environment
EVERY_VARIABLE = b"="  # no variable has this name
# A thread pool takes its size from this or from the CPUs, and its places from the CPUs.
THREADS = b"OMP_NUM_THREADS"
PLACES = b"OMP_PLACES", b"OMP_PROC_BIND", b"GOMP_CPU_AFFINITY", b"KMP_AFFINITY"


def setting(plan: RankPlan, name: bytes) -> object:
    """What an import that reads the variable comes to depend on."""
    value = plan.variables.get(name)
    if name == THREADS and value is None:
        return len(plan.cpus)
    if name in PLACES and value is not None and value.lower() not in (b"false", b"disabled"):
        return value, plan.cpus
    return value


def find_deeds(plans: list[RankPlan]) -> dict[bytes, str]:
    """The variables that no import may read, each with what that import would have done."""
    deeds = {}
    for name in {THREADS}.union(*(plan.variables for plan in plans)):
        values = {plan.variables.get(name) for plan in plans}
        if name.startswith(OF_MPI):
            deeds[name] = f"started MPI, or read {name.decode()} as MPI does"
        elif name == AGENT_SOCKET:
            deeds[name] = "joined the job, as xrun.init does"
        elif name.endswith(b"RANK") or name in OF_RANK or len(values) > 1:
            deeds[name] = f"read {os.fsdecode(name)}, which differs between ranks"
        elif len({setting(plan, name) for plan in plans}) > 1:
            deeds[name] = f"set up threads by {name.decode()} and the CPUs, which differ by rank"
    return deeds


def caller_of_mapping() -> object:
    """The name of the module that uses os.environ, for one of that mapping's methods."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") == "collections.abc":
        frame = frame.f_back
    return frame.f_globals.get("__name__")


class Variables:
    def __init__(self, plans: list[RankPlan], has_hooks: bool) -> None:
        self.first = plans[0]
        self.deeds = find_deeds(plans)
        self.read: set[bytes] = set()
        self.hidden: dict[bytes, bytes] = {}  # from the imports that are being learned
        # No import can then pass for the first rank, not even in a program that it starts.
        self.given = {k: v for k, v in self.first.variables.items() if k not in self.deeds}
        for name in self.deeds:
            os.environb.pop(name, None)
        for name in (b"LD_PRELOAD", b"LD_LIBRARY_PATH"):  # which brought libxrun_preload.so
            self.put(name, self.given.get(name))
        if not has_hooks:
            self.put(b"PYTHONPATH", self.given.get(b"PYTHONPATH"))
        elif b"XRUN_HOOKS" in self.given:  # it ends in the user's own value
            self.put(b"LD_PRELOAD", self.given[b"XRUN_HOOKS"].partition(b"LD_PRELOAD=")[2] or None)
        self.at_start = dict(os.environb)
        show_in_proc(self.at_start)
        self.mapping: Any = type(os.environ)
        self.originals = self.mapping.__getitem__, self.mapping.__iter__

    @staticmethod
    def put(name: bytes, value: bytes | None) -> None:
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value

    def watch(self, report: int, is_learning: bool = False) -> None:
        """From here on, reading a forbidden variable writes a line to `report`, and exits."""
        deeds = dict(self.deeds)
        for name in self.given if is_learning else ():
            may_change = name.startswith(OF_ATTEMPT) or name.endswith((b"WORLD_SIZE", b"L_SIZE"))
            if may_change and not name.startswith(b"XRUN_OPT_"):
                deeds[name] = f"read {os.fsdecode(name)}, which a restart may change"
                if name in os.environb and name not in NEVER_HIDDEN:
                    self.hidden[name] = os.environb.pop(name)
        if is_learning:
            deeds[EVERY_VARIABLE] = "went through the environment, which differs between ranks"
        table = [text for name in deeds for text in (name, as_line("unsafe", deeds[name]))]
        C.xrun_watch_variables(lasting_block([*table, b""])[0], report)

        get, iterate = self.originals
        sweep: list[bytes] = []  # copying all variables is not reading each

        def get_and_note(environment: Any, key: Any) -> Any:
            name = environment.encodekey(key)
            if sweep and sweep[-1] == name:
                sweep.pop()
            else:
                C.xrun_note_variable(name)
            return get(environment, key)

        def begin_sweep(environment: Any) -> Iterator[Any]:
            if is_learning and caller_of_mapping() not in ("os", "subprocess"):  # those only copy
                C.xrun_note_variable(EVERY_VARIABLE)
            sweep[:] = reversed(list(environment._data))
            yield from iterate(environment)

        self.mapping.__getitem__, self.mapping.__iter__ = get_and_note, begin_sweep

    def take_read(self) -> list[bytes]:
        """Those read since the last call."""
        names = take_variables()
        self.read.update(names)
        return names

    def stop_watching(self) -> None:
        self.take_read()
        C.xrun_watch_variables(None, -1)
        self.mapping.__getitem__, self.mapping.__iter__ = self.originals
        while self.hidden:
            os.environb.setdefault(*self.hidden.popitem())

    def find_change(self, plans: list[RankPlan]) -> str | None:
        for name in sorted(self.read):
            if any(setting(plan, name) != setting(self.first, name) for plan in plans):
                return f"an import read {os.fsdecode(name)}, which has changed"
        return None

    def adopt(self, plan: RankPlan) -> None:
        """What an import has set stays, as it would in a rank that ran the import."""
        for name in self.given.keys() | plan.variables.keys():
            value = plan.variables.get(name)
            if value != self.given.get(name) and os.environb.get(name) == self.at_start.get(name):
                self.put(name, value)
