"""A rank under --preload computes on its GPU: preloaded.py LIBRARY forked|spawned GPUS."""

import sys


def main(name, wanted, gpus):
    start = "forked" if "libraries" in sys.modules else "spawned"
    if start != wanted:
        sys.exit(f"gpu-check: the rank was {start}, not {wanted}")
    from libraries import LIBRARIES, gpu_of_rank
    from verdicts import expect

    library = LIBRARIES[name](gpu_of_rank(int(gpus)))
    expect(library.late([1, 2]).tolist(), [1, 2])
    print(f"a {start} rank is right with {library.name}")


main(*sys.argv[1:])
