"""A lab job whose hosts change, and whose ranks say in each attempt where they are."""

import re

from support.standing_job import StandingJob

# The sum shows that fences and addresses work. A rank saves its work when it is asked to end.
RANK = """train --device cpu --steps 10 >/dev/null || exit
    trap 'echo saved $XRUN_ATTEMPT >>saved; exit' TERM
    echo attempt $XRUN_ATTEMPT $XRUN_RANK $XRUN_SIZE $(hostname)
    until [ -e stop ]; do [ ! -e fail.$(hostname) ] || exit 7; sleep 0.2 & wait; done"""


def signal_agent(lab, node, signal="KILL"):
    pids = lab.admin(node, "ps -C xrun-agent -o pid=").split()
    lab.admin(node, f"kill -{signal} {' '.join(pids)}")


def layout_in(output, attempt):
    """Each rank's node number, such as "1 1 3", once all ranks have told theirs."""
    ranks = re.findall(rf"^attempt {attempt} (\d+) (\d+) node(\d+)$", output, re.MULTILINE)
    if not ranks or len(ranks) < int(ranks[0][1]):
        return None
    return " ".join(node for _, _, node in sorted(ranks, key=lambda rank: int(rank[0])))


class ElasticJob(StandingJob):
    def __init__(self, lab, *words, **options):
        super().__init__(lab, *words, "sh", "-c", RANK, **options)

    def layout(self, attempt):
        line = self.wait_for("out", f"attempt {attempt} ").split(f"attempt {attempt} ")[1]
        size = int(line.split()[1])
        return layout_in(self.wait_for("out", f"attempt {attempt} ", size), attempt)

    def restarts(self):
        return [line for line in self.messages() if re.match("restart|starting with", line)]

    def stop(self):
        (self.folder / "stop").touch()
        assert self.status() == 0, self.read("err")
