"""Makes up scripts for watched_jobs from a seed: sound but uneven ones, and those with a fault."""

import random
from dataclasses import dataclass, field

from support.watched_libraries import CAN_RECEIVE_FROM_ANYBODY, LIBRARIES

LAYOUTS = ["node1:2,node2:2", "node1:2,node2:2", "node1:3,node2:1", "node1:1,node2:2,node3:2"]
COUNTS = [1, 16, 2048, 43520]


def digits(ranks):
    return "".join(map(str, ranks))


class Scenario:
    """All ranks take their steps in one order, and each call is whole, so none can deadlock."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.library = self.dice.choice(LIBRARIES)
        self.hosts = self.dice.choice(LAYOUTS)
        slots = [host.split(":") for host in self.hosts.split(",")]
        self.host_of = [host for host, count in slots for _ in range(int(count))]
        self.world = list(range(len(self.host_of)))
        self.steps = ["init"]
        # What `use` numbers: each is the world, cut into groups.
        self.splits = [[self.world]]
        for _ in range(self.dice.randint(1, 2)):
            self.split()

    def split(self):
        colours = [self.dice.choice("12") for _ in self.world]
        self.steps.append(f"split {digits(colours)}")
        groups = [[rank for rank in self.world if colours[rank] == colour] for colour in "12"]
        self.splits.append([group for group in groups if group])

    def add(self, ranks, *steps):
        self.steps += [f"{digits(ranks)}: {step}" for step in steps if ranks]

    def enter_group(self, smallest=2, member=None):
        """Returns the members of a random group, who make their next calls in it."""
        number, group = self.dice.choice(
            [
                (number, group)
                for number, groups in enumerate(self.splits)
                for group in groups
                if len(group) >= smallest and member in [None, *group]
            ]
        )
        self.add(group, f"use {number}")
        return group

    def delay(self, *milliseconds):
        ranks = self.dice.sample(self.world, self.dice.randint(1, 2))
        self.add(ranks, f"nap {self.dice.choice(milliseconds)}")

    def communicate(self):
        group, count, tag = self.enter_group(), self.dice.choice(COUNTS), len(self.steps)
        one, other = self.dice.sample(group, 2)
        kind = self.dice.choice(["collective", "collective", "rooted", "message", "funnel"])
        if kind == "collective":
            verbs = ["allreduce", "allreduce_async", "allgather", "barrier", "uneven_alltoall"]
            self.add(group, f"{self.dice.choice([*verbs, 'exchange'])} {count} 0 {tag}")
        elif kind == "rooted":
            self.add(group, f"{self.dice.choice(['broadcast', 'reduce'])} {count} {one}")
        elif kind == "message" or self.library not in CAN_RECEIVE_FROM_ANYBODY:
            self.add([one], f"send {count} {other} {tag}")
            self.add([other], f"recv {count} {one} {tag}")
        else:
            workers = [rank for rank in group if rank != one]
            self.add(workers, f"send {count} {one} {tag}")
            self.add([one], *len(workers) * [f"recv {count} -1 {tag}"])

    def work(self, calls):
        for _ in range(calls):
            if self.dice.random() < 0.5:
                self.delay(5, 20, 80)
            self.communicate()

    def end(self):
        self.steps += ["use 0", "barrier", "finalize"]


def sound_scenario(seed):
    scenario = Scenario(f"sound {seed}")
    dice = scenario.dice
    scenario.steps.insert(0, f"{dice.choice(scenario.world)}: nap {dice.choice([0, 0, 700])}")
    # xrun looks at waits of half a second, and seeks proof of a fault in those of two.
    for longest in [700, dice.choice([700, 2600])]:
        scenario.work(dice.randint(3, 10))
        scenario.delay(longest)
    scenario.work(dice.randint(1, 5))
    # No barrier: some ranks are gone while others still talk.
    scenario.delay(0, 700)
    scenario.steps.append("finalize")
    scenario.delay(0, 300)
    return scenario


@dataclass
class Fault:
    culprits: list
    words: list
    options: list = field(default_factory=list)
    may_finish: bool = False


def name(scenario, rank):
    return f"rank {rank} on {scenario.host_of[rank]}"


def await_in_a_call(scenario, culprit, *deed):
    """The culprit does its deed in place of a call that cannot end without it."""
    group = scenario.enter_group(member=culprit)
    scenario.add([culprit], *deed)
    if scenario.dice.random() < 0.25:
        partner = scenario.dice.choice([rank for rank in group if rank != culprit])
        scenario.add([partner], f"recv 16 {culprit}")
    else:
        verb = scenario.dice.choice(["allreduce", "allreduce_async", "allgather", "barrier"])
        scenario.add(group, f"{verb} {scenario.dice.choice(COUNTS)}")


def late_init(scenario, culprit):
    scenario.steps.insert(0, f"{culprit}: hang")
    return Fault([culprit], [f"waiting for {name(scenario, culprit)}"], ["--init-timeout", 3])


def exit_before_init(scenario, culprit):
    scenario.steps.insert(0, f"{culprit}: exit 0")
    return Fault([culprit], [f"{name(scenario, culprit)} exited with status 0"])


def leave(scenario, culprit):
    await_in_a_call(scenario, culprit, *scenario.dice.choice([["finalize"], []]), "exit 0")
    return Fault([culprit], [name(scenario, culprit)])


def fail(scenario, culprit):
    await_in_a_call(scenario, culprit, "raise")
    cause = "ValueError" if scenario.library == "pytorch" else ""
    return Fault([culprit], [name(scenario, culprit), cause])


def stall(scenario, culprit):
    await_in_a_call(scenario, culprit, "hang")
    return Fault([culprit], [f"waiting for {name(scenario, culprit)}"], ["--stall-timeout", 3])


def mismatch(scenario, culprit):
    group = scenario.enter_group(smallest=3, member=culprit)
    one, other = scenario.dice.sample(group, 2)
    odd, usual = scenario.dice.choice(
        [
            ("barrier", "allreduce 43520"),
            ("allgather 2048", "allreduce 2048"),
            ("allreduce 2048", "allreduce 43520"),
            ("allreduce_integers 2048", "allreduce 2048"),
            (f"broadcast 43520 {one}", f"broadcast 43520 {other}"),
        ]
    )
    scenario.add([culprit], odd)
    scenario.add([rank for rank in group if rank != culprit], usual)
    # A library need not notice. The job then gets its line, but has not failed.
    return Fault([culprit], ["disagree", f": {name(scenario, culprit)} calls"], may_finish=True)


def cycle(scenario, culprit):
    others = [rank for rank in scenario.enter_group(member=culprit) if rank != culprit]
    ranks = [culprit, *scenario.dice.sample(others, scenario.dice.randint(1, len(others)))]
    for rank, source in zip(ranks, [*ranks[1:], culprit], strict=True):
        scenario.add([rank], f"recv 16 {source}")
    return Fault(ranks, ["ranks wait for each other", name(scenario, culprit)])


FAULTS = {late_init: 1, exit_before_init: 1, leave: 3, fail: 2, stall: 4, mismatch: 4, cycle: 2}


def faulty_scenario(seed):
    """Returns the scenario, the fault's name, and what xrun must make of it."""
    scenario = Scenario(f"fault {seed}")
    dice = scenario.dice
    commit = dice.choices(list(FAULTS), list(FAULTS.values()))[0]
    scenario.work(dice.randint(0, 12))
    scenario.delay(0, 20, 200)
    fault = commit(scenario, dice.choice(scenario.world))
    scenario.work(dice.randint(0, 4))
    scenario.end()
    return scenario, commit.__name__, fault
