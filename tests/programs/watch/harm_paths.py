"""Says what PYTHONPATH is, and whether xrun's hook ran, here and in children of each kind."""

import multiprocessing
import os
import subprocess
import sys


def say(who):
    own = getattr(sys.modules.get("sitecustomize"), "OWNER", None)
    print(who, os.environ.get("PYTHONPATH"), own, "_xrun_hooks" in sys.modules, flush=True)


if __name__ == "__main__":
    say(sys.argv[1])
    if sys.argv[1] == "parent":
        os.environ.setdefault("PYTHONPATH", "src")
        subprocess.run([sys.executable, __file__, "subprocess"], check=True)
        os.system(f"'{sys.executable}' '{__file__}' system")
        child = multiprocessing.get_context("spawn").Process(target=say, args=["spawn"])
        child.start()
        child.join()
