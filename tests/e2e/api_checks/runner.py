"""Runs the checks named as FILE.FUNCTION, each in a folder of its own, and prints how they went."""

import gc
import importlib
import json
import os
import sys
import traceback

import gpumemprof


def main():
    outcomes, top = {}, os.getcwd()
    for name in sys.argv[1:]:
        file, function = name.split(".")
        os.mkdir(f"{top}/{name}")
        os.chdir(f"{top}/{name}")
        gpumemprof.set_global_profiler(None)
        try:
            outcomes[name] = getattr(importlib.import_module(file), function)()
        except Exception:
            outcomes[name] = traceback.format_exc()
        gc.collect()
        gc.freeze()  # or each collection would walk the whole of the framework again
    print(json.dumps(outcomes))


main()
