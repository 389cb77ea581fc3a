"""The script that the ranks of xrun.run start with.

It loads the package that it lies in, which need not be in the path until the driver's is taken.
"""

import importlib
import importlib.util
import os
import sys

if __name__ == "__main__":  # and not in a child that multiprocessing spawns
    _folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != os.path.realpath(_folder)]
    if "xrun" not in sys.modules:
        _file = os.path.join(os.path.dirname(_folder), "__init__.py")
        _spec = importlib.util.spec_from_file_location("xrun", _file)
        assert _spec and _spec.loader
        sys.modules["xrun"] = importlib.util.module_from_spec(_spec)
        _spec.loader.exec_module(sys.modules["xrun"])
    importlib.import_module("xrun._run.rank").main()
