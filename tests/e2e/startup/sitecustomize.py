"""Keeps a race in PyTorch out of the tests. The harness puts this folder on every job's path.

After backward() returns, the autograd thread may still need the GIL to drop its task. If Python
is finalizing by then, the process aborts with "terminate called without an active exception",
with or without the profiler. Letting go of the GIL before that gives the thread its turn.
"""

import atexit
import sys
import time


@atexit.register
def let_autograd_finish():
    if "torch" in sys.modules:
        time.sleep(0.05)
