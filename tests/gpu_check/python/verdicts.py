"""Running a rank's checks, and telling gpu-check which one failed."""

import faulthandler
import signal
import sys
import traceback

# A rank that is stopped at the time limit shows where it was.
faulthandler.register(signal.SIGTERM, chain=True)


def expect(got, wanted):
    if len(got) != len(wanted):
        raise AssertionError(f"there are {len(got)} elements, not {len(wanted)}")
    for index, value in enumerate(got):
        if value != wanted[index]:
            raise AssertionError(f"element {index} is {value}, not {wanted[index]}")


def run_checks(checks, rank, subject):
    """Takes pairs of a name and a function, and goes on after one fails. Gives the exit status."""
    count = failures = 0
    for name, check in checks:
        count += 1
        try:
            check()
        except Exception as error:
            if not failures:
                traceback.print_exc()
            failures += 1
            print(f"gpu-check: {name}: {type(error).__name__}: {error}", file=sys.stderr)
    print(f"rank {rank}: {count - failures} of {count} right with {subject}", flush=True)
    return 1 if failures else 0
