"""Runs xrun beside its peers in a lab of its own, and prints Markdown tables. Needs root."""

import argparse
import os
import platform
import re
import shutil
import signal
import sys
import time
from pathlib import Path

from benchmarks import pytorch, training
from benchmarks.cases import CASES, SECTIONS, SIZES, Case
from benchmarks.cluster import HERE, SOURCE_DIR, BenchError, output_of, running_cluster
from benchmarks.launchers import C_FLAGS, CORES, Launcher, Unwatched, Xrun, others
from benchmarks.measure import enters, measure
from benchmarks.results import FLOORS, OURS, PEERS, Results
from benchmarks.tables import report


def names_in(text: str, known: list[str]) -> list[str]:
    if unknown := [name for name in text.split(",") if name not in known]:
        raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(known)}")
    return text.split(",")


def cases_in(text: str) -> list[Case]:
    names = names_in(text, SECTIONS + [case.key for case in CASES])
    return [case for case in CASES if case.section in names or case.key in names]


def peers_in(text: str) -> list[str]:
    return names_in(text, [*PEERS, *FLOORS, "none"])


def sizes_in(text: str) -> list[int]:
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"([0-9]{1,10})([KM]?)", word.upper())
        size = int(match[1]) << {"": 0, "K": 10, "M": 20}[match[2]] if match else 0
        if not 0 < size <= 1 << 30 or size % 4:
            raise argparse.ArgumentTypeError(f"'{word}' is not a multiple of 4 from 4 to 1024M")
        sizes.add(size)
    return sorted(sizes)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def new_file(text: str) -> Path:
    if Path(text).is_dir() or not os.access(Path(text).parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return Path(text)


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(
        f"  {section}: {' '.join(case.key for case in CASES if case.section == section)}"
        for section in SECTIONS
    )
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=f"sections and their cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--only", type=cases_in, default=CASES, metavar="A,B", help="sections or cases")
    add("--peers", type=peers_in, metavar="A,B", help=f"of {', '.join(PEERS | FLOORS)}; or none")
    add("--sizes", type=sizes_in, default=SIZES, metavar="8,1K,16M", help="of the sums, in bytes")
    add("--runs", type=positive, metavar="N", help="for every launcher, however slow")
    add("--time-limit", type=positive, metavar="S", help="for every run, in place of the usual")
    add("--build", type=Path, metavar="DIR", help="a build or an installation, taken as it is")
    add("--compare", type=Path, metavar="DIR", help="a second one, shown as 'other xrun'")
    add("--save", type=new_file, metavar="JSON", help="write every run's figures")
    add("--load", type=Path, metavar="JSON", help="print saved figures; runs nothing")
    add("--plot", type=new_file, metavar="SVG", help="draw the sections launch and allreduce")
    return parser.parse_args()


def chosen_launchers(options: argparse.Namespace, xrun: Xrun) -> list[Launcher]:
    launchers: list[Launcher] = [Unwatched(xrun), *pytorch.ours(xrun)]
    launchers.append(training.Library(training.LIBXRUN, xrun))
    if options.compare:
        launchers.append(Xrun("other", options.compare))
    peers = others(xrun) + pytorch.peers() + training.peers(xrun)
    launchers += [peer for peer in peers if not options.peers or peer.key in options.peers]
    launchers = [xrun, *(one for one in launchers if any(enters(one, c) for c in options.only))]
    for launcher in launchers:
        if not launcher.program.exists():
            hint = "" if launcher.key in OURS else f"; --peers can leave {launcher.key} out"
            raise BenchError(f"{launcher.program} does not exist{hint}")
    return launchers


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    system = platform.freedesktop_os_release().get("PRETTY_NAME", "Linux")
    return f"{CORES} cores of {model[1] if model else platform.machine()}, {system}"


def run_cases(options: argparse.Namespace) -> Results:
    xrun = Xrun("xrun", options.build or SOURCE_DIR / "build-bench")
    launchers = chosen_launchers(options, xrun)
    os.umask(0o022)  # the lab's user must be able to run what is installed
    with running_cluster(max(case.nodes for case in options.only)) as cluster:
        output_of("cc", *C_FLAGS, HERE / "lines.c", "-o", cluster.home / "lines")
        versions = {launcher.key: launcher.install(cluster.home) for launcher in launchers}
        shutil.copyfile(HERE / "ddp_step.py", cluster.home / "ddp_step.py")
        for mpi in others(xrun):  # whose programs xrun runs in the watch's cases
            if mpi.key not in versions and any(case.work == mpi.key for case in options.only):
                versions[mpi.key] = mpi.install(cluster.home)
        results = Results(describe_machine(), versions, options.sizes)
        for case in options.only:
            began = time.monotonic()
            results.runs += measure(
                cluster, case, launchers, options.sizes, options.runs, options.time_limit
            )
            print(f"{case.key}: done in {time.monotonic() - began:.0f} s", file=sys.stderr)
            if options.save:
                results.save(options.save)
    return results


def load(path: Path) -> Results:
    try:
        return Results.load(path)
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path} was not written by --save: {error}") from error


def main() -> int:
    options = parse_arguments()
    results = load(options.load) if options.load else run_cases(options)
    results.runs = [run for run in results.runs if any(run.case == c.key for c in options.only)]
    print(report(results))
    if results.cases("pytorch"):
        print("\n" + pytorch.report(results))
    if results.cases("training"):
        print("\n" + training.report(results))
    if options.plot:
        if not (results.cases("launch") and results.cases("allreduce")):
            raise BenchError("the plot needs the sections launch and allreduce")
        from benchmarks.plot import write_plot  # only this needs Matplotlib

        write_plot(results, options.plot)
    return int(any(run.launcher in OURS and run.outcome != "ok" for run in results.runs))


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that the lab is taken down
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
