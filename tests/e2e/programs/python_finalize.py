"""Ends while daemon threads allocate. The argument is python_churn.c's library."""

import ctypes
import os
import sys
import threading

library = ctypes.CDLL(sys.argv[1])


class Straggler:
    """Dies with the modules, after the daemon threads' states have been freed."""

    def __del__(self, await_churn=library.await_churn, write=os.write):
        await_churn()
        write(1, b"finalized")


def descend(depth, churn):
    return descend(depth - 1, churn) if depth else churn()


# In `sys`, because the threads' frames keep this module's globals alive for good.
sys.straggler = Straggler()
for _ in range(3):
    threading.Thread(target=descend, args=(200, library.churn), daemon=True).start()
library.await_churn()
