"""Ends while daemon threads allocate. The argument is python_churn.c's library."""

import ctypes
import os
import sys
import threading

THREADS = 8
library = ctypes.CDLL(sys.argv[1])


class Straggler:
    """Dies with the modules, after the daemon threads' states have been freed."""

    def __del__(self, await_churn=library.await_churn, write=os.write):
        await_churn()
        write(1, b"finalized")


def work():
    library.churn(THREADS)


# In `sys`, because the threads' frames keep this module's globals alive for good.
sys.straggler = Straggler()
for _ in range(THREADS):
    threading.Thread(target=work, daemon=True).start()
library.await_churn()
